"""What groups cost in a month, in US dollars. None stands for an amount that is not known, and is never added as 0."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from provider.fleet.caps.cap import Cause
from provider.fleet.node_group import UNBOUNDED, NodeGroup
from provider.predict.prices import HOURS_PER_MONTH


class Monthly(NamedTuple):
    min: float | None = None
    now: float | None = None
    max: float | None = None


class Total(NamedTuple):
    monthly: Monthly
    """The sum over the groups that have a price."""
    unpriced: tuple[str, ...]
    """The ids of the other groups."""


def size_range(group: NodeGroup) -> tuple[int, int]:
    """The group's min and max. Only a cap that the user set counts. Other caps and a pause are temporary."""
    high = min([group.own_max, *(cap.max for cap in group.caps if cap.cause is Cause.AVOIDED)])
    return min(group.cap_inputs.bounds.min, high), high


def monthly(group: NodeGroup) -> Monthly:
    """The cost of the group by itself. At max, it has as many nodes as both its own max and its shared-max allow."""
    return total([group]).monthly


def total(groups: Iterable[NodeGroup]) -> Total:
    """At max, a set has the dearest mix of nodes that its shared-max allows."""
    groups = list(groups)
    unpriced = tuple(group.id for group in groups if group.hourly is None)
    rates = {group.id: group.hourly * HOURS_PER_MONTH for group in groups if group.hourly is not None}
    if unpriced and not rates:
        return Total(Monthly(), unpriced)
    priced = [group for group in groups if group.id in rates]
    most = _dearest_sizes(groups)
    unbounded = any(most[key] >= UNBOUNDED for key in rates)
    at_min = sum((rates[group.id] * size_range(group)[0] for group in priced), 0.0)
    now = sum((rates[group.id] * group.target for group in priced), 0.0)
    at_max = sum((rate * most[key] for key, rate in rates.items()), 0.0)
    return Total(Monthly(at_min, now, None if unbounded else at_max), unpriced)


def _dearest_sizes(groups: list[NodeGroup]) -> dict[str, int]:
    """Each member of a set has its min, and the rest of the shared limit goes to the dearest members first."""
    sizes = {group.id: size_range(group)[1] for group in groups}
    sets = defaultdict(list)
    for group in groups:
        if share := group.state.share:
            sets[share.set_id].append((group, share.max))
    for members in sets.values():
        room = max(0, min(limit for _, limit in members) - sum(size_range(group)[0] for group, _ in members))
        for group, _ in sorted(members, key=lambda member: member[0].hourly or 0, reverse=True):
            low, high = size_range(group)
            added = min(room, high - low)
            sizes[group.id], room = low + added, room - added
    return sizes
