"""What keeps a group from growing, whatever the pod."""

from collections.abc import Iterator

from provider.capi.annotations import CAPACITY, bounds_keys
from provider.capi.last_failure import NOT_JOINING, FailureClass
from provider.capi.scalables import PAUSED
from provider.fit.reasons import Reason, ReasonCode
from provider.fit.status import AutoscalerStatus, GroupStatus
from provider.fleet.caps.cap import Cap, Cause
from provider.fleet.node_group import NodeGroup
from provider.fleet.rules import Hold
from provider.model.findings import Severity
from provider.model.words import counted, listed

_SAME_VERSION = "give the group the control plane's version, which replaces its Machines"
_CAP_FIXES = {
    Cause.CANNOT_LAUNCH: "run `capi-provider check`",
    Cause.FEW_ADDRESSES: "",  # its reason ends with the fix
    Cause.REFUSED: "wait for the cap to end, or add a group of another type or zone",
    Cause.SPOT_REFUSED: "wait for the cap to end, or let the pod run on demand",
    Cause.VERSION_SKEW: _SAME_VERSION,
    Cause.NOT_JOINING: "wait for the cap to end, and find out why machines in that zone do not join",
    Cause.SHARED_MAX: "raise the shared-max annotation on each group of the set",
}
_OTHER_HARDWARE = "mend what the cloud refuses, or add a group of another type or zone"


def blocks(group: NodeGroup, *, has_size: bool, status: AutoscalerStatus | None) -> Iterator[Reason]:
    """Why the group cannot grow. `has_size` tells whether the autoscaler knows the size of its node."""
    yield from _bounds(group)
    if not has_size:
        fix = f"annotate the group with {CAPACITY}cpu and memory; `capi-provider check` says why they are missing"
        yield Reason(
            ReasonCode.SIZE_UNKNOWN, "its node's size is not known, so the autoscaler has no template", fix=fix
        )
    if failure := next((each.failure for each in group.state.members if each.failure and not each.leaving), None):
        message = f"its launches fail with {failure.code}"
        yield Reason(ReasonCode.LAUNCH_FAILING, message, _one_line(failure.message), _OTHER_HARDWARE)
    if status and group.id in status.groups:
        yield from _held_back(status.groups[group.id], status)


def refusals(group: NodeGroup) -> Iterator[Reason]:
    """Recent failures to get a node. Those that bring a cap are also among the blocks; the others are only notes."""
    caps = [cap for cap in group.caps if cap.until and cap.max <= group.target]
    yield from (_capped(group, cap) for cap in caps)
    last = group.last_failure
    if last and last.affects_group:
        if last.refusal.by_cloud and (last.refusal.failure_class is FailureClass.OTHER or not caps):
            yield Reason(ReasonCode.REFUSED, str(last))
        elif last.refusal.code == NOT_JOINING and not caps:
            yield Reason(ReasonCode.NOT_JOINING, str(last))
    if late := group.late:
        message = f"{counted(len(late), 'Machine')} of it got an instance, but no Node within the join timeout"
        yield Reason(ReasonCode.NOT_JOINING, message, listed(late), "read the instance's boot log")


def version_doubts(group: NodeGroup) -> Iterator[str]:
    """A version skew is only a doubt, since flags of Cluster API's manager may have turned its check off."""
    if (skew := group.state.preflight.skew) and not group.state.preflight.blocked:
        yield (
            f"whether it gets a Machine: it is at {group.state.group.template.version} and the control plane at "
            f"{skew.control_plane_version}, which Cluster API's preflight check {skew.check} blocks by default"
        )


def _capped(group: NodeGroup, cap: Cap) -> Reason:
    errors = (each.message for each in group.findings if each.severity is Severity.ERROR)
    detail = _one_line(next(errors, "")) if cap.cause is Cause.CANNOT_LAUNCH else ""
    fix = _CAP_FIXES.get(cap.cause, _OTHER_HARDWARE)
    return Reason(ReasonCode.CAPPED, f"it is capped at {cap.max}, since {cap.reason}", detail, fix)


def _bounds(group: NodeGroup) -> Iterator[Reason]:
    state, target = group.state, group.target
    if state.hold is Hold.PAUSED:
        own = PAUSED in state.group.annotations
        fix = f"remove its annotation {PAUSED}" if own else f"unpause Cluster/{state.group.cluster_name}"
        yield Reason(ReasonCode.PAUSED, "it is paused" if own else "its Cluster is paused", fix=fix)
    yield from _closed(group)
    others = (cap for cap in group.caps if cap.cause not in (Cause.AVOIDED, Cause.BLOCKED))
    yield from (_capped(group, cap) for cap in others if cap.max <= target)
    if target >= state.bounds.max:
        fix = f"raise its annotation {bounds_keys(state.group.api_group)[1]}"
        yield Reason(ReasonCode.AT_MAX, f"it is at its max of {state.bounds.max}", fix=fix)
    elif (limit := state.blueprint.launch.max_size) and target >= limit.value:
        yield Reason(ReasonCode.AT_MAX, f"it is at its pool's max of {limit.value}", fix=f"raise {limit.source}")


def _closed(group: NodeGroup) -> Iterator[Reason]:
    """An avoided group and a failing preflight check are reported even where they do not lower the max."""
    if avoidance := group.avoidance:
        fix = "take the zone out of that annotation" if avoidance.zone else "remove that annotation"
        yield Reason(ReasonCode.CAPPED, f"it does not grow, since {avoidance.reason}", fix=fix)
    if (preflight := group.state.preflight).blocked:
        fix = _SAME_VERSION if preflight.blocked_by_skew else "wait for that to pass, or mend it"
        yield Reason(ReasonCode.CAPPED, preflight.reason, fix=fix)


def _held_back(own: GroupStatus, status: AutoscalerStatus) -> Iterator[Reason]:
    as_of = f"by its status of {status.time}" if status.time else "by its status"
    if own.scale_up.status == "Backoff":
        info = own.scale_up.backoff_info
        message = f"the autoscaler has backed off from it{f' after {info.error_code}' if info.error_code else ''}"
        detail = f"{as_of}: {_one_line(info.error_message)}" if info.error_message else as_of
        fix = "mend the cause and wait: by default a back-off lasts 5 to 30 minutes"
        yield Reason(ReasonCode.BACKED_OFF, message, detail, fix)
    for what, each in (("it", own), ("the whole cluster", status.cluster)):
        if each.unhealthy:
            message = f"the autoscaler holds {what} unhealthy: too many nodes are not ready"
            yield Reason(ReasonCode.UNHEALTHY, message, as_of, "repair the Nodes that are not ready")


def _one_line(text: str) -> str:
    return " ".join(text.split())
