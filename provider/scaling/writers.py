"""Wires together all that writes. A dry run gets no Events and finishes no removals."""

import threading
from typing import TYPE_CHECKING

from provider.fleet.fleet import Fleet
from provider.kube.api import Api
from provider.scaling.annotation_writer import AnnotationWriter
from provider.scaling.events import Events
from provider.scaling.finisher import Finisher
from provider.scaling.journal import Journal
from provider.scaling.scaler import Scaler
from provider.sync.cache import FleetCache

if TYPE_CHECKING:
    from provider.scaling.mover import Mover


class Writers:
    def __init__(self, api: Api, cache: FleetCache, stop: threading.Event, workload: Api | None = None) -> None:
        """`workload` is where the pods are, if that is not the management cluster."""
        self._api, self._workload, self._cache, self._stop = api, workload or api, cache, stop
        self._mover: Mover | None = None
        self._events = None if cache.settings.dry_run else Events(api, stop, cache.supervisor)
        self._annotations = AnnotationWriter(api, cache, stop)
        self.journal = Journal(self._events)
        self.finisher = Finisher(api, cache, stop)
        self.scaler = Scaler(api, cache, self.journal, self.finisher.wake)
        cache.listeners += [
            self.finisher.on_change,
            self.journal.on_change,
            self._annotations.on_change,
            self._wake_mover,
        ]

    def start(self) -> None:
        self._annotations.start()
        if self._events:
            self._events.start()

    def _wake_mover(self, fleet: Fleet | None) -> None:
        """The mover, and all that it imports to judge pods, is loaded only once a group asks for it."""
        groups = fleet.groups.values() if fleet else ()
        if not self._mover and any(group.concerns_moves for group in groups):
            from provider.scaling.mover import Mover

            self._mover = Mover(
                self._api, self._workload, self._cache, self.scaler, self.journal.moves, self.finisher.wake, self._stop
            )
            self._mover.start()
        if self._mover and fleet:
            self._mover.on_change(fleet)
