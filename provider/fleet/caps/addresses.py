"""The cap on a group whose subnet has too few free addresses for its max."""

from provider.capi.annotations import ADDRESSES_PER_NODE
from provider.fleet.caps.cap import Cap, Cause
from provider.fleet.state import GroupState


def counted_subnet(state: GroupState) -> str:
    """The group's subnet, or an empty string if its free addresses are not known."""
    placement = state.blueprint.launch.placement
    return placement.subnet.value if placement.subnet and placement.free_addresses is not None else ""


def promised_addresses(state: GroupState) -> int:
    """How many addresses the group's replicas that have no instance yet will take."""
    launched = sum(bool(member.provider_id) and not member.leaving for member in state.members)
    return max(0, state.target - launched) * state.overrides.addresses_per_node


def address_cap(state: GroupState, promised: int, floor: int) -> Cap | None:
    """`promised` is the sum of `promised_addresses` over all groups in the subnet."""
    placement = state.blueprint.launch.placement
    if placement.cannot_launch or placement.free_addresses is None or not placement.subnet:
        return None
    each = state.overrides.addresses_per_node
    fit = max(0, placement.free_addresses - promised) // each
    reason = (
        f"{placement.subnet.value} has {placement.free_addresses} free addresses, {promised} of them "
        f"promised to pending machines. At {each} per node ({ADDRESSES_PER_NODE}) {fit} more nodes fit; "
        "free addresses or use a larger subnet"
    )
    return Cap(Cause.FEW_ADDRESSES, max(state.target + fit, floor), reason)
