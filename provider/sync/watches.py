"""Decides which watches run: the core kinds always, a provider's kind while a group needs it."""

import math
import threading
import time
from typing import Any

import structlog

from provider.capi.machines import infra_machine_kind
from provider.capi.nodes import NODES
from provider.capi.references import Reference
from provider.capi.scalables import POOL
from provider.fleet.settings import Settings
from provider.kube.api import Api
from provider.kube.label_watch import LabelWatch
from provider.kube.objects import Kind
from provider.kube.store import ALL_NAMESPACES, Store, View
from provider.kube.watch import STALE_SECONDS, Watch
from provider.model.labels import check_label
from provider.model.supervisor import Supervisor

log = structlog.get_logger()

UNNEEDED_SECONDS = 60.0


class Watches:
    """The running watches. After `start`, only the `fleet` thread adds or removes one."""

    def __init__(
        self,
        management: Api,
        workload: Api,
        store: Store,
        settings: Settings,
        stop: threading.Event,
        supervisor: Supervisor,
    ) -> None:
        self.running: list[Watch] = []
        self._management = management
        self._store = store
        self._settings = settings
        self._stop = stop
        self._supervisor = supervisor
        self._nodes = Watch(workload, store, NODES, ALL_NAMESPACES)
        self._core = [self._nodes, *(watch for kind in settings.kinds.all for watch in self._watches_of(kind))]
        self._on_demand: dict[Kind[Any], list[Watch]] = {}
        self._unneeded_since: dict[Kind[Any], float] = {}

    def start(self) -> None:
        self._start(self._core)

    def want(self, kinds: set[Kind[Any]]) -> float:
        """Watches these providers' kinds, and stops unused watches. Returns the seconds until the next call."""
        now = time.monotonic()
        for kind in kinds - self._on_demand.keys():
            self._on_demand[kind] = self._watches_of(kind)
            self._start(self._on_demand[kind])
        unneeded = {kind: self._unneeded_since.get(kind, now) for kind in self._on_demand.keys() - kinds}
        self._unneeded_since = {kind: since for kind, since in unneeded.items() if now - since < UNNEEDED_SECONDS}
        for kind in unneeded.keys() - self._unneeded_since.keys():
            log.info("watch stopped", kind=kind.name, reason="no group needs it")
            for watch in self._on_demand.pop(kind):
                watch.end()
                self.running.remove(watch)
        return min(self._unneeded_since.values(), default=math.inf) + UNNEEDED_SECONDS - now

    def problem(self) -> str:
        """Why the core kinds cannot be trusted; empty if they can."""
        for watch in self._core:
            if watch.listed and watch.age > STALE_SECONDS:
                cause = watch.problem or "no word from the API server"
                return f"the {watch.kind.name} watch has been down for {watch.age:.0f} s: {cause}"
            if not watch.listed and not watch.optional:
                return watch.problem or f"starting: the {watch.kind.name} objects are not listed yet"
        return ""

    @property
    def nodes_are_current(self) -> bool:
        return self._nodes.listed and not self._nodes.problem and self._nodes.age <= STALE_SECONDS

    @property
    def core_is_listed(self) -> bool:
        """Whether every core kind has been listed. For an optional kind, an error counts too."""
        problems = [(View(self._store).problem(watch.kind, watch.scope), watch.optional) for watch in self._core]
        return all(problem is not None if optional else problem == "" for problem, optional in problems)

    def unanswered(self) -> list[str]:
        """The kinds whose first list has neither come nor failed."""
        view = View(self._store)
        return sorted({watch.kind.name for watch in self.running if view.problem(watch.kind, watch.scope) is None})

    def _watches_of(self, kind: Kind[Any]) -> list[Watch]:
        return [self._watch(kind, namespace) for namespace in self._settings.namespaces]

    def _watch(self, kind: Kind[Any], scope: str) -> Watch:
        """Selects by cluster name, if the flags name clusters and Cluster API puts that label on the kind."""
        kinds = self._settings.kinds
        label, optional = f"{kinds.group}/cluster-name", kind is kinds.scalables[POOL]
        names = {each.cluster_name for each in self._settings.selectors if scope in (ALL_NAMESPACES, each.namespace)}
        infra_machines = infra_machine_kind(Reference(kind.group, kind.name, ""))
        is_labelled = kind in (*kinds.scalables.values(), kinds.machines, infra_machines)
        if is_labelled and _can_select(label, names):
            return LabelWatch(self._management, self._store, kind, scope, label, names, optional=optional)
        return Watch(self._management, self._store, kind, scope, optional=optional)

    def _start(self, watches: list[Watch]) -> None:
        for watch in watches:
            self.running.append(watch)
            watch.start(self._stop, self._supervisor)


def _can_select(label: str, names: set[str]) -> bool:
    """Whether a label selector can express these cluster names. An empty name means every cluster, so it cannot."""
    try:
        for name in names:
            check_label(label, name)
    except ValueError:
        return False
    return all(names)
