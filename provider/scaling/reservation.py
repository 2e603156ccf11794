"""Step 1 of a removal: turns the nodes that a call names into `removing` entries."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from provider.capi.machines import Machine, provider_key
from provider.capi.nodes import find_node
from provider.capi.scalables import POOL, owns
from provider.capi.state import Removal
from provider.fleet import rules
from provider.fleet.members import parse_placeholder
from provider.fleet.node_group import NodeGroup, name_key
from provider.kube.store import View
from provider.model.errors import InputError, RejectedError
from provider.scaling import decisions
from provider.scaling.decisions import Size
from provider.scaling.live import ApiWriter
from provider.scaling.live_reads import NamedMachines
from provider.scaling.writable import check_can_shrink, read_writable
from provider.sync.cache import FleetCache

PATIENCE_SECONDS = 600
"""How long a removal waits for Cluster API or the cloud before it is given up."""


class NamedNode(NamedTuple):
    provider_id: str
    name: str
    machine_name: str = ""
    """From the Node's annotation. It tells a Machine from its successor on the same host."""

    def __str__(self) -> str:
        return repr((self.provider_id or self.name)[:300])


class _Machines:
    """Finds the Machines that a node may name, without a search through them all."""

    def __init__(self, machines: Iterable[Machine]) -> None:
        self._by_key: dict[str, dict[str, Machine]] = defaultdict(dict)
        for machine in machines:
            for key in (provider_key(machine.provider_id), name_key(machine.node_name)):
                self._by_key[key][machine.name] = machine

    def named(self, node: NamedNode) -> list[Machine]:
        keys = (node.provider_id and provider_key(node.provider_id), node.name and name_key(node.name))
        candidates = {name: machine for key in keys for name, machine in self._by_key.get(key, {}).items()}
        return [machine for machine in candidates.values() if _is_named(machine, node)]


class Reservation:
    """One reading of a group, against which any number of calls are decided. The group is read first."""

    def __init__(self, live: ApiWriter, cache: FleetCache, cached: NodeGroup) -> None:
        self._live = live
        self._cache = cache
        self._cached = cached
        self.read, self._bounds = read_writable(live, cached)
        self._group = self.read.group
        self._sets = live.sets(self._group)
        self._now = int(time.time())
        self._stored = _Machines(member.machine for member in cached.state.members if member.machine)
        self._asked: set[str] = set()
        self._named = NamedMachines()

    def read_machines(self, nodes: Iterable[NamedNode]) -> None:
        """Reads every Machine that these nodes may name, in one go. `add` calls it for its own nodes."""
        names = set()
        for node in nodes:
            if placeholder := parse_placeholder(node.provider_id):
                names.add(placeholder.machine or "")
            elif not self._cloud_picks:
                names |= {machine.name for machine in self._stored.named(node)}
        self._named |= self._live.machines_named(self._group.id.namespace, names - self._asked, self._group)
        self._asked |= names

    def add(self, size: Size, nodes: Sequence[NamedNode]) -> Size:
        """Adds all of a call's nodes, or raises and adds none. One that is leaving or gone adds nothing."""
        before = size
        self.read_machines(nodes)
        for node in dict.fromkeys(nodes):
            size = self._add(size, node, before.target)
        if size != before:
            check_can_shrink(self._cached, self._sets, lambda: self._machines)
            decisions.check_min(self._group, before.target, before.target - _taken(before, size), self._bounds)
        return size

    def _add(self, size: Size, node: NamedNode, target: int) -> Size:
        """`target` is what the call found, after the calls that were decided before it."""
        placeholder = parse_placeholder(node.provider_id)
        if placeholder and placeholder.group != self._cached.id:
            raise self._not_a_member(node)
        if placeholder and not placeholder.machine:
            return self._drop_unfilled(size) if placeholder.target == target else size
        if self._cloud_picks and not placeholder:
            return self._drop_any_instance(size, node)
        machine = self._read(placeholder.machine or "", node) if placeholder else self._find(node)
        if machine is None or machine.terminating or machine.uid in size.removals or self._is_marked(machine):
            return size
        if placeholder and self._live.has_node(machine):
            raise RejectedError(f"Machine {machine.name} has a Node now, so its placeholder id deletes nothing")
        entry = Removal(machine.name, self._now, only_without_node=placeholder is not None)
        return Size(size.replicas, size.removals | {machine.uid: entry})

    def _find(self, node: NamedNode) -> Machine | None:
        """The store only suggests a name. What counts is the live Machine."""
        named = self._stored.named(node)
        staying = [machine for machine in named if not machine.terminating]
        if len(staying) > 1:
            names = " and ".join(machine.name for machine in staying)
            raise RejectedError(f"node {node} matches Machines {names}; it is not clear which is meant")
        if named:
            machine = self._read((staying or named)[0].name, node)
            return machine if machine and _is_named(machine, node) else None
        machine = next(iter(self._listed.named(node)), None)
        if machine is None:
            self._check_is_gone(node)
        return machine

    def _read(self, name: str, node: NamedNode) -> Machine | None:
        found = self._named.find(name)
        if found and not found.machine.terminating and not any(owns(s, found.machine.owner) for s in self._sets):
            raise self._not_a_member(node)
        return found.machine if found else None

    def _check_is_gone(self, node: NamedNode) -> None:
        """For a node that no member matches. It passes if it was this group's and is gone, and raises otherwise."""
        store, cached = self._cache.store, self._cached
        with store.lock:
            view = View(store)
            holders = list(view.find(self._cache.settings.kinds.machines, provider_key(node.provider_id)))
            real = find_node(view, node.provider_id, node.name)
        group_id = self._cache.latest().group_id_for_node(node.provider_id, node.name)
        reported = self._cache.group_for_node(node.provider_id, node.name)
        was_ours = cached.id in (group_id, reported and reported.id) or (
            real is not None and real.owner_name in cached.state.set_names and not holders
        )
        if not was_ours and (group_id or holders or real):
            raise self._not_a_member(node)

    def _drop_unfilled(self, size: Size) -> Size:
        unfilled = decisions.unfilled(self._group, size, self._machines, self._live.has_node)
        return Size(size.replicas - min(1, unfilled), size.removals)

    def _drop_any_instance(self, size: Size, node: NamedNode) -> Size:
        """The cloud picks the victim, so there is nothing to wait for: lower at once, and note for whom."""
        members = self._cached.state.members
        provider_id = node.provider_id or next(
            (member.provider_id for member in members if member.node and member.node.name == node.name), ""
        )
        key = provider_key(provider_id)
        if key in size.removals:
            return size
        if key not in self._instance_keys:
            self._check_is_gone(node)
            return size
        entry = Removal(node.name or provider_id, self._now, subtracted=True)
        return Size(size.replicas - 1, size.removals | {key: entry})

    def _is_marked(self, machine: Machine) -> bool:
        """Whether we marked this Machine of a pool for deletion, and the pool may still be acting on the mark."""
        mark = machine.delete_mark or ""
        marked_at = mark.removeprefix(rules.OUR_MARK)
        if not (self._group.id.kind == POOL and mark.startswith(rules.OUR_MARK) and marked_at.isdecimal()):
            return False
        has_surplus = len(self._group.provider_ids) > self.read.size.replicas
        return has_surplus or self._now - int(marked_at[:18]) < PATIENCE_SECONDS

    @cached_property
    def _machines(self) -> list[Machine]:
        return self._live.machines(self._group, self._sets)

    @cached_property
    def _listed(self) -> _Machines:
        return _Machines(self._machines)

    @cached_property
    def _instance_keys(self) -> set[str]:
        return set(map(provider_key, self._group.provider_ids))

    @property
    def _cloud_picks(self) -> bool:
        return self._group.id.kind == POOL and not self._cached.state.shrinks_by_mark

    def _not_a_member(self, node: NamedNode) -> InputError:
        return InputError(f"node {node} does not belong to {self._cached.id}")


def _taken(before: Size, after: Size) -> int:
    """By how much the target falls, even where that would take it below zero."""
    entries = (entry for key, entry in after.removals.items() if key not in before.removals)
    return before.replicas - after.replicas + sum(not entry.subtracted for entry in entries)


def _is_named(machine: Machine, node: NamedNode) -> bool:
    if node.machine_name not in ("", machine.name):
        return False
    if node.provider_id and machine.provider_id:
        return provider_key(node.provider_id) == provider_key(machine.provider_id)
    return bool(node.name) and node.name == machine.node_name
