"""Finds the real Nodes from which a group's template can learn, and decides what to remember of them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from provider.capi.annotations import Overrides
from provider.capi.kinds import Kinds
from provider.capi.machines import Machine, in_cluster, provider_key
from provider.capi.nodes import NODES, WITH_PROVIDER_ID, Node, find_node
from provider.capi.scalables import CANDIDATES, POOL, Scalable
from provider.capi.state import OBSERVED_NODE, NewerFormatError, Observation, read_observations, write_observation
from provider.fleet.checks.annotations import ignored_observed_node
from provider.fleet.members import Membership
from provider.kube.store import View
from provider.model.findings import Finding
from provider.model.labels import DEPRECATED_TWIN, INSTANCE_TYPE, OS, REGION, ZONE, either_spelling
from provider.model.machine import Hardware, Labels, Sourced, plain
from provider.model.quantity import CPU, MEMORY, accelerators, parse_amounts
from provider.predict.blueprint import Blueprint, Revision, decide_whether_it_joins, read_revision
from provider.predict.carry_over import expectation
from provider.predict.identity import hardware_hash, lineage_hash
from provider.predict.label_rules import is_label, teachable_labels
from provider.predict.learning import can_teach, differs_materially, lost_taints, observe, recall
from provider.predict.template import ObservedNode

_PLACE_KEYS = (ZONE, REGION, DEPRECATED_TWIN[ZONE], DEPRECATED_TWIN[REGION])


class ObservedNodes(NamedTuple):
    live: ObservedNode | None = None
    remembered: ObservedNode | None = None
    to_save: dict[str, str | None] | None = None
    """A patch of the group's annotations, if `observed-node` is out of date."""
    fingerprint: str = ""
    lineage: str = ""
    """Groups with the same fingerprint or lineage learn from each other. Both are empty if a group cannot learn."""
    needs_size: bool = False


def read_observed_nodes(
    view: View,
    group: Scalable,
    membership: Membership,
    blueprint: Blueprint,
    overrides: Overrides,
    findings: list[Finding],
) -> ObservedNodes:
    revision, hardware = blueprint.revision, blueprint.launch.hardware
    stored, may_write = _read_stored(group, findings)
    current = _up_to_date_nodes(view, group, membership, blueprint, revision) if revision else []
    joined = [node.name for node in current[:1]]
    joined += [each.node for each in stored if revision and each.fingerprint == revision.fingerprint]
    decide_whether_it_joins(blueprint, f"Node/{joined[0]}" if joined else "")
    if revision is None or hardware.mixed:
        return ObservedNodes()
    machine = hardware_hash(blueprint)
    as_stored, remembered = recall(stored, group, blueprint, revision, machine) or (None, None)
    accelerated = _offers_accelerators(hardware, overrides, remembered)
    nodes = [node for node in current if can_teach(node, accelerated=accelerated)]
    seen, latest = None, remembered
    if nodes:
        seen = observe(nodes, revision, remembered)
        written = [taint for taint, _ in (*blueprint.kubelet.taints, *blueprint.launch.taints)]
        written += (taint for taint in group.template.taints if taint not in group.template.enforced_taints)
        lost = lost_taints(written, nodes, remembered)
        seen = replace(seen, hardware=machine, expected=expectation(blueprint, seen.capacity), lost_taints=lost)
        latest = seen if not remembered or differs_materially(seen, remembered) else remembered
    to_save: dict[str, str | None] | None = None
    if latest and latest != as_stored and may_write and not view.waiting:
        to_save = {OBSERVED_NODE: write_observation(latest, [each for each in stored if each is not as_stored])}
    return ObservedNodes(
        live=ObservedNode(seen, f"Node/{seen.node}") if seen else None,
        remembered=_remembered_node(remembered, revision) if remembered else None,
        to_save=to_save,
        fingerprint=revision.fingerprint,
        lineage=lineage_hash(group, revision, machine),
        needs_size=not {CPU, MEMORY} <= (hardware.advertised | overrides.resources).keys(),
    )


def read_domain_labels(view: View, kinds: Kinds, group: Scalable, blueprint: Blueprint) -> Labels:
    """The labels that Nodes of other groups in the Cluster can supply."""
    return _add_on_labels(view, kinds, group, blueprint) | _zone_labels(view, kinds, group, blueprint)


def _add_on_labels(view: View, kinds: Kinds, group: Scalable, blueprint: Blueprint) -> Labels:
    """The labels that a managed service gives every Linux Node of a cluster, depending on its add-ons."""
    if keys := blueprint.launch.hardware.cluster_label_keys:
        for node in _cluster_nodes(view, kinds, group):
            found = {key: node.labels[key] for key in keys if key in node.labels and is_label(key, node.labels[key])}
            if node.labels.get(OS) != "windows" and (found or node.ready):
                return {key: Sourced(value, f"Node/{node.name}, in the same Cluster") for key, value in found.items()}
    return {}


def _cluster_nodes(view: View, kinds: Kinds, group: Scalable) -> Iterator[Node]:
    """The Nodes of the Cluster's pools, and then those of no pool. It is lazy, so a group depends on few Nodes."""
    pools = [each for each in view.find(kinds.scalables[POOL], CANDIDATES) if isinstance(each, Scalable)]
    foreign: set[str] = set()
    for pool in sorted(pools, key=lambda each: each.id):
        if (pool.id.namespace, pool.cluster_name) == (group.id.namespace, group.cluster_name):
            yield from filter(None, (find_node(view, provider_id) for provider_id in pool.provider_ids))
        else:
            foreign.update(pool.provider_ids)
    foreign = set(map(provider_key, foreign))
    nodes = (each for each in view.find(NODES, WITH_PROVIDER_ID) if isinstance(each, Node))
    yield from sorted((n for n in nodes if provider_key(n.provider_id) not in foreign), key=lambda node: node.name)


def _zone_labels(view: View, kinds: Kinds, group: Scalable, blueprint: Blueprint) -> Labels:
    """For a failure domain whose zone or region only a Node can name. Any Machine of the cluster will do."""
    placement, domains = blueprint.launch.placement, group.template.failure_domains
    if {ZONE, REGION} <= placement.labels.keys() or not placement.single_zone or len(domains) != 1:
        return {}
    for machine in view.find(kinds.machines, in_cluster(group.id.namespace, group.cluster_name, domains[0])):
        node = find_node(view, machine.provider_id, machine.node_name) if isinstance(machine, Machine) else None
        zone = node and either_spelling(node.labels, ZONE)
        if node and zone:
            source = f"Node/{node.name}, in the same failure domain"
            return {
                key: Sourced(value, source)
                for key, value in teachable_labels(node).items()
                if (key in _PLACE_KEYS or (value == zone and "topology" in key)) and is_label(key, value)
            }
    return {}


def _read_stored(group: Scalable, findings: list[Finding]) -> tuple[tuple[Observation, ...], bool]:
    """The stored observations, and whether the annotation may be overwritten."""
    try:
        stored = read_observations(group.annotations)
        if not all(CPU in each.allocatable and MEMORY in each.allocatable for each in stored):
            raise ValueError("it lacks cpu or memory")
    except ValueError as failure:
        findings.append(ignored_observed_node(failure))
        return (), not isinstance(failure, NewerFormatError)
    return stored, True


def _remembered_node(seen: Observation, revision: Revision) -> ObservedNode:
    source = f"remembered Node/{seen.node}"
    if seen.fingerprint == revision.fingerprint:
        return ObservedNode(seen, source)
    return ObservedNode(seen, f"{source}, of an earlier version of the group", other_version=True)


def _offers_accelerators(hardware: Hardware, overrides: Overrides, remembered: Observation | None) -> bool:
    """Whether the group's Nodes should offer GPUs or the like. One that offers none then awaits its device plugin."""
    amounts = plain(hardware.advertised) | (parse_amounts(remembered.allocatable) if remembered else {})
    amounts |= plain(overrides.resources | overrides.removed_resources)
    return bool(accelerators(amounts)) or (hardware.accelerated and not overrides.removes_accelerators)


def _up_to_date_nodes(
    view: View, group: Scalable, membership: Membership, blueprint: Blueprint, revision: Revision
) -> list[Node]:
    members = [(member.machine, member.node) for member in membership.members if member.node and not member.leaving]
    members = [(machine, node) for machine, node in members if not (machine and machine.updating)]
    if group.id.kind == POOL:
        return [node for _, node in members if _matches_pool(node, group, blueprint, revision)]
    made_since = {}
    for owner in membership.sets:
        if any(machine and machine.owner and machine.owner.name == owner.id.name for machine, _ in members):
            theirs = revision if owner.template == group.template else read_revision(view, owner)
            if theirs and theirs.fingerprint == revision.fingerprint and theirs.placement == revision.placement:
                made_since[owner.id.name] = theirs.edited
    return [
        node
        for machine, node in members
        if machine and machine.owner and machine.owner.name in made_since
        if machine.created >= made_since[machine.owner.name]
    ]


def _matches_pool(node: Node, pool: Scalable, blueprint: Blueprint, revision: Revision) -> bool:
    """A pool keeps no record of its revisions, so the Node's type, version and age are compared instead."""
    wanted_type = blueprint.launch.hardware.labels.get(INSTANCE_TYPE)
    minors = {".".join(version.split(".")[:2]) for version in (pool.template.version, node.kubelet_version) if version}
    same_type = not wanted_type or node.labels.get(INSTANCE_TYPE, wanted_type.value) == wanted_type.value
    return same_type and len(minors) <= 1 and node.created >= revision.edited


class Siblings:
    def __init__(self, everyones: Iterable[ObservedNodes]) -> None:
        self._live: dict[str, ObservedNode] = {}
        self._remembered: dict[str, ObservedNode] = {}
        self._earlier: dict[str, ObservedNode] = {}
        self._by_lineage: dict[str, ObservedNode] = {}
        for each in everyones:
            if each.live:
                self._live.setdefault(each.fingerprint, each.live)
            if each.remembered:
                observed_nodes = self._earlier if each.remembered.other_version else self._remembered
                observed_nodes.setdefault(each.fingerprint, each.remembered)
            if observed_node := each.live or each.remembered:
                self._by_lineage.setdefault(each.lineage, observed_node)

    def best(self, own: ObservedNodes) -> ObservedNode | None:
        """Prefers the current version to an earlier one, then a live Node to a remembered one, then the group's own."""
        current = own.remembered if own.remembered and not own.remembered.other_version else None
        best = own.live or self._live.get(own.fingerprint) or current or self._remembered.get(own.fingerprint)
        if best := best or own.remembered or self._earlier.get(own.fingerprint):
            return best
        # A group that was sized only by its sibling, and is upgraded before or after it, must still wake.
        if own.needs_size and (other := self._by_lineage.get(own.lineage)):
            source = f"Node/{other.observation.node}, of a sibling at an earlier or later version"
            return ObservedNode(other.observation, source, other_version=True)
        return None
