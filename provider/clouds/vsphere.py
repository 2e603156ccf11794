"""Cluster API Provider vSphere, whose templates state their size, except in supervisor mode."""

from msgspec import field

from provider.clouds.contract import Cloud, Inputs, Zones, describe_by_contract, set_root_volume, set_size
from provider.kube.objects import Fields
from provider.model.labels import OS
from provider.model.machine import Launch, Sourced
from provider.model.places import cite

# CAPV's code uses these two, although its API documentation says that the VM template's values apply.
_LEAST_CPUS = 2
_DEFAULT_MEMORY_MIB = 2048
_NVIDIA = 0x10DE


class _PciDevice(Fields, frozen=True):
    vendor_id: int = 0
    vgpu_profile: str = field(default="", name="vGPUProfile")


class _Spec(Fields, frozen=True):
    cpus: int = field(default=0, name="numCPUs")
    memory: int = field(default=0, name="memoryMiB")
    disk: int = field(default=0, name="diskGiB")
    clone_mode: str = ""
    os: str = ""
    pci_devices: tuple[_PciDevice, ...] = ()


def _describe(inputs: Inputs) -> Launch:
    source, spec = inputs.template.source, inputs.template.spec(_Spec)
    launch = describe_by_contract(inputs)
    hardware = launch.hardware
    cpu_source = source("numCPUs") if spec.cpus >= _LEAST_CPUS else "the least that CAPV gives"
    memory_source = source("memoryMiB") if spec.memory else "CAPV's default"
    set_size(hardware, max(spec.cpus, _LEAST_CPUS), cpu_source, spec.memory or _DEFAULT_MEMORY_MIB, memory_source)
    if spec.clone_mode == "fullClone":
        set_root_volume(hardware, spec.disk, source("diskGiB"))
    elif spec.disk:
        reason = f"{source('diskGiB')} holds only for cloneMode fullClone; a linked clone has its VM template's disk"
        hardware.unknown_disk = cite(reason, source("diskGiB"))
    if spec.os:
        hardware.labels[OS] = Sourced(spec.os.lower(), source("os"))
    hardware.accelerated = any(device.vgpu_profile or device.vendor_id == _NVIDIA for device in spec.pci_devices)
    return launch


CLOUD = Cloud(
    _describe,
    placement_fields=("failureDomain",),
    ignored_fields=(),
    size_fields=("numCPUs", "memoryMiB", "pciDevices"),
    zones=Zones.IF_LISTED,
)
SUPERVISOR = CLOUD._replace(describe=describe_by_contract, reports_size=True, size_fields=("className",))
