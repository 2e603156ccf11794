"""`python -m provider.catalogues.refresh`: brings a data file up to date from what the cloud's CLI printed."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

import click

from provider.catalogues.contract import Catalogue, format_row, parse_row
from provider.catalogues.registry import CATALOGUES
from provider.model.machine import MachineType

_REFRESHED = "# Refreshed on "
_ROW = re.compile(r"[\w.-]+ [1-9]\d* [1-9]\d*( \S+)*", re.ASCII)


@click.command(epilog="\b\n" + "\n".join(f"{cloud}: {each.command}" for cloud, each in CATALOGUES.items()))
@click.argument("cloud", type=click.Choice(list(CATALOGUES)))
@click.argument("listings", nargs=-1, required=True, type=click.File("rb"))
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="Write here, not over the data file.")
def refresh(cloud: str, listings: tuple[BinaryIO, ...], output: Path | None) -> None:
    """Merges LISTINGS (- is stdin) into a catalogue. Unlisted types stay, since no region has them all.

    A listing is what the cloud's command prints:
    """
    catalogue = CATALOGUES[cloud]
    lines = catalogue.path.read_text(encoding="utf-8").splitlines()
    credits = [line for line in lines if line.startswith("#") and not line.startswith(_REFRESHED)]
    old = dict(parse_row(line) for line in lines if not line.startswith("#"))
    types = dict(old)
    for listing in listings:
        for name, found in _read(catalogue, listing):
            types[name] = found.completed_by(types.get(name))
    dated = f"{_REFRESHED}{datetime.now(UTC):%Y-%m-%d} from `{catalogue.command}`."
    rows = [format_row(name, found) for name, found in sorted(types.items())]
    target = output or catalogue.path
    try:
        with click.open_file(target, "w", encoding="utf-8", atomic=True) as file:
            file.write("\n".join([*credits, dated, *rows, ""]))
    except OSError as failure:
        raise click.ClickException(f"cannot write {target}: {failure.strerror}") from None
    changed = sum(types[name] != found for name, found in old.items())
    click.echo(f"{target}: {len(types)} types, {len(types) - len(old)} new, {changed} changed", err=True)


def _read(catalogue: Catalogue, listing: BinaryIO) -> list[tuple[str, MachineType]]:
    try:
        types = list(catalogue.read_listing(json.load(listing)))
        if not types:
            raise ValueError("it lists no type")
        for name, found in types:
            if not _ROW.fullmatch(row := format_row(name, found)) or parse_row(row)[0] != name:
                raise ValueError(f"{name!r} has no usable name or size")
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as failure:
        cause = f"an entry has no {failure}" if isinstance(failure, KeyError) else failure
        raise click.UsageError(f"{listing.name} is not what `{catalogue.command}` prints: {cause}") from None
    return types


if __name__ == "__main__":
    refresh()
