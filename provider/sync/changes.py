"""Logs what happened to the groups from one Fleet to the next, and why. An unchanged Fleet logs nothing.

When a cap or a shared limit changes a max, the log shows the cap's finding or "set is full", and not the new max.
"""

import math
import time
from collections import Counter

import structlog

from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.fleet.rules import Hold
from provider.model.findings import Finding
from provider.model.labels import INSTANCE_TYPE, ZONE

log = structlog.get_logger()

# A watch may show the server's own write before the reply to it has come.
OWN_WRITE_SECONDS = 5.0


class SizeLog:
    """Logs changes of a target size that others made. The server's own changes are logged where it makes them."""

    def __init__(self) -> None:
        self._logged: dict[str, int] = {}
        self._due: dict[str, float] = {}

    def note_own_write(self, group: NodeGroup) -> None:
        self._logged[group.id] = group.target

    def update(self, fleet: Fleet) -> float:
        """Returns the seconds until it should be called again."""
        now, waiting = time.monotonic(), {}
        for group_id in self._logged.keys() - fleet.groups.keys():
            del self._logged[group_id]
        for group in fleet.groups.values():
            if (previous := self._logged.setdefault(group.id, group.target)) == group.target:
                continue
            if (due := self._due.get(group.id, now + OWN_WRITE_SECONDS)) > now:
                waiting[group.id] = due
                continue
            self._logged[group.id] = group.target
            reason = "no call to this server explains it; a user, a GitOps tool or another replica may have made it"
            log.info("size changed", group=group.id, size=group.target, previous_size=previous, reason=reason)
        self._due = waiting
        return min(waiting.values(), default=math.inf) - now


def log_changes(old: Fleet, new: Fleet) -> None:
    for group_id, left_out in new.left_out.items():
        if left_out.finding and left_out != old.left_out.get(group_id):
            _log_finding("group left out", group_id, left_out.finding)
    for group_id in old.groups.keys() - new.groups.keys():
        left = new.left_out.get(group_id)
        if not (left and left.finding):
            log.info("group removed", group=group_id, reason=left.reason if left else "deleted or not selected")
    for group in new.groups.values():
        before = old.groups.get(group.id)
        if before is not group:
            _log_group(before, group)
            _log_findings(before, group)
    for set_id, group_set in new.sets.items():
        was_full = set_id in old.sets and not old.sets[set_id].room
        is_full = not group_set.room
        if is_full != was_full:
            event = "set has room again" if was_full else "set is full"
            log.info(event, set="/".join(set_id), reason=str(group_set))


def _log_group(before: NodeGroup | None, group: NodeGroup) -> None:
    if before is None:
        sizes = {"min": group.min_size, "size": group.target, "max": group.max_size}
        log.info("group found", group=group.id, **sizes, state=", ".join(group.status), **_offering(group))
        return
    if (bounds := group.state.bounds) != (old := before.state.bounds):
        sizes = {"min": bounds.min, "max": bounds.max, "previous_min": old.min, "previous_max": old.max}
        log.info("bounds changed", group=group.id, **sizes, reason="its annotations were edited")
    if (hold := group.state.hold) != before.state.hold:
        if hold:
            event = "group cannot scale" if hold is Hold.PAUSED else "group cannot shrink"
            log.info(event, group=group.id, reason=str(hold))
        else:
            log.info("group can scale again", group=group.id, reason=f"no longer {before.state.hold}")
    if _offering(group) != _offering(before):
        previous = {f"previous_{key}": value for key, value in _offering(before).items()}
        log.info("next node changed", group=group.id, **_offering(group), **previous)
    had_node = {member.provider_id for member in before.state.members if member.node}
    if joined := [m.node.name for m in group.state.members if m.node and m.provider_id not in had_node]:
        log.info("nodes joined", group=group.id, nodes=joined)


def _offering(group: NodeGroup) -> dict[str, str | None]:
    return {"zone": group.template.label(ZONE), "type": group.template.label(INSTANCE_TYPE)}


def _log_findings(before: NodeGroup | None, group: NodeGroup) -> None:
    previous = Counter(map(_subject, before.findings if before else ()))
    added = Counter(map(_subject, group.findings)) - previous
    for finding in group.findings:
        if _subject(finding) in added and not (before and finding in before.findings):
            _log_finding("finding", group.id, finding)
    for code in {code for code, _, _ in previous} - {finding.code for finding in group.findings}:
        log.info("finding resolved", group=group.id, code=code)


def _subject(finding: Finding) -> tuple[str, str, object]:
    """What identifies a finding. The message is left out, since its counts and request ids change for one cause."""
    return finding.code, finding.severity, finding.place


def _log_finding(event: str, group_id: str, finding: Finding) -> None:
    getattr(log, finding.severity)(event, group=group_id, code=finding.code, reason=finding.message)
