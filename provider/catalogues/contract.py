"""A cloud's machine types and their list prices, and the format of the two data files that hold them.

Each file starts with `#` lines that credit it, and then has one row for each type. In a row of sizes, `-` stands for
what is not known, and is left off at the end:

    name  vCPUs  MiB  architecture  resource=count,...  interfaces  addresses-per-interface  efa

A row of prices names a region only if the type has no price in the cloud's reference region:

    name  price  year-month  region
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from provider.model.machine import MachineType

_LONGEST_NAME = 100
_LEAST_SAVING = 0.01


class ListPrice(NamedTuple):
    hourly: float
    month: str
    """When this figure was read from the cloud's list."""
    region: str


class PriceList(NamedTuple):
    """A cloud's list prices: on demand, for Linux, in US dollars an hour."""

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
        return _find_price(self, name)

    def rows(self) -> dict[str, ListPrice]:
        return dict(map(self.parse_row, _rows(self.path)))

    def parse_row(self, line: str) -> tuple[str, ListPrice]:
        name, hourly, month, region = [*line.split(), self.region][:4]
        return name, ListPrice(float(hourly), month, region)

    def format_row(self, name: str, price: ListPrice) -> str:
        row = f"{name} {price.hourly:.6g} {price.month}"
        return row if price.region == self.region else f"{row} {price.region}"


class Catalogue(NamedTuple):
    cloud: str
    """The cloud's name as people write it. The data file has this name in lower case."""
    command: str
    """The cloud's own CLI command that lists its types."""
    read_listing: Callable[[Any], Iterator[tuple[str, MachineType]]]
    """Reads the types from the JSON that the command prints."""
    from_name: Callable[["Catalogue", str], MachineType | None] = lambda _catalogue, _name: None
    """Works out a custom type, which is in no list, from the size that its name states."""
    prices: PriceList | None = None
    burstable: str = "(?!)"
    """A pattern for the start of the names of types that cannot use their cores all the time."""
    niche: str = "(?!)"
    """A pattern like `burstable`, for types that are never suggested, because they are retired or for one purpose."""

    @property
    def path(self) -> Path:
        return Path(__file__).with_name(f"{self.cloud.lower()}.txt")

    def find(self, name: str) -> MachineType | None:
        """The name must be exact."""
        return _find(self, name)

    def names(self) -> list[str]:
        return re.findall(r"^[^#\s]+", _text(self.path), re.MULTILINE)

    def cheaper(self, name: str) -> tuple[str, float] | None:
        """The cheapest type of this architecture with at least these cores and memory, and the share that it saves.

        It compares list prices in the reference region. There is no answer for GPUs, whose model is not known.
        """
        return _cheaper(self, name)

    def spelling(self, name: str) -> str:
        """The known name that differs from this one only in case, or else this one."""
        return name if self.find(name) else next((each for each in self.names() if each.lower() == name.lower()), name)

    def nearest(self, name: str) -> str:
        """The known name that is most like this one, whatever its case."""
        return _nearest(self, name[:_LONGEST_NAME].lower())


def parse_row(line: str) -> tuple[str, MachineType]:
    name, vcpus, memory, architecture, devices, interfaces, addresses, efa = [*line.split(), *"-----"][:8]
    counts = {resource: int(count) for resource, count in re.findall(r"([^,]+)=(\d+)", devices)}
    network = (0, 0) if interfaces == "-" else (int(interfaces), int(addresses))
    known = None if architecture == "-" else architecture
    return name, MachineType(int(vcpus), int(memory), known, counts, *network, efa == "efa")


def format_row(name: str, found: MachineType) -> str:
    devices = ",".join(f"{resource}={count}" for resource, count in sorted(found.devices.items()))
    efa = "efa" if found.efa else ""
    network = (found.interfaces, found.addresses_per_interface, efa) if found.interfaces else ()
    fields = (name, found.vcpus, found.memory_mib, found.architecture, devices, *network)
    return " ".join(str(field or "-") for field in fields).rstrip(" -")


def _rows(path: Path) -> list[str]:
    return [line for line in _text(path).splitlines() if not line.startswith("#")]


@cache
def _text(path: Path) -> str:
    """The file stays text, since a fleet needs few of its rows and parsing them all takes ten times the memory."""
    return path.read_text(encoding="utf-8")


def _find_row(path: Path, name: str) -> str:
    """The row of this type, or an empty string."""
    text = _text(path)
    start = text.find(f"\n{name} ") + 1 if re.fullmatch(r"[\w.-]+", name) else 0
    return text[start : text.index("\n", start)] if start else ""


@lru_cache(maxsize=1024)
def _find_price(prices: PriceList, name: str) -> ListPrice | None:
    row = _find_row(prices.path, name)
    return prices.parse_row(row)[1] if row else prices.from_name(name)


@lru_cache(maxsize=1024)
def _find(catalogue: Catalogue, name: str) -> MachineType | None:
    row = _find_row(catalogue.path, name)
    return parse_row(row)[1] if row else catalogue.from_name(catalogue, name)


@cache
def _substitutes(catalogue: Catalogue) -> list[tuple[float, str, MachineType]]:
    """The types that may be suggested, the cheapest first."""
    if not (prices := catalogue.prices):
        return []
    listed = {name: price.hourly for name, price in prices.rows().items() if price.region == prices.region}
    return sorted(
        (listed[name], name, found)
        for name, found in map(parse_row, _rows(catalogue.path))
        if name in listed and not found.devices and not re.match(catalogue.niche, name)
    )


@lru_cache(maxsize=1024)
def _cheaper(catalogue: Catalogue, name: str) -> tuple[str, float] | None:
    own, price = catalogue.find(name), catalogue.prices.find(name) if catalogue.prices else None
    if not (own and own.architecture and price) or own.devices:
        return None
    may_burst = bool(re.match(catalogue.burstable, name))
    for hourly, other, found in _substitutes(catalogue):
        if hourly > price.hourly * (1 - _LEAST_SAVING):
            break
        as_large = found.vcpus >= own.vcpus and found.memory_mib >= own.memory_mib
        as_steady = may_burst or not re.match(catalogue.burstable, other)
        if found.architecture == own.architecture and as_large and as_steady:
            return other, 1 - hourly / price.hourly
    return None


@lru_cache(maxsize=1024)
def _nearest(catalogue: Catalogue, name: str) -> str:
    from difflib import get_close_matches

    spelled = {known.lower(): known for known in catalogue.names()}
    # The first search is much cheaper, since its cutoff rules out most names early.
    matches = get_close_matches(name, spelled, 1, 0.8) or get_close_matches(name, spelled, 1, 0)
    return spelled[matches[0]]
