"""`capi-provider groups`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from provider.cli import text
from provider.cli.source import CLASS_HINT, with_snapshot
from provider.model.findings import Code, Severity
from provider.model.labels import INSTANCE_TYPE, ZONE

if TYPE_CHECKING:
    from provider.fleet.fleet import Fleet
    from provider.fleet.node_group import NodeGroup
    from provider.sources.snapshot import Snapshot

_COLUMNS = {"ZONE": "zone", "TYPE": "instanceType", "MIN": "min", "SIZE": "size", "MAX": "max"}
_NODE_COLUMNS = {"READY": "ready", "JOINING": "joining"}
_STOPS_NODES = (Code.SCALE_UP_BLOCKED, Code.VERSION_SKEW, Code.MACHINE_NOT_JOINING, Code.SPANS_AVOIDED_ZONE)


@click.command()
@click.option("-o", "--output", type=click.Choice(["json"]), help="Print JSON instead of a table.")
@with_snapshot
def groups(snapshot: "Snapshot", output: str | None) -> None:
    """List the node groups, and what is left out.

    \b
    Example:
      capi-provider groups -f examples/aws.yaml
    """
    from provider.cli.moves import moves_as_json, print_moves

    fleet = snapshot.fleet
    rows = [_row(group) | _nodes(group, snapshot) | set_as_json(fleet, group) for group in fleet.groups.values()]
    if output:
        blank = dict.fromkeys(_COLUMNS.values())
        left_out = [
            {"id": key, **blank, "state": ["left out"], "reason": left.reason} for key, left in fleet.left_out.items()
        ]
        moves = moves_as_json(snapshot)
        text.print_json([row | moves.get(str(row["id"]), {}) for row in rows] + left_out)
        _add_notes(snapshot)
        return
    if rows:
        _print_table(rows)
        print_sets(fleet)
        print_moves(snapshot)
    else:
        text.note("No node group found.")
    _add_notes(snapshot)
    if fleet.left_out:
        text.heading("Left out")
    for group_id, left in fleet.left_out.items():
        text.line(f"  {group_id}")
        text.paragraph(left.reason, indent=4)


def _add_notes(snapshot: "Snapshot") -> None:
    groups = snapshot.fleet.groups.values()
    if snapshot.without_class:
        text.note(f"note: {CLASS_HINT}")
    if snapshot.uncertain:
        text.note(
            f"note: {len(snapshot.uncertain)} of these groups have uncertain values; `capi-provider check` says why"
        )
    text.notes(dict.fromkeys(note for group in groups for note in _why_no_node(group)))
    if faulty := sum(map(_has_error, groups)):
        text.note(f"note: {faulty} of these groups have errors; `capi-provider check` shows them")


def _why_no_node(group: "NodeGroup") -> Iterator[str]:
    """Causes that the STATE column does not show. They name no group, so that a shared cause is printed once."""
    if group.avoidance and group.avoidance.zone:
        yield f"no group in {group.avoidance.zone} grows, by an annotation of Cluster/{group.state.group.cluster_name}"
    for finding in group.findings:
        if finding.code is Code.UNMATCHED_ZONE:
            yield finding.message
        elif finding.code in _STOPS_NODES:
            yield f"a group has the finding {finding.code}; `capi-provider check` shows it"


def _has_error(group: "NodeGroup") -> bool:
    return any(finding.severity is Severity.ERROR for finding in group.findings)


def _state_by_findings(group: "NodeGroup") -> list[str]:
    if _has_error(group):
        return ["error"]
    return ["version skew"] if group.state.preflight.skew else []


def _row(group: "NodeGroup") -> dict[str, Any]:
    return {
        "id": group.id,
        "zone": group.template.label(ZONE),
        "instanceType": group.template.label(INSTANCE_TYPE),
        "min": group.min_size,
        "size": group.target,
        "max": group.max_size,
        "state": group.status or _state_by_findings(group),
        "reason": None,
    }


def _nodes(group: "NodeGroup", snapshot: "Snapshot") -> dict[str, int]:
    """The counts of nodes. A group that comes from a manifest has none, since that does not tell them."""
    if snapshot.settings.from_files and not (group.state.group.uid or group.state.members):
        return {}
    return {"ready": group.ready, "joining": group.joining, "late": len(group.late)}


def _print_table(rows: list[dict[str, Any]]) -> None:
    names = text.short_names([row["id"] for row in rows])
    columns = _COLUMNS | (_NODE_COLUMNS if any("ready" in row for row in rows) else {})
    has_sets = any("set" in row for row in rows)
    header = ["NAME", *columns, "SET", "STATE"] if has_sets else ["NAME", *columns, "STATE"]
    lines = []
    for name, row in zip(names, rows, strict=True):
        cells = ["-" if row.get(key) is None else str(row[key]) for key in columns.values()]
        if has_sets:
            cells.append(row["set"]["name"] if "set" in row else "-")
        lines.append([name, *cells, ", ".join(row["state"]) or "ok"])
    text.table(header, lines)


def print_sets(fleet: "Fleet") -> None:
    """A set's Cluster is named only where there are several."""
    sets = fleet.sets.values()
    if not sets:
        return
    several = len({group.state.cluster_key for group in fleet.groups.values()}) > 1
    rows = [
        ["/".join(each.id) if several else each.id.name, *map(str, (len(each.members), each.size, each.max, each.room))]
        for each in sets
    ]
    text.line()
    text.table(["SET", "GROUPS", "SIZE", "MAX", "ROOM"], rows)


def set_as_json(fleet: "Fleet", group: "NodeGroup") -> dict[str, Any]:
    """The key that a group's row gains if the group is in a set."""
    whole = fleet.sets.get(group.state.share.set_id) if group.state.share else None
    return {"set": {"name": whole.id.name, "size": whole.size, "max": whole.max}} if whole else {}
