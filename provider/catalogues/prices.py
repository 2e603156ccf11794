"""The clouds' list prices: on demand, for Linux, in US dollars an hour.

A price file starts with `#` lines that credit it. Each other line is one type. It names a region only if the type has
no price in the cloud's reference region:

    name  price  year-month  region
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple


class ListPrice(NamedTuple):
    hourly: float
    month: str
    """When this figure was read from the cloud's list."""
    region: str


class PriceList(NamedTuple):
    file_name: str
    region: str
    origin: str
    """Where to get a current listing."""
    read_listing: Callable[[BinaryIO], Iterator[tuple[str, float]]]
    """Yields the types of the listing that have an on-demand Linux price in the region."""
    from_name: Callable[[str], ListPrice | None] = lambda _: None
    """Prices a custom type, which is in no list, by the size that its name states."""

    @property
    def path(self) -> Path:
        return Path(__file__).with_name(self.file_name)

    def find(self, name: str) -> ListPrice | None:
        """The name must be exact."""
        return _find(self, name)

    def rows(self) -> dict[str, ListPrice]:
        return dict(self.parse_row(line) for line in _text(self.path).splitlines() if not line.startswith("#"))

    def parse_row(self, line: str) -> tuple[str, ListPrice]:
        name, hourly, month, region = [*line.split(), self.region][:4]
        return name, ListPrice(float(hourly), month, region)

    def format_row(self, name: str, price: ListPrice) -> str:
        row = f"{name} {price.hourly:.6g} {price.month}"
        return row if price.region == self.region else f"{row} {price.region}"


@cache
def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8")


@lru_cache(maxsize=1024)
def _find(prices: PriceList, name: str) -> ListPrice | None:
    text = _text(prices.path)
    start = text.find(f"\n{name} ") + 1 if re.fullmatch(r"[\w.-]+", name) else 0
    return prices.parse_row(text[start : text.index("\n", start)])[1] if start else prices.from_name(name)
