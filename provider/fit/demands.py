"""Turns a pod into the rules that a node must pass."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from provider.capi.autoscaler_flags import DEFAULT_FLAGS, AutoscalerFlags, parse_seconds
from provider.fit.label_rules import Affinity, NodeLabel
from provider.fit.pods import Pod
from provider.fit.reasons import Reason, ReasonCode
from provider.fit.rules import (
    DeclaredFeature,
    DeviceRequest,
    Everywhere,
    Ports,
    Request,
    Rule,
    Tolerations,
    Unsure,
    doubt,
)
from provider.fit.selectors import Requirement
from provider.fit.specs import PodSpec, amounts, is_extended
from provider.fit.volumes import volume_rules
from provider.fit.workload_objects import (
    LIMIT_RANGES,
    NAMESPACES,
    QUOTAS,
    RUNTIME_CLASSES,
    UnseenError,
    WorkloadObjects,
)
from provider.kube.objects import Broken
from provider.model.quantity import PODS
from provider.model.words import duration, listed, rounded, seconds_since

EXPENDABLE_BELOW = DEFAULT_FLAGS.expendable_pods_priority_cutoff
_NAMESPACE_DEFAULTS = (
    "scheduler.alpha.kubernetes.io/node-selector",
    "scheduler.alpha.kubernetes.io/defaultTolerations",
    "openshift.io/node-selector",
)
_DELAY = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay"


class Demands(NamedTuple):
    rules: tuple[Rule, ...]
    ignored: tuple[Reason, ...] = ()
    """Why the autoscaler grows no group for this pod, however well it fits."""
    notes: tuple[Reason, ...] = ()
    """What the user should know, although it stops no group from waking."""


def demands_of(pod: Pod | Broken, objects: WorkloadObjects) -> Demands:
    if isinstance(pod, Broken):
        return Demands((Everywhere(Reason(ReasonCode.BAD_POD, pod.problem)),))
    if causes := objects.rejections(pod):
        message = f"the API server would reject the pod: {'; '.join(causes[:3])}"
        return Demands((Everywhere(Reason(ReasonCode.BAD_POD, message, fix="change the pod, or what limits it")),))
    spec = objects.admitted(pod)
    rules = (
        *_requests(spec, objects),
        *_placement(pod, spec),
        *volume_rules(pod, objects),
        *_doubts(pod, spec, objects),
    )
    if not objects.flags.is_older_than(36):
        rules += tuple(map(DeclaredFeature, spec.node_features))
    unsure = Unsure(tuple(sorted({part for rule in rules for part in rule.reads})))
    rules = (*dict.fromkeys(rules), unsure)
    ignored, delay = tuple(_ignored(pod, spec, objects.flags)), tuple(_delay(pod, objects))
    # For a pod that does not exist yet, the delay is only a note.
    return Demands(rules, ignored + delay) if pod.stored else Demands(rules, ignored, notes=delay)


def _requests(spec: PodSpec, objects: WorkloadObjects) -> Iterator[Rule]:
    for resource, amount in sorted(spec.requests().items()):
        in_words = "a pod slot" if resource == PODS else f"{rounded(resource, amount, up=True)} of {resource}"
        origin = _origin(spec, resource, amount)
        if (device_class := objects.device_class(resource)) is None or objects.flags.is_older_than(34):
            yield Request(resource, amount, in_words, origin)
        else:
            yield DeviceRequest(resource, amount, in_words, origin, device_class)
    if ports := spec.host_ports():
        yield Ports(ports)


def _origin(spec: PodSpec, resource: str, amount: int) -> str:
    """Names what the amount includes besides the containers' own requests, such as overhead."""
    if resource == PODS or amount == sum(each.requests(defaulted=False)[resource] for each in spec.containers):
        return ""
    if resource in spec.pod_level_requests():
        parts = ["the pod-level resources"]
    else:
        parts = [
            f"{'sidecar' if each.restart_policy == 'Always' else 'init container'} {each.name}"
            for each in spec.init_containers
            if each.requests(defaulted=True)[resource]
        ]
        if any(resource in c.resources.limits.keys() - c.resources.requests.keys() for c in spec.containers):
            parts.append("limits or defaults that stand in for requests")
    if amounts(spec.overhead)[resource]:
        parts.append("overhead")
    return f"counting {listed(parts)}"


def _placement(pod: Pod, spec: PodSpec) -> Iterator[Rule]:
    if spec.node_name and not pod.placed:
        message = f"nodeName ties it to Node {spec.node_name}, and a new node gets a new name"
        yield Everywhere(Reason(ReasonCode.NODE_NAME, message, fix="drop nodeName"))
    yield from (NodeLabel(key, value) for key, value in sorted(spec.node_selector.items()))
    if affinity := spec.affinity.node_affinity.required:
        if terms := affinity.terms:
            yield Affinity(ReasonCode.NODE_AFFINITY, "node affinity", terms)
        else:
            message = f"no node can match its node affinity: {affinity.fault}"
            yield Everywhere(Reason(ReasonCode.NODE_AFFINITY, message, fix="correct the pod's node affinity"))
    yield Tolerations(spec.tolerations, () if pod.stored else tuple(sorted(filter(is_extended, spec.requests()))))
    for spread in spec.topology_spread_constraints:
        if spread.when_unsatisfiable == "DoNotSchedule":
            labelled = Requirement(spread.topology_key, "Exists")
            yield Affinity(ReasonCode.TOPOLOGY_SPREAD, "topology spread", ((labelled,),))
            yield doubt(f"the skew of its topology spread over {spread.topology_key}")


def _doubts(pod: Pod, spec: PodSpec, objects: WorkloadObjects) -> Iterator[Rule]:
    if spec.affinity_terms:
        yield doubt("its pod affinity")
    if spec.anti_affinity_terms:
        yield doubt("its pod anti-affinity")
    if spec.resource_claims:
        yield doubt(f"its DRA resource claims ({listed([each.name for each in spec.resource_claims])})")
    if pod.stored:
        return
    if spec.scheduling_gates:
        yield doubt(f"when its scheduling gates open ({listed([each.name for each in spec.scheduling_gates])})")
    if pod.is_partial:
        yield doubt(f"what the operator of {pod.kind} adds to this template")
    with suppress(UnseenError):
        namespace = objects.get(NAMESPACES, pod.metadata.namespace)
        for key in _NAMESPACE_DEFAULTS:
            if namespace and namespace.metadata.annotations.get(key):
                yield doubt(f"what its Namespace's annotation {key} adds")
    for broken in (*objects.broken(LIMIT_RANGES), *objects.broken(QUOTAS)):
        if broken.metadata.namespace == pod.metadata.namespace:
            yield doubt(f"what admission does to it: {broken.problem}")
    if spec.runtime_class_name:
        try:
            objects.get(RUNTIME_CLASSES, spec.runtime_class_name)
        except UnseenError as cause:
            yield doubt(f"its runtime's overhead and nodeSelector: {cause}")


def _delay(pod: Pod, objects: WorkloadObjects) -> Iterator[Reason]:
    """The annotation can only lengthen the flag's delay, and the autoscaler skips one that is no duration."""
    seconds, source = objects.flags.new_pod_scale_up_delay, "the flag --new-pod-scale-up-delay"
    with suppress(ValueError):
        if _DELAY in pod.annotations and (own := parse_seconds(pod.annotations[_DELAY])) > seconds:
            seconds, source = own, f"its annotation {_DELAY}"
    if seconds and not (pod.stored and seconds_since(pod.metadata.creation_timestamp, objects.read_at) > seconds):
        message = f"the autoscaler ignores the pod for its first {duration(seconds)}, because of {source}"
        code = ReasonCode.POD_IGNORED if pod.stored else ReasonCode.DELAYED
        yield Reason(code, message, fix="wait, or shorten that delay")


def _ignored(pod: Pod, spec: PodSpec, flags: AutoscalerFlags) -> Iterator[Reason]:
    def since(cause: str, fix: str) -> Reason:
        return Reason(ReasonCode.POD_IGNORED, f"the autoscaler ignores it: {cause}", fix=fix)

    if pod.daemon_set:
        yield since("a DaemonSet's pod is meant for one Node", "make room on that Node, or raise the pod's priority")
    if flags.is_expendable(spec.priority):
        cutoff = flags.expendable_pods_priority_cutoff
        flag = f"{'the default ' if cutoff == EXPENDABLE_BELOW else ''}--expendable-pods-priority-cutoff"
        cause = f"its priority, {spec.priority}, is below {flag}"
        yield since(cause, f"give it a priority of {cutoff} or more, or lower the cutoff")
    if pod.stored and spec.scheduling_gates:
        gates = listed([each.name for each in spec.scheduling_gates])
        yield since(f"it has scheduling gates ({gates})", "check the controller that removes them")
    if pod.status.nominated_node_name and not pod.placed:
        cause = f"it is nominated for Node {pod.status.nominated_node_name}"
        yield since(cause, "wait for the pods that it preempts there to end")
