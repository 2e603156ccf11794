"""Turns a pod into the rules that a node must pass."""

from collections.abc import Iterator
from typing import NamedTuple

from provider.fit.label_rules import Affinity, NodeLabel
from provider.fit.pods import Pod
from provider.fit.reasons import Reason, ReasonCode
from provider.fit.rules import Everywhere, Ports, Request, Rule, Tolerations, Unsure, doubt
from provider.fit.selectors import Requirement
from provider.fit.specs import PodSpec, amounts
from provider.fit.volumes import volume_rules
from provider.fit.words import listed, rounded
from provider.fit.workload_objects import LIMIT_RANGES, RUNTIME_CLASSES, UnseenError, WorkloadObjects
from provider.kube.objects import Broken
from provider.model.quantity import PODS

EXPENDABLE_BELOW = -10


class Demands(NamedTuple):
    rules: tuple[Rule, ...]
    ignored: tuple[Reason, ...] = ()
    """Why the autoscaler grows no group for this pod, however well it fits."""


def demands_of(pod: Pod | Broken, objects: WorkloadObjects) -> Demands:
    if isinstance(pod, Broken):
        return Demands((Everywhere(Reason(ReasonCode.BAD_POD, pod.problem)),))
    spec = objects.admitted(pod)
    rules = (*_requests(spec), *_placement(pod, spec), *volume_rules(pod, objects), *_doubts(pod, spec, objects))
    unsure = Unsure(tuple(sorted({part for rule in rules for part in rule.reads})))
    return Demands((*dict.fromkeys(rules), unsure), tuple(_ignored(pod, spec)))


def _requests(spec: PodSpec) -> Iterator[Rule]:
    for resource, amount in sorted(spec.requests().items()):
        in_words = "a pod slot" if resource == PODS else f"{rounded(resource, amount, up=True)} of {resource}"
        yield Request(resource, amount, in_words, _origin(spec, resource, amount))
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
    yield Tolerations(spec.tolerations)
    for spread in spec.topology_spread_constraints:
        if spread.when_unsatisfiable == "DoNotSchedule":
            labelled = Requirement(spread.topology_key, "Exists")
            yield Affinity(ReasonCode.TOPOLOGY_SPREAD, "topology spread", ((labelled,),))
            yield doubt(f"the skew of its topology spread over {spread.topology_key}")


def _doubts(pod: Pod, spec: PodSpec, objects: WorkloadObjects) -> Iterator[Rule]:
    if spec.affinity.pod_affinity.required:
        yield doubt("its pod affinity")
    if spec.affinity.pod_anti_affinity.required:
        yield doubt("its pod anti-affinity")
    if spec.resource_claims:
        yield doubt(f"its DRA resource claims ({listed([each.name for each in spec.resource_claims])})")
    if pod.stored:
        return
    if spec.scheduling_gates:
        yield doubt(f"when its scheduling gates open ({listed([each.name for each in spec.scheduling_gates])})")
    for broken in objects.broken(LIMIT_RANGES):
        if broken.metadata.namespace == pod.metadata.namespace:
            yield doubt(f"its default requests: {broken.problem}")
    if spec.runtime_class_name:
        try:
            objects.get(RUNTIME_CLASSES, spec.runtime_class_name)
        except UnseenError as cause:
            yield doubt(f"its runtime's overhead and nodeSelector: {cause}")


def _ignored(pod: Pod, spec: PodSpec) -> Iterator[Reason]:
    def since(cause: str, fix: str) -> Reason:
        return Reason(ReasonCode.POD_IGNORED, f"the autoscaler ignores it: {cause}", fix=fix)

    if pod.daemon_set:
        yield since("a DaemonSet's pod is meant for one Node", "make room on that Node, or raise the pod's priority")
    if spec.priority is not None and spec.priority < EXPENDABLE_BELOW:
        cause = f"its priority, {spec.priority}, is below the default --expendable-pods-priority-cutoff"
        yield since(cause, f"give it a priority of {EXPENDABLE_BELOW} or more, unless your cutoff is lower")
    if pod.stored and spec.scheduling_gates:
        gates = listed([each.name for each in spec.scheduling_gates])
        yield since(f"it has scheduling gates ({gates})", "check the controller that removes them")
    if pod.status.nominated_node_name and not pod.placed:
        cause = f"it is nominated for Node {pod.status.nominated_node_name}"
        yield since(cause, "wait for the pods that it preempts there to end")
