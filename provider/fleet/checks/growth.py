"""Why a group gets no node: Machines that are not created, do not launch or do not join, and caps."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from provider.capi.annotations import bounds_keys
from provider.capi.kinds import DEFAULT_GROUP
from provider.fleet.caps.cap import Cap, Cause
from provider.fleet.members import Pending
from provider.fleet.preflight import SKIP_CHECKS
from provider.fleet.state import GroupState
from provider.model.findings import Code, Finding, info, warning
from provider.model.places import Place, annotation_place

_MAX_SIZE = annotation_place(bounds_keys(DEFAULT_GROUP)[1])


def check_preflight(state: GroupState) -> Iterator[Finding]:
    preflight = state.preflight
    if preflight.blocked:
        yield warning(Code.SCALE_UP_BLOCKED, preflight.reason)
    if skew := preflight.skew:
        message = (
            f"its version is {state.group.template.version} and the control plane's is {skew.control_plane_version}, "
            f"but {skew.rule}, so Cluster API will create no Machine for it. Bring the two in line; a new version "
            f"replaces all of the group's Machines. If Cluster API does not run that check, annotate the group with "
            f"{SKIP_CHECKS}: {skew.check}"
        )
        yield warning(Code.VERSION_SKEW, message, Place("spec.template.spec.version"))


def check_overdue(overdue: Sequence[Pending]) -> Iterator[Finding]:
    if late := [each for each in overdue if each.has_instance]:
        message = (
            f"{_names(late)} got an instance, but no Node within the join timeout. Read the instance's boot log, and "
            "check that it reaches the API server. If its nodes are just slow, raise --join-timeout"
        )
        yield warning(Code.MACHINE_NOT_JOINING, message, Place("", "Machine", late[0].name))
    if unlaunched := [each for each in overdue if not each.has_instance]:
        # Only `info`, since on bare metal a Machine may get its provider id last of all.
        message = (
            f"{_names(unlaunched)} got neither an instance nor an error within the join timeout. The Machine's "
            "conditions and its provider's log may say why"
        )
        yield info(Code.MACHINE_NOT_LAUNCHED, message, Place("", "Machine", unlaunched[0].name))


def _names(machines: Sequence[Pending]) -> str:
    first = f"Machine/{machines[0].name}"
    return f"{first} and {len(machines) - 1} more" if len(machines) > 1 else first


def check_launches(state: GroupState) -> Iterator[Finding]:
    failures = [member.failure for member in state.members if member.failure]
    for code, count in Counter(failure.code for failure in failures).items():
        message = next(failure.message for failure in failures if failure.code == code)
        yield warning(Code.LAUNCH_FAILED, f"{code} on {count} of its machines: {message}")


def cap_findings(caps: Iterable[Cap], own_max: int) -> Iterator[Finding]:
    for cap in caps:
        if cap.cause not in (Cause.SHARED_MAX, Cause.AVOIDED):  # the user asked for those
            code = Code.SUBNET_TOO_SMALL if cap.cause is Cause.FEW_ADDRESSES else Code.MAX_CAPPED
            yield warning(code, f"max is lowered from {own_max} to {cap.max}, since {cap.reason}", _MAX_SIZE)
