"""Keeps the Fleet current from the watches, and hands it to the rest of the server.

There are two Fleets. The latest follows the store in the background, and drives watches, look-ups and writes. The
published one is what the autoscaler reads.
"""

import threading
import time
from collections.abc import Callable
from typing import Any

import structlog

from provider.capi.machines import provider_key
from provider.capi.nodes import NODES
from provider.fleet.builder import FleetBuilder
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.fleet.settings import Settings
from provider.kube.api import Api
from provider.kube.store import Store, View
from provider.kube.watch import Watch
from provider.model.errors import UnavailableError
from provider.model.facts import Query
from provider.model.supervisor import Supervisor
from provider.sync.aws import Aws
from provider.sync.changes import SizeLog, log_changes
from provider.sync.lookups import Lookups
from provider.sync.watches import Watches

log = structlog.get_logger()

SNAPSHOT_SECONDS = 60.0
_PROVIDER_KINDS_WAIT_SECONDS = 5.0
_CLOUD_WAIT_SECONDS = 3.0
_REBUILD_PAUSE_SECONDS = 0.1
_DEPARTED_SECONDS = 300.0  # the autoscaler keeps instance ids for two minutes


class Publisher:
    """Holds the published Fleet. It changes under the store's lock. Readers need none, as fields are replaced whole."""

    def __init__(self, store: Store, builder: FleetBuilder) -> None:
        self.fleet: Fleet | None = None
        self._store = store
        self._builder = builder
        self._published_at = 0.0
        self._departed: dict[str, tuple[str, float]] = {}

    @property
    def age(self) -> float:
        return time.monotonic() - self._published_at

    def publish(self) -> Fleet:
        with self._store.lock:
            old, new = self.fleet, self._builder.build()
            self._published_at = now = time.monotonic()
            if old and old is not new:
                # The Fleet's keys are compared, since `show_write` may already have taken a machine out of its group.
                gone = old.node_keys.keys() - new.node_keys.keys()
                departed = {key: entry for key, entry in self._departed.items() if entry[1] > now}
                self._departed = departed | {key: (old.node_keys[key], now + _DEPARTED_SECONDS) for key in gone}
            self.fleet = new
            return new

    def show_write(self, group_id: str) -> None:
        with self._store.lock:
            group = self._builder.build().groups.get(group_id)
            if group and self.fleet and group_id in self.fleet.groups:
                self.fleet = self.fleet.showing_write(group)

    def departed_from(self, provider_id: str) -> str | None:
        """The id of the group that a machine belonged to, if it was removed in the last few minutes."""
        entry = self._departed.get(provider_key(provider_id))
        return entry[0] if entry and entry[1] > time.monotonic() else None


class FleetCache:
    def __init__(self, management: Api, workload: Api, settings: Settings, stop: threading.Event) -> None:
        if settings.dry_run:
            management.client.dry_run = workload.client.dry_run = True
        self.store = Store()
        self.settings = settings
        self.supervisor = Supervisor(stop)
        self.lookups = Lookups(self.store, Aws(), stop, self.supervisor)
        self.listeners: list[Callable[[Fleet | None], None]] = []
        """Called in the background after each change, with None until the first Fleet is published."""
        self._stop = stop
        self._builder = FleetBuilder(self.store, settings)
        self._publisher = Publisher(self.store, self._builder)
        self._watches = Watches(management, workload, self.store, settings, stop, self.supervisor)
        self.watches: list[Watch] = self._watches.running
        self._logged = Fleet()
        self._size_log = SizeLog()
        self._queries: set[Query[Any]] | None = None
        """The groups' queries to the cloud. None until the groups are first built."""
        self._kinds_deadline: float | None = None
        self._cloud_deadline: float | None = None

    def start(self) -> None:
        self._watches.start()
        self.supervisor.repeat("fleet", self._follow_store, self.store.changed)

    def current(self) -> Fleet:
        """The published Fleet. While watches are down it is the last one that was known to be current."""
        fleet = self._publisher.fleet
        if fleet is None:
            raise UnavailableError(self.problem())
        return self._publisher.publish() if self._publisher.age > SNAPSHOT_SECONDS and not self.problem() else fleet

    def recent(self) -> Fleet | None:
        """The published Fleet, or None if `current` might have to publish first. It takes no lock."""
        return self._publisher.fleet if self._publisher.age <= SNAPSHOT_SECONDS else None

    def latest(self) -> Fleet:
        if self._publisher.fleet is None:
            raise UnavailableError(self.problem())
        return self._builder.build()

    def refresh(self) -> Fleet:
        self.require_current()
        return self._publisher.publish()

    def require_current(self) -> None:
        if problem := self.problem():
            raise UnavailableError(problem)

    def problem(self) -> str:
        """Why the Fleet may be incomplete or out of date; empty if it is current."""
        starting = "starting: the groups' templates are not listed yet" if self._publisher.fleet is None else ""
        return self._watches.problem() or starting

    @property
    def nodes_are_current(self) -> bool:
        return self._watches.nodes_are_current

    def show_write(self, group_id: str) -> None:
        with self.store.lock:
            self._publisher.show_write(group_id)
            if group := self._builder.fleet.groups.get(group_id):
                self._size_log.note_own_write(group)

    def group_for_node(self, provider_id: str, name: str) -> NodeGroup | None:
        """Also finds the group of a machine that was just removed, since the autoscaler may still ask about it."""
        fleet = self.current()
        group_id = fleet.group_id_for_node(provider_id, name) or self._publisher.departed_from(provider_id)
        return fleet.groups.get(group_id) if group_id else None

    def _follow_store(self) -> float:
        with self.store.lock:
            if self._publisher.fleet is not None or self._should_build_at_start():
                fleet = self._builder.build()
                kinds, self._queries = self._builder.wanted()
                pause = self._watches.want(kinds)
                if self._publisher.fleet is None and self._has_all_answers():
                    self._publisher.publish()
                    log.info("ready", groups=len(fleet.groups))
                    for kind in self._watches.unanswered():
                        log.warning("list is slow", kind=kind, reason="groups that need it have no template meanwhile")
        self.lookups.want(self._queries or ())
        if self._publisher.fleet is None:
            for listener in self.listeners:
                listener(None)
            return _REBUILD_PAUSE_SECONDS
        before, self._logged = self._logged, fleet
        log_changes(before, fleet)
        pause = min(pause, self._size_log.update(fleet))
        for listener in self.listeners:
            listener(fleet)
        self._stop.wait(_REBUILD_PAUSE_SECONDS)
        return min(pause, max(0.0, fleet.expires - time.time()))

    def _should_build_at_start(self) -> bool:
        """At start, nearly every list or cloud answer changes all groups, so the groups are not built after each.

        The first build finds the queries for the cloud. It does not wait for the long lists of Machines and Nodes.
        """
        if self._queries is None:
            self._watches.want(self._builder.sample_kinds())
            if set(self._watches.unanswered()) <= {NODES.name, self.settings.kinds.machines.name}:
                return True
        return self._has_all_answers()

    def _has_all_answers(self) -> bool:
        """True once the core kinds are listed, and providers' kinds and then the cloud have answered or timed out."""
        if not self._watches.core_is_listed:
            return False
        now = time.monotonic()
        self._kinds_deadline = self._kinds_deadline or now + _PROVIDER_KINDS_WAIT_SECONDS
        if self._watches.unanswered() and now < self._kinds_deadline:
            return False
        view = View(self.store)
        for query in self._queries or ():
            view.fact(query)
        if not view.waiting:
            return True
        self._cloud_deadline = self._cloud_deadline or now + _CLOUD_WAIT_SECONDS
        return now > self._cloud_deadline
