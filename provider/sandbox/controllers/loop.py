"""Runs controllers step by step, or in a thread."""

import threading
from abc import ABC, abstractmethod
from typing import Self

from provider.model.errors import ProviderError
from provider.sandbox.api import ApiError


class Loop(ABC):
    """Does nothing until it is stepped or started. As a context manager it runs in a thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._error: Exception | None = None

    @abstractmethod
    def _reconcile(self) -> bool:
        """Visits every object once, and says whether anything changed."""

    def step(self) -> bool:
        with self._lock:
            return self._reconcile()

    def settle(self) -> None:
        """Steps until there is nothing left to do."""
        if all(self.step() for _ in range(500)):
            raise ProviderError("The simulated controllers did not come to rest.")

    def start(self, interval: float = 0.2) -> None:
        if not self._thread:
            self._stopping.clear()
            self._thread = threading.Thread(target=self._run, args=(interval,), name="controllers", daemon=True)
            self._thread.start()

    def stop(self) -> None:
        """Raises the error that ended the thread, if one did."""
        self._stopping.set()
        if self._thread:
            self._thread.join()
        error, self._thread, self._error = self._error, None, None
        if error:
            raise error

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _run(self, interval: float) -> None:
        busy = True
        while not self._stopping.wait(0 if busy else interval):
            try:
                busy = self.step()
            except Exception as error:
                # An API server that is restarting may answer with any error. Only 400 and 422 show a bug here.
                if not isinstance(error, ApiError) or error.status in (400, 422):
                    self._error = error
                    return
                busy = False
