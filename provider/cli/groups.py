"""`capi-provider groups`."""

from typing import TYPE_CHECKING, Any

import click

from provider.cli import text
from provider.cli.source import CLASS_HINT, with_snapshot
from provider.model.findings import Severity
from provider.model.labels import INSTANCE_TYPE, ZONE

if TYPE_CHECKING:
    from provider.fleet.node_group import NodeGroup
    from provider.sources.snapshot import Snapshot

_COLUMNS = {"ZONE": "zone", "TYPE": "instanceType", "MIN": "min", "SIZE": "size", "MAX": "max"}


@click.command()
@click.option("-o", "--output", type=click.Choice(["json"]), help="Print JSON instead of a table.")
@with_snapshot
def groups(snapshot: "Snapshot", output: str | None) -> None:
    """List the node groups, and what is left out.

    \b
    Example:
      capi-provider groups -f examples/aws.yaml
    """
    from provider.cli.limits import print_sets, set_as_json

    fleet = snapshot.fleet
    rows = [_row(group) | set_as_json(fleet, group) for group in fleet.groups.values()]
    if output:
        blank = dict.fromkeys(_COLUMNS.values())
        left_out = [
            {"id": key, **blank, "state": ["left out"], "reason": left.reason} for key, left in fleet.left_out.items()
        ]
        text.print_json(rows + left_out)
        _add_notes(snapshot)
        return
    if rows:
        _print_table(rows)
        print_sets(fleet)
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
    if snapshot.worked_out and snapshot.worked_out.not_worked_out:
        text.note(f"note: {CLASS_HINT}")
    if snapshot.uncertain:
        text.note(
            f"note: {len(snapshot.uncertain)} of these groups have uncertain values; `capi-provider check` says why"
        )
    if faulty := sum(map(_has_error, groups)):
        text.note(f"note: {faulty} of these groups have errors; `capi-provider check` shows them")


def _has_error(group: "NodeGroup") -> bool:
    return any(finding.severity is Severity.ERROR for finding in group.findings)


def _row(group: "NodeGroup") -> dict[str, Any]:
    return {
        "id": group.id,
        "zone": group.template.label(ZONE),
        "instanceType": group.template.label(INSTANCE_TYPE),
        "min": group.min_size,
        "size": group.target,
        "max": group.max_size,
        "state": group.status or (["error"] if _has_error(group) else []),
        "reason": None,
    }


def _print_table(rows: list[dict[str, Any]]) -> None:
    names = text.short_names([row["id"] for row in rows])
    has_sets = any("set" in row for row in rows)
    text.table(
        ["NAME", *_COLUMNS, *["SET"] * has_sets, "STATE"],
        [
            [
                name,
                *("-" if row[key] is None else str(row[key]) for key in _COLUMNS.values()),
                *[row["set"]["name"] if "set" in row else "-"] * has_sets,
                ", ".join(row["state"]) or "ok",
            ]
            for name, row in zip(names, rows, strict=True)
        ],
    )
