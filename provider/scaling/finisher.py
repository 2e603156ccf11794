"""Finds unfinished removals, whoever began them, and gives each group's a thread until they are done."""

import threading
from dataclasses import dataclass, field

import structlog

from provider.capi.machines import Machine
from provider.capi.scalables import DEPLOYMENT, REMOVING, SET, GroupId, Scalable
from provider.fleet.fleet import Fleet
from provider.kube.api import Api
from provider.kube.store import View
from provider.model.backoff import Backoff
from provider.model.errors import ProviderError
from provider.scaling.deadline import Deadline
from provider.scaling.live import ConflictError, Live
from provider.scaling.removal import GroupRemovals
from provider.sync.keeper import Keeper

log = structlog.get_logger()
_SETTLE_SECONDS = 0.05


@dataclass
class _Work:
    """What the store shows of one group's removals. Any change to it is worth another pass."""

    held: list[Machine] = field(default_factory=list)
    owners: list[object] = field(default_factory=list)


class Finisher:
    def __init__(self, api: Api, keeper: Keeper, stop: threading.Event) -> None:
        self._api = api
        self._keeper = keeper
        self._stop = stop
        self._lock = threading.Lock()
        self._work: dict[GroupId, _Work] = {}
        self._wakers: dict[GroupId, threading.Event] = {}

    def on_change(self, _: Fleet | None) -> None:
        """Needs no Fleet: a removal must finish even for a group that has since been left out."""
        with self._keeper.store.lock:
            work = self._find_work(View(self._keeper.store))
        with self._lock:
            changed = [group_id for group_id in work if work[group_id] != self._work.get(group_id)]
            self._work = work
            for group_id in changed:
                if group_id not in self._wakers:
                    self._wakers[group_id] = threading.Event()
                    threading.Thread(target=self._run, args=(group_id,), name=f"finish {group_id}", daemon=True).start()
                self._wakers[group_id].set()

    def _find_work(self, view: View) -> dict[GroupId, _Work]:
        settings = self._keeper.settings
        kinds = settings.kinds
        work: dict[GroupId, _Work] = {}
        for kind in kinds.scalables.values():
            for group in view.find(kind, REMOVING):
                if isinstance(group, Scalable) and settings.covers(group.id.namespace, group.cluster_name):
                    work[group.id] = _Work()
        for machine in view.find(kinds.machines, REMOVING):
            if isinstance(machine, Machine) and settings.covers(machine.namespace, machine.cluster_name):
                work.setdefault(self._group_of(view, machine), _Work()).held.append(machine)
        for group_id, each in work.items():
            found = view.get(kinds.scalables[group_id.kind], group_id.namespace, group_id.name)
            name = found.cluster_name if isinstance(found, Scalable) else ""
            cluster = view.get(kinds.clusters, group_id.namespace, name)
            each.owners = [found, cluster, *view.find(kinds.sets, group_id)]
        return work

    def _group_of(self, view: View, machine: Machine) -> GroupId:
        if machine.owner is None:
            return GroupId(SET, machine.namespace, "")  # no group: released at once
        owner = view.get(self._keeper.settings.kinds.sets, machine.namespace, machine.owner.name)
        if machine.owner.kind == SET and isinstance(owner, Scalable) and owner.deployment:
            return GroupId(DEPLOYMENT, machine.namespace, owner.deployment.name)
        return GroupId(machine.owner.kind, machine.namespace, machine.owner.name)

    def _run(self, group_id: GroupId) -> None:
        removals, backoff, problem = GroupRemovals(group_id), Backoff(0.25, 5), ""
        while not self._stop.wait(_SETTLE_SECONDS):
            with self._lock:
                waker = self._wakers[group_id]
                waker.clear()
                held = [machine.name for machine in self._work.get(group_id, _Work()).held]
            finished = False
            try:
                finished = removals.advance(Live(self._api, self._keeper, Deadline()), held)
                problem = ""
            except ConflictError:
                backoff.reset()
            except ProviderError as failure:
                if problem != str(failure):
                    log.error("removal is held up", group=str(group_id), reason=str(failure))
                problem = str(failure)
            except Exception:
                log.exception("removal failed unexpectedly", group=str(group_id))
            with self._lock:
                if finished and not waker.is_set():
                    del self._wakers[group_id]
                    return
            if waker.wait(backoff.pause()):
                backoff.reset()
