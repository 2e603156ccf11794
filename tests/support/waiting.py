"""Waiting for a state. The timeout only ends a hang; no test passes or fails by being quick."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def eventually(
    probe: Callable[[], T], what: str = "", *, timeout: float = 60, ignoring: tuple[type[Exception], ...] = ()
) -> T:
    """Polls `probe` and returns its first true result. An assertion that fails in it means "not yet"."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        cause = result = None
        try:
            if result := probe():
                return result
        except (AssertionError, *ignoring) as error:
            cause = error
        if time.monotonic() > deadline:
            raise AssertionError(f"Never happened: {what or probe.__qualname__} (last: {cause or result!r})") from cause
        time.sleep(0.05)
