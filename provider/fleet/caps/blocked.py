"""The cap on a group for which Cluster API creates no Machine, as when a preflight check fails."""

from provider.capi.last_failure import VERSION_SKEW
from provider.fleet.caps.cap import Cap, Cause
from provider.fleet.caps.refusals import LastFailure
from provider.fleet.state import GroupState


def blocked_cap(state: GroupState, floor: int) -> Cap | None:
    return Cap(Cause.BLOCKED, floor, state.preflight.reason) if state.preflight.blocked else None


def version_skew_cap(state: GroupState, last: LastFailure | None, floor: int) -> Cap | None:
    """Cluster API reports a block only while a replica waits, so version skew is remembered once that is taken back."""
    if last and last.refusal.code == VERSION_SKEW and last.affects_group and not state.preflight.blocked:
        return Cap(Cause.VERSION_SKEW, floor, str(last), last.until)
    return None
