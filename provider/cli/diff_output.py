"""How `diff` prints: as text, as Markdown and as JSON."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import click

from provider.cli import text
from provider.compare.differences import Difference, Effect, Part, Value
from provider.model.labels import DEPRECATED_TWIN
from provider.model.quantity import format_amount, readable_amount

MARKDOWN_CHARACTERS = 60_000
"""GitHub refuses a comment of more than 65,536."""
_HEADLINES = {
    Effect.REMOVED: (
        "Machines that are removed",
        "Cluster API deletes them, whether or not their pods fit elsewhere.",
    ),
    Effect.REPLACED: ("Groups that replace all their Machines", ""),
    Effect.VACATED: ("Groups that are vacated", "They no longer grow, and their nodes are moved to other groups."),
    Effect.REPLACED_ON_DELETE: (
        "Groups that replace each Machine once it is deleted",
        "Their strategy is OnDelete. They do not shrink until the last old Machine is gone.",
    ),
    Effect.PROVIDER_DECIDES: ("Pools that may replace their machines", "The pool's provider decides that."),
    Effect.UNKNOWN: (
        "Groups that may replace their Machines",
        "These feed an external patch, a patch that could not be worked out, or a ClusterClass that the files lack. "
        "So the effect on the nodes is not known.",
    ),
    Effect.REJECTED: (
        "Edits of an immutable machine template",
        "The API server will refuse them; with the few providers that allow them, they reach no running Machine. "
        "Give the template a new name, and refer to that.",
    ),
    Effect.NEW_MACHINES_ONLY: (
        "Edits in place, which reach no running Node",
        "Only new Machines get them, and the labels and taints below. While the group has an old Node, the autoscaler "
        "takes new ones to be like it. To replace the Machines of a deployment, give the template a new name.",
    ),
    Effect.SPOT_ADDED: ("New groups on spot", "The cloud may take their machines back at short notice."),
}
_KEY_PREFIXES = {Part.BOUNDS: "", Part.COST: "at ", Part.RESOURCE: "allocatable "}


class _Row(NamedTuple):
    group: str
    what: str
    before: str | None
    after: str | None


def print_json(found: Sequence[Difference]) -> None:
    def exact(each: Difference, value: Value) -> str | None:
        if isinstance(value, int):
            return format_amount(each.key or "", value) if each.part is Part.RESOURCE else str(value)
        return value

    text.print_json(
        [
            {"group": d.group, "part": d.part, "key": d.key, "before": exact(d, d.before), "after": exact(d, d.after)}
            | ({"effect": d.effect} if d.part in (Part.MACHINES, Part.TEMPLATE) else {})
            for d in found
        ]
    )


def print_text(found: Sequence[Difference], total_cost: str = "") -> None:
    for title, advice, rows in _sections(found):
        text.line(title, bold=True)
        text.paragraph(advice, 2, dim=True)
        for group_id, of_group in groupby(rows, key=lambda row: row.group):
            text.line(f"  {group_id}")
            for row in of_group:
                text.line(f"    {row.what}: {_change(row)}")
        text.line()
    text.paragraph(total_cost)
    text.line(_totals(found))


def print_markdown(found: Sequence[Difference], notes: Sequence[str], total_cost: str = "") -> None:
    lines = [f"**Node groups: {_totals(found)}**"]
    if total_cost:
        lines += ["", total_cost]
    for title, advice, rows in _sections(found):
        lines += ["", f"### {title}", ""]
        if advice:
            lines += [advice, ""]
        lines += ["| Group | What | Before | After |", "|---|---|---|---|"]
        lines += (f"| {' | '.join(_cell(value) for value in row)} |" for row in rows)
    if notes:  # last, so that many notes cannot crowd a loss out
        lines += ["", "### Notes", "", *(f"- {_code(note)}" for note in notes)]
    room = MARKDOWN_CHARACTERS
    for number, line in enumerate(lines):
        room -= len(line) + 1
        if room < 0:
            click.echo(f"\n{len(lines) - number} more lines would not fit a comment. Run `diff` to see them all.")
            return
        click.echo(line)


def _sections(found: Sequence[Difference]) -> Iterator[tuple[str, str, list[_Row]]]:
    """Yields each title with its advice and rows. A deprecated label is left out if its stable twin changes alike."""
    twins = {each._replace(key=DEPRECATED_TWIN[each.key]) for each in found if each.key in DEPRECATED_TWIN}
    for (title, advice), section in groupby(found, key=_headline):
        yield title, advice, [_row(each) for each in section if each not in twins]


def _headline(each: Difference) -> tuple[str, str]:
    if each.effect:
        return _HEADLINES[each.effect]
    if each.part is Part.COST:
        return "Monthly cost of each group by itself", ""
    return ("Losses" if each.loss else "Other changes"), ""


def _row(each: Difference) -> _Row:
    key, values = each.key or "", (each.before, each.after)
    if each.part is Part.GROUP:
        what = "group removed" if each.after is None else "group added"
    elif each.effect is Effect.REMOVED and each.after is None:
        what = "group removed, with its Machines"
    elif each.effect:
        what = key
    else:
        what = _KEY_PREFIXES.get(each.part, f"{each.part} ") + key
    shown = [value if value is None else str(value) for value in values]
    if each.part is Part.RESOURCE:
        for spell in (readable_amount, format_amount):  # rounded, unless that hides the difference
            spelled = [spell(key, value) if isinstance(value, int) else None for value in values]
            if spelled[0] != spelled[1]:
                shown = spelled
                break
    return _Row(each.group, what, *('""' if value == "" else value for value in shown))


def _change(row: _Row) -> str:
    if row.what.startswith("group "):
        return row.before or row.after or ""
    return f"{row.before or '(none)'} -> {row.after or '(none)'}"


def _totals(found: Sequence[Difference]) -> str:
    changed, losing = {each.group for each in found}, {each.group for each in found if each.loss}
    if not changed:
        return "no differences"
    totals = f"{len(changed)} {'group differs' if len(changed) == 1 else 'groups differ'}, {len(losing)} with a loss"
    replacing = {each.group for each in found if each.effect is Effect.REPLACED}
    return f"{totals}, {len(replacing)} with all Machines replaced" if replacing else totals


def _cell(value: str | None) -> str:
    """A table ends a cell at any bar with no backslash before it, even within code."""
    return "none" if value is None else _code(value).replace("|", "\\|")


def _code(value: str) -> str:
    """Within a code span nothing is markup, a link or a mention."""
    value = text.printable(value)
    fence = "`" * (1 + max(map(len, re.findall("`+", value)), default=0))
    padding = " " if "`" in value else ""
    return f"{fence}{padding}{value}{padding}{fence}"
