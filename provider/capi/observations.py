"""The content of the `observed-node` annotation, and its validation."""

from msgspec import Struct

from provider.model.labels import check_label
from provider.model.quantity import CPU, DISK, MEMORY, PODS, accelerators, parse_amounts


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
