"""The cap on a group whose manifests or cloud show that no machine can launch."""

from provider.fleet.caps.cap import Cap, Cause
from provider.fleet.state import GroupState


def cannot_launch_cap(state: GroupState, floor: int) -> Cap | None:
    if not state.blueprint.launch.placement.cannot_launch:
        return None
    return Cap(Cause.CANNOT_LAUNCH, floor, "no machine can launch; see the other findings")
