"""AzureManagedMachinePool, an AKS node pool, and what AKS does to its nodes."""

import re
from collections.abc import Callable

from msgspec import field

from provider.catalogues.azure import CATALOGUE
from provider.clouds import azure
from provider.clouds.contract import Cloud, Inputs, PoolCopy, Spec, Variants, drop_fields, field_setter, set_root_volume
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
from provider.model.labels import INSTANCE_TYPE, OS, Taint
from provider.model.machine import Hardware, KubeletSettings, Launch, MemoryOverhead, Sourced
from provider.model.places import cite
from provider.model.quantity import CPU, DISK, GIB, MEMORY, MIB, NVIDIA_GPU

_AKS = "AKS's reservation"
_PREFIX = "kubernetes.azure.com/"
_POOL_KEYS = ("agentpool", f"{_PREFIX}agentpool")
_CPU_BANDS = ((1000, 600), (1000, 400), (2000, 200), (UNBOUNDED, 100))
# The disk of a pool that sets no size, by the least millicores that get it.
_DEFAULT_DISK_GIB = ((64_000, 1024), (16_000, 512), (8000, 256), (0, 128))
_OVERHEAD = MemoryOverhead(0.0175, 140 * MIB)
_CLUSTER_LABELS = tuple(
    _PREFIX + name for name in ("cluster", "azure-cni-overlay", "ebpf-dataplane", "network-policy", "podnetwork-type")
)
_WINDOWS_BUILD = "node.kubernetes.io/windows-build"
_WINDOWS_BUILDS = {"Windows2019": "10.0.17763", "Windows2022": "10.0.20348", "Windows2025": "10.0.26100"}
_PREMIUM_STORAGE_SIZE = re.compile(r"Standard_([DG]S|[A-Z]+[-0-9]+[a-z]*s)")
_NODE_FIELDS = re.compile(r'"(vmSize|nodeLabels|nodeTaints|maxPods|podSubnetReference|scaleSetPriority|osType)"')


class Network(Fields, frozen=True):
    network_plugin: str = ""
    network_plugin_mode: str = ""

    @property
    def default_pods(self) -> Sourced[int]:
        if self.network_plugin_mode == "overlay" or self.network_plugin == "none":
            return Sourced(250, "AKS's default with an overlay or a CNI of your own")
        if self.network_plugin == "azure":
            return Sourced(30, "AKS's default with Azure CNI")
        return Sourced(110, "AKS's default")


class _ControlPlane(Network, frozen=True):
    network_plugin: str = "azure"
    location: str = ""
    version: str = ""
    resource_group_name: str = ""
    node_resource_group_name: str = ""


class Pool(Fields, frozen=True):
    mode: str = ""
    availability_zones: tuple[str, ...] = ()
    node_labels: dict[str, str] = {}
    max_pods: int = 0
    os_type: str = ""
    disk: int = field(default=0, name="osDiskSizeGB")
    os_disk_type: str = ""
    kubelet_disk_type: str = ""
    scale_set_priority: str = ""
    os_sku: str = field(default="", name="osSKU")


class _Spec(Pool, frozen=True):
    name: str = ""
    sku: str = ""
    taints: tuple[Taint, ...] = ()
    os_disk_type: str = "Managed"
    scaling: Fields | None = None
    patches: tuple[str, ...] = field(default=(), name="asoManagedClustersAgentPoolPatches")


def _describe(inputs: Inputs) -> Launch:
    source, spec = inputs.template.source, inputs.template.spec(_Spec)
    found = inputs.cluster_object("AzureManagedControlPlane")
    control_plane = found.spec(_ControlPlane) if found else _ControlPlane()
    if spec.scaling is not None:
        note_own_autoscaler(inputs, "scaling", "remove it")
    if patched := _NODE_FIELDS.search("".join(spec.patches)):
        patches = source("asoManagedClustersAgentPoolPatches")
        message = f"{patches} may change {patched[1]}, but patches are not read; use the pool's own field for it"
        inputs.findings.append(warning(Code.BAD_NODE_SETTING, message, patches))
    launch = describe_pool(
        inputs,
        spec,
        source,
        name=Sourced(spec.name or inputs.template.name, source("name")),
        size=Sourced(spec.sku, source("sku")),
        region=azure.region_of(found),
        default_pods=control_plane.default_pods,
        version=inputs.group.template.version or control_plane.version,
    )
    if found:
        owner = control_plane.resource_group_name or inputs.group.cluster_name
        generated, group_source = (owner, found.name, control_plane.location), found.source("nodeResourceGroupName")
        label_cluster(launch.hardware, control_plane.node_resource_group_name, generated, group_source)
    if "osSKU" in "".join(spec.patches):  # patches are not read, so only a Node can tell the image
        for key in (f"{_PREFIX}os-sku", _WINDOWS_BUILD):
            launch.hardware.default_labels.pop(key, None)
    launch.taints = tuple(Sourced(taint, source("taints")) for taint in spec.taints)
    return launch


def describe_pool(
    inputs: Inputs,
    pool: Pool,
    source: Callable[[str], str],
    *,
    name: Sourced[str],
    size: Sourced[str],
    region: Sourced[str] | None,
    default_pods: Sourced[int],
    version: str,
) -> Launch:
    placement = azure.place(inputs, region, pool.availability_zones, source("availabilityZones"))
    placement.varying_keys = _POOL_KEYS
    if not pool.availability_zones:
        note_unread_failure_domains(inputs, source("availabilityZones"))
    # AKS accepts a size in upper or lower case. CAPZ's own machines need the exact spelling.
    exact_size = CATALOGUE.spelling(size.value)
    hardware = azure.describe_size(inputs, Sourced(exact_size, size.source), _OVERHEAD)
    if size.value:
        hardware.labels[INSTANCE_TYPE] = size
    hardware.spot = pool.scale_set_priority == "Spot"
    add_labels(hardware, pool.node_labels, source("nodeLabels"))
    if name.value:
        hardware.labels |= dict.fromkeys(_POOL_KEYS, name)
    if pool.mode:
        add_labels(hardware, {f"{_PREFIX}mode": pool.mode.lower()}, source("mode"))
    if NVIDIA_GPU in hardware.advertised:
        add_labels(hardware, {f"{_PREFIX}accelerator": "nvidia"}, size.source)
    if pool.os_type:
        add_labels(hardware, {OS: pool.os_type.lower()}, source("osType"))
    _add_own_labels(hardware, pool, source, exact_size)
    _set_disk(hardware, pool, source)
    pods = Sourced(pool.max_pods, source("maxPods")) if pool.max_pods > 0 else default_pods
    kubelet = _kubelet(hardware, pods, version)
    if pool.os_type == "Windows":
        kubelet.system_reserved[MEMORY] = Sourced(2 * GIB, f"{_AKS} for Windows")
    if hardware.spot:
        add_service_taint(hardware, kubelet, f"{_PREFIX}scalesetpriority", "spot", source("scaleSetPriority"))
    launch = Launch(placement, hardware, kubelet=kubelet, has_machines=False)
    if pool.mode == "System":
        mode = source("mode")
        launch.min_size = Sourced(1, cite(f"the least size that AKS allows a System pool ({mode})", mode))
    return launch


def label_cluster(hardware: Hardware, node_resource_group: str, parts: tuple[str, str, str], source: str) -> None:
    """Adds the label with the name of the nodes' resource group, which AKS's system DaemonSets select.

    If no name is given, AKS makes one from `parts`: the cluster's resource group, name and region.
    """
    name = node_resource_group or ("_".join(("MC", *parts)) if all(parts) else "")
    if re.fullmatch(r"[A-Za-z0-9][-A-Za-z0-9_.]*", name):
        add_default_labels(hardware, {f"{_PREFIX}cluster": name[:63].rstrip("-_.")}, source)


def _add_own_labels(hardware: Hardware, pool: Pool, source: Callable[[str], str], size: str) -> None:
    hardware.cluster_label_keys = _CLUSTER_LABELS[:1] if pool.os_type == "Windows" else _CLUSTER_LABELS
    image = pool.os_sku or ("Windows2022" if pool.os_type == "Windows" else "Ubuntu")
    labels = {f"{_PREFIX}os-sku": image if image.startswith("Windows") else image.rstrip("0123456789")}
    if image in _WINDOWS_BUILDS:
        labels[_WINDOWS_BUILD] = _WINDOWS_BUILDS[image]
    add_default_labels(hardware, {f"{_PREFIX}role": "agent"}, "AKS's default")
    if pool.os_sku:
        add_labels(hardware, labels, source("osSKU"))
    else:
        add_default_labels(hardware, labels, "AKS's default")
    storage = {"storageprofile": pool.os_disk_type.lower()} if pool.os_disk_type else {}
    if pool.os_disk_type == "Managed" and size:
        storage["storagetier"] = "Premium_LRS" if _PREMIUM_STORAGE_SIZE.match(size) else "Standard_LRS"
    both_spellings = {prefix + key: value for key, value in storage.items() for prefix in ("", _PREFIX)}
    add_default_labels(hardware, both_spellings, source("osDiskType"))


def _set_disk(hardware: Hardware, pool: Pool, source: Callable[[str], str]) -> None:
    cpu = hardware.advertised.get(CPU)
    if pool.kubelet_disk_type == "Temporary":
        field = source("kubeletDiskType")
        hardware.unknown_disk = cite(f"{field} puts the kubelet on the size's temporary disk", field)
    elif pool.disk:
        set_root_volume(hardware, pool.disk, source("osDiskSizeGB"))
    elif cpu and pool.os_disk_type == "Managed":
        gib = next(gib for least, gib in _DEFAULT_DISK_GIB if cpu.value >= least)
        set_root_volume(hardware, gib, "AKS's default for that many vCPUs")


def _kubelet(hardware: Hardware, pods: Sourced[int], version: str) -> KubeletSettings:
    minor = re.match(r"v?1\.(\d{1,3})", version)
    before_1_29 = bool(minor and int(minor[1]) < 29)
    threshold = (750 if before_1_29 else 100) * MIB
    kubelet = KubeletSettings(max_pods=pods, eviction={MEMORY: Sourced(threshold, _AKS), DISK: Sourced(0.1, _AKS)})
    if cpu := hardware.advertised.get(CPU):
        kubelet.kube_reserved[CPU] = Sourced(by_bands(cpu.value, _CPU_BANDS), _AKS)
    if memory := hardware.advertised.get(MEMORY):
        by_pods = min((20 * pods.value + 50) * MIB, memory.value // 4)
        kubelet.kube_reserved[MEMORY] = Sourced(memory_by_bands(memory.value) if before_1_29 else by_pods, _AKS)
    return kubelet


def set_spot(spec: Spec, spot: bool) -> None:
    drop_fields(spec, "scaleSetPriority", "spotMaxPrice", "scaleSetEvictionPolicy")
    if spot:
        spec["scaleSetPriority"] = "Spot"


def place_pool(spec: Spec, copy: PoolCopy, name_field: str = "name") -> None:
    """AKS allows a pool's name 12 characters, and 6 on Windows."""
    if spec.get("mode") == "System":
        raise ValueError("AKS lets a System pool be neither empty nor spot; spread a pool whose mode is User")
    spec[name_field] = copy.short_name(6 if spec.get("osType") == "Windows" else 12)
    spec["availabilityZones"] = [copy.zone]


CLOUD = Cloud(
    _describe,
    size_fields=("sku",),
    catalogue=CATALOGUE,
    variants=Variants(field_setter("sku"), set_spot, tied_to_type=("spotMaxPrice",), place_pool=place_pool),
    failures=azure.FAILURES,
)
