"""The EKS images: their defaults, EKSConfig (Amazon Linux 2) and NodeadmConfig (Amazon Linux 2023)."""

from typing import Any

from provider.bootstrap.disks import Mounts, note_own_disk
from provider.bootstrap.files import File, apply_drop_ins, apply_named_config
from provider.bootstrap.kubelet import Kubelet, flags_of_map, split_command_line
from provider.capi.resources import Resource
from provider.kube.objects import Fields, without_nulls
from provider.model.labels import OS
from provider.model.machine import Amounts, Hardware, KubeletSettings, Sourced, plain
from provider.model.quantity import CPU, DISK, GIB, MEMORY, MIB

_IMAGE = "the EKS image's default"
_AS_ON_LINUX = "assumed to be as on EKS's Linux images"
# The first core, the second, the next two and the rest; shares in hundredths of a percent.
_CPU_BANDS = ((0, 1000, 600), (1000, 2000, 100), (2000, 4000, 50), (4000, 2**31, 25))
# For an unknown type: up to this many millicores, the interfaces of common types allow this many pods.
_USUAL_NETWORK_PODS = ((2000, 35), (8000, 58), (48000, 234), (2**63, 737))


class _EksSpec(Fields, frozen=True):
    kubelet_extra_args: dict[str, str] = {}
    use_max_pods: bool = True
    files: tuple[File, ...] = ()
    mounts: Mounts = ()


class _NodeadmKubelet(Fields, frozen=True):
    flags: tuple[str, ...] = ()
    config: dict[str, Any] = {}


class _NodeadmSpec(Fields, frozen=True):
    kubelet: _NodeadmKubelet = _NodeadmKubelet()
    mounts: Mounts = ()


def read_eks_config(config: Resource, hardware: Hardware, version: str = "") -> KubeletSettings:
    spec = config.spec(_EksSpec, host_variables=True)
    source = config.source("kubeletExtraArgs")
    flags = flags_of_map(spec.kubelet_extra_args, source)
    kubelet = Kubelet(_image_defaults(hardware))
    kubelet.check_bare_names(flags, source)
    flags = kubelet.split_at_spaces(flags, source)
    if not spec.use_max_pods:
        kubelet.settings.max_pods = None
    apply_named_config(kubelet, flags, spec.files, config.source("files"))
    apply_drop_ins(kubelet, flags, spec.files, config.source("files"))
    kubelet.apply_flags(flags, source)
    note_own_disk(kubelet, flags, spec.mounts, config.source("mounts"))
    return kubelet.finish(hardware, version)


def read_nodeadm_config(config: Resource, hardware: Hardware, version: str = "") -> KubeletSettings:
    spec = config.spec(_NodeadmSpec, host_variables=True)
    kubelet = Kubelet(_image_defaults(hardware))
    kubelet.apply_config(without_nulls(spec.kubelet.config), config.source("kubelet.config"))
    # nodeadm joins the items into one command line, so an item need not be one flag.
    flags = kubelet.split_at_spaces(split_command_line(" ".join(spec.kubelet.flags)), config.source("kubelet.flags"))
    kubelet.apply_flags(flags, config.source("kubelet.flags"))
    note_own_disk(kubelet, flags, spec.mounts, config.source("mounts"))
    return kubelet.finish(hardware, version)


def managed_node_group(hardware: Hardware) -> KubeletSettings:
    settings = _image_defaults(hardware)
    if settings.max_pods and (cpu := hardware.advertised.get(CPU)):
        limit = Sourced(250 if cpu.value > 30_000 else 110, "the limit of EKS managed node groups")
        settings.max_pods = min(hardware.cni_pods or settings.max_pods, limit)
    return settings


def reserved_cpu(millicores: int) -> int:
    return sum(max(0, min(millicores, end) - start) * share // 10_000 for start, end, share in _CPU_BANDS)


def reserved_memory(pods: int) -> int:
    return (255 + 11 * pods) * MIB


def _image_defaults(hardware: Hardware) -> KubeletSettings:
    if plain(hardware.labels).get(OS) == "windows":
        # On Windows an address resource limits the pods. The reservations are not known, so Linux's are assumed.
        return KubeletSettings(kube_reserved=_reserved(hardware, _AS_ON_LINUX))
    return KubeletSettings(
        max_pods=hardware.network_pods,
        kube_reserved=_reserved(hardware, _IMAGE),
        eviction={MEMORY: Sourced(100 * MIB, _IMAGE), DISK: Sourced(0.1, _IMAGE)},
        filesystem_share=0.995,  # XFS
        root_volume=Sourced(20 * GIB, _IMAGE),
    )


def _reserved(hardware: Hardware, source: str) -> Amounts:
    """The memory reservation follows the network interfaces, whatever max pods is set to."""
    reserved = {DISK: Sourced(GIB, source)}
    if cpu := hardware.advertised.get(CPU):
        reserved[CPU] = Sourced(reserved_cpu(cpu.value), source)
        usual = next(pods for up_to, pods in _USUAL_NETWORK_PODS if cpu.value <= up_to)
        pods = hardware.network_pods.value if hardware.network_pods else usual
        basis = "the network's" if hardware.network_pods else "an assumed"
        reserved[MEMORY] = Sourced(reserved_memory(pods), f"{source}, for {basis} {pods} pods")
    return reserved
