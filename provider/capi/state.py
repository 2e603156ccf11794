"""`removing` and `observed-node`, the server's versioned JSON. docs/reference/annotations.md gives the formats."""

import re
from collections.abc import Sequence
from typing import Annotated, TypeVar

import msgspec
from msgspec import Struct

from provider.capi.annotations import OURS
from provider.capi.scalables import REMOVING
from provider.model.labels import check_label
from provider.model.quantity import CPU, DISK, MEMORY, PODS, accelerators, parse_amounts

T = TypeVar("T")
OBSERVED_NODE = OURS + "observed-node"
FORMAT_VERSION = 1
MAX_OTHER_TYPES = 3
_OBJECT_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


class Expected(Struct, frozen=True):
    """What the manifests said when the Node was seen. Comparing with it shows what was edited since."""

    labels: dict[str, str]
    platform: dict[str, str]
    """Architecture and OS. They may come from a status, which a new template lacks for a while."""
    amounts: dict[str, int]
    """The resources that settings decide, such as pods."""
    withheld: dict[str, int]
    disks: str
    """A hash of the settings of disks."""


class Observation(Struct, frozen=True):
    """What a group's real Nodes have in common."""

    fingerprint: str
    placement: str
    """A hash of the zone and subnet settings, which the fingerprint leaves out."""
    node: str
    capacity: dict[str, str]
    allocatable: dict[str, str]
    labels: dict[str, str]
    particular: tuple[str, ...] = ()
    """Label keys on which the Nodes disagreed. They are not learned later, when only one Node is left."""
    hardware: str = ""
    """A hash of the machine's type or size. The first release wrote neither this nor `expected`."""
    expected: Expected | None = None
    synced: tuple[str, ...] = ()
    """Keys of the Machine labels that Cluster API was seen to copy to Nodes, besides those that it always copies."""
    lost_taints: tuple[str, ...] = ()
    """Each KEY:EFFECT that the manifests give a new Node, and that something removes once the Node is ready."""
    features: tuple[str, ...] = ()
    """The entries of `status.declaredFeatures` that all the Nodes have."""


def check_observation(observation: Observation) -> None:
    """Raises ValueError."""
    check_amounts(observation.capacity, observation.allocatable)
    for key, value in observation.labels.items():
        check_label(key, value)
    if observation.expected and not all(0 <= amount < 2**63 for amount in observation.expected.withheld.values()):
        raise ValueError("an amount in expected.withheld is out of range")


def check_amounts(capacities: dict[str, str], allocatables: dict[str, str]) -> None:
    """Raises ValueError for resources that no working Node has. Huge pages and a stopped device are often 0."""
    capacity, allocatable = parse_amounts(capacities), parse_amounts(allocatables)
    for resource in capacity | allocatable:
        check_label(resource)
        total, offered = capacity.get(resource, 0), allocatable.get(resource, 0)
        if offered > total:
            raise ValueError(f"allocatable {resource} is above its capacity")
        if not offered and (resource in (CPU, MEMORY, PODS) or (resource == DISK and total)):
            raise ValueError(f"allocatable {resource} is zero")
    if accelerators(capacity) and not accelerators(allocatable):
        raise ValueError(f"allocatable {min(accelerators(capacity))} is zero")


class NewerFormatError(ValueError):
    """A later release wrote the annotation, so this one must neither act on it nor overwrite it."""


class Removal(Struct, frozen=True, rename="camel", omit_defaults=True):
    name: str
    time: Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
    """When the removal was accepted, in seconds since 1970."""
    only_without_node: bool = False
    """The Machine was chosen for having no Node, and is spared if it gets one."""
    subtracted: bool = False
    """`replicas` is already lowered, as in a pool without Machines. The entry only makes a repeated call harmless."""
    token: str = ""
    """If set, `replicas` is lowered only if the Machine was annotated with this token before it was deleted."""


Removals = dict[str, Removal]
"""By Machine uid, or by provider key in a pool without Machines."""


class _Versioned(Struct, frozen=True):
    version: int


class _OtherTypes(Struct, frozen=True):
    others: tuple[Observation, ...] = ()


class _RemovingFormat(_Versioned, frozen=True):
    machines: dict[str, msgspec.Raw]


def is_object_name(name: str) -> bool:
    return _OBJECT_NAME.fullmatch(name) is not None


def read_removals(annotations: dict[str, str]) -> Removals:
    """Leaves out the entries that are not valid. Raises ValueError."""
    return {key: entry for key, entry in _entries(annotations).items() if entry}


def removals_problem(annotations: dict[str, str]) -> str:
    """What is wrong with the annotation, or an empty string. Raises NewerFormatError."""
    try:
        keys = [key for key, entry in _entries(annotations).items() if entry is None]
    except NewerFormatError:
        raise
    except ValueError as failure:
        return str(failure)
    return f"{len(keys)} of its entries, such as {keys[0][:100]!r}, have no valid Machine name and time" if keys else ""


def write_removals(removals: Removals) -> str | None:
    entries = {key: msgspec.Raw(write_json(entry)) for key, entry in removals.items()}
    return write_json(_RemovingFormat(FORMAT_VERSION, entries)) if removals else None


def _entries(annotations: dict[str, str]) -> dict[str, Removal | None]:
    machines = read_versioned(annotations[REMOVING], _RemovingFormat).machines if REMOVING in annotations else {}
    return {key: _entry(raw) for key, raw in machines.items()}


def _entry(raw: msgspec.Raw) -> Removal | None:
    try:
        entry = msgspec.json.decode(raw, type=Removal)
    except msgspec.DecodeError:
        return None
    return entry if entry.subtracted or is_object_name(entry.name) else None


def read_observation(annotations: dict[str, str]) -> Observation | None:
    """The latest observation. Raises ValueError."""
    return next(iter(read_observations(annotations)), None)


def read_observations(annotations: dict[str, str]) -> tuple[Observation, ...]:
    """The latest observation, then those of the machine types that the group had before. Raises ValueError."""
    if OBSERVED_NODE not in annotations:
        return ()
    text = annotations[OBSERVED_NODE]
    observations = (read_versioned(text, Observation), *read_versioned(text, _OtherTypes).others[:MAX_OTHER_TYPES])
    for observation in observations:
        check_observation(observation)
    return observations


def write_observation(observation: Observation, others: Sequence[Observation] = ()) -> str:
    """The first release ignores the fields that were added later, so it still reads this after a rollback."""
    fields = msgspec.structs.asdict(observation) | {"others": others[:MAX_OTHER_TYPES]}
    for name in ("hardware", "expected", "synced", "lost_taints", "features", "others"):
        if not fields[name]:
            del fields[name]
    return write_json({"version": FORMAT_VERSION} | fields)


def read_versioned(text: str, shape: type[T]) -> T:
    """Raises ValueError."""
    try:
        version = msgspec.json.decode(text, type=_Versioned).version
        if version > FORMAT_VERSION:
            raise NewerFormatError(f"its format {version} is from a later release")
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, RecursionError) as failure:
        raise ValueError(f"it is not what the server writes ({failure})") from None


def write_json(value: object) -> str:
    return msgspec.json.encode(value, order="deterministic").decode()
