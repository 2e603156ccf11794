"""The cap on a zone's groups after the autoscaler gave up a Machine there that never got a Node."""

from collections.abc import Callable, Collection, Hashable

from provider.capi.last_failure import timestamp
from provider.fleet.caps.cap import Cap, Cause
from provider.fleet.caps.refusals import LastFailure, Refusals
from provider.fleet.state import GroupState


def find_suspect_groups(
    states: Collection[GroupState], refusals: Refusals, can_grow: Callable[[GroupState], bool]
) -> dict[Hashable, LastFailure]:
    """The groups to cap, by id. None is capped if no other zone can grow: a retry is then the pods' only chance."""
    covered = {each.group.id: last for each in states if (last := refusals.not_joining(each))}
    others = (each for each in states if each.group.id not in covered and each.launches.offering.zone)
    has_other_zone = {each.cluster_key for each in others if can_grow(each)} if covered else ()
    suspect = (each.group.id for each in states if each.cluster_key in has_other_zone)
    return {key: covered[key] for key in suspect if key in covered}


def not_joining_cap(last: LastFailure | None, floor: int) -> Cap | None:
    if last is None:
        return None
    reason = f"{last.refusal}; the cap holds until {timestamp(last.until)}, or until a Node joins there"
    return Cap(Cause.NOT_JOINING, floor, reason, last.until)
