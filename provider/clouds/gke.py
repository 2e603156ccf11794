"""GCPManagedMachinePool, a GKE node pool, and what GKE does to its nodes."""

import math
import re

from msgspec import field

from provider.capi.resources import Resource
from provider.catalogues.gcp import CATALOGUE, TPU
from provider.clouds import gcp
from provider.clouds.contract import Cloud, Inputs, PoolCopy, Spec, Variants, drop_fields, set_root_volume
from provider.clouds.services import (
    UNBOUNDED,
    add_default_labels,
    add_labels,
    add_service_taint,
    by_bands,
    memory_by_bands,
    note_own_autoscaler,
    note_unread_failure_domains,
)
from provider.kube.objects import Fields
from provider.model.findings import Code, warning
from provider.model.labels import ARCH, OS, Taint
from provider.model.machine import Hardware, KubeletSettings, Launch, MemoryOverhead, Placement, Sourced
from provider.model.quantity import CPU, DISK, GIB, MEMORY, MIB, NVIDIA_GPU

_GKE = "GKE's reservation"
_PREFIX = "cloud.google.com/"
_POOL = f"{_PREFIX}gke-nodepool"
_DEFAULT_TYPE = Sourced("e2-medium", "GKE's default type")
_DEFAULT_DISK_GIB = 100
_NAME_LENGTH = 39
_CPU_BANDS = ((1000, 600), (1000, 100), (2000, 50), (UNBOUNDED, 25))
_SHARED_CORE = re.compile(r"e2-(custom-)?(micro|small|medium)\b")
_WORKLOAD_IDENTITY_LABELS = ("iam.gke.io/gke-metadata-server-enabled", f"{_PREFIX}gke-netd-ready")
# GKE's system DaemonSets select these, and which of them a node has follows from the cluster's add-ons.
_ADD_ON_LABELS = (
    *_WORKLOAD_IDENTITY_LABELS,
    "addon.gke.io/node-local-dns-ds-ready",
    "node.kubernetes.io/kube-proxy-ds-ready",
    "node.kubernetes.io/masq-agent-ds-ready",
    "projectcalico.org/ds-ready",
)
_DEFAULT_DISK_TYPES = {
    "pd-balanced": re.compile(r"e2|n1|n2d?|t2[ad]|c[23]d?|m[123]|[ag]2"),
    "hyperdisk-balanced": re.compile(r"[a-z]4[a-z]?"),
}
_GPU_MODELS = {
    "a2-highgpu": "nvidia-tesla-a100",
    "a2-megagpu": "nvidia-tesla-a100",
    "a2-ultragpu": "nvidia-a100-80gb",
    "a3-highgpu": "nvidia-h100-80gb",
    "a3-edgegpu": "nvidia-h100-80gb",
    "a3-megagpu": "nvidia-h100-mega-80gb",
    "a3-ultragpu": "nvidia-h200-141gb",
    "a4-highgpu": "nvidia-b200",
    "a4x-highgpu": "nvidia-gb200",
    "g2-": "nvidia-l4",
    "g4-": "nvidia-rtx-pro-6000",
}


class _Scaling(Fields, frozen=True):
    enable_autoscaling: bool = True


class _Security(Fields, frozen=True):
    sandbox_type: str = ""


class _Spec(Fields, frozen=True):
    node_pool_name: str = ""
    instance_type: str = ""
    machine_type: str = ""
    node_locations: tuple[str, ...] = ()
    kubernetes_labels: dict[str, str] = {}
    kubernetes_taints: tuple[Taint, ...] = ()
    max_pods_per_node: int = 0
    disk: int = field(default=0, name="diskSizeGB")
    disk_size_gb: int = 0
    disk_type: str = ""
    image_type: str = ""
    spot: bool = False
    preemptible: bool = False
    scaling: _Scaling = _Scaling()
    node_security: _Security = _Security()


class _WorkloadIdentity(Fields, frozen=True):
    workload_pool: str = ""


class _ClusterSecurity(Fields, frozen=True):
    workload_identity_config: _WorkloadIdentity = _WorkloadIdentity()


class _ControlPlane(Fields, frozen=True):
    location: str = ""
    cluster_security: _ClusterSecurity = _ClusterSecurity()


def _describe(inputs: Inputs) -> Launch:
    source, spec = inputs.template.source, inputs.template.spec(_Spec)
    if spec.scaling.enable_autoscaling:
        note_own_autoscaler(inputs, "scaling.enableAutoscaling", "it is on by default, so set it to false")
    names = Sourced(spec.instance_type, source("instanceType")), Sourced(spec.machine_type, source("machineType"))
    name = next((each for each in names if each.value), _DEFAULT_TYPE)
    hardware = gcp.describe_type(inputs, name)
    hardware.spot = spec.spot or spec.preemptible
    # Of these three sizes, the last one that is set wins.
    set_root_volume(hardware, _DEFAULT_DISK_GIB, "GKE's default disk size")
    set_root_volume(hardware, spec.disk_size_gb, source("diskSizeGb"))
    set_root_volume(hardware, spec.disk, source("diskSizeGB"))
    add_labels(hardware, spec.kubernetes_labels, source("kubernetesLabels"))
    add_labels(hardware, {_POOL: spec.node_pool_name or inputs.template.name}, source("nodePoolName"))
    for market, chosen in (("spot", spec.spot), ("preemptible", spec.preemptible)):
        if chosen:
            add_labels(hardware, {f"{_PREFIX}gke-{market}": "true"}, source(market))

    control_plane = inputs.cluster_object("GCPManagedControlPlane")
    _add_own_labels(inputs, spec, hardware, name, control_plane)
    # The kernel's 64 MiB of DMA buffers exist only on a machine with more than 3 GiB.
    small = MEMORY in hardware.advertised and hardware.advertised[MEMORY].value <= 3 * GIB
    hardware.memory_overhead = MemoryOverhead(0.0175, (64 if small else 128) * MIB)

    kubelet = _kubelet(hardware, name.value)
    _set_filesystem(kubelet, spec.image_type.upper())
    if spec.max_pods_per_node > 0:
        kubelet.max_pods = Sourced(spec.max_pods_per_node, source("maxPodsPerNode"))
    _mark_special_hardware(hardware, kubelet, name)
    if spec.image_type.upper().startswith("WINDOWS"):
        add_labels(hardware, {OS: "windows"}, source("imageType"))
        kubelet.taints.append(Sourced(Taint("node.kubernetes.io/os", "windows", "NoSchedule"), source("imageType")))
    if spec.node_security.sandbox_type == "GVISOR":
        add_service_taint(hardware, kubelet, "sandbox.gke.io/runtime", "gvisor", source("nodeSecurity.sandboxType"))
    taints = tuple(Sourced(taint, source("kubernetesTaints")) for taint in spec.kubernetes_taints)
    return Launch(_place(inputs, spec, control_plane), hardware, taints, kubelet=kubelet, has_machines=False)


def _add_own_labels(
    inputs: Inputs, spec: _Spec, hardware: Hardware, name: Sourced[str], control_plane: Resource | None
) -> None:
    source = inputs.template.source
    family = name.value.partition("-")[0].replace("custom", "n1")
    add_labels(hardware, {f"{_PREFIX}machine-family": family}, name.source)
    market = "spot" if spec.spot else "preemptible" if spec.preemptible else "standard"
    add_labels(hardware, {f"{_PREFIX}gke-provisioning": market}, source("preemptible" if spec.preemptible else "spot"))
    defaults = {"gke-os-distribution": "cos", "gke-container-runtime": "containerd"}
    if disk := next((disk for disk, families in _DEFAULT_DISK_TYPES.items() if families.fullmatch(family)), ""):
        defaults["gke-boot-disk"] = disk
    add_default_labels(hardware, {_PREFIX + key: value for key, value in defaults.items()}, "GKE's default")
    if spec.disk_type:
        add_labels(hardware, {f"{_PREFIX}gke-boot-disk": spec.disk_type}, source("diskType"))
    if distribution := spec.image_type.lower().removesuffix("_containerd"):
        add_labels(hardware, {f"{_PREFIX}gke-os-distribution": distribution}, source("imageType"))
    if distribution.startswith("windows"):
        return
    hardware.cluster_label_keys = _ADD_ON_LABELS
    if control_plane and control_plane.spec(_ControlPlane).cluster_security.workload_identity_config.workload_pool:
        field_source = control_plane.source("clusterSecurity.workloadIdentityConfig")
        add_default_labels(hardware, dict.fromkeys(_WORKLOAD_IDENTITY_LABELS, "true"), field_source)


def _set_filesystem(kubelet: KubeletSettings, image: str) -> None:
    """Container-Optimized OS has two root partitions of 2 GiB, and its Arm build takes 64 MiB more."""
    if image.startswith("UBUNTU"):
        kubelet.filesystem_share, kubelet.filesystem_fixed = 0.969, 1280 * MIB
    elif not image.startswith("WINDOWS"):
        kubelet.filesystem_share, kubelet.filesystem_fixed = 1 - 0.015635, 4416 * MIB


def _place(inputs: Inputs, spec: _Spec, control_plane: Resource | None) -> Placement:
    """The control plane's location is a region or a zone. If it is a zone, a pool that names no zone runs there."""
    zones, source = spec.node_locations, inputs.template.source("nodeLocations")
    if not zones:
        note_unread_failure_domains(inputs, source)
    region: Sourced[str] | None
    if control_plane and (location := control_plane.spec(_ControlPlane).location):
        region = Sourced("-".join(location.split("-")[:2]), control_plane.source("location"))
        if not zones and location != region.value:
            zones, source = (location,), region.source
    else:
        region = gcp.region_of(inputs.cluster_object("GCPManagedCluster"))
    if len(set(zones)) > 1 or (control_plane and not zones):
        message = (
            "it spreads over several zones, so no pod that needs a zone wakes it. CAPG also rounds replicas down to a "
            "multiple of the zones: one more may add no node, and one fewer may remove a node in every zone. "
            f"Use one pool per zone, by {source}"
        )
        inputs.findings.append(warning(Code.NO_SINGLE_ZONE, message, source))
    placement = gcp.place(inputs, region, zones, source)
    placement.varying_keys = (_POOL,)
    return placement


def _mark_special_hardware(hardware: Hardware, kubelet: KubeletSettings, name: Sourced[str]) -> None:
    if (arch := hardware.labels.get(ARCH)) and arch.value == "arm64":
        add_service_taint(hardware, kubelet, ARCH, *arch)
    # GKE omits a GPU's taint in a cluster that has only GPU pools. Pods that ask for a GPU tolerate it either way.
    for resource in sorted(hardware.advertised.keys() & {NVIDIA_GPU, TPU}):
        kubelet.taints.append(Sourced(Taint(resource, "present", "NoSchedule"), name.source))
    for prefix, model in _GPU_MODELS.items():
        if name.value.startswith(prefix):
            add_labels(hardware, {f"{_PREFIX}gke-accelerator": model}, name.source)


def _kubelet(hardware: Hardware, name: str) -> KubeletSettings:
    """The reservations before 1.37. A newer pool reserves less, but no field tells it from an upgraded one."""
    kubelet = KubeletSettings(eviction={MEMORY: Sourced(100 * MIB, _GKE), DISK: Sourced(0.1, _GKE)})
    disk = hardware.advertised[DISK].value
    reserved = {DISK: math.ceil(min(disk // 2, 6 * GIB + disk * 35 // 100, 100 * GIB) / GIB) * GIB}
    if cpu := hardware.advertised.get(CPU):
        reserved[CPU] = 1060 if _SHARED_CORE.match(name) else by_bands(cpu.value, _CPU_BANDS)
    if memory := hardware.advertised.get(MEMORY):
        reserved[MEMORY] = 255 * MIB if memory.value < GIB else memory_by_bands(memory.value, 1000 * MIB)
    kubelet.kube_reserved = {resource: Sourced(amount, _GKE) for resource, amount in reserved.items()}
    return kubelet


def _set_type(spec: Spec, name: str) -> None:
    spec["machineType" if "machineType" in spec and "instanceType" not in spec else "instanceType"] = name


def _set_spot(spec: Spec, spot: bool) -> None:
    drop_fields(spec, "spot", "preemptible")
    if spot:
        spec["spot"] = True


def _place_pool(spec: Spec, copy: PoolCopy) -> None:
    """The name of a GKE pool must be shorter than 40 characters, and start with a letter."""
    fits = len(copy.name) <= _NAME_LENGTH and copy.name[0].isalpha()
    spec.update(nodePoolName=copy.name if fits else copy.short_name(24), nodeLocations=[copy.zone])


CLOUD = Cloud(
    _describe,
    size_fields=("instanceType", "machineType"),
    catalogue=CATALOGUE,
    variants=Variants(_set_type, _set_spot, tied_to_type=("diskType", "localSsdCount"), place_pool=_place_pool),
)
