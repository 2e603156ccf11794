"""Live reads and conditional writes of Cluster API's objects. Every reply goes into the store."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import structlog

from provider.capi.clusters import Cluster
from provider.capi.machines import Machine
from provider.capi.nodes import find_node
from provider.capi.scalables import DEPLOYMENT, POOL, REMOVING, GroupId, Scalable, owns
from provider.capi.state import NewerFormatError, write_removals
from provider.fleet import rules
from provider.kube.api import Api
from provider.kube.errors import ApiError, ConnectionLostError
from provider.kube.objects import Broken, Kind, Record
from provider.kube.store import View
from provider.model.errors import RefusedError, UnavailableError
from provider.scaling.deadline import Deadline
from provider.scaling.decisions import Size
from provider.sync.keeper import Keeper

T = TypeVar("T")
log = structlog.get_logger()


class ConflictError(UnavailableError):
    """The object changed since it was read, and the write did nothing."""


class UnknownOutcomeError(UnavailableError):
    """The write may or may not have landed."""


class LiveGroup(NamedTuple):
    record: Record[Scalable]
    group: Scalable
    size: Size


class LiveMachine(NamedTuple):
    record: Record[Machine]
    machine: Machine


class Live:
    """Lasts for one piece of work: no request is begun after its deadline."""

    def __init__(self, api: Api, keeper: Keeper, deadline: Deadline) -> None:
        self.deadline = deadline
        self._api = api
        self._keeper = keeper
        self._kinds = keeper.settings.kinds

    def group(self, group_id: GroupId) -> LiveGroup | None:
        record = self._get(self._kinds.scalables[group_id.kind], group_id.namespace, group_id.name)
        return _live_group(record) if record else None

    def is_paused(self, group: Scalable) -> bool:
        name = group.cluster_name
        record: Record[Cluster] | None = self._get(self._kinds.clusters, group.id.namespace, name) if name else None
        return rules.is_paused(group, _sound(record) if record else None)

    def sets(self, group: Scalable) -> list[Scalable]:
        """What owns the group's Machines: a deployment's MachineSets, else the group itself."""
        if group.id.kind != DEPLOYMENT:
            return [group]
        sets = self._list(self._kinds.sets, group)
        return [each for each in sets if owns(group, each.deployment)]

    def machines(self, group: Scalable, sets: list[Scalable]) -> list[Machine]:
        machines = self._list(self._kinds.machines, group)
        return [machine for machine in machines if any(owns(owner, machine.owner) for owner in sets)]

    def machine(self, namespace: str, name: str) -> LiveMachine | None:
        record = self._get(self._kinds.machines, namespace, name)
        return LiveMachine(record, _sound(record)) if record else None

    def has_node(self, machine: Machine) -> bool:
        """In doubt, yes. Only a terminating Machine's nodeRef is not believed, since it outlives the Node."""
        if machine.node_name and not machine.terminating:
            return True
        if not (machine.node_name or machine.provider_id):
            return False
        with self._keeper.store.lock:
            node = find_node(View(self._keeper.store), machine.provider_id, machine.node_name)
        return node is not None or not self._keeper.nodes_are_current

    def resize(self, live: LiveGroup, size: Size) -> None:
        """One patch, so that entries and replicas can only change together."""
        patch: dict[str, Any] = {}
        if size.replicas != live.size.replicas:
            patch["spec"] = {"replicas": size.replicas}
        if size.removals != live.size.removals:
            patch["metadata"] = {"annotations": {REMOVING: write_removals(size.removals)}}
        self.patch_group(live.group.id, live.record, patch)

    def patch_group(self, group_id: GroupId, record: Record[Scalable], patch: dict[str, Any]) -> None:
        self._patch(self._kinds.scalables[group_id.kind], record, patch)

    def patch_machine(self, live: LiveMachine, metadata: dict[str, Any]) -> LiveMachine:
        record = self._patch(self._kinds.machines, live.record, {"metadata": metadata})
        return LiveMachine(record, _sound(record))

    def delete_machine(self, live: LiveMachine, *, only_unchanged: bool) -> None:
        kind, record = self._kinds.machines, live.record
        conditions = {"uid": live.machine.uid} | ({"resourceVersion": record.version} if only_unchanged else {})
        path, timeout = self._api.path(kind, record.namespace, record.name), self.deadline.remaining()
        with _outcome(kind, record):
            reply = self._api.client.request("DELETE", path, body={"preconditions": conditions}, timeout=timeout)
        if (deleted := kind.read(reply)).name == record.name:
            self._keeper.store.apply_reply(kind, deleted)

    def _get(self, kind: Kind[T], namespace: str, name: str) -> Record[T] | None:
        record = self._api.get(kind, namespace, name, self.deadline.remaining())
        if record:
            self._keeper.store.apply_reply(kind, record)
        return record

    def _list(self, kind: Kind[T], group: Scalable) -> list[T]:
        """By the selector that Cluster API's own controllers count by."""
        selector = group.selector
        if group.id.kind == POOL:
            selector = f"{group.api_group}/cluster-name={group.cluster_name}"
        records, _ = self._api.list(kind, group.id.namespace, selector, self.deadline.remaining())
        for record in records:
            self._keeper.store.apply_reply(kind, record)
        return [_sound(record) for record in records]

    def _patch(self, kind: Kind[T], record: Record[T], patch: dict[str, Any]) -> Record[T]:
        timeout = self.deadline.remaining()
        if self._keeper.settings.dry_run:
            log.info("dry run: would patch", object=f"{kind.name}/{record.namespace}/{record.name}", patch=patch)
            return record
        with _outcome(kind, record):
            reply = self._api.patch(kind, record, patch, timeout)
        self._keeper.store.apply_reply(kind, reply)
        return reply


@contextmanager
def _outcome(kind: Kind[T], record: Record[T]) -> Iterator[None]:
    """Tells a write that surely did nothing from one that may have landed."""
    what = f"{kind.name} {record.namespace}/{record.name}"
    try:
        yield
    except (ApiError, ConnectionLostError) as failure:
        if not isinstance(failure, ApiError) or failure.status >= 500:
            raise UnknownOutcomeError(f"a write to {what} may or may not have landed: {failure}") from None
        if failure.status in (404, 409):
            raise ConflictError(f"{what} changed while it was being written") from None
        raise


def _live_group(record: Record[Scalable]) -> LiveGroup:
    group = _sound(record)
    try:
        return LiveGroup(record, group, Size(rules.replicas(group), rules.removals_of(group)))
    except NewerFormatError as failure:
        raise RefusedError(f"{group.id}: annotation {REMOVING}: {failure}") from None


def _sound(record: Record[T]) -> T:
    if isinstance(record.value, Broken):
        raise RefusedError(record.value.problem)
    return record.value
