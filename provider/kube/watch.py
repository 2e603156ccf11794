"""Keeps one kind current in the store: list, watch, and after any fault list again.

The `kubernetes` package's informer cannot list custom objects, and reconnects without a pause.
"""

import random
import threading
import time
from collections.abc import Callable
from typing import Any

import msgspec
import structlog

from provider.kube.api import Api, parse_reply, resource_version
from provider.kube.errors import ApiError, ConnectionLostError, NotServedError, Status
from provider.kube.objects import Fields, Kind, Record
from provider.kube.store import Store
from provider.model.errors import ProviderError
from provider.model.supervisor import Backoff, Supervisor

log = structlog.get_logger()

STALE_SECONDS = 60.0
# The API server ends each watch after about this long, so that a dead connection can be told from a quiet one.
WATCH_SECONDS = 25
_SILENCE_SLACK_SECONDS = 5
_UNUSED_KIND_SECONDS = 60.0


class _Event(Fields, frozen=True):
    type: str
    object: msgspec.Raw


class Watch:
    def __init__(
        self, api: Api, store: Store, kind: Kind[Any], scope: str, *, optional: bool = False, selector: str = ""
    ) -> None:
        """An optional kind is one that the cluster need not have installed."""
        self.kind = kind
        self.scope = scope
        self.selector = selector
        self.problem = ""
        self.listed = False
        self._api = api
        self._store = store
        self.optional = optional
        self._heard_at = time.monotonic()
        self._backoff = Backoff(0.2, 4)
        self._hang_up: Callable[[], None] = lambda: None
        self._interrupted = False
        self._ended = False
        """Guarded by the store's lock, and checked before each change to the store."""

    @property
    def age(self) -> float:
        """Seconds since the store was last known to be current."""
        return time.monotonic() - self._heard_at

    def start(self, stop: threading.Event, supervisor: Supervisor | None = None) -> None:
        (supervisor or Supervisor(stop)).repeat(f"watch {self.kind.name}", lambda: self._list_and_follow(stop))

    def end(self) -> None:
        """Stops for good, and makes the store forget the kind."""
        with self._store.lock:
            self._ended = True
            self._store.forget(self.kind, self.scope)
        self._list_again()

    def _list_again(self) -> None:
        self._interrupted = True
        self._hang_up()

    def _list_and_follow(self, stop: threading.Event) -> float | None:
        self._interrupted = False
        if self._ended:
            return None
        try:
            version = self._list()
            while not (stop.is_set() or self._interrupted):
                version = self._follow(version, stop)
        except ProviderError as failure:
            return self._failed(failure)
        except Exception as failure:
            self._failed(ProviderError(repr(failure)))
            raise
        return 0

    def _list(self) -> str:
        self._store.begin_list(self.kind, self.scope)
        records, version = self._api.list(self.kind, self.scope, self.selector)
        with self._store.lock:  # so that `listed` and the objects appear together
            if not self._ended:
                self._store.replace(self.kind, self.scope, records, version)
                self._heard_at = time.monotonic()
                self.listed = True
        return version

    def _follow(self, version: str, stop: threading.Event) -> str:
        seconds = random.randint(WATCH_SECONDS, WATCH_SECONDS * 6 // 5)
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": str(seconds),
        } | ({"labelSelector": self.selector} if self.selector else {})
        began = time.monotonic()
        path = self._api.path(self.kind, self.scope)
        is_open = False
        try:
            for line in self._api.client.lines(path, query, seconds + _SILENCE_SLACK_SECONDS, self._opened):
                if self._interrupted:
                    return version
                if not is_open and self.problem:
                    log.info("watch recovered", kind=self.kind.name, namespace=self.scope)
                    self.problem = ""
                is_open = True
                if line:
                    version = self._apply(parse_reply(line, _Event))
                    self._heard_at = time.monotonic()
        except ConnectionLostError as failure:
            if self._interrupted:
                return version
            if is_open and not failure.silent:
                self._heard_at = time.monotonic()
            raise
        finally:
            if time.monotonic() - began > _SILENCE_SLACK_SECONDS:
                self._backoff.reset()
        if time.monotonic() - began < 1:
            stop.wait(self._backoff.pause())
        else:
            self._heard_at = time.monotonic()
        return version

    def _opened(self, hang_up: Callable[[], None]) -> None:
        self._hang_up = hang_up

    def _apply(self, event: _Event) -> str:
        if event.type == "ERROR":
            status = parse_reply(event.object, Status)
            raise ApiError(status.code, status.message)
        if event.type == "BOOKMARK":
            return resource_version(event.object)
        record = self.kind.read(event.object)
        self._take(record, deleted=event.type == "DELETED")
        return record.version

    def _take(self, record: Record[Any], *, deleted: bool) -> None:
        with self._store.lock:
            if not self._ended:
                self._store.apply_event(self.kind, self.scope, record, deleted=deleted)

    def _failed(self, failure: ProviderError) -> float:
        """Reports the failure, and returns the seconds to pause."""
        status = failure.status if isinstance(failure, ApiError) else None
        if status == 404:
            self._api.rediscover(self.kind)
        if self.optional and isinstance(failure, NotServedError):
            pause = self._backoff.pause() if self.listed else _UNUSED_KIND_SECONDS
            self._heard_at = time.monotonic()
            self._store.replace(self.kind, self.scope, ())
            return pause
        problem = f"cannot read {self.kind.name} objects: {failure}"
        if problem != self.problem and status != 410:  # an expired version is routine
            log.error("watch is down", kind=self.kind.name, namespace=self.scope, reason=problem)
            self.problem = problem
        with self._store.lock:
            if not self._ended and (not self.listed or status in (403, 404) or self.age > STALE_SECONDS):
                self._store.set_problem(self.kind, self.scope, problem)
        return max(self._backoff.pause(), failure.retry_after if isinstance(failure, ApiError) else 0)
