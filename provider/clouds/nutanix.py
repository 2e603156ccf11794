"""Cluster API Provider Nutanix, whose templates state their size."""

from provider.clouds.contract import Cloud, Inputs, Zones, describe_by_contract, set_size
from provider.kube.objects import Fields
from provider.model.labels import INSTANCE_TYPE
from provider.model.machine import Launch, Sourced
from provider.model.quantity import DISK, MIB, NVIDIA_GPU


class _Spec(Fields, frozen=True):
    vcpu_sockets: int = 0
    vcpus_per_socket: int = 0
    memory_size: str | int = ""
    system_disk_size: str | int = ""
    gpus: tuple[Fields, ...] = ()


def _describe(inputs: Inputs) -> Launch:
    source, spec = inputs.template.source, inputs.template.spec(_Spec)
    launch = describe_by_contract(inputs)
    hardware = launch.hardware
    vcpus, memory = spec.vcpu_sockets * spec.vcpus_per_socket, inputs.amount("memorySize", spec.memory_size)
    set_size(hardware, vcpus, source("vcpuSockets x vcpusPerSocket"), memory // MIB, source("memorySize"))
    if disk := inputs.amount("systemDiskSize", spec.system_disk_size):
        hardware.advertised[DISK] = Sourced(disk, source("systemDiskSize"))
    if spec.gpus:
        hardware.advertised.setdefault(NVIDIA_GPU, Sourced(len(spec.gpus), source("gpus")))
    hardware.labels[INSTANCE_TYPE] = Sourced("ahv-vm", "Nutanix's name for every VM")
    return launch


# `reports_size` stays off, since the controller's status only repeats what the spec states.
CLOUD = Cloud(
    _describe,
    size_fields=("vcpuSockets", "vcpusPerSocket", "memorySize", "gpus"),
    zones=Zones.IF_LISTED,
)
