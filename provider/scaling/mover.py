"""Starts moves and records how they end. It only ever adds a replica: the autoscaler drains, and names what goes.

Any replica may take any step, or die between two. docs/safety.md says why none buys twice.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

import structlog
from msgspec.structs import replace

from provider.capi.annotations import REPLACING
from provider.capi.replacing import Ending, Move, read_moves, write_moves
from provider.capi.scalables import GroupId, Scalable
from provider.capi.state import NewerFormatError
from provider.drain.workloads import Workloads
from provider.fleet.fleet import Fleet, Phase, TrackedMove
from provider.fleet.node_group import NodeGroup
from provider.fleet.rules import Hold
from provider.kube.api import Api
from provider.model.errors import ProviderError, RejectedError
from provider.model.findings import Code, Finding, warning
from provider.model.supervisor import UNTIL_WOKEN
from provider.replace.candidates import REMEMBERED_SECONDS, Candidate, find_candidates
from provider.replace.plan import Planner
from provider.scaling import decisions
from provider.scaling.deadline import Deadline
from provider.scaling.journal import MoveJournal
from provider.scaling.live import ApiWriter, ConflictError
from provider.scaling.scaler import Scaler
from provider.scaling.writable import check_caps, check_shared_max, read_writable
from provider.sync.cache import FleetCache
from provider.sync.workloads import read_workloads

log = structlog.get_logger()
_ROUND_SECONDS = 1.0
_SETTLE_SECONDS = 3.0
"""After a move, so that the evicted pods have been scheduled and the new Node no longer looks empty."""
_RECOVERY_SECONDS = 120.0
"""After a move, disruption budgets block the next until the evicted pods are ready again. That is not reported."""
_RELIST_SECONDS = 6.0
"""Pods are not watched, so they are listed again while they keep a candidate from moving."""
_RECHECK_SECONDS = 60.0
"""How often the pods are listed to see that a move which bought nothing still has room."""
_IDLE_PER_PLAN = 10
"""In a large cluster a plan takes seconds of CPU. The pause after it is at least this many times as long."""
_WRITE_SECONDS = 4.0
"""The autoscaler's own calls for the group wait meanwhile, and have five seconds."""
_MOST_REMEMBERED = 100


class Mover:
    def __init__(
        self,
        management: Api,
        workload: Api,
        cache: FleetCache,
        scaler: Scaler,
        journal: MoveJournal,
        follow_up: Callable[[GroupId], None],
        stop: threading.Event,
    ) -> None:
        """`follow_up` tells Rancher of a group's new size."""
        self._management = management
        self._workload = workload
        self._cache = cache
        self._scaler = scaler
        self._journal = journal
        self._follow_up = follow_up
        self._stop = stop
        self._settings = cache.settings
        self._wanted = threading.Event()
        self._seen_done: dict[Move, TrackedMove] = {}
        """If the old group has grown, its removal shows only for a moment, and must not be missed."""
        self._plan_not_before = 0.0
        self._recovering_until = 0.0
        self._planned_at = -_RECHECK_SECONDS
        self._planned_for: object = None
        self._logged: dict[str, str] = {}
        """The last error by group id, with the empty id for planning, and the last plan of a dry run."""

    def start(self) -> None:
        self._cache.supervisor.repeat("moves", self._step, self._wanted)

    def on_change(self, fleet: Fleet) -> None:
        seen = self._seen_done
        done = (each for each in fleet.moves if each.phase is Phase.DONE or each.move in seen)
        self._seen_done = {each.move: seen.get(each.move, each) for each in done}
        if self._seen_done:
            self._plan_not_before = max(self._plan_not_before, time.monotonic() + _SETTLE_SECONDS)
        self._wanted.set()

    def _step(self) -> float:
        if self._cache.problem():
            self._stop.wait(_ROUND_SECONDS)
            return 0
        fleet = self._cache.latest()
        for group in fleet.groups.values():
            if REPLACING in group.state.group.annotations:
                self._reporting(group.id, "cannot record a move", self._record_endings, fleet, group)
        self._reporting("", "cannot plan a move", self._plan, self._cache.latest())
        self._stop.wait(_ROUND_SECONDS / 4)  # here, where a busy cluster cannot cut it short
        if any(group.asks_for_moves for group in fleet.groups.values()) or fleet.moves:
            return _ROUND_SECONDS
        self._journal.set_findings(fleet, {})
        return UNTIL_WOKEN

    def _reporting(self, key: str, event: str, work: Callable[..., None], *arguments: object) -> None:
        """A failure is logged once, and does not stop the work on other groups."""
        try:
            work(*arguments)
        except ConflictError:
            self._planned_for = None
        except ProviderError as failure:
            if self._logged.get(key) != str(failure):
                log.error(event, group=key or None, reason=str(failure))
            self._logged[key] = str(failure)

    def _record_endings(self, fleet: Fleet, group: NodeGroup, without_room: Move | None = None) -> None:
        """Drops the group's moves that are done, marks those that are given up, and forgets old ones."""
        seen, now = group.state.group, int(time.time())
        if group.state.hold in (Hold.PAUSED, Hold.DRY_RUN):
            return
        try:
            recorded = read_moves(seen)
        except NewerFormatError:
            return
        except ValueError:
            recorded = []
        kept, ended = [], []
        for tracked in (each for each in fleet.moves if each.move.holder == group.id):
            each = self._seen_done.get(tracked.move, tracked)
            move = each.move
            if move == without_room:
                each = TrackedMove(move, Phase.GIVEN_UP, "its pods no longer fit on the other Nodes", Ending.NO_ROOM)
            if not (move.ending or each.is_under_way):
                ended.append(each)
                move = replace(move, ended=now, ending=each.ending)
            if each.is_under_way or (move.ending and abs(now - move.ended) < REMEMBERED_SECONDS):
                kept.append(move)
        if recorded and kept == recorded:
            return
        live = ApiWriter(self._management, self._cache, Deadline())
        for source in {each.move.source for each in ended} & fleet.groups.keys() - {group.id}:
            live.group(fleet.groups[source].state.group.id)
        read = live.group(seen.id)
        if not read or read.group.annotations.get(REPLACING) != seen.annotations[REPLACING] or live.is_paused(seen):
            return
        # The replies are in the store now. A watch that is behind must not end a move that is going well.
        still = {each.move: each.phase for each in self._cache.latest().moves}
        if any(still.get(e.move) is not e.phase for e in ended if e.ending not in (None, Ending.NO_ROOM)):
            return
        live.annotate(read, REPLACING, write_moves(_trimmed(kept)))
        self._logged.pop(group.id, None)
        for each in ended:
            self._plan_not_before = max(self._plan_not_before, time.monotonic() + _SETTLE_SECONDS)
            self._recovering_until = time.monotonic() + _RECOVERY_SECONDS
            self._journal.report(fleet, each.move, each.phase.value, each.detail)

    def _plan(self, fleet: Fleet) -> None:
        clock, now = time.monotonic(), time.time()
        if clock < self._plan_not_before or not (self._scaler.is_called or self._settings.dry_run):
            return
        ready = [each for each in find_candidates(fleet, self._settings, now).nodes if not each.wait]
        unbought = [each.move for each in fleet.moves if each.is_under_way and not each.move.destination]
        subject = [(each.node.name, [group.id for group in each.destinations]) for each in ready]
        waited = clock - self._planned_at
        is_due = ready and (subject != self._planned_for or waited >= _RELIST_SECONDS)
        if not (is_due or (unbought and waited >= _RECHECK_SECONDS)):
            if not ready:
                self._journal.set_findings(fleet, {})
            return

        self._planned_at, self._planned_for, cpu = clock, subject, time.thread_time()
        try:
            workloads = read_workloads(self._workload)
            planner = Planner(fleet, workloads, self._settings.autoscaler_flags, self._settings, now)
            move = planner.choose(ready)
        finally:
            self._plan_not_before = time.monotonic() + (time.thread_time() - cpu) * _IDLE_PER_PLAN
        findings = _unreadable(ready, workloads)
        if not (findings or move or clock < self._recovering_until):
            findings = _stuck_vacated(ready, planner)
        if planner.without_room:
            stuck = planner.without_room[0]
            holder = fleet.groups[stuck.holder]
            self._reporting(holder.id, "cannot record a move", self._record_endings, fleet, holder, stuck)
        elif move and not self._settings.dry_run:
            try:
                self._start(fleet, move)
            except ConflictError:
                self._planned_for = None
            except ProviderError as failure:
                message = f"there was an error while starting the move of Node {move.node}: {failure}"
                findings[move.source] = warning(Code.CANNOT_SHRINK, message)
        elif move and self._logged.get("dry run") != str(move):
            log.info("dry run: would start a move", group=move.source, node=move.node, reason=str(move))
            self._logged["dry run"] = str(move)
        self._journal.set_findings(fleet, findings)

    def _start(self, fleet: Fleet, move: Move) -> None:
        """The record and the increase are one write. If its reply is lost, the next live list shows what happened."""
        holder = fleet.groups[move.holder]
        live = ApiWriter(self._management, self._cache, Deadline(_WRITE_SECONDS))
        with self._scaler.turn(holder, live.deadline):
            self._check_as_planned(live, fleet, move)
            read, bounds = read_writable(live, holder)
            if not _is_same(read.group, holder):
                raise ConflictError(f"{holder.id} changed while the move was planned")
            size = read.size
            if move.destination:
                check_caps(self._cache.latest().group(holder.id), read, 1)
                size = decisions.increase(read.group, size, bounds, 1)
                check_shared_max(live, fleet, read, 1)
            earlier = [each.move for each in fleet.moves if each.move.holder == holder.id]
            try:
                live.resize_and_annotate(read, size.replicas, REPLACING, write_moves(_trimmed([*earlier, move])))
            finally:
                self._cache.show_write(holder.id)
                if read.group.of_rancher:
                    self._follow_up(read.group.id)
        self._logged.pop("", None)
        self._journal.report(fleet, move, "started")

    def _check_as_planned(self, live: ApiWriter, fleet: Fleet, move: Move) -> None:
        """Raises unless a live list of the Cluster's groups shows what the plan was made from.

        The replies go into the store, so after a conflict the next plan starts from them.
        """
        source = fleet.groups[move.source]
        namespace, cluster_name = source.state.cluster_key
        own = {key: group for key, group in fleet.groups.items() if group.state.cluster_key == source.state.cluster_key}
        kinds = {key.partition("/")[0] for key in (*own, *fleet.left_out)}
        listed = {str(each.id): each for kind in sorted(kinds) for each in live.scalables(kind, namespace)}
        records = {key: group.annotations.get(REPLACING) for key, group in listed.items()}
        is_unchanged = (
            not live.is_paused(source.state.group)
            and _is_same(listed.get(source.id), source)
            and all(records.get(key) == group.state.group.annotations.get(REPLACING) for key, group in own.items())
            and self._options_of(move.node, self._cache.latest()) == self._options_of(move.node, fleet)
        )
        if not is_unchanged:
            raise ConflictError(f"Cluster/{cluster_name} changed while the move was planned")
        # A group that this server does not select, or that is left out, may be in a move too.
        under_way = sum(each.is_under_way for each in fleet.moves if each.move.holder in own)
        for key, group in listed.items():
            if key not in own and group.cluster_name == cluster_name:
                with suppress(ValueError):
                    under_way += sum(not each.ending and each.deadline > move.started for each in read_moves(group))
        if under_way >= self._settings.max_replacements:
            raise RejectedError(f"Cluster/{cluster_name} has a move under way in a group that is not served here")

    def _options_of(self, node: str, fleet: Fleet) -> object:
        found = find_candidates(fleet, self._settings, time.time()).nodes
        return [(c.cause, c.wait, [group.id for group in c.destinations]) for c in found if c.node.name == node]


def _unreadable(candidates: list[Candidate], workloads: Workloads) -> dict[str, Finding]:
    """By group id: a warning that names what this server may not list."""
    problems = [text for kind, text in workloads.problems.items() if kind in workloads.objects.unreadable]
    message = (
        f"its Nodes cannot be judged for a move: {'; '.join(problems)}. "
        "The chart grants these reads with moves.enabled=true"
    )
    return {each.source.id: warning(Code.KIND_UNREADABLE, message) for each in candidates if problems}


def _stuck_vacated(candidates: list[Candidate], planner: Planner) -> dict[str, Finding]:
    """By group id: why none of a vacated group's Nodes can move, unless the group has that warning already."""
    findings = {}
    for candidate in candidates:
        source = candidate.source
        is_reported = source.id in findings or any(each.code is Code.CANNOT_SHRINK for each in source.findings)
        if source.vacated and not is_reported:
            message = (
                f"it is vacated, but none of its Nodes can be moved. For Node {candidate.node.name}, the reason is: "
                f"{planner.judge(candidate)}. `capi-provider groups` has the others"
            )
            findings[source.id] = warning(Code.CANNOT_SHRINK, message)
    return findings


def _is_same(live: Scalable | None, planned: NodeGroup) -> bool:
    was = planned.state.group
    return live is not None and (live.uid, live.generation, live.annotations) == (
        was.uid,
        was.generation,
        was.annotations,
    )


def _trimmed(moves: list[Move]) -> list[Move]:
    """Drops the oldest of those that were given up, so that the annotation stays small."""
    dropped = [move for move in moves if move.ending][:-_MOST_REMEMBERED]
    return [move for move in moves if move not in dropped]
