"""The real kube-scheduler and workload controllers, with a stand-in for the kubelets."""

from contextlib import ExitStack
from typing import Self

from provider.sandbox import binaries
from provider.sandbox.api import dig
from provider.sandbox.controllers.cache import retried_later
from provider.sandbox.controllers.simulation import Loop
from provider.sandbox.process import Process
from tests.support.world import World

_RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


class RealWorkloads(Loop):
    """A pod runs as soon as it is scheduled, and is gone as soon as it is evicted. Neither program opens a port."""

    def __init__(self, world: World) -> None:
        super().__init__()
        self._world = world
        plane, folder = world.plane, binaries.control_plane()[1].parent
        common = [f"--kubeconfig={plane.kubeconfig()}", "--leader-elect=false", "--secure-port=0"]
        flags = {"kube-scheduler": [], "kube-controller-manager": ["--controllers=deployment,replicaset,disruption"]}
        self._processes = [
            Process(name, [folder / name, *common, *own], plane.folder / f"{world.namespace}-{name}.log")
            for name, own in flags.items()
        ]

    def running(self, stack: ExitStack) -> Self:
        for process in self._processes:
            stack.callback(process.kill)
            process.start()
        stack.callback(self.stop)
        self.start(0.5)
        return self

    def _reconcile(self) -> bool:
        api = self._world.api
        for pod in self._world.all("Pod"):
            with retried_later():
                if dig(pod, "metadata", "deletionTimestamp"):
                    api.delete(pod)
                elif dig(pod, "spec", "nodeName") and dig(pod, "status", "phase") != "Running":
                    api.patch_status(pod, _RUNNING)
        return False
