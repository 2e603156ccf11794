"""Why a group's max is lower than its annotation says. A cap turns the autoscaler to other groups."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from provider.capi.annotations import ADDRESSES_PER_NODE, Bounds, bounds_keys
from provider.capi.kinds import DEFAULT_GROUP
from provider.fleet.state import GroupState
from provider.model.findings import Code, Finding, warning
from provider.model.places import annotation_place

_MAX_SIZE = annotation_place(bounds_keys(DEFAULT_GROUP)[1])


class Cause(StrEnum):
    CANNOT_LAUNCH = "cannot-launch"
    """The manifests or the cloud show that no machine can launch."""
    FEW_ADDRESSES = "few-addresses"
    LAUNCH_FAILING = "launch-failing"
    """A machine fails to launch, and its replica cannot be taken back."""
    REFUSED = "refused"
    """The cloud lately refused a launch like this group's."""
    SPOT_REFUSED = "spot-refused"
    """It lately refused several spot groups of this group's set."""
    SHARED_MAX = "shared-max"


class Cap(NamedTuple):
    cause: Cause
    max: int
    """Never below the group's target size or its min."""
    reason: str
    """A clause that can follow "since". It includes `until`."""
    until: int | None = None
    """In seconds since 1970. None: for as long as its cause lasts."""

    @property
    def is_shared_limit(self) -> bool:
        """That one is what the user asked for, and no sign of trouble."""
        return self.cause is Cause.SHARED_MAX


def own_caps(state: GroupState, promised_addresses: int, bounds: Bounds, removable: int) -> Iterator[Cap]:
    """Those that no other group's failures or size bring about. `removable` is how many machines may be deleted."""
    placement, floor = state.blueprint.launch.placement, max(state.target, bounds.min)
    if placement.cannot_launch:
        yield Cap(Cause.CANNOT_LAUNCH, floor, "no machine can launch; see the other findings")
    elif placement.free_addresses is not None and placement.subnet:
        each = state.overrides.addresses_per_node
        fit = max(0, placement.free_addresses - promised_addresses) // each
        reason = (
            f"{placement.subnet.value} has {placement.free_addresses} free addresses, {promised_addresses} of them "
            f"promised to pending machines. At {each} per node ({ADDRESSES_PER_NODE}) {fit} more nodes fit; "
            "free addresses or use a larger subnet"
        )
        yield Cap(Cause.FEW_ADDRESSES, max(state.target + fit, floor), reason)
    failures = [member.failure for member in state.members if member.failure and not member.leaving]
    if len(failures) > removable:
        reason = (
            f"a launch fails with {failures[0].code}, and its replica cannot be taken back "
            f"({state.hold or f'min is {bounds.min}'})"
        )
        yield Cap(Cause.LAUNCH_FAILING, floor, reason)


def binding(caps: Iterable[Cap], own_max: int) -> tuple[Cap, ...]:
    """Those that lower the max: the lowest first, and of equals the one that lasts longest."""
    lower = (cap for cap in caps if cap.max < own_max)
    return tuple(sorted(lower, key=lambda cap: (cap.max, cap.until is not None, -(cap.until or 0))))


def cap_findings(caps: Iterable[Cap], own_max: int) -> Iterator[Finding]:
    for cap in caps:
        if not cap.is_shared_limit:
            code = Code.SUBNET_TOO_SMALL if cap.cause is Cause.FEW_ADDRESSES else Code.MAX_CAPPED
            yield warning(code, f"max is lowered from {own_max} to {cap.max}, since {cap.reason}", _MAX_SIZE)
