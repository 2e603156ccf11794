"""Works out a group's new size for each scaling request. It does no I/O: the caller reads and writes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from provider.capi.annotations import Bounds
from provider.capi.machines import Machine, provider_key
from provider.capi.scalables import Scalable
from provider.capi.state import Removal, Removals
from provider.fleet import rules
from provider.model.errors import RejectedError

HasNode = Callable[[Machine], bool]


class Size(NamedTuple):
    """A group's `replicas` and `removing` entries, which are always written together."""

    replicas: int
    removals: Removals

    @property
    def target(self) -> int:
        return rules.target_size(self.replicas, self.removals)


def increase(group: Scalable, size: Size, bounds: Bounds, delta: int) -> Size:
    if size.target + delta > bounds.max:
        raise RejectedError(f"{group.id} cannot grow from {size.target} by {delta}: its max is {bounds.max}")
    return Size(size.replicas + delta, size.removals)


def decrease(
    group: Scalable,
    size: Size,
    bounds: Bounds,
    count: int,
    machines: Sequence[Machine],
    has_node: HasNode,
    now: int,
) -> Size:
    """Takes back up to `count` replicas that have no Node."""
    check_min(group, size.target, size.target - count, bounds)
    lowered = min(count, unfilled(group, size, machines, has_node))
    pending = [m for m in machines if not (has_node(m) or m.terminating or m.uid in size.removals)]
    pending.sort(key=lambda machine: (machine.created, machine.name), reverse=True)
    entries = {m.uid: Removal(m.name, now, only_without_node=True) for m in pending[: count - lowered]}
    if not (lowered or entries):
        raise RejectedError(f"{group.id} has no replica without a Node, and a decrease removes no other")
    return Size(size.replicas - lowered, size.removals | entries)


def unfilled(group: Scalable, size: Size, machines: Sequence[Machine], has_node: HasNode) -> int:
    """Replicas that can go without Cluster API choosing a victim."""
    filled = {
        provider_key(machine.provider_id) if machine.provider_id and group.provider_ids else machine.uid
        for machine in machines
        if machine.uid not in size.removals and not (machine.acknowledged and not has_node(machine))
    }
    leaving = {provider_key(machine.provider_id) for machine in machines if machine.uid in size.removals}
    filled |= set(map(provider_key, group.provider_ids)) - leaving - size.removals.keys()
    return max(0, size.target - len(filled))


def commit(size: Size, done: Sequence[str], abandoned: Sequence[str], machines: Sequence[Machine] | None) -> Size:
    """Drops entries, and lowers replicas for those that are done.

    Replicas never fall below the number of Machines that Cluster API takes to be staying, or it would pick a victim
    among them. For a pool `machines` is None and there is no such floor: its marked Machine goes only afterwards.
    """
    staying = 0 if machines is None else sum(not machine.acknowledged for machine in machines)
    replicas = max(size.replicas - len(done), min(size.replicas, staying))
    return Size(replicas, {key: entry for key, entry in size.removals.items() if key not in (*done, *abandoned)})


def check_min(group: Scalable, before: int, after: int, bounds: Bounds) -> None:
    if after < min(before, bounds.min):
        raise RejectedError(f"{group.id} cannot shrink from {before} to {after}: its min is {bounds.min}")
