"""The cap that keeps the groups of a set within their shared-max."""

from typing import NamedTuple

from provider.fleet.caps.cap import Cap, Cause
from provider.fleet.state import GroupState


class SharedRoom(NamedTuple):
    nodes: int
    """How many more nodes the whole set may have."""
    reason: str


def shared_cap(state: GroupState, room: SharedRoom | None) -> Cap | None:
    """This cap may be below the group's min, since an increase past the shared max is rejected even then."""
    return Cap(Cause.SHARED_MAX, state.target + room.nodes, room.reason) if room else None
