"""From manifests to the template on the wire: in this process, or through a server that a test module shares."""

from dataclasses import dataclass

import grpc

from provider.fleet.node_group import NodeGroup
from provider.fleet.settings import Selector, Settings
from provider.kube.api import Api
from provider.kube.client import Client
from provider.kube.manifests import read_record
from provider.kube.objects import without_nulls
from provider.model.machine import plain
from provider.model.quantity import format_amounts, parse_amounts
from provider.rpc import wire
from provider.sandbox.crds import INFRASTRUCTURE
from provider.sandbox.server import Server
from provider.sources.snapshot import LiveSource, take_snapshot
from tests.support.builders import Builder, manifest, merged
from tests.support.waiting import eventually
from tests.support.world import World

CAPACITY = "capacity.cluster-autoscaler.kubernetes.io/"
OURS = "capi-provider.cluster.x-k8s.io/"
ZONE, OLD_ZONE = "topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
TYPE = "node.kubernetes.io/instance-type"
ARCH, OS = "kubernetes.io/arch", "kubernetes.io/os"
POD_SUBNET = {"sigs.k8s.io/cluster-api-provider-aws/association": "secondary"}
SIZED = {CAPACITY + "cpu": "4", CAPACITY + "memory": "16Gi"}
MIB, GIB = 2**20, 2**30
BUILD = Builder()


@dataclass
class Prediction:
    """All but `group` is checked on the wire. `labels` is None where the server has no template."""

    group: NodeGroup
    bounds: tuple[int, int]
    labels: dict[str, str] | None = None
    taints: list[str] | None = None
    capacity: dict[str, int] | None = None
    allocatable: dict[str, int] | None = None

    @property
    def codes(self) -> set[str]:
        return {finding.code for finding in self.group.findings}

    def message(self, code: str) -> str:
        return "\n".join(finding.message for finding in self.group.findings if finding.code == code)

    def withheld(self, resource: str) -> int:
        return self.capacity[resource] - self.allocatable[resource]


class Predictor:
    """Waits until the server agrees with a fresh list of the same objects, so absence can be asserted too."""

    def __init__(self, world: World, server: Server) -> None:
        self.world = world
        self.server = server
        self._api = Api(Client(str(world.plane.kubeconfig())))

    def __call__(self, *manifests, name: str = "workers", kind: str = "MachineDeployment") -> Prediction:
        self.world.create(*manifests)
        group_id = self.world.build.id(name, kind)
        return eventually(lambda: self._agreed(group_id), timeout=30, ignoring=(grpc.RpcError,))

    def _agreed(self, group_id: str) -> Prediction:
        settings = Settings(selectors=[Selector(self.world.namespace)])
        group = take_snapshot(LiveSource(self._api, self._api), settings).fleet.groups[group_id]
        client, template = self.server.client, group.template
        client.refresh()
        bounds = (group.min_size, group.max_size)
        listed = {each.id: (each.minSize, each.maxSize) for each in client.node_groups()}.get(group_id)
        assert listed == (bounds if template.has_size or group.target or group.instances else None)
        try:
            node = client.template_node_info(group_id)
        except grpc.RpcError as failure:
            if template.has_size or failure.code() != grpc.StatusCode.UNIMPLEMENTED:
                raise
            return Prediction(group, bounds)
        return _checked(group, node)


class MemoryWorld:
    """Holds objects as `World` does, for tests in which no server has to watch or write."""

    def __init__(self) -> None:
        self.build = Builder()
        self._objects = {}

    def create(self, *manifests):
        flat = [each for item in manifests for each in ([item] if isinstance(item, dict) else item)]
        for each in flat:
            kind, name = each["kind"], each["metadata"]["name"]
            self._objects[kind, name] = without_nulls(merged(each, {"metadata": {"uid": f"{kind}-{name}"}}))
        return [self.get(each["kind"], each["metadata"]["name"]) for each in flat]

    def get(self, kind, name):
        return self._objects[kind, name]

    def patch(self, kind, name, changes):
        self.create(merged(self.get(kind, name), changes))

    def delete(self, kind, name):
        del self._objects[kind, name]

    def records(self, kind, namespace):
        own = self.build.namespace if kind.namespaced else ""
        return [read_record(kind, own, each) for each in self._objects.values() if each["kind"] == kind.name]

    def predict(self, *manifests, name: str = "workers", kind: str = "MachineDeployment") -> Prediction:
        self.create(*manifests)
        group = take_snapshot(self, Settings()).fleet.groups[self.build.id(name, kind)]
        if not group.template.has_size:
            return Prediction(group, (group.min_size, group.max_size))
        return _checked(group, wire.template_node(group.template))


def prediction(*manifests, name: str = "workers", kind: str = "MachineDeployment") -> Prediction:
    """What the server would make of these objects, worked out in this process."""
    return MemoryWorld().predict(*manifests, name=name, kind=kind)


def _checked(group: NodeGroup, node) -> Prediction:
    template, bounds = group.template, (group.min_size, group.max_size)
    capacity, allocatable = (
        {name: quantity.string for name, quantity in amounts.items()}
        for amounts in (node.status.capacity, node.status.allocatable)
    )
    taints = [f"{t.key}={t.value}:{t.effect}".replace("=:", ":") for t in node.spec.taints]
    assert dict(node.metadata.labels) == plain(template.labels)
    assert (capacity, allocatable) == (format_amounts(template.capacity), format_amounts(template.allocatable))
    assert taints == [str(taint) for taint, _ in template.taints]
    labels = dict(node.metadata.labels)
    return Prediction(group, bounds, labels, taints, parse_amounts(capacity), parse_amounts(allocatable))


def aws(build, inner=None, *, subnets=None, cluster=None, template=None, bootstrap=None, **group):
    """One AWS group, `workers`. `inner` is the machine template's spec."""
    network = {} if subnets is None else {"spec": {"network": {"subnets": subnets}}}
    inner = dict(inner or {})
    machine = build.aws_machine_template("workers", inner.pop("instanceType", "m6i.xlarge"), inner, **(template or {}))
    infrastructure = cluster or build.aws_cluster(**network)
    is_eks = infrastructure["kind"] == "AWSManagedControlPlane"
    bootstrap = bootstrap or build.kubeadm_config_template()
    return [
        build.cluster(control_plane=infrastructure) if is_eks else build.cluster(),
        infrastructure,
        machine,
        bootstrap,
        build.machine_deployment(bootstrap=bootstrap, **group),
    ]


def other_cloud(build, prefix, inner, *, cluster=None, status=None, zone=None, **group):
    """One group, `workers`, of the provider whose kinds start with `prefix`."""
    version = f"{INFRASTRUCTURE}/v1beta1"
    infrastructure = manifest(version, f"{prefix}Cluster", "test", build.namespace, cluster)
    machine = build.template(version, f"{prefix}MachineTemplate", "workers", inner, status=status)
    return [
        build.cluster(infrastructure),
        *([infrastructure] if cluster else []),
        machine,
        build.kubeadm_config_template(),
        build.machine_deployment(infrastructure=machine, zone=zone, **group),
    ]
