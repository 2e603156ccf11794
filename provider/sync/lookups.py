"""Keeps the cloud facts that the groups want in the store, from background threads."""

import math
import threading
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import structlog

from provider.kube.store import Store
from provider.model.ec2 import RegionQuery
from provider.model.facts import Fact, Query
from provider.model.supervisor import Backoff, Supervisor, note_progress
from provider.sync.aws import CALLS, Aws, CloudError, NoCredentialsError, batches

log = structlog.get_logger()


@dataclass
class _Entry:
    due: float = 0.0
    value: object = None
    answered_at: float | None = None
    backoff: Backoff = field(default_factory=lambda: Backoff(2, 120))


class Lookups:
    """Each region has one thread for the queries that templates need and one for the rest, such as slow prices."""

    def __init__(self, store: Store, aws: Aws, stop: threading.Event, supervisor: Supervisor | None = None) -> None:
        self._store = store
        self._aws = aws
        self._supervisor = supervisor or Supervisor(stop)
        self._lock = threading.Lock()
        self._entries: dict[RegionQuery[Any], _Entry] = {}
        self._queues: dict[tuple[str, bool], threading.Event] = {}
        """The event that wakes each queue's thread."""
        self._reported: dict[object, str] = {}

    def want(self, queries: Collection[Query[Any]]) -> None:
        with self._lock:
            wanted = {query for query in queries if isinstance(query, RegionQuery)}
            if wanted == self._entries.keys():
                return
            for query in self._entries.keys() - wanted:
                del self._entries[query]
                self._store.set_fact(query, None)
            for query in wanted - self._entries.keys():
                self._entries[query] = _Entry()
                if (queue := _queue(query)) not in self._queues:
                    self._queues[queue] = threading.Event()
                    step = partial(self._ask_what_is_due, queue)
                    self._supervisor.repeat(f"aws {query.region}", step, self._queues[queue])
                self._queues[queue].set()

    def ages(self) -> dict[tuple[str, str], float]:
        """Seconds since the oldest answer, by region and kind of query."""
        ages: dict[tuple[str, str], float] = {}
        with self._lock:
            for query, entry in self._entries.items():
                if entry.answered_at is not None:
                    key = (query.region, type(query).__name__.removesuffix("Query").lower())
                    ages[key] = max(ages.get(key, 0), time.monotonic() - entry.answered_at)
        return ages

    def _ask_what_is_due(self, queue: tuple[str, bool]) -> float:
        with self._lock:
            mine = {query: entry.due for query, entry in self._entries.items() if _queue(query) == queue}
        if (wait := min(mine.values(), default=math.inf) - time.monotonic()) > 0:
            return wait
        # Queries that are nearly due are sent too, so that they stay in one batch.
        for batch in batches(query for query, due in mine.items() if due <= time.monotonic() + 1):
            note_progress()
            self._ask(batch)
        return 0

    def _ask(self, batch: list[RegionQuery[Any]]) -> None:
        topic = (batch[0].region, type(batch[0]))
        refresh = CALLS[type(batch[0])].refresh_seconds
        try:
            answers = self._aws.answer(batch)
        except Exception as failure:  # whatever it is, the thread must live and the group must get an answer
            self._failed(batch, failure if isinstance(failure, CloudError) else CloudError(repr(failure)), refresh)
            return
        if self._reported.pop(topic, None):
            log.info("cloud look-ups recovered", region=topic[0])
        now = time.monotonic()
        with self._lock:
            for query, answer in zip(batch, answers, strict=True):
                if query in self._entries:
                    self._entries[query] = _Entry(now + refresh, answer, now)
                    self._store.set_fact(query, Fact(answer))

    def _failed(self, batch: list[RegionQuery[Any]], failure: CloudError, refresh: float) -> None:
        """Keeps the last good answer. After one missed refresh it is marked as out of date, and then causes no cap."""
        missing = isinstance(failure, NoCredentialsError)
        topic = "credentials" if missing else (batch[0].region, type(batch[0]))
        now = time.monotonic()
        with self._lock:
            if self._reported.get(topic) != str(failure):
                self._reported[topic] = str(failure)
                report = log.info if missing else log.warning
                report("cloud look-up failed", reason=str(failure))
            entries = {query: self._entries[query] for query in batch if query in self._entries}
            pause = min((entry.backoff.pause() for entry in entries.values()), default=0)
            for query, entry in entries.items():
                entry.due = now + pause
                if entry.answered_at is not None and now - entry.answered_at < 2 * refresh:
                    entry.due = min(entry.due, entry.answered_at + 2 * refresh)
                else:
                    self._store.set_fact(query, Fact(entry.value, str(failure)))


def _queue(query: RegionQuery[Any]) -> tuple[str, bool]:
    return query.region, query.shapes_template
