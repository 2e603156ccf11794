"""The `last-failure` annotation: a group's last failure to get a node. docs/reference/annotations.md has its format."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct, field, to_builtins

from provider.capi.annotations import OURS
from provider.capi.state import FORMAT_VERSION, read_versioned, write_json

LAST_FAILURE = OURS + "last-failure"
NAME_LENGTH = 253
MAX_MACHINES = 20
# Codes of failures that do not come from the cloud. Their class is `other`, so earlier releases cap nothing for them.
NOT_JOINING = "MachineNotJoining"
VERSION_SKEW = "VersionSkew"
_Name = Annotated[str, Meta(max_length=NAME_LENGTH)]


class FailureClass(StrEnum):
    STOCK = "stock"
    QUOTA = "quota"
    SUBNET = "subnet"
    OTHER = "other"


class Market(StrEnum):
    SPOT = "spot"
    ON_DEMAND = "on-demand"


class QuotaScope(StrEnum):
    """What a quota covers, within the region."""

    FAMILY = "family"
    """One family of types, in one market."""
    MARKET = "market"
    REGION = "region"


class Refusal(Struct, frozen=True, omit_defaults=True):
    code: Annotated[str, Meta(pattern=r"\A[\w.]{1,100}\Z")]
    failure_class: FailureClass = field(name="class")
    time: Annotated[int, Meta(ge=0, lt=2**37)]
    """In seconds since 1970."""
    type: _Name
    zone: _Name
    """The type, the zone and the subnet are each empty if they are not known."""
    market: Market
    subnet: _Name = ""
    scope: QuotaScope = QuotaScope.FAMILY
    machines: Annotated[tuple[_Name, ...], Meta(max_length=MAX_MACHINES)] = ()
    """The Machines that were refused. Their provider may try them again."""
    ended: bool = False
    """A launch has since succeeded there."""
    kubernetes_version: _Name = field(default="", name="kubernetesVersion")
    """For version skew: the version that the group had."""

    @property
    def by_cloud(self) -> bool:
        return self.code not in (NOT_JOINING, VERSION_SKEW)

    def __str__(self) -> str:
        zone = f" in {self.zone}" if self.zone else ""
        given_up = f"the autoscaler gave it up at {timestamp(self.time)}"
        if self.code == NOT_JOINING:
            return f"a Machine{zone} never got a Node, and {given_up}"
        if self.code == VERSION_SKEW:
            return f"version skew kept a replica at {self.kubernetes_version} from getting a Machine, and {given_up}"
        cause = {
            FailureClass.STOCK: ", out of stock",
            FailureClass.QUOTA: ", a quota",
            FailureClass.SUBNET: f", no address in {self.subnet or 'its subnet'}",
        }.get(self.failure_class, "")
        what = f"{self.market} {self.type or 'capacity'}{zone}"
        return f"{what} was refused at {timestamp(self.time)} ({self.code}{cause})"


def read_last_failure(annotations: dict[str, str]) -> Refusal | None:
    """Raises ValueError."""
    return read_versioned(annotations[LAST_FAILURE], Refusal) if LAST_FAILURE in annotations else None


def write_last_failure(refusal: Refusal) -> str:
    return write_json({"version": FORMAT_VERSION, **to_builtins(refusal)})


def timestamp(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def seconds_of(text: str) -> int:
    """The reverse of `timestamp`. 0 if the timestamp is missing or not valid, as in a file written by hand."""
    try:
        return max(0, min(int(datetime.fromisoformat(text).timestamp()), 2**36))
    except (ValueError, OverflowError):
        return 0
