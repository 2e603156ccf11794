"""The one function that finds all of a group's caps."""

from collections.abc import Iterator
from typing import NamedTuple

from provider.capi.annotations import Bounds
from provider.fleet.caps.addresses import address_cap
from provider.fleet.caps.avoided import Avoidance, avoided_cap
from provider.fleet.caps.blocked import blocked_cap, version_skew_cap
from provider.fleet.caps.cannot_launch import cannot_launch_cap
from provider.fleet.caps.cap import Cap, binding
from provider.fleet.caps.failing_launch import failing_launch_cap
from provider.fleet.caps.not_joining import not_joining_cap
from provider.fleet.caps.refusals import LastFailure, refusal_cap
from provider.fleet.caps.shared_max import SharedRoom, shared_cap
from provider.fleet.caps.spot_refusals import SpotOutage, spot_cap
from provider.fleet.state import GroupState


class CapInputs(NamedTuple):
    """What a group's caps depend on, beside its own state. The caps are found again only when one of these changes."""

    bounds: Bounds
    """The group's min and max, within those of its cloud's pool."""
    removable: int = 0
    """How many machines DeleteNodes would accept."""
    promised_addresses: int = 0
    avoidance: Avoidance | None = None
    last_failure: LastFailure | None = None
    """The group's own last failure."""
    refusal: LastFailure | None = None
    """A recent refusal, of this group or another, that covers the group."""
    not_joining: LastFailure | None = None
    """A Machine in the group's zone that the autoscaler recently gave up."""
    spot_outage: SpotOutage | None = None
    shared_room: SharedRoom | None = None


def find_caps(state: GroupState, inputs: CapInputs, own: tuple[Cap, ...] | None = None) -> tuple[Cap, ...]:
    """The caps that lower the group's max, the lowest first.

    `own` is an earlier result for the inputs up to `avoidance`. Passing it keeps a change to a large set cheap.
    """
    floor = max(state.target, inputs.bounds.min)
    found: list[Cap | None] = [*(own or ())]
    if own is None:
        found += own_caps(state, inputs.promised_addresses, inputs.bounds, inputs.removable)
        found += (avoided_cap(state, inputs.avoidance), blocked_cap(state, floor))
    found += (
        version_skew_cap(state, inputs.last_failure, floor),
        not_joining_cap(inputs.not_joining, floor),
        refusal_cap(inputs.refusal, floor),
        spot_cap(state, inputs.spot_outage, floor),
        shared_cap(state, inputs.shared_room),
    )
    return binding(filter(None, found), inputs.bounds.max)


def own_caps(state: GroupState, promised_addresses: int, bounds: Bounds, removable: int) -> Iterator[Cap]:
    """The caps that the group's own machines and subnet bring about."""
    floor = max(state.target, bounds.min)
    found = (
        cannot_launch_cap(state, floor),
        address_cap(state, promised_addresses, floor),
        failing_launch_cap(state, bounds.min, removable),
    )
    return filter(None, found)
