"""The cap on all spot groups of a set once several were refused, which turns the autoscaler to on-demand."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from provider.capi.last_failure import Market, timestamp
from provider.fleet.caps.cap import Cap, Cause
from provider.fleet.caps.refusals import Refusals
from provider.fleet.state import GroupState

_NAMED_REFUSALS = 3


class SpotOutage(NamedTuple):
    reason: str
    until: int


def find_spot_outage(
    name: str, members: Sequence[GroupState], refusals: Refusals, needed: int, can_grow: Callable[[GroupState], bool]
) -> SpotOutage | None:
    """None unless an on-demand group can take over, since the other spot groups are otherwise a pod's last chance."""
    # A set, so that an annotation that was copied along with a group's manifest counts once.
    found = {refusals.last.get(each.group.id) for each in members if _is_spot(each)}
    in_force = (last for last in found if last and last.affects_group and last.refusal.by_cloud)
    refused = sorted(in_force, key=lambda last: (-last.until, str(last)))
    if not 0 < needed <= len(refused) or not any(can_grow(each) for each in members if not _is_spot(each)):
        return None
    until = refused[needed - 1].until
    reason = (
        f"{len(refused)} spot groups of the set {name} were refused, so on-demand comes next: "
        f"{'; '.join(str(last.refusal) for last in refused[:_NAMED_REFUSALS])}; "
        f"the cap holds until {timestamp(until)}"
    )
    return SpotOutage(reason, until)


def spot_cap(state: GroupState, outage: SpotOutage | None, floor: int) -> Cap | None:
    return Cap(Cause.SPOT_REFUSED, floor, outage.reason, outage.until) if outage and _is_spot(state) else None


def _is_spot(state: GroupState) -> bool:
    return state.launches.offering.market is Market.SPOT
