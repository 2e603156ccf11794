"""The last pass over the groups: how far each recorded move has come, and what the autoscaler is told because of it.

It is all worked out from the objects and the time, so every replica and every command sees the same. Only a Fleet in
which some group asks for moves or has recorded one loads this module.
"""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from provider.capi.annotations import REPLACE, REPLACING, SHARED_MAX
from provider.capi.autoscaler_flags import AutoscalerFlags
from provider.capi.last_failure import seconds_of, timestamp
from provider.capi.nodes import Node
from provider.capi.replacing import Ending, Move, MoveCause, read_moves
from provider.capi.scalables import POOL
from provider.capi.state import NewerFormatError
from provider.fleet.caps.cap import Cause
from provider.fleet.checks.accepted import with_accepted
from provider.fleet.fleet import Fleet, Phase, TrackedMove
from provider.fleet.members import Member
from provider.fleet.node_group import NodeGroup, by_cluster
from provider.fleet.rules import Hold
from provider.model.findings import Code, Finding, warning
from provider.model.labels import DELETION_TAINT, GPU_LABEL
from provider.model.places import annotation_place
from provider.model.quantity import accelerators

_MOST_CLOCK_SKEW = 900
_STARTUP_TAINT_ENDS = ("not-ready", "uninitialized")
_RECORDED_ENDINGS = {
    Ending.TIMEOUT: "it was not done within --replace-timeout",
    Ending.CAUSE_ENDED: "its cause ended",
    Ending.NO_LAUNCH: "the new node did not launch",
    Ending.NO_ROOM: "its pods no longer fitted on the other Nodes",
}


def track_moves(fleet: Fleet, flags: AutoscalerFlags, now: float) -> Fleet:
    """A copy of the Fleet with its moves, and with their effects on the groups."""
    groups, expires = dict(fleet.groups), fleet.expires
    by_source: dict[str, list[Move]] = defaultdict(list)
    for group in fleet.groups.values():
        moves, findings = _read(group)
        if findings:
            groups[group.id] = _with_findings(group, *findings)
        for move in moves:
            by_source[move.source].append(move)

    tracked: list[TrackedMove] = []
    for source_id, moves in by_source.items():
        own = [_track(move, moves, fleet.groups, flags, now) for move in moves]
        if any(each.phase is Phase.LAUNCHING for each in own):
            # The autoscaler would fail to place the pods of the other move, and not try that Node for five minutes.
            waiting = "waiting for the new node of another move of the same group"
            own = [TrackedMove(e.move, Phase.WAITING, waiting) if e.phase is Phase.STEERING else e for e in own]
        tracked += own
        for move, phase, _, _ in (each for each in own if each.is_under_way):
            source = groups[source_id]
            groups[source_id] = replace(source, moving=True, steered=source.steered or phase is Phase.STEERING)
            expires = min(expires, move.deadline, *(end for end in _booting_until(source, flags) if end > now))
            if move.destination:
                groups[move.destination] = _keeping_its_new_node(groups[move.destination])
    groups |= {each.id: each for each in _stuck_vacated(groups)}
    return replace(fleet, groups=groups, moves=tuple(tracked), expires=expires)


def is_started(node: Node | None, flags: AutoscalerFlags) -> bool:
    """Whether the autoscaler would place pods on it: it is ready, is past its start-up taints and has its GPUs."""
    if node is None or not node.ready:
        return False
    keys = [taint.key for taint in node.taints if taint.effect != "PreferNoSchedule"]
    if any(key.endswith(_STARTUP_TAINT_ENDS) or flags.is_startup_taint(key) for key in keys):
        return False
    return GPU_LABEL not in node.labels or bool(
        accelerators({name: int(text != "0") for name, text in node.allocatable.items()})
    )


def staying(group: NodeGroup) -> list[Member]:
    return [member for member in group.state.members if not member.leaving]


def starting_nodes(group: NodeGroup, flags: AutoscalerFlags, now: float) -> int:
    """How many of its Nodes have registered and are still booting."""
    return sum(end > now for end in _booting_until(group, flags))


def lowest_size(group: NodeGroup) -> int:
    """The group's min, before a hold or a move raises it."""
    return group.cap_inputs.bounds.min


def hold_of(group: NodeGroup) -> Hold | None:
    """A dry run holds every group, but must still plan as a real server would."""
    return None if group.state.hold is Hold.DRY_RUN else group.state.hold


def cloud_picks_victim(group: NodeGroup) -> bool:
    state = group.state
    return state.group.id.kind == POOL and (state.overrides.any_node or not state.shrinks_by_mark)


def is_being_drained(group: NodeGroup) -> bool:
    nodes = (member.node for member in staying(group) if member.node)
    return any(taint.key == DELETION_TAINT for node in nodes for taint in node.taints)


def why_no_growth(group: NodeGroup) -> str:
    """Why no node should be bought in the group for a move. Empty if one may be."""
    if hold := hold_of(group):  # a node that turned out to be idle could not be removed again
        return str(hold)
    for cap in group.caps:
        # A cap for a failure leaves room up to the group's min, but a launch would fail there too.
        if cap.max <= group.target or cap.cause not in (Cause.SHARED_MAX, Cause.FEW_ADDRESSES):
            return cap.reason
    if group.max_size <= group.target:
        return "it is at its max"
    if group.state.preflight.blocked or group.state.preflight.skew:
        return "Cluster API's preflight checks would let it create no Machine"
    if group.overdue or any(member.failure for member in staying(group)):
        return "a machine of it fails to launch or to join"
    # Some failures bring no cap, since the autoscaler backs off by itself. That does not hold back a move.
    if group.last_failure and group.last_failure.affects_group:
        return str(group.last_failure.refusal)
    if group.state.waiting or not group.template.has_size:
        return "the size of its node is not known"
    return ""


def _stuck_vacated(groups: dict[str, NodeGroup]) -> Iterator[NodeGroup]:
    """Yields, with a warning added, each vacated group that has Nodes for which no new node can be bought."""
    for of_cluster in by_cluster(groups.values()):
        vacated = [g for g in of_cluster if g.vacated and any(member.has_node for member in staying(g))]
        no_destination = _why_no_destination(of_cluster) if vacated else ""
        for group in vacated:
            if cloud_picks_victim(group):
                why = "its Nodes are not moved, since the cloud picks which machine goes"
            elif no_destination and not hold_of(group):
                why = f"its Nodes can go only if their pods fit on the Nodes that are there: {no_destination}"
            else:
                continue
            place = group.avoidance.place if group.avoidance else None
            yield _with_findings(group, warning(Code.CANNOT_SHRINK, f"it is vacated, but {why}", place))


def _why_no_destination(of_cluster: list[NodeGroup]) -> str:
    """Why no group can take a vacated group's nodes. Empty during a move, which may briefly use the last room."""
    others = [group for group in of_cluster if not group.avoidance]
    if any(group.moving or group.state.waiting for group in of_cluster) or not all(map(why_no_growth, others)):
        return ""
    if not others:
        return "every other group of the Cluster is vacated or avoided. Add one that is not"
    example = min(others, key=lambda group: group.state.share is None)
    return (
        f"no other group can grow. For {example.id}, the reason is: {why_no_growth(example)}. "
        "A move needs room for one more node, under both max and shared-max"
    )


def _with_findings(group: NodeGroup, *findings: Finding) -> NodeGroup:
    return replace(group, findings=with_accepted((*group.findings, *findings), group.state.group.annotations))


def _read(group: NodeGroup) -> tuple[list[Move], list[Finding]]:
    state, findings = group.state, []
    if state.overrides.replace_cheaper and not state.share:
        message = (
            f"annotation {REPLACE} has no effect, since nodes move only between the groups of one set; "
            f"give this group and the cheaper ones the same {SHARED_MAX}"
        )
        findings.append(warning(Code.BAD_ANNOTATION, message, annotation_place(REPLACE)))
    try:
        return read_moves(state.group), findings
    except ValueError as failure:
        is_newer = isinstance(failure, NewerFormatError)
        effect = "No move starts in this Cluster meanwhile" if is_newer else "It is ignored, and the server removes it"
        message = f"annotation {REPLACING}: {failure}. {effect}"
        return [], [*findings, warning(Code.BAD_ANNOTATION, message, annotation_place(REPLACING))]


def _track(
    move: Move, of_same_source: list[Move], groups: dict[str, NodeGroup], flags: AutoscalerFlags, now: float
) -> TrackedMove:
    def given_up(ending: Ending, why: str) -> TrackedMove:
        return TrackedMove(move, Phase.GIVEN_UP, why, ending)

    if move.ending:
        return given_up(move.ending, f"{_RECORDED_ENDINGS[move.ending]} ({timestamp(move.ended)})")
    source, holder = groups.get(move.source), groups[move.holder]
    if source is None or source.state.cluster_key != holder.state.cluster_key:
        return given_up(Ending.CAUSE_ENDED, "the old group is no longer a node group of this Cluster")
    if _is_done(move, of_same_source, source):
        return TrackedMove(move, Phase.DONE, "the autoscaler has removed a Node of the old group")

    destination = holder if move.destination else None
    is_ready = not destination or sum(is_started(m.node, flags) for m in staying(destination)) >= move.to_ready
    if destination:
        failures = [each.failure for each in staying(destination) if each.failure]
        if failures and not is_ready:
            return given_up(Ending.NO_LAUNCH, f"the cloud refused the new node ({failures[0].code})")
        if destination.target < move.to_size - _dropped_before(move, of_same_source):
            return given_up(Ending.NO_LAUNCH, "the new node's replica was taken back")
    if why := _why_cause_ended(move, source, destination):
        return given_up(Ending.CAUSE_ENDED, why)
    # A start far in the future would put the deadline off for as long.
    if now >= move.deadline or move.started - now > _MOST_CLOCK_SKEW:
        what = "the autoscaler removed no Node of the old group" if is_ready else "the new node was not ready"
        return given_up(Ending.TIMEOUT, f"{what} in time; `capi-provider why --node {move.node}` may say why")

    until = f"until {timestamp(move.deadline)}"
    if not is_ready:
        return TrackedMove(move, Phase.LAUNCHING, f"waiting for the new node to be ready, {until}")
    if hold := hold_of(source):
        return TrackedMove(move, Phase.WAITING, f"waiting while the old group cannot shrink ({hold}), {until}")
    # Sending options zeroes the autoscaler's start-up time, and in 1.28 its provision time.
    if starting_nodes(source, flags, now) or source.target > sum(member.has_node for member in staying(source)):
        return TrackedMove(move, Phase.WAITING, f"waiting while the old group has a booting node, {until}")
    return TrackedMove(move, Phase.STEERING, f"waiting for the autoscaler to drain a Node of the old group, {until}")


def _is_done(move: Move, of_same_source: list[Move], source: NodeGroup) -> bool:
    """Steering applies to the whole group, so any removed Node counts. It completes one move, the earliest."""
    if source.target <= move.done_at + len(_given_up_ahead(move, of_same_source)):
        return True
    # If the group has also grown, its size hides the removal. The named Machine shows it until that is released.
    named = sum(m.has_node and (m.reserved or bool(m.machine and m.machine.held)) for m in source.state.members)
    return named > 0 and source.target + named > move.from_nodes


def _given_up_ahead(move: Move, of_same_source: list[Move]) -> list[Move]:
    """The moves that were under way when this one began, were due to finish first, and have been given up."""
    return [
        other
        for other in of_same_source
        if other.ending and other.done_at > move.done_at and other.started <= move.started < other.ended
    ]


def _dropped_before(move: Move, of_same_source: list[Move]) -> int:
    """How many of the new group's replicas were bought for moves given up ahead of this one, and so may go."""
    return sum(other.destination == move.destination for other in _given_up_ahead(move, of_same_source))


def _why_cause_ended(move: Move, source: NodeGroup, destination: NodeGroup | None) -> str:
    is_there = any(member.node and member.node.name == move.node for member in staying(source))
    if not is_there and source.target >= move.from_nodes:
        return "something other than the autoscaler removed the old Node"
    if destination and destination.avoidance:
        return "the new group is now vacated or avoided"
    if move.cause is MoveCause.VACATE:
        # A server that has just started may still be looking up the group's zone.
        return "" if source.vacated or source.state.waiting else "the old group is no longer vacated"
    if not all(group.state.overrides.replace_cheaper for group in (source, destination) if group):
        return f"a group no longer has the annotation {REPLACE}"
    if source.target <= lowest_size(source):
        return "the old group is at its min"
    if destination is None:
        return ""
    if len({group.state.share and group.state.share.set_id for group in (source, destination)}) > 1:
        return "the two groups are no longer of one set"
    # The node is paid for by now, so any saving is worth finishing for.
    if source.hourly is not None and destination.hourly is not None and destination.hourly >= source.hourly:
        return "the new group is no longer cheaper"
    return ""


def _keeping_its_new_node(group: NodeGroup) -> NodeGroup:
    """Raises the group's min, since the autoscaler would otherwise remove the empty new node first.

    Only the reported min is raised, so a refused launch is still reported and taken back. The autoscaler gives up a
    Machine that never joins only down to the min, so one that is late is not kept.
    """
    return replace(
        group, moving=True, min_size=max(group.min_size, min(group.target - len(group.overdue), group.max_size))
    )


def _booting_until(group: NodeGroup, flags: AutoscalerFlags) -> list[float]:
    nodes = (member.node for member in staying(group) if member.node and not is_started(member.node, flags))
    return [seconds_of(node.created) + flags.max_node_startup_time for node in nodes]
