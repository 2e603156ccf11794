"""Runs every background thread: retries what fails, and tells when a thread is dead or stuck."""

import math
import random
import threading
import time
from collections.abc import Callable

import structlog

log = structlog.get_logger()

STUCK_SECONDS = 300.0
"""Several times the longest limit on one request to the API server or a cloud, so that an outage never reaches it."""
UNTIL_WOKEN = math.inf

Step = Callable[[], float | None]
"""One round of a thread's work. Returns the seconds until the next round, or None when there is no more."""


class Backoff:
    def __init__(self, first: float, longest: float) -> None:
        self._first = first
        self._longest = longest
        self._next = first

    def pause(self) -> float:
        """Seconds to wait: doubling, and jittered so that replicas do not retry in step."""
        pause = self._next * random.uniform(0.5, 1)
        self._next = min(self._next * 2, self._longest)
        return pause

    def reset(self) -> None:
        self._next = self._first


class _Thread(threading.Thread):
    busy_since: float | None = None


def note_progress() -> None:
    """Tells the supervisor that a long step is not stuck. Does nothing in a thread that is not supervised."""
    thread = threading.current_thread()
    if isinstance(thread, _Thread):
        thread.busy_since = time.monotonic()


class Supervisor:
    def __init__(self, stop: threading.Event, stuck_seconds: float = STUCK_SECONDS) -> None:
        self._stop = stop
        self._stuck_seconds = stuck_seconds
        self._lock = threading.Lock()
        self._threads: set[_Thread] = set()

    def repeat(self, name: str, step: Step, wake: threading.Event | None = None) -> None:
        """Starts a thread for `step`. Setting `wake` ends its pause; it is cleared before each round."""
        thread = _Thread(target=lambda: self._run(thread, step, wake), name=name, daemon=True)
        with self._lock:
            self._threads.add(thread)  # before `start`, so that a thread that fails to start counts as dead
            thread.start()

    def problem(self) -> str:
        """Names a dead or stuck thread, which only a restart can fix. Empty if every thread is healthy."""
        with self._lock:
            for thread in self._threads:
                if not thread.is_alive():
                    return f"the thread {thread.name!r} is dead"
                since = thread.busy_since
                if since is not None and (seconds := time.monotonic() - since) > self._stuck_seconds:
                    return f"the thread {thread.name!r} has been stuck for {seconds:.0f} s"
        return ""

    def _run(self, thread: _Thread, step: Step, wake: threading.Event | None) -> None:
        backoff = Backoff(0.5, 30)
        while not self._stop.is_set():
            if wake:
                wake.clear()
            note_progress()
            try:
                pause, signal = step(), wake or self._stop
                backoff.reset()
            except Exception:
                log.exception("background work failed, and will be retried", thread=thread.name)
                pause, signal = backoff.pause(), self._stop
            thread.busy_since = None
            if pause is None:
                break
            if pause > 0:
                signal.wait(pause if pause < threading.TIMEOUT_MAX else None)
        with self._lock:
            self._threads.remove(thread)
