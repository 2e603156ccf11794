"""AzureASOManagedMachinePool: an AKS node pool written as Azure Service Operator's own resource."""

from typing import cast

from provider.catalogues.azure import CATALOGUE
from provider.clouds.aks import Network, Pool, describe_pool, label_cluster, place_pool, set_spot
from provider.clouds.azure import FAILURES
from provider.clouds.contract import Cloud, Inputs, PoolCopy, Spec, Variants
from provider.clouds.services import note_own_autoscaler
from provider.kube.objects import Fields, Identity
from provider.model.findings import ignored_setting
from provider.model.labels import parse_taint
from provider.model.machine import Launch, Sourced
from provider.model.quantity import NVIDIA_GPU


class _EmbeddedSpec(Pool, frozen=True):
    """The spec of a ManagedClustersAgentPool or of a ManagedCluster."""

    azure_name: str = ""
    vm_size: str = ""
    node_taints: tuple[str, ...] = ()
    gpu_instance_profile: str = ""
    enable_auto_scaling: bool = False
    pod_subnet_reference: Fields | None = None
    location: str = ""
    node_resource_group: str = ""
    owner: Identity = Identity()
    kubernetes_version: str = ""
    network_profile: Network = Network()


class _Embedded(Fields, frozen=True):
    kind: str = ""
    metadata: Identity = Identity()
    spec: _EmbeddedSpec = _EmbeddedSpec()


class _Embedding(Fields, frozen=True):
    resources: tuple[_Embedded, ...] = ()

    def find(self, kind: str) -> tuple[_Embedded, str]:
        """The first resource of this kind, or else an empty one, and the path of its spec."""
        found = ((each, f"resources[{n}].spec.") for n, each in enumerate(self.resources) if each.kind == kind)
        return next(found, (_Embedded(), "resources[]."))


def _describe(inputs: Inputs) -> Launch:
    agent_pool, path = inputs.template.spec(_Embedding).find("ManagedClustersAgentPool")
    found = inputs.cluster_object("AzureASOManagedControlPlane")
    managed_cluster, cluster_path = (found.spec(_Embedding) if found else _Embedding()).find("ManagedCluster")
    pool, cluster = agent_pool.spec, managed_cluster.spec

    def source(field: str) -> str:
        return inputs.template.source(path + field)

    if pool.enable_auto_scaling:
        note_own_autoscaler(inputs, f"{path}enableAutoScaling", "set it to false")
    region = None
    if found and cluster.location:
        region = Sourced(cluster.location.lower(), found.source(f"{cluster_path}location"))
    network = cluster.network_profile if pool.pod_subnet_reference is None else Network()
    launch = describe_pool(
        inputs,
        pool,
        source,
        name=Sourced(pool.azure_name, source("azureName")),
        size=Sourced(pool.vm_size, source("vmSize")),
        region=region,
        default_pods=network.default_pods,
        version=inputs.group.template.version or cluster.kubernetes_version,
    )
    if found:
        generated = (cluster.owner.name, cluster.azure_name or managed_cluster.metadata.name, cluster.location)
        group_source = found.source(f"{cluster_path}nodeResourceGroup")
        label_cluster(launch.hardware, cluster.node_resource_group, generated, group_source)
    if pool.gpu_instance_profile:  # the GPUs are partitioned, and the device plugin's settings name the slices
        launch.hardware.advertised.pop(NVIDIA_GPU, None)
    for text in pool.node_taints:
        try:
            launch.taints += (Sourced(parse_taint(text), source("nodeTaints")),)
        except ValueError as failure:
            inputs.findings.append(ignored_setting(source("nodeTaints"), failure))
    return launch


def _agent_pool(spec: Spec) -> Spec:
    match spec.get("resources"):
        case [{"kind": "ManagedClustersAgentPool", "spec": dict()} as pool]:
            return cast(Spec, pool)
    raise ValueError("its resources must be one ManagedClustersAgentPool alone, since copies of others would clash")


def _place_pool(spec: Spec, copy: PoolCopy) -> None:
    pool = _agent_pool(spec)
    pool.setdefault("metadata", {})["name"] = copy.name
    place_pool(pool["spec"], copy, "azureName")


CLOUD = Cloud(
    _describe,
    catalogue=CATALOGUE,
    variants=Variants(
        lambda spec, name: _agent_pool(spec)["spec"].update(vmSize=name),
        lambda spec, spot: set_spot(_agent_pool(spec)["spec"], spot),
        place_pool=_place_pool,
    ),
    failures=FAILURES,
)
