"""The cap on a group with a failing launch that the autoscaler cannot be told of, since it may not delete it."""

from provider.fleet.caps.cap import Cap, Cause
from provider.fleet.state import GroupState


def failing_launch_cap(state: GroupState, min_size: int, removable: int) -> Cap | None:
    if not state.launches.current:
        return None
    failures = [member.failure for member in state.members if member.failure and not member.leaving]
    if len(failures) <= removable:
        return None
    obstacle = state.hold or f"min is {min_size}"
    reason = f"a launch fails with {failures[0].code}, and its replica cannot be taken back ({obstacle})"
    return Cap(Cause.LAUNCH_FAILING, max(state.target, min_size), reason)
