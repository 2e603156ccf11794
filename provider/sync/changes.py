"""Logs how one Fleet differs from the one before. An unchanged fleet logs nothing."""

from collections import Counter

import structlog

from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.model.findings import Finding
from provider.model.labels import INSTANCE_TYPE, ZONE

log = structlog.get_logger()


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


def _log_group(before: NodeGroup | None, group: NodeGroup) -> None:
    summary = _summary(group)
    if before is None:
        log.info("group found", group=group.id, **summary)
    elif changed := {f"previous_{key}": value for key, value in _summary(before).items() if summary[key] != value}:
        log.info("group changed", group=group.id, **summary, **changed)
    previous = Counter(map(_subject, before.findings if before else ()))
    added = Counter(map(_subject, group.findings)) - previous
    for finding in group.findings:
        if _subject(finding) in added and not (before and finding in before.findings):
            _log_finding("finding", group.id, finding)
    for code in {code for code, _, _ in previous} - {finding.code for finding in group.findings}:
        log.info("finding resolved", group=group.id, code=code)


def _summary(group: NodeGroup) -> dict[str, object]:
    return {
        "min": group.min_size,
        "size": group.target,
        "max": group.max_size,
        "state": ", ".join(group.status),
        "zone": group.template.label(ZONE),
        "type": group.template.label(INSTANCE_TYPE),
    }


def _subject(finding: Finding) -> tuple[str, str, object]:
    """What identifies a finding. The message is left out, since its counts and request ids change for one cause."""
    return finding.code, finding.severity, finding.place


def _log_finding(event: str, group_id: str, finding: Finding) -> None:
    getattr(log, finding.severity)(event, group=group_id, code=finding.code, reason=finding.message)
