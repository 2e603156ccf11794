"""Finds the unfinished removals in the store, whoever began them, and gives each group a thread for them."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import structlog

from provider.capi.machines import Machine, possible_owners
from provider.capi.scalables import DEPLOYMENT, REMOVING, SET, GroupId, Scalable
from provider.capi.state import Removals, read_removals
from provider.fleet.fleet import Fleet
from provider.fleet.rules import Hold
from provider.fleet.settings import Settings
from provider.kube.api import Api
from provider.kube.objects import Broken, Metadata
from provider.kube.store import View
from provider.model.errors import ProviderError
from provider.model.supervisor import Backoff
from provider.scaling.deadline import Deadline
from provider.scaling.live import ApiWriter, ConflictError
from provider.scaling.live_reads import CachedObjects
from provider.scaling.removal import GroupRemovals

log = structlog.get_logger()
_SETTLE_SECONDS = 0.05
Unfinished = dict[GroupId, dict[str, str]]
"""Why removals are not finished, by group and Machine. The empty name stands for the group."""


@dataclass
class Work:
    """The unfinished removals of one group. Any change to this starts another pass."""

    held: dict[str, Machine | Broken] = field(default_factory=dict)
    owners: list[object] = field(default_factory=list)
    entries: Removals = field(default_factory=dict)

    @property
    def machine_names(self) -> list[str]:
        return sorted({*self.held, *(entry.name for entry in self.entries.values())})


def find_work(view: View, settings: Settings) -> dict[GroupId, Work]:
    """Selects by namespace and cluster alone, since labels and bounds may have changed since a removal began."""
    kinds = settings.kinds
    work: dict[GroupId, Work] = {}

    for name, kind in kinds.scalables.items():
        for group in view.find(kind, REMOVING):
            key = (
                GroupId(name, group.metadata.namespace, group.metadata.name) if isinstance(group, Broken) else group.id
            )
            if is_covered(settings, group, key.namespace):
                work[key] = Work()
    for machine in view.find(kinds.machines, REMOVING):
        named = machine.metadata if isinstance(machine, Broken) else machine
        if is_covered(settings, machine, named.namespace):
            owners = possible_owners(named, kinds.group) if isinstance(named, Metadata) else named.possible_owners
            key = _outermost(view, settings, owners) or GroupId(SET, named.namespace, "")
            work.setdefault(key, Work()).held[named.name] = machine
    for group_id, each in work.items():
        found = view.get(kinds.scalables[group_id.kind], group_id.namespace, group_id.name)
        cluster = view.get(
            kinds.clusters, group_id.namespace, found.cluster_name if isinstance(found, Scalable) else ""
        )
        each.owners = [found, cluster, *view.find(kinds.sets, group_id)]
        with suppress(ValueError):  # the pass deals with it
            each.entries = read_removals(found.annotations) if isinstance(found, Scalable) else {}
    return work


def is_covered(settings: Settings, each: Scalable | Machine | Broken, namespace: str) -> bool:
    label = f"{settings.kinds.group}/cluster-name"
    cluster_name = each.metadata.labels.get(label) if isinstance(each, Broken) else each.cluster_name
    return any(selector.covers(namespace, cluster_name) for selector in settings.selectors)


def _outermost(view: View, settings: Settings, owners: tuple[GroupId, ...]) -> GroupId | None:
    """Chooses the group whose pass handles the Machine. The store may lack an owner, so that pass reads them all."""
    found = [view.get(settings.kinds.scalables[kind], namespace, name) for kind, namespace, name in owners]
    stored = [each for each in found if isinstance(each, Scalable)]
    for each in stored:
        if each.deployment:
            return GroupId(DEPLOYMENT, each.id.namespace, each.deployment.name)
    return stored[0].id if stored else next(iter(owners), None)


@dataclass
class _Runner:
    removals: GroupRemovals
    waker: threading.Event = field(default_factory=threading.Event)
    backoff: Backoff = field(default_factory=lambda: Backoff(0.25, 5))
    problem: str = ""


class Finisher:
    def __init__(self, api: Api, cache: CachedObjects, stop: threading.Event) -> None:
        self._api = api
        self._cache = cache
        self._stop = stop
        self._lock = threading.RLock()
        self._work: dict[GroupId, Work] = {}
        self._runners: dict[GroupId, _Runner] = {}
        self._of_rancher: set[GroupId] = set()

    def on_change(self, fleet: Fleet | None) -> None:
        """Removals need no Fleet: they must finish even for a group that has since been left out."""
        with self._cache.store.lock, self._lock:
            before, self._work = self._work, find_work(View(self._cache.store), self._cache.settings)
            for group_id, work in self._work.items():
                if self._cache.settings.dry_run:
                    _show_held(group_id, work, before.get(group_id))
                elif work != before.get(group_id):
                    self.wake(group_id)
        if fleet:  # an earlier server may have died before it told Rancher of a new size
            states = (group.state for group in fleet.groups.values())
            of_rancher = {each.group.id for each in states if each.group.of_rancher and each.hold is not Hold.PAUSED}
            for group_id in of_rancher - self._of_rancher:
                self.wake(group_id)
            self._of_rancher = of_rancher

    def wake(self, group_id: GroupId) -> None:
        """Schedules the group for the next pass. A dry run makes no passes."""
        if self._cache.settings.dry_run:
            return
        with self._lock:
            if group_id not in self._runners:
                self._runners[group_id] = runner = _Runner(GroupRemovals(group_id))
                self._cache.supervisor.repeat(f"finish {group_id}", partial(self._step, group_id), runner.waker)
            self._runners[group_id].backoff.reset()
            self._runners[group_id].waker.set()

    def drain(self, seconds: float) -> Unfinished:
        """Waits up to `seconds` for every removal in the store to finish, and returns those that did not."""
        end = time.monotonic() + seconds
        self.on_change(None)
        for group_id in self._work:
            self.wake(group_id)
        while self._runners and time.monotonic() < end and not self._stop.is_set():
            time.sleep(_SETTLE_SECONDS)  # a signal's handler may set `stop`, so this thread does not wait on it
        with self._lock:
            return {key: runner.removals.waits or {"": "it is under way"} for key, runner in self._runners.items()}

    def _step(self, group_id: GroupId) -> float | None:
        self._stop.wait(_SETTLE_SECONDS)
        with self._lock:
            runner, held = self._runners[group_id], self._work.get(group_id, Work()).held
            runner.waker.clear()
        finished = False
        try:
            finished = runner.removals.advance(ApiWriter(self._api, self._cache, Deadline()), held)
            runner.problem = ""
        except ConflictError:
            runner.backoff.reset()
        except ProviderError as failure:
            if runner.problem != str(failure):
                log.error("removal is held up", group=str(group_id), reason=str(failure))
            runner.problem = str(failure)
        with self._lock:
            if finished and not runner.waker.is_set():
                del self._runners[group_id]
                return None
            return runner.backoff.pause()


def _show_held(group_id: GroupId, work: Work, before: Work | None) -> None:
    if before is None or before.machine_names != work.machine_names:
        reason = "a dry run writes nothing; run `capi-provider finish`, or a server without --dry-run"
        log.warning("dry run: a removal is held", group=str(group_id), machines=work.machine_names, reason=reason)
