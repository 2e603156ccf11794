"""Live reads of Cluster API's objects. Every reply goes into the store."""

from collections.abc import Collection, Iterable
from typing import NamedTuple, Protocol, TypeVar

from provider.capi.clusters import Cluster
from provider.capi.machines import Machine, in_cluster
from provider.capi.nodes import find_node
from provider.capi.scalables import CANDIDATES, DEPLOYMENT, POOL, REMOVING, GroupId, Scalable, owns
from provider.capi.state import NewerFormatError, is_object_name
from provider.fleet import rules
from provider.fleet.settings import Settings
from provider.kube.api import Api
from provider.kube.objects import Broken, Kind, Record
from provider.kube.store import Store, View
from provider.model.errors import RejectedError
from provider.model.supervisor import Supervisor
from provider.scaling.deadline import Deadline
from provider.scaling.decisions import Size

T = TypeVar("T")
_FEW = 10
"""Up to this many Machines, the autoscaler's usual batch, are read by name. A list may scan the whole namespace."""


class CachedObjects(Protocol):
    """The objects in memory: the server's FleetCache, or the lists that `finish` made."""

    store: Store
    settings: Settings
    supervisor: Supervisor

    @property
    def nodes_are_current(self) -> bool: ...


class LiveGroup(NamedTuple):
    record: Record[Scalable]
    group: Scalable
    size: Size


class LiveMachine(NamedTuple):
    record: Record[Machine]
    machine: Machine


class NamedMachines(dict[str, Record[Machine]]):
    def find(self, name: str) -> LiveMachine | None:
        """Raises if this Machine does not decode, which leaves the others usable."""
        return LiveMachine(self[name], decoded_value(self[name])) if name in self else None


class ApiReader:
    """Lasts for one piece of work: no request is begun after its deadline."""

    def __init__(self, api: Api, cache: CachedObjects, deadline: Deadline) -> None:
        self.deadline = deadline
        self.cache = cache
        self._api = api
        self._kinds = cache.settings.kinds

    def group(self, group_id: GroupId) -> LiveGroup | None:
        record = self._get(self._kinds.scalables[group_id.kind], group_id.namespace, group_id.name)
        if record is None:
            return None
        group = decoded_value(record)
        try:
            return LiveGroup(record, group, Size(rules.replicas(group), rules.removals_of(group)))
        except NewerFormatError as failure:
            raise RejectedError(f"{group.id}: annotation {REMOVING}: {failure}") from None

    def scalables(self, kind: str, namespace: str) -> list[Scalable]:
        """Leaves out the objects that do not decode, since those are not node groups."""
        records = self._list(self._kinds.scalables[kind], namespace, "")
        return [record.value for record in records if isinstance(record.value, Scalable)]

    def is_paused(self, group: Scalable) -> bool:
        name = group.cluster_name
        record: Record[Cluster] | None = self._get(self._kinds.clusters, group.id.namespace, name) if name else None
        return rules.is_paused(group, decoded_value(record) if record else None)

    def sets(self, group: Scalable, *, orphans: bool = False) -> list[Scalable]:
        """What owns the group's Machines: a deployment's MachineSets, else the group itself.

        `orphans` adds the sets that a deployment would adopt.
        """
        if group.id.kind != DEPLOYMENT:
            return [group]
        sets = map(decoded_value, self._list(self._kinds.sets, group.id.namespace, _selector(group)))
        return [each for each in sets if owns(group, each.deployment) or (orphans and not each.deployment)]

    def machines(self, group: Scalable, sets: list[Scalable]) -> list[Machine]:
        machines = map(decoded_value, self._list(self._kinds.machines, group.id.namespace, _selector(group)))
        return [machine for machine in machines if any(owns(owner, machine.owner) for owner in sets)]

    def machine(self, namespace: str, name: str) -> LiveMachine | None:
        return self.machines_named(namespace, [name], None).find(name)

    def machines_named(self, namespace: str, names: Collection[str], group: Scalable | None) -> NamedMachines:
        """Reads any number of Machines in a few requests, even those that `group` no longer selects."""
        kind, found = self._kinds.machines, NamedMachines()
        for selector in (_selector(group), "") if group else ("",):
            missing = set(filter(is_object_name, names)) - found.keys()
            if len(missing) <= _FEW:
                found |= {name: record for name in sorted(missing) if (record := self._get(kind, namespace, name))}
                break
            found |= {record.name: record for record in self._list(kind, namespace, selector) if record.name in missing}
        return found

    def has_node(self, machine: Machine) -> bool:
        """True in case of doubt. The nodeRef of a terminating Machine is not believed, since it outlives the Node."""
        if machine.node_name and not machine.terminating:
            return True
        if not (machine.node_name or machine.provider_id):
            return False
        with self.cache.store.lock:
            node = find_node(View(self.cache.store), machine.provider_id, machine.node_name)
        return node is not None or not self.cache.nodes_are_current

    def sees_nodes_of(self, machine: Machine) -> bool:
        """Whether the Nodes in the store are current, and are those of this Machine's Cluster.

        One of that Cluster's Nodes proves it. A healthy Machine without its Node disproves it, and so does a Node of
        another Cluster. Without any such evidence, the kubeconfig is believed.
        """
        if not self.cache.nodes_are_current:
            return False
        with self.cache.store.lock:
            view = View(self.cache.store)
            own = stored_machines(view, self.cache.settings, {(machine.namespace, machine.cluster_name)})
            if any_has_node(view, own):
                return True
            others = stored_machines(view, self.cache.settings)
            return not (any(each.healthy for each in own) or any_has_node(view, others))

    def _get(self, kind: Kind[T], namespace: str, name: str) -> Record[T] | None:
        record = self._api.get(kind, namespace, name, self.deadline.remaining())
        if record:
            self._keep(kind, record)
        return record

    def _list(self, kind: Kind[T], namespace: str, selector: str) -> list[Record[T]]:
        records, _ = self._api.list(kind, namespace, selector, self.deadline.remaining())
        for record in records:
            self._keep(kind, record)
        return records

    def _keep(self, kind: Kind[T], record: Record[T]) -> None:
        """Stores a reply, except for another cluster's Machine or group, whose deletion no watch would report."""
        value, settings = record.value, self.cache.settings
        if not isinstance(value, Machine | Scalable) or settings.covers(record.namespace, value.cluster_name):
            self.cache.store.apply_reply(kind, record)


def stored_machines(view: View, settings: Settings, clusters: set[tuple[str, str]] | None = None) -> list[Machine]:
    """Those of these Clusters, given by namespace and name, or else of every Cluster that has a group."""
    if clusters is None:
        groups = (group for kind in settings.kinds.scalables.values() for group in view.find(kind, CANDIDATES))
        clusters = {(group.id.namespace, group.cluster_name) for group in groups if isinstance(group, Scalable)}
    found = (machine for cluster in clusters for machine in view.find(settings.kinds.machines, in_cluster(*cluster)))
    return [machine for machine in found if isinstance(machine, Machine)]


def any_has_node(view: View, machines: Iterable[Machine]) -> bool:
    return any(find_node(view, machine.provider_id, machine.node_name) for machine in machines)


def decoded_value(record: Record[T]) -> T:
    if isinstance(record.value, Broken):
        raise RejectedError(record.value.problem)
    return record.value


def _selector(group: Scalable) -> str:
    """The label selector by which Cluster API's own controllers find the group's Machines."""
    return f"{group.api_group}/cluster-name={group.cluster_name}" if group.id.kind == POOL else group.selector
