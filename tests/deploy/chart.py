"""Runs Helm on the chart, and runs the chart's container as a local process."""

import base64
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import grpc
import yaml

from provider.sandbox import binaries
from provider.sandbox.api import Json
from provider.sandbox.client import Client
from provider.sandbox.process import LOOPBACK, Process, fetch, free_port
from tests.support.waiting import eventually
from tests.support.world import World

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy" / "chart"
NAME = "capi-provider"

Grant = tuple[str, str, str]
"""An API group, a resource and a verb."""


class HelmError(Exception):
    pass


def helm(*arguments: str | Path, values: Json | None = None, kubeconfig: str | Path = os.devnull) -> str:
    # HELM_KUBEAPISERVER and its like would override the kubeconfig.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HELM_")}
    command = [binaries.program("helm", "kubernetes-helm", "4.2.0"), *arguments, f"--kubeconfig={kubeconfig}"]
    if values is not None:
        command += ["--values", "-"]
    result = subprocess.run(command, input=json.dumps(values), env=environment, capture_output=True, text=True)
    if result.returncode:
        raise HelmError(result.stdout + result.stderr)
    return result.stdout


def render(values: Json | None = None, *flags: str, release: str = NAME, namespace: str = "tools") -> list[Json]:
    text = helm("template", release, CHART, "-n", namespace, *flags, values={"clusterName": "test"} | (values or {}))
    return [manifest for manifest in yaml.safe_load_all(text) if manifest]


def of_kind(manifests: Iterable[Json], *kinds: str) -> list[Json]:
    return [manifest for manifest in manifests if manifest["kind"] in kinds]


def one(manifests: Iterable[Json], kind: str) -> Json:
    (manifest,) = of_kind(manifests, kind)
    return manifest


def pod_spec(manifests: Iterable[Json]) -> Json:
    return one(manifests, "Deployment")["spec"]["template"]["spec"]


def container(manifests: Iterable[Json]) -> Json:
    (only,) = pod_spec(manifests)["containers"]
    return only


def grants(manifests: Iterable[Json]) -> set[Grant]:
    return {
        (group, resource, verb)
        for role in of_kind(manifests, "Role", "ClusterRole")
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def autoscaler_values(arrangement: str) -> Json:
    return yaml.safe_load((ROOT / "deploy" / "autoscaler" / f"{arrangement}.yaml").read_text())


class Mounts:
    """A container's volumes, in a local folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._paths: list[str] = []

    def add(self, path: str, secret: Json | None = None) -> None:
        self._paths.append(path)
        Path(self.local(path)).mkdir(parents=True)
        if secret:
            self.write(path, secret)

    def write(self, path: str, secret: Json) -> None:
        for key, value in secret["data"].items():
            Path(self.local(path), key).write_bytes(base64.b64decode(value))

    def local(self, text: str) -> str:
        """Moves a path, or a flag's value, into the folder if it is on a volume."""
        flag, equals, path = text.rpartition("=")
        return f"{flag}{equals}{self._folder}{path}" if path.startswith(tuple(self._paths)) else text


class NamedClient(Client):
    """Connects to loopback, but checks the server's certificate against the address in the cloud-config."""

    def __init__(self, address: str, config: Mapping[str, str], mounts: Mounts) -> None:
        super().__init__(address, deadline=60)
        if "cert" in config:
            self.close()
            files = (Path(mounts.local(config[key])).read_bytes() for key in ("cacert", "key", "cert"))
            options = [("grpc.default_authority", config["address"]), ("grpc.enable_http_proxy", 0)]
            self._channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(*files), options)


class Release:
    """The chart, installed by Helm in a test's namespace. There is no kubelet, so `start` stands in for one."""

    def __init__(self, world: World, folder: Path, values: Json) -> None:
        self._world = world
        self._folder = folder
        self.user = f"system:serviceaccount:{world.namespace}:{NAME}"
        self.notes = self.helm("install", NAME, CHART, values={"clusterName": world.build.cluster_name} | values)
        world.callback(self.helm, "uninstall", NAME, "--ignore-not-found")

    def helm(self, *arguments: str | Path, values: Json | None = None) -> str:
        return helm(*arguments, "-n", self._world.namespace, values=values, kubeconfig=self._world.plane.kubeconfig())

    def upgrade(self, *flags: str) -> None:
        self.helm("upgrade", NAME, CHART, "--reuse-values", *flags)

    def manifests(self) -> list[Json]:
        return [manifest for manifest in yaml.safe_load_all(self.helm("get", "manifest", NAME)) if manifest]

    def may(self, group: str, resource: str, verb: str, namespace: str | None = None) -> bool:
        scope = self._world.namespace if namespace is None else namespace
        attributes = {"group": group, "resource": resource, "verb": verb, "namespace": scope}
        review = {"spec": {"user": self.user, "resourceAttributes": attributes}}
        reply = self._world.api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
        return reply["status"]["allowed"]

    def used(self, user: str | None = None) -> set[Grant]:
        """What the API server's audit log shows was asked for, less discovery, which is open to all."""
        used = set()
        for verb, uri in self._world.plane.requests(user or self.user):
            root, *parts = uri.partition("?")[0].strip("/").split("/")
            group, parts = ("", parts[1:]) if root == "api" else (parts[0], parts[2:])
            if parts[:1] == ["namespaces"]:
                parts = parts[2:]
            if parts:
                used.add((group, "/".join([parts[0], *parts[2:]]), verb))
        return used

    def start(self, client_secret: str | None = None) -> Client:
        """Runs the container with its arguments, variables, volumes and identity; returns the autoscaler's end."""
        world = self._world
        pod = pod_spec([world.get("Deployment", NAME)])
        (spec,) = pod["containers"]
        self.mounts = Mounts(self._folder / "provider")
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        for mount in spec["volumeMounts"]:
            secret = volumes[mount["name"]].get("secret")
            self.mounts.add(mount["mountPath"], secret and world.get("Secret", secret["secretName"]))
        token = world.api.token(pod["serviceAccountName"], world.namespace)
        self.address, self.http_address = (f"{LOOPBACK}:{free_port()}" for _ in range(2))
        command = [
            *(sys.executable, "-m", "provider"),
            *map(self.mounts.local, spec["args"]),
            f"--kubeconfig={world.plane.kubeconfig(token=token)}",
            f"--address={self.address}",
            f"--http-address={self.http_address}",
        ]
        environment = {entry["name"]: entry["value"] for entry in spec["env"]} | {"TMPDIR": self.mounts.local("/tmp")}
        self.process = Process("the container", command, self._folder / "container.log", environment)
        world.callback(lambda: sys.stderr.write(self.process.output()))
        world.callback(self.process.kill)
        self.process.start()
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            url = f"http://{self.http_address}{spec[probe]['httpGet']['path']}"
            self.process.wait_until(lambda url=url: fetch(url)[0] == 200)
        return world.enter_context(self._autoscalers_client(client_secret))

    def wait_for_log(self, *words: str) -> None:
        def logged() -> bool:
            return any(all(word in line for word in words) for line in self.process.output().splitlines())

        eventually(logged, f"a log line with {words}")

    def _autoscalers_client(self, client_secret: str | None) -> Client:
        values, mounts = autoscaler_values("self-managed"), Mounts(self._folder / "autoscaler")
        for volume, source in values["extraVolumeSecrets"].items():
            name = client_secret if volume == "client" and client_secret else source["name"]
            mounts.add(source["mountPath"], self._world.get("Secret", name))
        config = yaml.safe_load(Path(mounts.local(values["extraArgs"]["cloud-config"])).read_text())
        return NamedClient(self.address, config, mounts)
