"""Why a group's max is lower than its annotation says. A cap turns the autoscaler to other groups."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple


class Cause(StrEnum):
    CANNOT_LAUNCH = "cannot-launch"
    """The manifests or the cloud show that no machine can launch."""
    FEW_ADDRESSES = "few-addresses"
    LAUNCH_FAILING = "launch-failing"
    """A machine fails to launch, and its replica cannot be taken back."""
    REFUSED = "refused"
    """The cloud lately refused a launch like this group's."""
    SPOT_REFUSED = "spot-refused"
    """The cloud lately refused several spot groups of this group's set."""
    SHARED_MAX = "shared-max"
    BLOCKED = "blocked"
    """Cluster API says that it creates no Machine for the group."""
    VERSION_SKEW = "version-skew"
    """Cluster API recently created no Machine for the group because of its version."""
    NOT_JOINING = "not-joining"
    """The autoscaler lately gave up a Machine in the group's zone that never got a Node."""
    AVOIDED = "avoided"
    """The user has asked that the group, or its zone, does not grow."""


class Cap(NamedTuple):
    cause: Cause
    max: int
    """Never below the group's target size. Only a shared max and an avoided group's cap can be below its min."""
    reason: str
    """A clause that can follow "since". It includes `until`."""
    until: int | None = None
    """In seconds since 1970. None if the cap lasts as long as its cause."""

    @property
    def is_shared_limit(self) -> bool:
        """A shared limit is what the user asked for, so it is no sign of trouble."""
        return self.cause is Cause.SHARED_MAX


def binding(caps: Iterable[Cap], own_max: int) -> tuple[Cap, ...]:
    """The caps that lower the max. The lowest comes first, and among equal ones the one that lasts longest."""
    lower = [cap for cap in caps if cap.max < own_max]
    lower.sort(key=lambda cap: (cap.max, cap.until is not None, -(cap.until or 0)))
    return tuple(lower)
