"""Judges the candidates by their pods, and picks at most one move. Equal inputs give the same move on every replica."""

import math
from collections.abc import Iterable

from provider.capi.autoscaler_flags import AutoscalerFlags
from provider.capi.last_failure import seconds_of
from provider.capi.replacing import Move, MoveCause
from provider.drain.obstacles import Obstacle
from provider.drain.simulation import Simulation, is_certain
from provider.drain.workloads import Workloads
from provider.fleet.fleet import Fleet
from provider.fleet.moves import is_being_drained, is_started, starting_nodes, staying
from provider.fleet.node_group import NodeGroup
from provider.fleet.settings import Settings
from provider.replace.candidates import Candidate, find_candidates

_Rank = tuple[int, bool, float]
_SKEW_SECONDS = 60
"""How far the workload cluster's clock may be behind the server's."""


class Planner:
    def __init__(
        self, fleet: Fleet, workloads: Workloads, flags: AutoscalerFlags, settings: Settings, now: float
    ) -> None:
        self._fleet = fleet
        self._settings = settings
        self._flags = flags
        self._now = now
        self._simulation = Simulation(workloads, flags, now, fleet)
        self._under_way = [each.move for each in fleet.moves if each.is_under_way]
        limit = flags.max_nodes_total
        coming = sum(max(0, g.target - sum(m.has_node for m in staying(g))) for g in fleet.groups.values())
        self._is_cluster_full = 0 < limit <= len(workloads.nodes) + coming
        self._closed = {name for name, node in workloads.nodes.items() if not is_started(node, flags)}
        """The Nodes that must not be counted on to take pods."""
        for group in fleet.groups.values():
            members = group.state.members
            self._closed.update(m.node.name for m in members if m.node and (m.leaving or group.vacated))
        self._closed.update(move.node for move in self._under_way)

        self.without_room: list[Move] = []
        """The moves under way that bought nothing, and whose pods no longer fit on the other Nodes."""
        for move in self._under_way:
            # The moved pods will take up room that a further move must not count on.
            if move.destination:
                nodes = (member.node for member in staying(fleet.groups[move.destination]) if member.node)
                self._closed.update(
                    node.name for node in nodes if seconds_of(node.created) >= move.started - _SKEW_SECONDS
                )
            elif move.node in workloads.nodes:
                # During a drain, an evicted pod and its successor both take up room.
                if not is_being_drained(fleet.groups[move.source]) and is_certain(self._simulation.misfits(move.node)):
                    self.without_room.append(move)
                self._simulation.remove(move.node, ~self._simulation.host_set(self._closed))

    def choose(self, candidates: Iterable[Candidate]) -> Move | None:
        """Vacating comes first, then the largest saving, then the oldest Node."""
        best: tuple[_Rank, Move] | None = None
        for candidate in sorted(candidates, key=lambda each: (self._rank(each), each.node.created, each.node.name)):
            if best and best[0] <= self._rank(candidate):
                break
            if isinstance(move := self.judge(candidate), Move):
                rank = self._rank(candidate, move)
                if best is None or rank < best[0]:
                    best = rank, move
        return best[1] if best else None

    def judge(self, candidate: Candidate) -> Move | str:
        """The move of this Node, or why there is none."""
        name, simulation = candidate.node.name, self._simulation
        if blockers := simulation.blockers(name):
            return _first(blockers)
        if not simulation.misfits(name, without=self._closed):
            return self._move(candidate, None)
        if self._is_cluster_full:
            return "the cluster is at the autoscaler's --max-nodes-total"
        why = ""
        for destination in candidate.destinations:
            if not (misfits := simulation.misfits_on_new(name, destination.id)):
                return self._move(candidate, destination)
            why = why or f"on a new node of {destination.id}, {_first(misfits)}"
        others = len(candidate.destinations) - 1
        return f"{why}; {others} more groups were tried" if others > 0 else why or candidate.no_destination

    def _rank(self, candidate: Candidate, move: Move | None = None) -> _Rank:
        """The lowest goes first. Without a move, it is the best rank that the candidate could reach.

        Of vacated Nodes, the ready ones go first: the autoscaler waits 20 minutes before it removes one that is not,
        and no other move could start meanwhile. Next come those that need no purchase.
        """
        if candidate.cause is MoveCause.VACATE:
            return 0, not is_started(candidate.node, self._flags), bool(move and move.destination)
        return 1, False, -round((move.saving if move else candidate.source.hourly) or 0, 6)

    def _move(self, candidate: Candidate, destination: NodeGroup | None) -> Move:
        source, now = candidate.source, int(self._now)
        nodes = sum(member.has_node for member in staying(source))
        ahead = sum(move.source == source.id for move in self._under_way)
        price = destination.hourly if destination else 0
        return Move(
            node=candidate.node.name,
            source=source.id,
            cause=candidate.cause,
            started=now,
            deadline=math.ceil(self._now + min(self._settings.replace_timeout, 2**31)),
            from_nodes=nodes,
            done_at=max(0, nodes - 1 - ahead),
            destination=destination.id if destination else "",
            to_size=destination.target + 1 if destination else 0,
            to_ready=self._ready_in_the_end(destination) if destination else 0,
            saving=None if source.hourly is None or price is None else round(source.hourly - price, 6),
        )

    def _ready_in_the_end(self, group: NodeGroup) -> int:
        """How many ready Nodes the move waits for: all replicas and the new one, less those that are long broken."""
        unready = sum(member.has_node and not is_started(member.node, self._flags) for member in staying(group))
        return max(1, group.target + 1 - unready + starting_nodes(group, self._flags, self._now))


def explain_nodes(fleet: Fleet, workloads: Workloads | None, settings: Settings, now: float) -> dict[str, str]:
    """A sentence on each Node whose group asks for moves: how its move stands, or why there is none."""
    found = find_candidates(fleet, settings, now)
    sentences = {name: f"not moved: {why}" for name, why in found.passed_over.items()}
    planner = Planner(fleet, workloads, workloads.objects.flags, settings, now) if workloads else None
    for candidate in found.nodes:
        move = planner.judge(candidate) if planner else None
        if isinstance(move, str):
            sentence = f"not moved: {move}"
        elif move is None:
            sentence = f"not moved yet: {candidate.wait}" if candidate.wait else "may be moved; its pods were not read"
        else:
            sentence = f"can be moved {move.where_to}" + (f", but {candidate.wait}" if candidate.wait else "")
        sentences[candidate.node.name] = sentence
    for each in fleet.moves:
        if each.is_under_way:
            sentences[each.move.node] = f"being moved {each.move.where_to}: {each.detail}"
    return sentences


def _first(obstacles: list[Obstacle]) -> str:
    more = f" (and {len(obstacles) - 1} more)" if len(obstacles) > 1 else ""
    return obstacles[0].message + more
