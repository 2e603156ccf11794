"""Runs Helm on the chart, and runs the chart's container as a local process."""

import base64
import json
import os
import subprocess
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

import grpc
import yaml

from provider.sandbox import binaries
from provider.sandbox.api import Json
from provider.sandbox.client import Client
from tests.deploy.containers import SERVER, Container, Mounts, Pod
from tests.support.builders import manifest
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
    text = _template(json.dumps({"clusterName": "test"} | (values or {})), release, CHART, "-n", namespace, *flags)
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


@cache
def _template(values: str, *arguments: str | Path) -> str:
    return helm("template", *arguments, values=json.loads(values))


def of_kind(manifests: Iterable[Json], *kinds: str) -> list[Json]:
    return [each for each in manifests if each["kind"] in kinds]


def one(manifests: Iterable[Json], kind: str) -> Json:
    (only,) = of_kind(manifests, kind)
    return only


def pod_spec(manifests: Iterable[Json]) -> Json:
    return one(manifests, "Deployment")["spec"]["template"]["spec"]


def server_spec(pod: Json) -> Json:
    (only,) = pod.get("initContainers", pod["containers"])
    return only


def container(manifests: Iterable[Json]) -> Json:
    return server_spec(pod_spec(manifests))


def one_pod(**autoscaler: object) -> Json:
    return {"autoscaler": {"enabled": True, "image": {"tag": "v1.36.1"}} | autoscaler}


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


def secret(world: World, name: str, files: Mapping[str, bytes]) -> Json:
    data = {key: base64.b64encode(content).decode() for key, content in files.items()}
    return manifest("v1", "Secret", name, world.namespace, {"data": data})


def kubeconfig_secret(world: World, name: str, token: str) -> Json:
    """Creates one as Cluster API does, with the CA embedded. Returns the chart's value for it."""
    kubeconfig = json.loads(world.plane.kubeconfig(token=token).read_text())
    cluster = kubeconfig["clusters"][0]["cluster"]
    authority = Path(cluster.pop("certificate-authority")).read_bytes()
    cluster["certificate-authority-data"] = base64.b64encode(authority).decode()
    world.create(secret(world, name, {"value": json.dumps(kubeconfig).encode()}))
    return {"secretName": name}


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
        return [each for each in yaml.safe_load_all(self.helm("get", "manifest", NAME)) if each]

    def may(self, group: str, resource: str, verb: str, namespace: str | None = None) -> bool:
        scope = self._world.namespace if namespace is None else namespace
        resource, _, part = resource.partition("/")
        attributes = {"group": group, "resource": resource, "subresource": part, "verb": verb, "namespace": scope}
        review = {"spec": {"user": self.user, "resourceAttributes": attributes}}
        reply = self._world.api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
        return reply["status"]["allowed"]

    def used(self, user: str | None = None) -> set[Grant]:
        """What the API server's audit log shows was asked for, less discovery, which is open to all."""
        used = set()
        for verb, uri in self._world.plane.requests(user or self.user):
            root, *parts = uri.partition("?")[0].strip("/").split("/")
            group, parts = ("", parts[1:]) if root == "api" else (parts[0], parts[2:])
            if parts[:1] == ["namespaces"] and len(parts) > 2:
                parts = parts[2:]
            if parts:
                used.add((group, "/".join([parts[0], *parts[2:]]), verb))
        return used

    def start_server(self) -> Container:
        """Returns when a kubelet would start the next container."""
        self.pod = Pod(self._world, pod_spec([self._world.get("Deployment", NAME)]))
        self.server = Container(self.pod, server_spec(self.pod.spec), SERVER)
        self.process, self.mounts = self.server.process, self.server.mounts
        self.address, self.http_address = self.server.addresses.get("grpc"), self.server.addresses["http"]
        self.server.wait_for("startup")
        return self.server

    def start(self, client_secret: str | None = None) -> Client:
        """Returns the autoscaler's end, once the server is ready."""
        self.start_server().wait_for("liveness", "readiness")
        if self.address:
            return self._world.enter_context(self._autoscalers_client(client_secret))
        address = yaml.safe_load((self.pod.volume("config") / "cloud-config.yaml").read_text())["address"]
        local = self.mounts.local(address.removeprefix("unix://"))
        return self._world.enter_context(Client(f"unix://{Path(local).resolve()}", deadline=60))

    def start_autoscaler(self, binary: Path) -> Container:
        (spec,) = self.pod.spec["containers"]
        autoscaler = Container(self.pod, spec, (binary,))
        autoscaler.wait_for("liveness", "readiness")
        return autoscaler

    def wait_for_log(self, *words: str) -> None:
        def logged() -> bool:
            return any(all(word in line for word in words) for line in self.process.output().splitlines())

        eventually(logged, f"a log line with {words}")

    def _autoscalers_client(self, client_secret: str | None) -> Client:
        values, mounts = autoscaler_values("self-managed"), Mounts(self._folder / "autoscaler")
        for volume, source in values["extraVolumeSecrets"].items():
            name = client_secret if volume == "client" and client_secret else source["name"]
            mounts.add(source["mountPath"], self.pod.volume(f"autoscaler-{volume}"))
            mounts.write(source["mountPath"], self._world.get("Secret", name))
        config = yaml.safe_load(Path(mounts.local(values["extraArgs"]["cloud-config"])).read_text())
        return NamedClient(self.address, config, mounts)
