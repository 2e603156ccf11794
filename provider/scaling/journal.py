"""Reports what was done to a group, what failed, and each move: in the log, as Events, and for the metrics."""

import threading
from collections import Counter
from typing import TYPE_CHECKING

import structlog

from provider.fleet.caps.cap import Cause
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.fleet.rules import Hold
from provider.model.errors import InputError, ProviderError, RejectedError
from provider.model.findings import Finding
from provider.scaling.events import Events

if TYPE_CHECKING:
    from provider.capi.replacing import Move

log = structlog.get_logger()
_REASONS = {"increase": "ScaledUp", "decrease": "TargetSizeDecreased", "delete": "ScaledDown"}
_MOVE_REASONS = {"started": "MoveStarted", "done": "MoveDone", "given-up": "MoveGivenUp"}


class Journal:
    def __init__(self, events: Events | None) -> None:
        """A dry run has no Events."""
        self.moves = MoveJournal(events)
        self._events = events
        self._lock = threading.Lock()
        self._operations: Counter[tuple[str, str, str]] = Counter()
        self._failed_launches: Counter[tuple[str, str]] = Counter()
        self._fleet = Fleet()

    def scaled(self, group: NodeGroup, operation: str, message: str) -> None:
        self._count(group, operation, "done" if self._events else "dry-run")
        if self._events:
            log.info("scaled", group=group.id, operation=operation, reason=f"The autoscaler asked. {message}")
            self._events.send(group.state.group, _REASONS[operation], message, warning=False)

    def rejected(self, group: NodeGroup, operation: str, failure: ProviderError) -> None:
        result = "refused" if isinstance(failure, InputError | RejectedError) else "failed"
        self._count(group, operation, result)
        log.warning(f"scaling {result}", group=group.id, operation=operation, reason=str(failure))
        self._warn(group, f"Scale{result.title()}", f"{operation}: {failure}")

    def on_change(self, fleet: Fleet | None) -> None:
        """Reports once each thing that keeps a group from getting a node."""
        if fleet is None:
            return
        before, self._fleet = self._fleet, fleet
        for group in fleet.groups.values():
            old = before.groups.get(group.id)
            if old is group:
                continue
            reported = {
                (m.machine.uid, m.failure.code) for m in (old.state.members if old else ()) if m.machine and m.failure
            }
            for member in group.state.members:
                if (
                    member.machine
                    and member.failure
                    and (key := (member.machine.uid, member.failure.code)) not in reported
                ):
                    with self._lock:
                        self._failed_launches[group.id, member.failure.code] += 1
                    message = f"Machine {member.machine.name}: {member.failure.code}: {member.failure.message}"
                    self._warn(group, "LaunchFailed", message, key)
            self._report_refusal(old, group)
            self._report_no_node(old, group)
        if gone := before.groups.keys() - fleet.groups.keys() - fleet.left_out.keys():
            with self._lock:
                self._operations = Counter({key: n for key, n in self._operations.items() if key[0] not in gone})
                self._failed_launches = Counter({k: n for k, n in self._failed_launches.items() if k[0] not in gone})

    def counts(self) -> tuple[dict[tuple[str, str, str], int], dict[tuple[str, str], int]]:
        """Operations by group, operation and result; failed launches by group and code."""
        with self._lock:
            return dict(self._operations), dict(self._failed_launches)

    def _report_refusal(self, old: NodeGroup | None, group: NodeGroup) -> None:
        last = group.last_failure
        if last and last.affects_group and not (old and old.last_failure == last):
            whole_set = [cap.reason for cap in group.caps if cap.cause is Cause.SPOT_REFUSED]
            identity = (group.state.group.uid, last.refusal.code, last.refusal.time)
            reason = "LaunchRefused" if last.refusal.by_cloud else "ReplicaGivenUp"
            self._warn(group, reason, ". ".join([str(last), *whole_set]), identity)

    def _report_no_node(self, old: NodeGroup | None, group: NodeGroup) -> None:
        """Reports once that the group was closed by its user or blocked by Cluster API, and each late Machine."""
        uid, preflight = group.state.group.uid, group.state.preflight
        if (avoidance := group.avoidance) and avoidance != (old and old.avoidance):
            message = f"The group does not grow, since {avoidance.reason}"
            self._warn(group, "ZoneAvoided" if avoidance.zone else "Vacated", message, (uid, message))
        if preflight.blocked and preflight.blocked != (old and old.state.preflight.blocked):
            self._warn(group, "ScaleUpBlocked", preflight.reason, (uid, preflight.blocked))
        for name in sorted(set(group.late).difference(old.late if old else ())):
            message = f"Machine {name} got an instance, but no Node within the join timeout"
            self._warn(group, "MachineNotJoining", message, (uid, message))

    def _count(self, group: NodeGroup, operation: str, result: str) -> None:
        with self._lock:
            self._operations[group.id, operation, result] += 1

    def _warn(self, group: NodeGroup, reason: str, message: str, identity: object = None) -> None:
        if self._events and group.state.hold is not Hold.PAUSED:
            self._events.send(group.state.group, reason, message, warning=True, identity=identity)


class MoveJournal:
    def __init__(self, events: Events | None) -> None:
        self.findings: dict[str, Finding] = {}
        """By group: why its moves cannot start, as far as only the server's own reads of the pods can tell."""
        self._events = events
        self._lock = threading.Lock()
        self._moves: Counter[tuple[str, str, str]] = Counter()
        self._savings: dict[tuple[str], float] = {}

    def report(self, fleet: Fleet, move: "Move", result: str, detail: str = "") -> None:
        """Only the replica whose write landed calls this, so the counts of all replicas add up."""
        with self._lock:
            self._moves[move.source, move.cause, result] += 1
            if result == "done":
                self._savings[(move.source,)] = self._savings.get((move.source,), 0) + max(0, move.saving or 0)
        words, is_warning = result.replace("-", " "), result == "given-up"
        message = f"{words.capitalize()}: moving {move}" + (f". That is because {detail}" if is_warning else "")
        (log.warning if is_warning else log.info)(f"move {words}", group=move.source, node=move.node, reason=message)
        for group_id in dict.fromkeys((move.source, move.holder)):
            self._send(fleet, group_id, _MOVE_REASONS[result], message, warning=is_warning)

    def set_findings(self, fleet: Fleet, findings: dict[str, Finding]) -> None:
        before, self.findings = self.findings, findings
        for group_id, finding in findings.items():
            if before.get(group_id) != finding:
                log.warning("finding", group=group_id, code=finding.code, reason=finding.message)
                self._send(fleet, group_id, "MovesBlocked", finding.message, warning=True)

    def counts(self) -> tuple[dict[tuple[str, str, str], int], dict[tuple[str], float]]:
        """Moves by old group, cause and result; and by old group, what those that are done save in an hour."""
        with self._lock:
            return dict(self._moves), dict(self._savings)

    def _send(self, fleet: Fleet, group_id: str, reason: str, message: str, *, warning: bool) -> None:
        group = fleet.groups.get(group_id)
        if self._events and group and group.state.hold is not Hold.PAUSED:
            self._events.send(group.state.group, reason, message, warning=warning)
