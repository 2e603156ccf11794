"""Each group as the autoscaler weighs it for a pending pod: the node that it would add, and whether it may."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from provider.bootstrap.kubelet import MAY_NOT_START
from provider.capi.autoscaler_flags import DEFAULT_FLAGS, AutoscalerFlags
from provider.capi.nodes import Node
from provider.fit.growth import blocks, refusals, version_doubts
from provider.fit.nodes import (
    ABSENT_KEYS,
    EVERY_KEY,
    LABEL,
    PORT,
    RESOURCE,
    TAINT,
    Daemon,
    Load,
    NewNode,
    Part,
    as_simulated,
    repels,
)
from provider.fit.pods import DAEMON_SETS, Pod, pod_id
from provider.fit.reasons import Reason, ReasonCode, not_judged
from provider.fit.workload_objects import WorkloadObjects
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.model.findings import Code, Severity
from provider.model.labels import DELETION_TAINT, DEPRECATED_TWIN, HOSTNAME, INSTANCE_TYPE, REGION, ZONE
from provider.model.machine import Sourced, plain
from provider.model.places import place_of
from provider.model.quantity import MEMORY, parse_amounts
from provider.model.uncertain import ANY_OTHER, Uncertain
from provider.predict.learning import MATERIAL_CHANGE, can_teach

Unsure = tuple[tuple[Part, str], ...]
_INCOMPLETE = (Code.KIND_UNREADABLE, Code.MISSING_TEMPLATE, Code.NEEDS_LIVE_CLUSTER)
_TAINTS_THAT_PREVENT_COPYING = (DELETION_TAINT, "node.kubernetes.io/unschedulable")
_NODES = "nodes"


class ClusterLimits:
    """The autoscaler's limits on a whole cluster. They count each group's target size, and the Nodes in no group."""

    def __init__(self, fleet: Fleet, objects: WorkloadObjects) -> None:
        self._flags = objects.flags
        ungrouped: Counter[str] = Counter()
        for node in objects.nodes:
            if not fleet.group_id_for_node(node.provider_id, node.name):
                ungrouped[_NODES] += 1
                with suppress(ValueError):
                    ungrouped.update(parse_amounts(node.capacity))
        self._totals: dict[tuple[str, str], Counter[str]] = defaultdict(ungrouped.copy)
        for group in fleet.groups.values():
            one_node = group.template.capacity | {_NODES: 1}
            self._totals[group.state.cluster_key].update({key: one_node[key] * group.target for key in one_node})

    def reached(self, group: NodeGroup) -> Iterator[Reason]:
        """The limits that one more node of the group would exceed."""
        flags, totals, fix = self._flags, self._totals[group.state.cluster_key], "raise that flag of the autoscaler"
        if 0 < flags.max_nodes_total <= totals[_NODES]:
            message = f"the cluster has reached --max-nodes-total={flags.max_nodes_total}"
            yield Reason(ReasonCode.CLUSTER_LIMIT, message, f"its size is {totals[_NODES]}", fix)
        for flag, bounds, resource, unit in flags.resource_limits():
            total = totals[resource] + group.template.capacity.get(resource, 0)
            if total > bounds[1] * unit:
                message = f"another node would take the cluster past {flag}"
                yield Reason(ReasonCode.CLUSTER_LIMIT, message, f"the total would be {total / unit:.6g}", fix)


class Candidate(NamedTuple):
    id: str
    node: NewNode
    cluster: str = ""
    blocks: tuple[Reason, ...] = ()
    """Why it cannot grow."""
    doubts: tuple[Reason, ...] = ()
    starting: int = 0
    """How many of its replicas have no Node yet, and may still get one."""
    refusals: tuple[Reason, ...] = ()

    @property
    def own_reasons(self) -> tuple[Reason, ...]:
        """Why the group cannot grow, and recent launch failures that do not stop it."""
        return tuple(dict.fromkeys((*self.blocks, *self.refusals))) if self.refusals else self.blocks


class _DaemonSet(NamedTuple):
    template: Pod
    as_written: Daemon
    """Its pod as the autoscaler counts it: a limit is not taken as a request, and no admission has run."""
    as_run: Daemon


def model_nodes(group: NodeGroup, flags: AutoscalerFlags = DEFAULT_FLAGS) -> list[Node]:
    """The Nodes that the autoscaler may copy in place of our template. The most typical comes first."""
    nodes = [
        node
        for member in group.state.members
        if (node := member.node) and can_teach(node, accelerated=False)
        if not any(
            taint.key in _TAINTS_THAT_PREVENT_COPYING or flags.is_startup_taint(taint.key) for taint in node.taints
        )
    ]
    shapes = Counter(node.taints for node in nodes)
    return sorted(nodes, key=lambda node: (-shapes[node.taints], parse_amounts(node.allocatable)[MEMORY], node.name))


def candidates(fleet: Fleet, objects: WorkloadObjects, uncertain: Mapping[str, Uncertain]) -> list[Candidate]:
    """One Candidate for each group. `uncertain` holds, by group id, what a ClusterClass's files leave open."""
    daemon_sets = [
        _DaemonSet(
            each,
            Daemon.of("DaemonSet", each.metadata.name, each.spec, defaulted=False),
            Daemon.of("DaemonSet", each.metadata.name, objects.admitted(each)),
        )
        for each in objects.all(DAEMON_SETS)
    ]
    groups = fleet.groups.values()
    clusters = {_cluster(group) for group in groups}
    with_nodes = {_cluster(group) for group in groups if any(member.node for member in group.state.members)}
    limits = ClusterLimits(fleet, objects)
    found = []
    for group in groups:
        # The server may know more of this group's template than this user may read.
        hidden = objects.hides_templates and any(each.code is Code.KIND_UNREADABLE for each in group.findings)
        if nodes := model_nodes(group, objects.flags):
            node = _copy(nodes, daemon_sets, objects)
        else:
            node = _from_template(group, daemon_sets, objects, uncertain.get(group.id), hidden)
        node = replace(node, adds_tolerations=group.state.cluster_key in objects.tolerating_clusters)
        size_comes_later = not node.has_size and objects.from_files and _size_comes_later(group)
        doubts = [f"what its {kind} objects tell: they cannot be listed" for kind in objects.unlisted_of_fleet]
        doubts += (f"what it takes from other objects: {f.message}" for f in group.findings if f.code in _INCOMPLETE)
        doubts += (f"whether a new machine joins: {f.message}" for f in group.findings if MAY_NOT_START in f.message)
        doubts += version_doubts(group)
        if size_comes_later:
            doubts.append("the node's size, which only a live cluster can tell")
        if len(clusters) > 1 and (objects.from_files or _cluster(group) not in with_nodes):
            doubts.append(f"whether the pod is for this group's Cluster, {_cluster(group)}")
        starting = 0 if objects.from_files or objects.unlisted_of_fleet else group.on_the_way
        blocked = tuple(blocks(group, has_size=node.has_size or hidden or size_comes_later, status=objects.status))
        blocked += tuple(limits.reached(group))
        unjudged, refused = tuple(map(not_judged, doubts)), tuple(refusals(group))
        found.append(Candidate(group.id, node, _cluster(group), blocked, unjudged, starting, refused))
    return found


def _size_comes_later(group: NodeGroup) -> bool:
    """Whether `check` expects the provider, or a Node that the group always has, to tell the size."""
    severities = {each.code: each.severity for each in group.findings}
    is_mistyped = severities.get(Code.UNKNOWN_INSTANCE_TYPE) is Severity.WARNING
    return severities.get(Code.UNKNOWN_SIZE) is Severity.INFO and not is_mistyped


def _cluster(group: NodeGroup) -> str:
    return f"{group.state.group.id.namespace}/{group.state.group.cluster_name}"


def _from_template(
    group: NodeGroup, daemon_sets: list[_DaemonSet], objects: WorkloadObjects, uncertain: Uncertain | None, hidden: bool
) -> NewNode:
    template = group.template
    labels = as_simulated(plain(template.labels))
    labels |= {DEPRECATED_TWIN[key]: labels[key] for key in (INSTANCE_TYPE, REGION, ZONE) if key in labels}
    taints = tuple(
        Sourced(taint, _object_of(source)) for taint, source in template.taints if repels(taint, objects.flags)
    )
    running = [each for each in daemon_sets if each.template.spec.may_run_on(labels, [t for t, _ in taints])]
    counted = Load(template.allocatable, tuple(each.as_written for each in running))
    real = Load(counted.allocatable, tuple(each.as_run for each in running))
    unsure = (*_unsure_of_template(group, uncertain), *_unseen_daemon_sets(objects))
    open_labels, features = _open_labels(uncertain, hidden), frozenset(template.declared_features)
    node = NewNode(labels, taints, counted, real, template.has_size, unsure=unsure, open_labels=open_labels)
    if objects.from_files and (group.target or group.min_size):  # It has Nodes, which the files lack.
        return replace(node, may_have_devices=True, features=features or None)
    return replace(node, features=features)


def _unsure_of_template(group: NodeGroup, uncertain: Uncertain | None) -> Iterator[tuple[Part, str]]:
    if any(finding.code is Code.MISSING_CLUSTER for finding in group.findings):
        yield (LABEL, ABSENT_KEYS), f"Cluster/{group.state.group.cluster_name} is not there"
    if uncertain:
        cause = f"the files cannot tell the outcome of {uncertain.cause}"
        for what, keys in ((LABEL, uncertain.labels), (RESOURCE, uncertain.resources)):
            yield from (((what, ABSENT_KEYS if key == ANY_OTHER else key), cause) for key in sorted(keys))
        if uncertain.taints:
            yield (TAINT, EVERY_KEY), cause


def _open_labels(uncertain: Uncertain | None, hidden: bool) -> frozenset[str]:
    if uncertain:
        return frozenset(ABSENT_KEYS if key == ANY_OTHER else key for key in uncertain.labels)
    return frozenset([ABSENT_KEYS] if hidden else [])


def _object_of(source: str) -> str:
    place = place_of(source)
    return f"{place.kind}/{place.name}" if place and place.kind else str(source)


def _copy(nodes: list[Node], daemon_sets: list[_DaemonSet], objects: WorkloadObjects) -> NewNode:
    """The autoscaler's copy of the first Node, with the Node's DaemonSet pods and static pods.

    Of the DaemonSets that have no pod on the Node yet, the autoscaler adds only the system-node-critical ones.
    """
    node = nodes[0]
    labels = as_simulated(node.labels)
    taints = tuple(Sourced(taint, f"Node/{node.name}") for taint in node.taints if repels(taint, objects.flags))
    expected = [each for each in daemon_sets if each.template.spec.may_run_on(labels, [t for t, _ in taints])]
    unsure = list(_differences(nodes, objects.flags))
    if (pods := objects.pods_on_node.get(node.name)) is None:
        counted = real = tuple(each.as_run for each in expected)
        unsure += _unseen_daemon_sets(objects)
        if not objects.from_files:
            unsure += _unknown_daemons(f"the pods on Node/{node.name} cannot be read")
    else:
        pods = [pod for pod in pods if (pod.daemon_set or pod.is_static) and not pod.ended]
        present = {f"{pod.metadata.namespace}/{pod.daemon_set}" for pod in pods}
        absent = [each for each in expected if pod_id(each.template) not in present]
        residents = tuple(_resident(pod, node) for pod in pods)
        critical = (each for each in absent if each.template.spec.priority_class_name == "system-node-critical")
        counted = (*residents, *(each.as_written for each in critical))
        real = (*residents, *(each.as_run for each in absent))
    allocatable = parse_amounts(node.allocatable)
    loads = Load(allocatable, counted), Load(allocatable, real)
    copy = NewNode(labels, taints, *loads, copy_of=node.name, unsure=tuple(unsure))
    features = frozenset(node.declared_features)
    return replace(copy, may_have_devices=objects.may_have_devices(node.name), features=features)


def _resident(pod: Pod, node: Node) -> Daemon:
    if pod.daemon_set:
        return Daemon.of("DaemonSet", pod.daemon_set, pod.spec)
    return Daemon.of("static pod", pod.metadata.name.removesuffix(f"-{node.name}"), pod.spec)


def _differences(nodes: list[Node], flags: AutoscalerFlags) -> Iterator[tuple[Part, str]]:
    cause = "the group's Nodes differ there, and the autoscaler may copy any of them"
    for key in sorted({key for node in nodes for key in node.labels} - {HOSTNAME}):
        if len({node.labels.get(key) for node in nodes}) > 1:
            yield (LABEL, key), cause
    if len({frozenset(each for each in node.taints if repels(each, flags)) for node in nodes}) > 1:
        yield (TAINT, EVERY_KEY), cause
    sizes = [parse_amounts(node.allocatable) for node in nodes]
    for resource in sorted({resource for size in sizes for resource in size}):
        amounts = [size.get(resource, 0) for size in sizes]
        if max(amounts) > min(amounts) * (1 + MATERIAL_CHANGE):
            yield (RESOURCE, resource), cause


def _unseen_daemon_sets(objects: WorkloadObjects) -> Unsure:
    if DAEMON_SETS.name in objects.unreadable:
        return _unknown_daemons("DaemonSets cannot be listed")
    broken = objects.broken(DAEMON_SETS)
    return _unknown_daemons(f"DaemonSet {broken[0].metadata.name} cannot be read") if broken else ()


def _unknown_daemons(cause: str) -> Unsure:
    return ((RESOURCE, EVERY_KEY), cause), ((PORT, EVERY_KEY), cause)
