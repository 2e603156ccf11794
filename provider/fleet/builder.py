"""Builds the Fleet from the store, doing again only the work whose inputs changed."""

import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import structlog

from provider.capi.annotations import Bounds
from provider.capi.machines import Machine, in_cluster
from provider.capi.nodes import find_node
from provider.capi.scalables import CANDIDATES, GroupId
from provider.fleet.caps.addresses import counted_subnet, promised_addresses
from provider.fleet.checks.left_out import foreign_cluster, internal_error
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import Neighbours, NodeGroup, assemble
from provider.fleet.observed_nodes import Siblings
from provider.fleet.restrictions import Restrictions
from provider.fleet.rules import LeftOut, group_bounds
from provider.fleet.settings import Settings
from provider.fleet.state import GroupState, read_state
from provider.kube.objects import Broken, Kind
from provider.kube.store import Store, View
from provider.model.facts import Query

K = TypeVar("K")
V = TypeVar("V")
log = structlog.get_logger()


class _Memo(Generic[K, V]):
    """Keeps each result until something that it read in the store changes."""

    def __init__(self, store: Store, compute: Callable[[View, K], V]) -> None:
        self._store = store
        self._compute = compute
        self.entries: dict[K, tuple[View, V]] = {}

    def update(self, keys: Iterable[K], changes: set[Hashable]) -> dict[K, V]:
        entries = {}
        for key in keys:
            entry = self.entries.get(key)
            if entry is None or not changes.isdisjoint(entry[0].touched):
                view = View(self._store)
                entry = (view, self._compute(view, key))
            entries[key] = entry
        self.entries = entries
        return {key: value for key, (_, value) in entries.items()}


class _Assembled(NamedTuple):
    state: GroupState
    neighbours: Neighbours
    group: NodeGroup | LeftOut


class FleetBuilder:
    def __init__(self, store: Store, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self.fleet = Fleet()
        self._clock = clock
        self._restrictions = Restrictions(settings.max_spot_refusals)
        self._store = store
        self._settings = settings
        self._candidates = _Memo(store, self._list_candidates)
        self._states = _Memo(store, self._read_state)
        self._foreign = _Memo(store, self._is_foreign)
        self._assembled: dict[GroupId, _Assembled] = {}

    def build(self) -> Fleet:
        """Returns the previous Fleet if nothing changed. Otherwise each unchanged group is still the same object."""
        with self._store.lock:
            changes, now = self._store.take_changes(), self._clock()
            if not changes and now < self.fleet.expires:
                return self.fleet
            candidates = self._candidates.update(self._settings.kinds.scalables, changes)
            results = self._states.update((key for ids in candidates.values() for key in ids), changes)
            states = [result for result in results.values() if isinstance(result, GroupState)]
            foreign = self._foreign.update({each.cluster_key for each in states}, changes)
            left_out = {str(key): result for key, result in results.items() if isinstance(result, LeftOut)}
            left_out |= {
                str(each.group.id): LeftOut.because(foreign_cluster(each.group.cluster_name))
                for each in states
                if foreign[each.cluster_key]
            }
            self._assemble([each for each in states if not foreign[each.cluster_key]])
            groups, node_keys = {}, {}
            for group_id, (_, _, group) in self._assembled.items():
                if isinstance(group, NodeGroup):
                    groups[group.id] = group
                    node_keys.update(group.node_keys)
                else:
                    left_out[str(group_id)] = group
            restrictions = self._restrictions
            groups = restrictions.apply(groups, now)
            self.fleet = Fleet(groups, left_out, node_keys, restrictions.sets, restrictions.expires)
            if any(group.concerns_moves for group in groups.values()):
                from provider.fleet.moves import track_moves

                self.fleet = track_moves(self.fleet, self._settings.autoscaler_flags, now)
            return self.fleet

    def wanted(self) -> tuple[set[Kind[Any]], set[Query[Any]]]:
        """The providers' kinds and the cloud facts that the last build looked for."""
        views = [view for view, _ in self._states.entries.values()]
        return set().union(*(view.kinds for view in views)), set().union(*(view.queries for view in views))

    def queries_of(self, group: NodeGroup) -> set[Query[Any]]:
        """The cloud facts that the last build looked for on behalf of this group."""
        return self._states.entries[group.state.group.id][0].queries

    def sample_kinds(self) -> set[Kind[Any]]:
        """The providers' kinds that the groups need. For speed, it reads only one group for each kind of template."""
        view, samples = View(self._store), {}
        for kind in self._settings.kinds.scalables.values():
            for each in view.find(kind, CANDIDATES):
                if not isinstance(each, Broken) and isinstance(group_bounds(self._settings, each), Bounds):
                    references = (each.template.infrastructure, each.template.bootstrap)
                    samples[tuple(reference and reference.kind for reference in references)] = each.id
        for group_id in samples.values():
            self._read_state(view, group_id)
        return view.kinds

    def _list_candidates(self, view: View, kind: str) -> list[GroupId]:
        return sorted(
            GroupId(kind, each.metadata.namespace, each.metadata.name) if isinstance(each, Broken) else each.id
            for each in view.find(self._settings.kinds.scalables[kind], CANDIDATES)
        )

    def _read_state(self, view: View, group_id: GroupId) -> GroupState | LeftOut | None:
        return _or_left_out(group_id, lambda: read_state(view, self._settings, group_id))

    def _is_foreign(self, view: View, cluster: tuple[str, str]) -> bool:
        """Whether the Cluster has healthy Machines, yet none of its Nodes is in our workload cluster."""
        has_healthy = False
        for machine in view.find(self._settings.kinds.machines, in_cluster(*cluster)):
            if isinstance(machine, Machine):
                if find_node(view, machine.provider_id, machine.node_name):
                    return False
                has_healthy |= machine.healthy
        return has_healthy and not self._settings.from_files

    def _assemble(self, states: list[GroupState]) -> None:
        siblings = Siblings(each.observed_nodes for each in states)
        promised: Counter[str] = Counter()
        for each in states:
            if subnet := counted_subnet(each):
                promised[subnet] += promised_addresses(each)

        assembled = {}
        for each in states:
            inputs = siblings.best(each.observed_nodes), promised.get(counted_subnet(each), 0)
            entry = self._assembled.get(each.group.id)
            if entry is None or entry.state is not each or entry.neighbours != inputs:
                neighbours = Neighbours(*inputs)
                group = _or_left_out(each.group.id, partial(assemble, each, neighbours, self._settings))
                entry = _Assembled(each, neighbours, group)
            assembled[each.group.id] = entry
        self._assembled = assembled


def _or_left_out(group_id: GroupId, work: Callable[[], V]) -> V | LeftOut:
    """Runs `work`. If the group's objects trigger a bug in it, only that group is left out."""
    try:
        return work()
    except Exception as failure:
        log.exception("cannot build the group", group=str(group_id))
        return LeftOut.because(internal_error(failure))
