"""`python -m provider.catalogues.refresh`: brings a data file up to date from what the cloud's CLI printed."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

import click

from provider.catalogues import aws, azure, gcp
from provider.catalogues.contract import Catalogue, ListPrice, PriceList, format_row, parse_row
from provider.model.machine import MachineType

CATALOGUES = {each.cloud.lower(): each for each in (aws.CATALOGUE, azure.CATALOGUE, gcp.CATALOGUE)}
_REFRESHED = "# Refreshed on "
_ROW = re.compile(r"[\w.-]+ [1-9]\d* [1-9]\d*( \S+)*", re.ASCII)
_PRICE_LISTS = {cloud: each.prices for cloud, each in CATALOGUES.items() if each.prices}
_LISTINGS = (
    *(f"{cloud}: {each.command}" for cloud, each in CATALOGUES.items()),
    *(f"{cloud} --prices: {each.origin}" for cloud, each in _PRICE_LISTS.items()),
)


@click.command(epilog="\b\n" + "\n".join(_LISTINGS))
@click.argument("cloud", type=click.Choice(list(CATALOGUES)))
@click.argument("listings", nargs=-1, required=True, type=click.File("rb"))
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="Write here, not over the data file.")
@click.option("--prices", is_flag=True, help="The listings hold prices, and not sizes.")
def refresh(cloud: str, listings: tuple[BinaryIO, ...], output: Path | None, prices: bool = False) -> None:
    """Merges LISTINGS (- is stdin) into a catalogue. Unlisted types stay, since no region has them all.

    A listing is what the cloud's command prints:
    """
    if prices:
        _refresh_prices(CATALOGUES[cloud], _PRICE_LISTS[cloud], listings, output)
    else:
        _refresh_sizes(CATALOGUES[cloud], listings, output)


def _refresh_sizes(catalogue: Catalogue, listings: tuple[BinaryIO, ...], output: Path | None) -> None:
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
    _write(target, [*credits, dated, *rows])
    changed = sum(types[name] != found for name, found in old.items())
    click.echo(f"{target}: {len(types)} types, {len(types) - len(old)} new, {changed} changed", err=True)


def _read(catalogue: Catalogue, listing: BinaryIO) -> list[tuple[str, MachineType]]:
    with _reading(listing, f"what `{catalogue.command}` prints"):
        types = list(catalogue.read_listing(json.load(listing)))
        if not types:
            raise ValueError("it lists no type")
        for name, found in types:
            if not _ROW.fullmatch(row := format_row(name, found)) or parse_row(row)[0] != name:
                raise ValueError(f"{name!r} has no usable name or size")
    return types


def _refresh_prices(
    catalogue: Catalogue, prices: PriceList, listings: tuple[BinaryIO, ...], output: Path | None
) -> None:
    """Only the catalogue's types get a price. One that the listings lack keeps its old price and date."""
    known = set(catalogue.names())
    listed: dict[str, float] = {}
    for listing in listings:
        with _reading(listing, f"a list of prices from {prices.origin}"):
            for name, hourly in prices.read_listing(listing):
                if not 0 < hourly < math.inf:
                    raise ValueError(f"{name!r} has the price {hourly}")
                if name in known:
                    listed[name] = min(hourly, listed.get(name, hourly))
    if not listed:
        raise click.UsageError(f"the listings have no on-demand Linux price in {prices.region} for any known type")
    old, month = prices.rows(), f"{datetime.now(UTC):%Y-%m}"
    new = old | {name: ListPrice(hourly, month, prices.region) for name, hourly in listed.items()}
    credits = [line for line in prices.path.read_text(encoding="utf-8").splitlines() if line.startswith("#")]
    target = output or prices.path
    _write(target, [*credits, *(prices.format_row(name, price) for name, price in sorted(new.items()))])
    changed = sum(not math.isclose(new[name].hourly, price.hourly, rel_tol=1e-5) for name, price in old.items())
    click.echo(f"{target}: {len(new)} prices, {len(new) - len(old)} new, {changed} changed", err=True)


@contextmanager
def _reading(listing: BinaryIO, expected: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as failure:
        cause = f"an entry has no {failure}" if isinstance(failure, KeyError) else failure
        raise click.UsageError(f"{listing.name} is not {expected}: {cause}") from None


def _write(target: Path, lines: list[str]) -> None:
    try:
        with click.open_file(target, "w", encoding="utf-8", atomic=True) as file:
            file.write("\n".join([*lines, ""]))
    except OSError as failure:
        raise click.ClickException(f"cannot write {target}: {failure.strerror}") from None


if __name__ == "__main__":
    refresh()
