"""Plain output that fits the terminal. Text from users' objects never becomes a control sequence."""

import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Sequence

import click

_WIDEST = 100


def printable(text: str) -> str:
    """Control characters, line breaks among them, become their escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def line(text: str = "", *, colour: str | None = None, bold: bool = False, dim: bool = False) -> None:
    """click drops the styles where stdout is not a terminal."""
    text = printable(text)
    plain = os.environ.get("NO_COLOR") or not (colour or bold or dim)
    click.echo(text if plain else click.style(text, fg=colour, bold=bold or None, dim=dim or None))


def heading(text: str) -> None:
    line()
    line(text, bold=True)


def wrapped(text: str, indent: int = 0, hanging: int | None = None) -> list[str]:
    """Breaks only between words and within long field paths, so that every name can be copied.

    An indented line of the text, such as a command, is kept as one line. To escape its line break instead, pass the
    text through `printable` first.
    """
    first, *verbatim = text.split("\n  ")
    rest = " " * (indent if hanging is None else hanging)
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    room = max(width - len(rest), 20)
    lines = textwrap.wrap(
        re.sub(rf"(?<!\S)(?=\S{{{room + 1}}})(spec\.[\w.]{{,{room - 5}}})\.", r"\1 .", printable(first)),
        width,
        initial_indent=" " * indent,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return lines + [f"{rest}  {printable(each)}" for each in verbatim]


def paragraph(text: str, indent: int = 0, hanging: int | None = None, *, dim: bool = False) -> None:
    for each in wrapped(text, indent, hanging):
        line(each, dim=dim)


def note(text: str) -> None:
    """Prints a remark that is not part of the result, on stderr."""
    click.echo("\n".join(wrapped(text)), err=True)


def notes(remarks: Iterable[str]) -> None:
    for each in remarks:
        note(f"note: {each}")


def table(header: Sequence[str], rows: Sequence[Sequence[str]], indent: int = 0) -> None:
    """Nothing is cut. Where it would not fit the terminal, the first column gets a line of its own."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)]
    has_width = sys.stdout.isatty() or "COLUMNS" in os.environ
    stacked = has_width and indent + sum(widths) - 2 > shutil.get_terminal_size().columns
    for number, row in enumerate(cells):
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        for text in (row[0], "  " + "".join(padded[1:])) if stacked else ("".join(padded),):
            line(" " * indent + text.rstrip(), bold=number == 0)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def short_names(group_ids: Collection[str]) -> list[str]:
    """Drops the kind from the ids if all have the same, and then the namespace likewise."""
    parts = [group_id.split("/", 2) for group_id in group_ids]
    kinds, namespaces = ({each[position] for each in parts} for position in (0, 1))
    skip = 0 if len(kinds) > 1 else 1 if len(namespaces) > 1 else 2
    return ["/".join(each[skip:]) for each in parts]


def short_names_by_id(group_ids: Collection[str]) -> dict[str, str]:
    return dict(zip(group_ids, short_names(group_ids), strict=True))
