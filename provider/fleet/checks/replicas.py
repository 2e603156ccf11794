"""Findings on how many replicas a group may have: in its manifest, in its pool's cloud, and in its set."""

from collections.abc import Iterable, Iterator

from provider.capi.annotations import POOL_SCALE_DOWN, BoundsError, bounds_keys, read_bounds, read_overrides
from provider.capi.clusters import TopologyEntry
from provider.fleet.checks.left_out import RESET_TO_ONE
from provider.fleet.rules import SHARED_MAX_PLACE, GroupSet, Hold, has_strangers_mark
from provider.fleet.state import GroupState, topology_entry
from provider.model.findings import Code, Finding, error, info, warning
from provider.model.places import Place, annotation_place, within

_FIGHT = "which undoes the autoscaler's changes each time it is applied"


def check_topology_entry(entry: TopologyEntry, api_group: str) -> Iterator[Finding]:
    """For a ClusterClass worker of which only the Cluster's file is at hand. Paths start at the entry."""
    annotations, (low, high) = entry.metadata.annotations, bounds_keys(api_group)
    try:
        read_bounds({high: "2147483647"} | annotations, api_group)  # the class may hold the max
    except BoundsError as failure:
        yield error(Code.BAD_ANNOTATION, f"topology entry {entry.name}: {failure}", failure.place)
    if low in annotations or high in annotations:
        yield from read_overrides(annotations, api_group).findings
        if entry.replicas is not None:
            fix = _how_to_unpin(entry.replicas, annotations, api_group, " (unless its class has it)")
            message = f"topology entry {entry.name} sets replicas, {_FIGHT}{fix}"
            yield warning(Code.REPLICAS_PINNED, message, Place("replicas"))
    message = (
        f"topology entry {entry.name} gets its templates from a ClusterClass that is missing or unreadable; pass the "
        "class and its templates too, or check on a live cluster"
    )
    yield info(Code.NEEDS_LIVE_CLUSTER, message, Place("class"))


def check_replicas(state: GroupState, from_files: bool) -> Iterator[Finding]:
    group, entry = state.group, topology_entry(state)
    if state.cluster and entry and entry.replicas is not None:
        at = state.cluster.entry_place(group.id.kind, state.cluster.topology[group.id.kind].index(entry))
        fix = _how_to_unpin(entry.replicas, group.annotations, group.api_group)
        message = f"topology entry {entry.name} sets replicas, {_FIGHT}{fix}"
        yield warning(Code.REPLICAS_PINNED, message, within(at, "replicas"))
    # Only the API server gives a uid, so a file that has one is a dump and not meant for Git.
    elif from_files and group.written_replicas is not None and not group.uid:
        fix = _how_to_unpin(group.written_replicas, group.annotations, group.api_group)
        yield warning(Code.REPLICAS_PINNED, f"the file sets spec.replicas, {_FIGHT}{fix}", Place("spec.replicas"))
    elif from_files and group.written_replicas is None:
        low, high = bounds_keys(group.api_group)
        if low not in group.annotations:
            message = f'it has a max but no min. {RESET_TO_ONE}. Add {low}, such as "0"'
            yield warning(Code.ONE_BOUND, message, annotation_place(high))


def check_min(state: GroupState) -> Iterator[Finding]:
    if state.target < state.bounds.min:
        message = (
            f"its size, {state.target}, is below its min of {state.bounds.min}. The autoscaler raises a group to its "
            "min only with --enforce-node-group-min-size; set that, or scale the group up"
        )
        yield info(Code.BELOW_MIN, message, annotation_place(bounds_keys(state.group.api_group)[0]))


def _how_to_unpin(replicas: int, annotations: dict[str, str], api_group: str, unless: str = "") -> str:
    """Cluster API keeps the size of a group without `replicas` only if it has both bounds, and only within them."""
    low, high = bounds_keys(api_group)
    steps, dangers = [], []
    if missing := [key for key in (low, high) if key not in annotations]:
        steps.append(f"add the annotation {' and '.join(missing)}{unless}")
        dangers.append("a group that lacks either bound to 1")
    if (most := annotations.get(high, "")).isdecimal() and int(most[:18]) < replicas:
        steps.append(f"raise the max to {replicas}")
        dangers.append("a group that is above its max to that max")
    if not steps:
        return "; remove it"
    return (
        f". First {' and '.join(steps)}, and only then remove replicas; both can go in one change. Otherwise Machines "
        f"are deleted: without replicas, Cluster API scales {', and '.join(dangers)}"
    )


def check_pool(state: GroupState) -> Iterator[Finding]:
    yield from _check_shrinking(state)
    low, high, bounds = state.blueprint.launch.min_size, state.blueprint.launch.max_size, state.bounds
    if low and low.value > bounds.min:
        message = f"{low.source} is {low.value}, which raises min from {bounds.min}; make the two agree"
        yield warning(Code.POOL_BOUNDS, message, low.source)
    if high and high.value < bounds.max:
        message = f"{high.source} is {high.value}, which lowers max from {bounds.max}; make the two agree"
        yield warning(Code.POOL_BOUNDS, message, high.source)


def _check_shrinking(state: GroupState) -> Iterator[Finding]:
    machines = (member.machine for member in state.members if member.machine)
    if state.hold is Hold.CLOUD_PICKS:
        message = (
            "the cloud, not the autoscaler, may pick the machine that goes, so this pool only grows. "
            f"To accept that it may remove an undrained node, set {POOL_SCALE_DOWN}: any-node"
        )
        if any(machines):
            message += "; if its provider does honour delete-machine, set named-node"
        yield info(Code.CANNOT_SHRINK, message, annotation_place(POOL_SCALE_DOWN))
    elif state.hold is Hold.STRANGERS_MARK:
        name = next(filter(has_strangers_mark, machines)).name
        message = f"Machine/{name} is marked delete-machine and would go in place of a named one; unmark it"
        yield warning(Code.CANNOT_SHRINK, message, Place("metadata.annotations", "Machine", name))


def check_set(whole: GroupSet, members: Iterable[GroupState]) -> Iterator[Finding]:
    """Each member of the set gets these findings."""
    lowest = min(whole.members, key=lambda share: share.max)
    highest = max(whole.members, key=lambda share: share.max)
    if lowest.max < highest.max:
        message = (
            f"the groups of the set {whole.id.name} disagree on its shared-max: {lowest.group_id} says {lowest.max} "
            f"and {highest.group_id} says {highest.max}. The lowest holds; give them all the same"
        )
        yield warning(Code.SHARED_MAX_CONFLICT, message, SHARED_MAX_PLACE)
    if (least := sum(each.bounds.min for each in members)) > whole.max:
        message = (
            f"the mins of the set {whole.id.name} add up to {least}, which is more than its shared-max of "
            f"{whole.max}, so they cannot all be reached; raise it, or lower them"
        )
        yield warning(Code.SHARED_MAX_CONFLICT, message, SHARED_MAX_PLACE)
