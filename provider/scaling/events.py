"""Kubernetes Events on a group, written in the background and rate-limited. Losing one is harmless."""

import queue
import threading
import time
import uuid
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import structlog

from provider.capi.resources import digest
from provider.capi.scalables import Scalable
from provider.kube.api import Api
from provider.kube.errors import ApiError
from provider.model.errors import ProviderError
from provider.model.supervisor import UNTIL_WOKEN, Supervisor

log = structlog.get_logger()

WINDOW_SECONDS = 300.0
EVENTS_PER_WINDOW = 10
"""For one group and reason. A warning with the same message is sent only once in a window."""
_QUEUE_LENGTH = 500
_PAUSE_SECONDS = 0.1
_MESSAGE_LENGTH = 1024


class Events:
    def __init__(self, api: Api, stop: threading.Event, supervisor: Supervisor | None = None) -> None:
        self._api = api
        self._stop = stop
        self._supervisor = supervisor or Supervisor(stop)
        self._queued = threading.Event()
        self._failing = False
        self._queue: queue.Queue[dict[str, Any]] = queue.Queue(_QUEUE_LENGTH)
        self._lock = threading.Lock()
        self._recent: dict[object, deque[tuple[float, str]]] = {}

    def start(self) -> None:
        self._supervisor.repeat("events", self._write_next, self._queued)

    def send(self, group: Scalable, reason: str, message: str, *, warning: bool, identity: object = None) -> None:
        """Events with the same `identity` are stored once, however many replicas send them."""
        if not self._admit((group.id, reason), message, once=warning):
            return
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        kind, namespace, name = group.id
        suffix = digest(identity) if identity else uuid.uuid4().hex[:16]
        event = {
            "metadata": {"name": f"{name[:200].rstrip('.-')}.{suffix}", "namespace": namespace},
            "involvedObject": {
                "apiVersion": group.api_version,
                "kind": kind,
                "namespace": namespace,
                "name": name,
                "uid": group.uid,
            },
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:_MESSAGE_LENGTH],
            "source": {"component": "capi-provider"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        with suppress(queue.Full):
            self._queue.put_nowait(event)
        self._queued.set()

    def _admit(self, key: object, message: str, *, once: bool) -> bool:
        now = time.monotonic()
        with self._lock:
            self._recent = {k: sent for k, sent in self._recent.items() if now - sent[-1][0] < WINDOW_SECONDS}
            sent = self._recent.setdefault(key, deque(maxlen=EVENTS_PER_WINDOW))
            in_window = [text for at, text in sent if now - at < WINDOW_SECONDS]
            if len(in_window) == EVENTS_PER_WINDOW or (once and message in in_window):
                return False
            sent.append((now, message))
            return True

    def _write_next(self) -> float:
        if self._queue.empty():
            return UNTIL_WOKEN
        event = self._queue.get()
        path = f"/api/v1/namespaces/{quote(event['metadata']['namespace'], safe='')}/events"
        try:
            self._api.client.request("POST", path, body=event, timeout=10)
            self._failing = False
        except ProviderError as failure:
            if not self._failing and not (isinstance(failure, ApiError) and failure.status == 409):
                self._failing = True
                log.warning("cannot write Events", reason=str(failure))
        self._stop.wait(_PAUSE_SECONDS)
        return 0
