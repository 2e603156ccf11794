"""Cluster API Provider OCI, whose shapes have their size in OCPUs."""

import re

from msgspec import field

from provider.clouds.contract import Cloud, Inputs, describe_by_contract, set_root_volume, set_size
from provider.kube.objects import Fields
from provider.model.labels import ARCH, INSTANCE_TYPE, ZONE
from provider.model.machine import Launch, Placement, Sourced
from provider.model.places import cite

_ARM = re.compile(r"\.(Standard\.A\d+|Ampere|GB\d+)\b")
_X86 = re.compile(r"\.((Standard|DenseIO|Optimized|HPC|GPU)\d|[EX]\d+|AMD|Intel|x86|GPU\.[AHLM]\w+)\b")
_ONE_VCPU_PER_OCPU = re.compile(r"\.(A1|Ampere|GB\d+)\b")

# The GiB that OCI gives each OCPU of a flexible shape when memoryInGBs is unset.
_FLEXIBLE_GIB = {
    "VM.Standard.A1.Flex": 6,
    "VM.Standard.E3.Flex": 16,
    "VM.Standard.E4.Flex": 16,
    "VM.Standard.E5.Flex": 12,
    "VM.Standard3.Flex": 16,
    "VM.Optimized3.Flex": 14,
    "VM.DenseIO.E4.Flex": 16,
}
# The name of a fixed shape ends in its OCPUs. For each family: the GiB per OCPU, and the most GiB of any shape.
_FIXED_GIB = {
    "VM.Standard1": (7, 112),
    "VM.Standard2": (15, 320),
    "VM.Standard.E2": (8, 64),
    "VM.DenseIO2": (15, 320),
}


class _ShapeConfig(Fields, frozen=True):
    ocpus: str = ""
    memory: str = field(default="", name="memoryInGBs")


class _Spec(Fields, frozen=True):
    shape: str = ""
    shape_config: _ShapeConfig = _ShapeConfig()
    disk: str = field(default="", name="bootVolumeSizeInGBs")
    preemptible_instance_config: Fields | None = None


class _Domain(Fields, frozen=True):
    attributes: dict[str, str] = {}


class _ClusterStatus(Fields, frozen=True):
    failure_domains: dict[str, _Domain] = {}


def _describe(inputs: Inputs) -> Launch:
    source, spec = inputs.template.source, inputs.template.spec(_Spec)
    launch = describe_by_contract(inputs)
    _place(inputs, launch.placement)
    hardware = launch.hardware
    hardware.spot = spec.preemptible_instance_config is not None
    hardware.accelerated = ".GPU" in spec.shape
    if spec.shape:
        hardware.labels[INSTANCE_TYPE] = Sourced(spec.shape, source("shape"))
    if _ARM.search(spec.shape):
        hardware.labels.setdefault(ARCH, Sourced("arm64", source("shape")))
    elif _X86.search(spec.shape):
        hardware.labels.setdefault(ARCH, Sourced("amd64", source("shape")))
    ocpus, gib = _size(inputs, spec)
    vcpus = ocpus.value if _ONE_VCPU_PER_OCPU.search(spec.shape) else 2 * ocpus.value
    set_size(hardware, vcpus, ocpus.source, gib.value * 1024, gib.source)
    set_root_volume(hardware, inputs.amount("bootVolumeSizeInGBs", spec.disk), source("bootVolumeSizeInGBs"))
    return launch


def _size(inputs: Inputs, spec: _Spec) -> tuple[Sourced[int], Sourced[int]]:
    """The OCPUs and the GiB of memory. Either is 0 if it is not known."""
    source, config = inputs.template.source, spec.shape_config
    family, _, count = spec.shape.rpartition(".")
    if family in _FIXED_GIB and re.fullmatch("[0-9]{1,2}", count):
        each, most = _FIXED_GIB[family]
        return Sourced(int(count), source("shape")), Sourced(min(int(count) * each, most), source("shape"))
    ocpus = Sourced(inputs.amount("shapeConfig.ocpus", config.ocpus), source("shapeConfig.ocpus"))
    if config.memory:
        gib = inputs.amount("shapeConfig.memoryInGBs", config.memory)
        return ocpus, Sourced(gib, source("shapeConfig.memoryInGBs"))
    default = cite(f"OCI's default memory for {source('shape')}", source("shape"))
    return ocpus, Sourced(ocpus.value * _FLEXIBLE_GIB.get(spec.shape, 0), default)


def _place(inputs: Inputs, placement: Placement) -> None:
    """A failure domain is an availability domain, or a fault domain where the region has only one."""
    placement.domain_pattern = "[123]"
    domain = inputs.failure_domain()
    if domain and not inputs.check_zone(placement, domain, '"1"'):
        return
    if cluster := inputs.cluster_object("OCICluster", "OCIManagedCluster"):
        domains = cluster.status(_ClusterStatus).failure_domains
        reached = (each for name, each in domains.items() if not domain or name == domain.value)
        zones = {each.attributes.get("AvailabilityDomain", "").rpartition(":")[2] for each in reached}
        if len(zones) == 1 and (zone := zones.pop()):
            placement.labels[ZONE] = Sourced(zone, cluster.source("status.failureDomains"))
            placement.single_zone = True


CLOUD = Cloud(_describe, size_fields=("shape", "shapeConfig"))
