"""The annotations that the server writes. Both are versioned JSON; docs/reference.md gives the formats."""

from typing import TypeVar

import msgspec
from msgspec import Struct

from provider.capi.annotations import OURS
from provider.capi.scalables import REMOVING
from provider.model.quantity import parse_amounts

T = TypeVar("T")

OBSERVED_NODE = OURS + "observed-node"
FORMAT_VERSION = 1


class NewerFormatError(ValueError):
    """A later release wrote it, so this one must neither act on it nor overwrite it."""


class Removal(Struct, frozen=True, rename="camel", omit_defaults=True):
    name: str
    time: int
    """When it was accepted, in seconds since 1970."""
    only_without_node: bool = False
    """It was chosen for having no Node, and is spared if it gets one."""
    subtracted: bool = False
    """An instance of a pool without Machines. Its entry only makes a repeated call harmless."""


Removals = dict[str, Removal]
"""By Machine uid, or by provider key in a pool without Machines."""


class Observation(Struct, frozen=True):
    """What a group's real Nodes have in common."""

    fingerprint: str
    placement: str
    """A hash of the zone and subnet settings, which the fingerprint sets aside."""
    node: str
    capacity: dict[str, str]
    allocatable: dict[str, str]
    labels: dict[str, str]
    particular: tuple[str, ...] = ()
    """Label keys on which the Nodes disagreed, so that the last Node standing does not teach them."""


class _Versioned(Struct, frozen=True):
    version: int


class _RemovingFormat(_Versioned, frozen=True):
    machines: Removals


def read_removals(annotations: dict[str, str]) -> Removals:
    """Raises ValueError."""
    return _read(annotations[REMOVING], _RemovingFormat).machines if REMOVING in annotations else {}


def write_removals(removals: Removals) -> str | None:
    return _write(_RemovingFormat(FORMAT_VERSION, removals)) if removals else None


def read_observation(annotations: dict[str, str]) -> Observation | None:
    """Raises ValueError."""
    if OBSERVED_NODE not in annotations:
        return None
    observation = _read(annotations[OBSERVED_NODE], Observation)
    parse_amounts(observation.capacity)
    parse_amounts(observation.allocatable)
    return observation


def write_observation(observation: Observation) -> str:
    return _write({"version": FORMAT_VERSION, **msgspec.structs.asdict(observation)})


def _read(text: str, shape: type[T]) -> T:
    try:
        version = msgspec.json.decode(text, type=_Versioned).version
        if version > FORMAT_VERSION:
            raise NewerFormatError(f"its format {version} is from a later release")
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, RecursionError) as failure:
        raise ValueError(f"it is not what the server writes ({failure})") from None


def _write(value: object) -> str:
    return msgspec.json.encode(value, order="deterministic").decode()
