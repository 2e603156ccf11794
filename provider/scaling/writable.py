"""Whether a group may be written at all, and within which bounds, by its live state."""

from collections.abc import Callable
from typing import NamedTuple

from provider.capi.annotations import Bounds
from provider.capi.machines import Machine
from provider.capi.scalables import Scalable
from provider.capi.state import NewerFormatError
from provider.fleet import rules
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.fleet.rules import Hold, Share, form_sets, group_bounds, read_share
from provider.fleet.settings import Settings
from provider.model.errors import NotFoundError, RejectedError
from provider.model.findings import Code
from provider.scaling.live import ApiWriter
from provider.scaling.live_reads import ApiReader, LiveGroup


class WritableGroup(NamedTuple):
    live: LiveGroup
    bounds: Bounds


def managed_bounds(group: Scalable, settings: Settings | None = None) -> Bounds | None:
    """None for an object that this server must not scale. A removal that has begun goes on regardless."""
    bounds = group_bounds(settings or Settings(), group)
    return bounds if isinstance(bounds, Bounds) else None


def read_writable(live: ApiWriter, cached: NodeGroup) -> WritableGroup:
    """Raises unless the group may be written."""
    found = live.group(cached.state.group.id)
    bounds = managed_bounds(found.group, live.cache.settings) if found else None
    if not (found and bounds):
        raise NotFoundError(f"{cached.id} is no longer a node group")
    if live.is_paused(found.group):
        raise RejectedError(f"{cached.id} is paused, by its annotation or its Cluster's, and is not changed")
    low = 0 if cached.vacated else bounds.min
    return WritableGroup(found, Bounds(max(low, cached.limits.min), min(bounds.max, cached.limits.max)))


def check_can_shrink(cached: NodeGroup, sets: list[Scalable], machines: Callable[[], list[Machine]]) -> None:
    """`machines` is called only for a pool, where a mark decides which one goes."""
    if rules.is_rolling_out(sets):
        raise RejectedError(f"{cached.id} is rolling out, so a decrement could remove another Machine")
    if cached.state.hold in (Hold.UNREADABLE, Hold.CLOUD_PICKS):
        codes = (Code.CANNOT_SHRINK, Code.BAD_OBJECT)
        reasons = "; ".join(finding.message for finding in cached.findings if finding.code in codes)
        raise RejectedError(f"{cached.id} cannot shrink: {reasons or cached.state.hold}")
    if cached.state.shrinks_by_mark and not cached.state.overrides.any_node:
        for machine in filter(rules.has_strangers_mark, machines()):
            raise RejectedError(
                f"{cached.id} cannot shrink: Machine/{machine.name} is marked delete-machine and would go in place "
                "of a named one; unmark it"
            )


def check_caps(cached: NodeGroup, read: LiveGroup, delta: int) -> None:
    for cap in cached.caps:
        if not cap.is_shared_limit and read.size.target + delta > cap.max:
            raise _rejected(read, delta, f"its max is {cap.max}, since {cap.reason}")


def check_shared_max(live: ApiReader, fleet: Fleet, read: LiveGroup, delta: int) -> None:
    """From a live list, which also finds a member that `fleet` lacks. The caller has the set's turn."""
    own = read_share(read.group, read.size.target, [])
    if own is None:
        return
    cached = fleet.sets.get(own.set_id)
    kinds = {share.group_id.kind for share in (own, *(cached.members if cached else ()))}
    groups = (group for kind in sorted(kinds) for group in live.scalables(kind, own.group_id.namespace))
    others = (_share(live, group) for group in groups if group.id != own.group_id)
    whole = form_sets([own, *others])[own.set_id]
    if delta > whole.room:
        raise _rejected(read, delta, str(whole))


def _share(live: ApiReader, group: Scalable) -> Share | None:
    if not isinstance(group_bounds(live.cache.settings, group), Bounds):
        return None
    try:
        removals = rules.removals_of(group)
    except NewerFormatError:
        removals = {}
    return read_share(group, rules.target_size(rules.replicas(group), removals), [])


def _rejected(read: LiveGroup, delta: int, why: str) -> RejectedError:
    return RejectedError(f"{read.group.id} cannot grow from {read.size.target} by {delta}: {why}")
