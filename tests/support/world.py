"""One test's share of a control plane: a namespace, and all the Nodes."""

import secrets
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import urllib3

from provider.sandbox.api import Json
from provider.sandbox.certificates import Certificates
from provider.sandbox.control_plane import PROVIDER, ControlPlane
from provider.sandbox.crds import BOOTSTRAP, GROUP, INFRASTRUCTURE
from provider.sandbox.server import Server
from tests.support.builders import Builder, manifest
from tests.support.proxy import FaultProxy


class World(ExitStack):
    """A context manager. What is entered into it stops before the objects are removed."""

    def __init__(self, plane: ControlPlane, group: str = GROUP) -> None:
        super().__init__()
        self.plane = plane
        self.api = plane.api
        self.namespace = f"test-{secrets.token_hex(4)}"
        version = self.api.api_version(f"Machine.{group}").partition("/")[2]
        self.build = Builder(self.namespace, version, group=group)
        self.servers: list[Server] = []
        self.api.create(manifest("v1", "Namespace", self.namespace, None))
        self.callback(self._remove_objects)

    def create(self, *manifests: Json | Iterable[Json]) -> list[Json]:
        flat = [each for item in manifests for each in ([item] if isinstance(item, dict) else item)]
        return [self.api.create(each) for each in flat]

    def get(self, kind: str, name: str) -> Json:
        return self.api.get(self._qualified(kind), name, self.namespace)

    def all(self, kind: str, labels: str = "") -> list[Json]:
        return self.api.list(self._qualified(kind), self.namespace, labels)

    def names(self, kind: str) -> list[str]:
        return [each["metadata"]["name"] for each in self.all(kind)]

    def patch(self, kind: str, name: str, changes: Json) -> Json:
        return self.api.patch(self.get(kind, name), changes)

    def annotate(self, kind: str, name: str, annotations: Mapping[str, str | None]) -> Json:
        return self.patch(kind, name, {"metadata": {"annotations": dict(annotations)}})

    def delete(self, kind: str, name: str) -> None:
        self.api.delete(self.get(kind, name))

    def replicas(self, name: str = "workers", kind: str = "MachineDeployment") -> int:
        return self.get(kind, name)["spec"]["replicas"]

    def scale(self, replicas: int, name: str = "workers", kind: str = "MachineDeployment") -> None:
        self.patch(kind, name, {"spec": {"replicas": replicas}})

    def machines(self, deployment: str = "workers") -> list[Json]:
        """In the order of their names."""
        return self.all("Machine", f"{self.build.group}/deployment-name={deployment}")

    def proxy(self) -> FaultProxy:
        return self.enter_context(FaultProxy(self.plane))

    def serve(
        self,
        *flags: str,
        proxy: FaultProxy | None = None,
        kubeconfig: Path | None = None,
        certificates: Certificates | None = None,
        env: Mapping[str, str] | None = None,
        discovery: Sequence[str] | None = None,
        wait: bool = True,
    ) -> Server:
        """Starts the real server. It sees only this namespace, unless `discovery` gives other specs."""
        specs = [f"clusterapi:namespace={self.namespace}"] if discovery is None else discovery
        server = Server(
            kubeconfig or (proxy.kubeconfig() if proxy else self.plane.kubeconfig(PROVIDER)),
            self.plane.folder,
            certificates=certificates,
            flags=[*(f"--node-group-auto-discovery={spec}" for spec in specs), *flags],
            env=env,
        )
        self.servers.append(server)
        self.callback(server.close)
        server.start(wait=wait)
        return server

    def _qualified(self, kind: str) -> str:
        is_core = kind in ("Cluster", "Machine", "MachineSet", "MachineDeployment", "MachinePool")
        return f"{kind}.{self.build.group}" if is_core else kind

    def _remove_objects(self) -> None:
        """No controller manager empties a deleted namespace. One request to etcd does, whatever the finalizers."""
        kinds = {kind for kind in self.api.created_kinds if GROUP in kind or self.build.group in kind}
        created_by_others = map(self._qualified, ("MachineSet", "Machine", f"AWSMachine.{INFRASTRUCTURE}"))
        kinds |= {*created_by_others, f"KubeadmConfig.{BOOTSTRAP}"}
        folders = ["minions", f"pods/{self.namespace}", *map(self._etcd_folder, filter(self.api.serves, kinds))]
        # A range ends before its last key, and "0" is the character after "/".
        ranges = [{"key": _etcd_key(f"{each}/"), "range_end": _etcd_key(f"{each}0")} for each in folders]
        deletes = {"success": [{"requestDeleteRange": each} for each in ranges]}
        reply = urllib3.request("POST", f"{self.plane.etcd_url}/v3/kv/txn", json=deletes)
        assert reply.status == 200, reply.data

    def _etcd_folder(self, kind: str) -> str:
        """`/apis/GROUP/VERSION/namespaces/NAME/PLURAL` is kept under `GROUP/PLURAL/NAME`."""
        _, _, group, _, *scope, plural = self.api.path(kind, self.namespace).split("/")
        return "/".join([group, plural, *scope[1:]])


def _etcd_key(path: str) -> str:
    return b64encode(f"/registry/{path}".encode()).decode()
