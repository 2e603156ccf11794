"""Reports moves: in the log, as Events on both groups, and as counts for the metrics."""

import threading
from collections import Counter
from typing import TYPE_CHECKING

import structlog

from provider.fleet.fleet import Fleet
from provider.fleet.rules import Hold
from provider.model.findings import Finding
from provider.scaling.events import Events

if TYPE_CHECKING:
    from provider.capi.replacing import Move

log = structlog.get_logger()
_REASONS = {"started": "MoveStarted", "done": "MoveDone", "given-up": "MoveGivenUp"}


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
            self._send(fleet, group_id, _REASONS[result], message, warning=is_warning)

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
