"""Wires together all that writes. A dry run gets no Events and finishes no removals."""

import threading

from provider.kube.api import Api
from provider.scaling.annotation_writer import AnnotationWriter
from provider.scaling.events import Events
from provider.scaling.finisher import Finisher
from provider.scaling.journal import Journal
from provider.scaling.scaler import Scaler
from provider.sync.cache import FleetCache


class Writers:
    def __init__(self, api: Api, cache: FleetCache, stop: threading.Event) -> None:
        self._events = None if cache.settings.dry_run else Events(api, stop, cache.supervisor)
        self._annotations = AnnotationWriter(api, cache, stop)
        self.journal = Journal(self._events)
        self.finisher = Finisher(api, cache, stop)
        self.scaler = Scaler(api, cache, self.journal, self.finisher.wake)
        cache.listeners += [self.finisher.on_change, self.journal.on_change, self._annotations.on_change]

    def start(self) -> None:
        self._annotations.start()
        if self._events:
            self._events.start()
