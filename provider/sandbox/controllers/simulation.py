"""Cluster API's core controllers and the cloud, put together."""

from functools import partial

from provider.sandbox.api import Api
from provider.sandbox.controllers import deployments, machines
from provider.sandbox.controllers.cache import Cache, Lists, retried_later
from provider.sandbox.controllers.cloud import Cloud
from provider.sandbox.controllers.loop import Loop
from provider.sandbox.controllers.sets import SetController
from provider.sandbox.crds import GROUP


class Simulation(Loop):
    """Serves whichever version of Cluster API is installed under `group`, in one namespace or all.

    The three controllers share one cache, as the real ones do. So a Machine's phase says what the
    MachineSet controller knows of it.
    """

    def __init__(self, api: Api, namespace: str | None = None, *, group: str = GROUP, seed: int = 0) -> None:
        super().__init__()
        lists = Lists(api, namespace)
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
