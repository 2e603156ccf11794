"""Which Nodes are asked to move and where to, as far as that can be told without looking at pods."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from provider.capi.annotations import REPLACE, REPLACING
from provider.capi.last_failure import seconds_of, timestamp
from provider.capi.nodes import Node
from provider.capi.replacing import Ending, Move, MoveCause, read_moves
from provider.capi.state import NewerFormatError
from provider.fleet.fleet import Fleet, Phase, TrackedMove
from provider.fleet.moves import (
    cloud_picks_victim,
    hold_of,
    is_being_drained,
    is_started,
    lowest_size,
    starting_nodes,
    staying,
    why_no_growth,
)
from provider.fleet.node_group import NodeGroup, by_cluster
from provider.fleet.rules import Hold
from provider.fleet.settings import Settings
from provider.model.findings import Code
from provider.model.labels import ZONE

LEAST_SAVING = 0.15
REMEMBERED_SECONDS = 6 * 3600
"""For this long, a move that was given up stays in the annotation, and its Node is not tried again."""
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 900, 4 * 3600


class Candidate(NamedTuple):
    node: Node
    source: NodeGroup
    cause: MoveCause
    destinations: list[NodeGroup]
    """The groups that could take it over and can grow, the best first."""
    no_destination: str
    """Why `destinations` is empty, if it is. The Node's pods may still fit on the existing Nodes."""
    wait: str
    """Why its move cannot start yet."""


class Candidates(NamedTuple):
    nodes: list[Candidate]
    passed_over: dict[str, str]
    """By the name of a Node whose group asks for moves: why it is not among `nodes`."""


def find_candidates(fleet: Fleet, settings: Settings, now: float) -> Candidates:
    found = Candidates([], {})
    for groups in by_cluster(fleet.groups.values()):
        if any(group.asks_for_moves for group in groups):
            ids = {group.id for group in groups}
            _Cluster(groups, [each for each in fleet.moves if each.move.holder in ids], settings, now).add_to(found)
    return found


class _Cluster:
    def __init__(self, groups: list[NodeGroup], moves: list[TrackedMove], settings: Settings, now: float) -> None:
        self._groups = {group.id: group for group in groups}
        self._settings = settings
        self._flags = settings.autoscaler_flags
        self._now = now
        self._open = [
            each
            for each in moves
            if each.is_under_way or not (each.move.ending or self._groups[each.move.holder].state.hold is Hold.PAUSED)
        ]
        """The moves that are under way, and those whose end is about to be recorded."""
        self._given_up = [e.move for e in moves if e.move.ending and abs(now - e.move.ended) < REMEMBERED_SECONDS]
        self._failed_launches: dict[str, list[Move]] = defaultdict(list)
        """By the id of the group that should have grown."""
        for move in self._given_up:
            if move.ending is Ending.NO_LAUNCH:
                self._failed_launches[move.destination].append(move)
        self._wait = next(self._waits(), "")
        self._wait_for_price = next(self._waits_for_price(), "")

    def add_to(self, found: Candidates) -> None:
        for source in self._groups.values():
            nodes = [member.node for member in staying(source) if member.node]
            if not (nodes and source.asks_for_moves):
                continue
            cause = MoveCause.VACATE if source.vacated else MoveCause.PRICE
            if why := self._why_no_source(source, cause):
                found.passed_over.update(dict.fromkeys((node.name for node in nodes), why))
                continue
            wait = self._wait or next(self._waits_of(source, cause), "")
            by_zone: dict[str, tuple[list[NodeGroup], str, str]] = {}
            for node in nodes:
                zone = node.labels.get(ZONE) or _zone(source)
                if zone not in by_zone:
                    by_zone[zone] = self._destinations(source, cause, zone)
                destinations, no_destination, no_peer = by_zone[zone]
                if why := no_peer or self._why_not(node, cause):
                    found.passed_over[node.name] = why
                else:
                    found.nodes.append(Candidate(node, source, cause, destinations, no_destination, wait))

    def _why_no_source(self, source: NodeGroup, cause: MoveCause) -> str:
        state = source.state
        if cloud_picks_victim(source):
            return "the cloud picks which machine of its group goes"
        if hold := hold_of(source):
            return f"its group cannot shrink ({hold})"
        promised = sum(each.move.source == source.id for each in self._open if each.is_under_way)
        if source.target - promised <= lowest_size(source):
            return "its group is at its min" + (", once the moves under way are done" if promised else "")
        if cause is MoveCause.PRICE and state.share is None:
            return "its group has no shared-max, and nodes move only between the groups of one set"
        if cause is MoveCause.PRICE and source.hourly is None:
            return "its group's price is not known; give it the annotation hourly-price"
        return ""

    def _why_not(self, node: Node, cause: MoveCause) -> str:
        if any(each.move.node == node.name for each in self._open):
            return "its move is under way"
        for move in self._given_up:
            if move.node == node.name and self._rules_out_its_node(move, cause):
                return f"its move was given up, so it is not tried before {timestamp(move.ended + REMEMBERED_SECONDS)}"
        if cause is MoveCause.PRICE:
            if not is_started(node, self._flags):
                return "it is not ready"
            if self._now - seconds_of(node.created) < self._settings.replace_after:
                return f"it is younger than the server's --replace-after ({self._settings.replace_after / 60:g}m)"
        return ""

    def _rules_out_its_node(self, failed: Move, cause: MoveCause) -> bool:
        """Whether the failed move keeps its Node from being tried again. A failed launch or lost room does not."""
        if failed.ending is Ending.CAUSE_ENDED and cause is MoveCause.VACATE:
            # Closing a zone ends the moves that lead into it, and must not leave their Nodes behind.
            destination = self._groups.get(failed.destination)
            if destination and destination.avoidance:
                return False
        return failed.ending in (Ending.TIMEOUT, Ending.CAUSE_ENDED) and _delays(failed, cause)

    def _destinations(self, source: NodeGroup, cause: MoveCause, zone: str) -> tuple[list[NodeGroup], str, str]:
        """Returns the groups that can grow, why none can, and why no group is cheap enough to move to at all."""
        others = [g for g in self._groups.values() if g is not source and not g.avoidance]
        if cause is MoveCause.PRICE:
            others = [group for group in others if _is_cheaper_peer(group, source, zone)]
            if not others:
                peers = f"no group of its set and zone that has the annotation {REPLACE}, and is open to new nodes,"
                return [], "", f"{peers} is known to be at least {LEAST_SAVING:.0%} cheaper"
        market = source.state.launches.offering.market if cause is MoveCause.VACATE else None
        others.sort(
            key=lambda g: (
                any(finding.code is Code.SPANS_AVOIDED_ZONE for finding in g.findings),
                market not in (None, g.state.launches.offering.market),
                max(1, len(self._failed_launches[g.id])),  # else a sold-out cheapest group would get every try
                g.hourly is None,
                g.price.value,
                g.id,
            )
        )
        blocked = {group.id: why for group in others if (why := self._why_no_growth(group))}
        able = [group for group in others if group.id not in blocked]
        if able:
            return able, "", ""
        if not others:
            return [], "every other group of the Cluster is vacated or avoided", ""
        more = f", and {len(others) - 1} more cannot grow either" if len(others) > 1 else ""
        return [], f"{others[0].id} cannot grow ({blocked[others[0].id]}){more}", ""

    def _why_no_growth(self, group: NodeGroup) -> str:
        if why := why_no_growth(group):
            return why
        failures = self._failed_launches[group.id]
        if (until := _backoff_until(failures)) > self._now:
            return f"{len(failures)} of its launches for moves failed, so it is not tried before {timestamp(until)}"
        if is_being_drained(group):  # the lower size would look as if the new replica had been taken back
            return "the autoscaler is removing one of its Nodes"
        if any(each.move.source == group.id for each in self._open):
            return "one of its own Nodes is being moved"
        return ""

    def _waits(self) -> Iterator[str]:
        """Why no move may start in this Cluster yet."""
        limit = self._settings.max_replacements
        if len(self._open) >= limit:
            yield f"the server's --max-replacements is {limit}, and the Cluster has {len(self._open)} under way"
        for group in self._groups.values():
            try:
                read_moves(group.state.group)
            except ValueError as failure:
                if isinstance(failure, NewerFormatError):
                    yield f"a later release wrote the annotation {REPLACING} of {group.id}"
            machines = (member.machine for member in group.state.members if member.reserved)
            if not hold_of(group) and any(machine and not machine.terminating for machine in machines):
                yield f"a Machine of {group.id} is about to be deleted"

    def _waits_for_price(self) -> Iterator[str]:
        if any(each.phase is Phase.LAUNCHING for each in self._open):
            yield "the new node of another move is not ready yet"
        for group in self._groups.values():
            if group.joining or (group.on_the_way and not group.capped):
                yield f"a Machine of {group.id} is joining"

    def _waits_of(self, source: NodeGroup, cause: MoveCause) -> Iterator[str]:
        if cause is MoveCause.PRICE and self._wait_for_price:
            yield self._wait_for_price
        # A removal that is already under way would be mistaken for the end of this move.
        removals = (member.reserved or (member.machine and member.machine.held) for member in source.state.members)
        if any(removals) or is_being_drained(source):
            yield "the autoscaler is removing a Node of its group"
        if sum(member.has_node for member in staying(source)) > source.target:
            yield "its group has more Nodes than its target size"
        if any(each.move.destination == source.id for each in self._open):
            yield "its group is taking over the Node of another move"
        # A move is also given up if some other Machine of its new group fails. Its own node may still arrive.
        for move in (each for each in self._given_up if each.source == source.id and self._now < each.deadline):
            group = self._groups.get(move.destination)
            if group and not group.avoidance and (group.on_the_way or starting_nodes(group, self._flags, self._now)):
                yield f"a node of {group.id} that was bought for an earlier move may still join"
        failures = [move for move in self._given_up if self._counts_against(move, source, cause)]
        if (until := _backoff_until(failures)) > self._now:
            whose = f"the set {source.state.share.set_id.name}" if source.state.share else "its group"
            yield f"{len(failures)} moves of {whose} failed lately, so none starts before {timestamp(until)}"

    def _counts_against(self, failed: Move, source: NodeGroup, cause: MoveCause) -> bool:
        """Vacating is urgent, so a failed launch holds back only the group that failed, and another is tried."""
        if failed.ending is Ending.CAUSE_ENDED or (failed.ending is Ending.NO_LAUNCH and cause is MoveCause.VACATE):
            return False
        if not _delays(failed, cause):
            return False
        other = self._groups.get(failed.source)
        return other is source or (other is not None and _in_one_set(other, source))


def _delays(failed: Move, cause: MoveCause) -> bool:
    """A failed move for price never delays vacating."""
    return cause is MoveCause.PRICE or failed.cause is MoveCause.VACATE


def _is_cheaper_peer(group: NodeGroup, source: NodeGroup, zone: str) -> bool:
    if not (group.state.overrides.replace_cheaper and _in_one_set(group, source)):
        return False
    domain = source.state.launches.offering.zone  # a failure domain, where the zone's label is not predicted
    if _zone(group) != zone and not (domain and domain == group.state.launches.offering.zone):
        return False
    if group.hourly is None or not source.hourly:
        return False
    return round(1 - group.hourly / source.hourly, 9) >= LEAST_SAVING


def _backoff_until(failures: list[Move]) -> int:
    """The first failure brings no pause. The second starts one, and each further failure doubles it."""
    if len(failures) < 2:
        return 0
    pause: int = min(_FIRST_BACKOFF_SECONDS * 2 ** (len(failures) - 2), _LONGEST_BACKOFF_SECONDS)
    return max(move.ended for move in failures) + pause


def _in_one_set(one: NodeGroup, other: NodeGroup) -> bool:
    return bool(one.state.share and other.state.share and one.state.share.set_id == other.state.share.set_id)


def _zone(group: NodeGroup) -> str:
    return group.template.label(ZONE) or group.state.launches.offering.zone
