"""Cluster API's real core controllers over the simulated cloud, with the knobs of `Simulation`."""

import base64
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import yaml

from provider.sandbox import crds
from provider.sandbox.api import Api, ApiError, Json, dig
from provider.sandbox.control_plane import ADMIN
from provider.sandbox.controllers.cache import Cache, retried_later
from provider.sandbox.controllers.cloud import Cloud
from provider.sandbox.controllers.simulation import Loop
from provider.sandbox.process import LOOPBACK, Process, fetch, free_port
from tests.support.builders import manifest
from tests.support.proxy import FaultProxy, Match, Rule
from tests.support.waiting import eventually
from tests.support.world import World

_CONTROL_PLANE = "SandboxControlPlane"
# The preflight checks run only against a control plane that has a version. The builders give groups this one.
_VERSION = {"version": "v1.34.3"}
_ADMITTED = ("machinedeployment", "machineset", "machine")
# The manager reconciles an object at most once a second, and polls for a deleted instance as rarely.
_QUIET_SECONDS = 3


def install(api: Api, folder: Path) -> None:
    """The real core CRDs from `folder`, and our minimal ones for the providers."""
    real = [yaml.load(file.read_text(), yaml.CSafeLoader) for file in sorted(folder.glob("*.yaml"))]
    crds.install_definitions(api, [*real, *crds.providers()])
    crds.install_kind(api, _CONTROL_PLANE, crds.CONTROL_PLANE)


class RealControllers(Loop):
    """The manager, with its webhooks, serves one namespace once it is `running`.

    It never waits for a step: `step` and `start` drive only the cloud. Its probes listen on loopback, but
    it has no flag for the webhooks' host, so that port is open on every interface while it runs.
    """

    def __init__(self, binary: Path, world: World) -> None:
        super().__init__()
        self.cloud = Cloud(world.api, world.namespace)
        self._world = world
        self._cache = Cache(world.api, world.namespace)
        self._proxy = FaultProxy(world.plane)
        self._silenced: list[Rule] = []
        self._webhook_port, self._health = free_port(), f"{LOOPBACK}:{free_port()}"
        files = world.plane.certificates
        command = [
            str(binary),
            f"--kubeconfig={self._proxy.kubeconfig(ADMIN)}",
            f"--namespace={world.namespace}",
            f"--health-addr={self._health}",
            "--diagnostics-address=0",
            f"--webhook-port={self._webhook_port}",
            f"--webhook-cert-dir={files.server_cert.parent}",
            f"--webhook-cert-name={files.server_cert.name}",
            f"--webhook-key-name={files.server_key.name}",
            "--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields",
        ]
        self.process = Process("Cluster API's manager", command, world.plane.folder / f"{world.namespace}-capi.log")

    def running(self, stack: ExitStack) -> Self:
        """Starts the manager, which runs until `stack` closes."""
        stack.enter_context(self._proxy)
        stack.callback(self.process.kill)
        self.process.start()
        self.process.wait_until(lambda: fetch(f"http://{self._health}/readyz")[0] == 200)
        for kind, prefix in (("Validating", "validate"), ("Mutating", "mutate")):
            stack.callback(self._world.api.delete, self._world.api.create(self._webhooks(kind, prefix)))
        eventually(self._defaults_replicas, "the webhooks take effect", ignoring=(ApiError,))
        return self

    @property
    def victims(self) -> list[str]:
        """The Machines that the manager deleted; unlike in `Simulation`, those of a deleted set too."""
        deleted = [each for each in self._proxy.seen(Match("DELETE", "/machines/")) if each.status in (200, 202)]
        return list(dict.fromkeys(each.path.rpartition("/")[2] for each in deleted))

    def freeze(self, *kinds: str) -> None:
        self._silenced += [self._proxy.silence_watches(f"/{kind.lower()}s$") for kind in kinds]

    def thaw(self) -> None:
        while self._silenced:
            self._silenced.pop().release()

    def settle(self) -> None:
        """Steps until nothing has changed for a while. That proves no rest: prefer to wait for a state."""
        seen: list[str] = []
        since = time.monotonic()

        def quiet() -> bool:
            nonlocal seen, since
            changed = self.step()
            kinds = ("Cluster", "MachineDeployment", "MachineSet", "Machine")
            now = [each["metadata"]["resourceVersion"] for kind in kinds for each in self._world.all(kind)]
            if changed or now != seen:
                seen, since = now, time.monotonic()
            time.sleep(0.1)
            return time.monotonic() - since > _QUIET_SECONDS

        eventually(quiet, "the real controllers come to rest", timeout=180)

    def _reconcile(self) -> bool:
        self._cache.begin_step()
        for cluster in self._cache.all("Cluster"):
            with retried_later():
                self._provision(cluster)
        return self.cloud.step() or self._cache.changed

    def _provision(self, cluster: Json) -> None:
        """Does the providers' part for a Cluster, whose workload cluster is the same API server."""
        cache, plane = self._cache, self._world.plane
        name, namespace = cluster["metadata"]["name"], self._world.namespace
        endpoint = {"host": LOOPBACK, "port": int(plane.url.rpartition(":")[2])}
        if not cache.get("Secret", f"{name}-kubeconfig", namespace):
            body = {"stringData": {"value": self._workload_kubeconfig()}}
            labels = {f"{crds.GROUP}/cluster-name": name}
            cache.create(manifest("v1", "Secret", f"{name}-kubeconfig", namespace, body, labels=labels))
        if not dig(cluster, "spec", "controlPlaneRef"):
            stand_in = manifest(f"{crds.CONTROL_PLANE}/v1beta1", _CONTROL_PLANE, name, namespace, {"spec": _VERSION})
            cache.api.patch_status(cache.api.apply(stand_in), _VERSION)
            cache.patch(cluster, {"spec": {"controlPlaneRef": self._world.build.reference(stand_in)}})
        cache.patch(cluster, {"spec": {"controlPlaneEndpoint": endpoint}})
        # A control plane that has no Machines must say so, or Nodes are neither drained nor deleted.
        managed = {"ready": True, "initialized": True, "externalManagedControlPlane": True}
        for field, status in (("infrastructureRef", {"ready": True}), ("controlPlaneRef", managed)):
            if target := cache.follow(cluster, cluster["spec"].get(field)):
                cache.patch_status(target, status)

    def _workload_kubeconfig(self) -> str:
        plane = self._world.plane
        config = yaml.safe_load(plane.kubeconfig().read_text())
        config["clusters"][0]["cluster"] = {
            "server": plane.url,
            "certificate-authority-data": self._authority(),
        }
        return yaml.safe_dump(config)

    def _authority(self) -> str:
        return base64.b64encode(self._world.plane.certificates.ca.read_bytes()).decode()

    def _webhooks(self, kind: str, prefix: str) -> Json:
        namespace = self._world.namespace
        rule = {"apiGroups": [crds.GROUP], "apiVersions": ["v1beta2"], "operations": ["CREATE", "UPDATE"]}
        base = f"https://{LOOPBACK}:{self._webhook_port}/{prefix}-cluster-x-k8s-io-v1beta2"
        webhooks = [
            {
                "name": f"{prefix}.{name}.{crds.GROUP}",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
                "rules": [rule | {"resources": [f"{name}s"]}],
                "clientConfig": {"url": f"{base}-{name}", "caBundle": self._authority()},
            }
            for name in _ADMITTED
        ]
        api_version = "admissionregistration.k8s.io/v1"
        return manifest(api_version, f"{kind}WebhookConfiguration", namespace, None, {"webhooks": webhooks})

    def _defaults_replicas(self) -> bool:
        world = self._world
        path = world.api.path("MachineDeployment", world.namespace) + "?dryRun=All"
        return "replicas" in world.api.request("POST", path, world.build.machine_deployment(replicas=None))["spec"]
