"""Holds the current Fleet.

There are two. The latest follows the store in the background, and drives watches, look-ups and writes. The
published one is what the autoscaler reads, and moves only on Refresh, or to show the server's own write.
"""

import threading
import time
from collections.abc import Callable
from typing import Any

import structlog

from provider.capi.machines import provider_key
from provider.capi.nodes import NODES
from provider.capi.scalables import POOL
from provider.fleet.builder import FleetBuilder
from provider.fleet.fleet import Fleet
from provider.fleet.group import NodeGroup
from provider.fleet.settings import Settings
from provider.kube.api import Api
from provider.kube.objects import Kind
from provider.kube.store import ALL_NAMESPACES, Store, View
from provider.kube.watch import STALE_SECONDS, Watch
from provider.model.errors import UnavailableError
from provider.sync.aws import Aws
from provider.sync.changes import log_changes
from provider.sync.lookups import Lookups

log = structlog.get_logger()

SNAPSHOT_SECONDS = 60.0
_DEPARTED_SECONDS = 300.0  # the autoscaler keeps instance ids for two minutes
_CLOUD_WAIT_SECONDS = 3.0
_REBUILD_PAUSE_SECONDS = 0.1


class Keeper:
    def __init__(self, management: Api, workload: Api, settings: Settings, stop: threading.Event) -> None:
        self.store = Store()
        self.settings = settings
        self.lookups = Lookups(self.store, Aws(), stop)
        self.watches: list[Watch] = []
        self.listeners: list[Callable[[Fleet | None], None]] = []
        """Called in the background after each change, with None until the first Fleet is whole."""
        self._management = management
        self._stop = stop
        self._builder = FleetBuilder(self.store, settings)
        self._published: Fleet | None = None
        self._published_at = 0.0
        self._logged = Fleet()
        self._departed: dict[str, tuple[str, float]] = {}
        self._cloud_deadline: float | None = None
        kinds = settings.kinds
        self._nodes = Watch(workload, self.store, NODES, ALL_NAMESPACES)
        self._core = [self._nodes] + [
            Watch(management, self.store, kind, namespace, optional=kind.name == POOL)
            for kind in kinds.all
            for namespace in settings.namespaces
        ]
        self._watched: set[Kind[Any]] = set()

    def start(self) -> None:
        for watch in self._core:
            self._start(watch)
        threading.Thread(target=self._run, name="fleet", daemon=True).start()

    def current(self) -> Fleet:
        """The published Fleet. While watches are down it is the last one that was known to be current."""
        if self._published is None:
            raise UnavailableError(self.problem())
        if time.monotonic() - self._published_at > SNAPSHOT_SECONDS and not self.problem():
            return self._publish()
        return self._published

    def latest(self) -> Fleet:
        if self._published is None:
            raise UnavailableError(self.problem())
        return self._builder.build()

    def refresh(self) -> Fleet:
        self.require_current()
        return self._publish()

    def require_current(self) -> None:
        if problem := self.problem():
            raise UnavailableError(problem)

    def problem(self) -> str:
        """Why the picture cannot be trusted; empty if it can."""
        for watch in self._core:
            if watch.listed and watch.age > STALE_SECONDS:
                cause = watch.problem or "no word from the API server"
                return f"the {watch.kind.name} watch has been down for {watch.age:.0f} s: {cause}"
            if not watch.listed and not watch.optional:
                return watch.problem or f"starting: the {watch.kind.name} objects are not listed yet"
        return "starting: the groups' templates are not listed yet" if self._published is None else ""

    @property
    def nodes_are_current(self) -> bool:
        return self._nodes.listed and not self._nodes.problem and self._nodes.age <= STALE_SECONDS

    def show_write(self, group_id: str) -> None:
        with self.store.lock:
            group = self._builder.build().groups.get(group_id)
            if group and self._published and group_id in self._published.groups:
                self._published = self._published.showing_write(group)

    def group_for_node(self, provider_id: str, name: str) -> NodeGroup | None:
        """Also for a machine that went a moment ago, which the autoscaler may still ask about."""
        fleet = self.current()
        group_id = fleet.group_id_for_node(provider_id, name) or self._departed_from(provider_id)
        return fleet.groups.get(group_id) if group_id else None

    def _departed_from(self, provider_id: str) -> str | None:
        entry = self._departed.get(provider_key(provider_id))
        return entry[0] if entry and entry[1] > time.monotonic() else None

    def _publish(self) -> Fleet:
        with self.store.lock:
            old, new = self._published, self._builder.build()
            self._published_at = now = time.monotonic()
            if old and old is not new:
                departed = {key: entry for key, entry in self._departed.items() if entry[1] > now}
                for group in old.groups.values():
                    if group is not new.groups.get(group.id):
                        gone = (key for key in group.node_keys if key not in new.node_keys)
                        departed |= dict.fromkeys(gone, (group.id, now + _DEPARTED_SECONDS))
                self._departed = departed
            self._published = new
            return new

    def _start(self, watch: Watch) -> None:
        self.watches.append(watch)
        watch.start(self._stop)

    def _run(self) -> None:
        while not self._stop.is_set():
            self.store.changed.wait(None if self._published else _REBUILD_PAUSE_SECONDS)
            self.store.changed.clear()
            try:
                self._follow_store()
            except Exception:
                log.exception("cannot follow the cluster's changes")
            if self._published:
                self._stop.wait(_REBUILD_PAUSE_SECONDS)

    def _follow_store(self) -> None:
        # Groups and their templates need not wait for the long lists of Machines and Nodes.
        with self.store.lock:
            fleet = self._builder.build()
            kinds, queries = self._builder.wanted()
            has_new_kinds = not kinds <= self._watched
            if self._published is None and not has_new_kinds and self._is_whole(fleet):
                self._publish()
                log.info("ready", groups=len(fleet.groups))
        for kind in kinds - self._watched:
            self._watched.add(kind)
            for namespace in self.settings.namespaces:
                self._start(Watch(self._management, self.store, kind, namespace))
        self.lookups.want(queries)
        if self._published:
            log_changes(self._logged, fleet)
            self._logged = fleet
        for listener in self.listeners:
            listener(fleet if self._published else None)

    def _is_whole(self, fleet: Fleet) -> bool:
        """Every kind has answered, the core ones with a list. The cloud gets a moment, but is not needed."""
        view = View(self.store)
        if any(view.problem(watch.kind, watch.scope) is None for watch in self.watches):
            return False
        if any(view.problem(watch.kind, watch.scope) for watch in self._core if not watch.optional):
            return False
        self._cloud_deadline = self._cloud_deadline or time.monotonic() + _CLOUD_WAIT_SECONDS
        waiting = any(group.survey.waiting for group in fleet.groups.values())
        return not waiting or time.monotonic() > self._cloud_deadline
