"""Cluster API's core controllers and the cloud, put together."""

import threading
from abc import ABC, abstractmethod
from functools import partial
from typing import Self

from provider.model.errors import ProviderError
from provider.sandbox.api import Api, ApiError
from provider.sandbox.controllers import deployments, machines
from provider.sandbox.controllers.cache import Cache, SharedLists, retried_later
from provider.sandbox.controllers.cloud import Cloud
from provider.sandbox.controllers.sets import SetController
from provider.sandbox.crds import GROUP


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


class Simulation(Loop):
    """Serves whichever version of Cluster API is installed under `group`, in one namespace or all.

    The three controllers share one cache, as the real ones do. So a Machine's phase says what the
    MachineSet controller knows of it.
    """

    def __init__(self, api: Api, namespace: str | None = None, *, group: str = GROUP, seed: int = 0) -> None:
        super().__init__()
        lists = SharedLists(api, namespace)
        self.cloud = Cloud(api, namespace, group, lists)
        self._group = group
        self._cache = Cache(api, namespace, lists)
        self._sets = SetController(self._cache, seed)

    @property
    def victims(self) -> list[str]:
        """The names of the Machines that a MachineSet itself chose to delete, in order."""
        return list(self._sets.victims)

    def freeze(self, *kinds: str) -> None:
        """Until `thaw`, the controllers see these kinds of Cluster API as they are now."""
        with self._lock:
            for kind in kinds:
                self._cache.freeze(f"{kind}.{self._group}")

    def thaw(self) -> None:
        with self._lock:
            self._cache.thaw()

    def _reconcile(self) -> bool:
        cache = self._cache
        cache.begin_step()
        for kind, reconcile in (
            ("MachineDeployment", partial(deployments.reconcile, cache)),
            ("MachineSet", self._sets.reconcile),
            ("Machine", partial(machines.reconcile, cache)),
        ):
            for target in cache.all(f"{kind}.{self._group}"):
                with retried_later():
                    reconcile(target)
        return self.cloud.step() or cache.changed
