"""Findings on a group that cannot get a node: launches that fail, and caps."""

from collections import Counter
from collections.abc import Iterable, Iterator

from provider.capi.annotations import bounds_keys
from provider.capi.kinds import DEFAULT_GROUP
from provider.fleet.caps.cap import Cap, Cause
from provider.fleet.state import GroupState
from provider.model.findings import Code, Finding, warning
from provider.model.places import annotation_place

_MAX_SIZE = annotation_place(bounds_keys(DEFAULT_GROUP)[1])


def check_launches(state: GroupState) -> Iterator[Finding]:
    failures = [member.failure for member in state.members if member.failure]
    for code, count in Counter(failure.code for failure in failures).items():
        message = next(failure.message for failure in failures if failure.code == code)
        yield warning(Code.LAUNCH_FAILED, f"{code} on {count} of its machines: {message}")


def cap_findings(caps: Iterable[Cap], own_max: int) -> Iterator[Finding]:
    for cap in caps:
        if not cap.is_shared_limit:
            code = Code.SUBNET_TOO_SMALL if cap.cause is Cause.FEW_ADDRESSES else Code.MAX_CAPPED
            yield warning(code, f"max is lowered from {own_max} to {cap.max}, since {cap.reason}", _MAX_SIZE)
