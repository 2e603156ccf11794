"""The two Proxmox providers, of IONOS and of k8s-proxmox. They share a kind, and their templates state their size."""

from msgspec import field

from provider.clouds.contract import Cloud, Inputs, Zones, reported_hardware, set_root_volume, set_size
from provider.kube.objects import Fields
from provider.model.machine import Launch, Placement


class _Volume(Fields, frozen=True):
    size_gb: int = 0


class _Disks(Fields, frozen=True):
    boot_volume: _Volume = _Volume()


class _Hardware(Fields, frozen=True):
    """The size as k8s-proxmox states it, with the defaults of its CRD."""

    cpu: int = 2
    sockets: int = 1
    memory: int = 4096


class _Spec(Fields, frozen=True):
    num_sockets: int = 1
    num_cores: int = 0
    memory: int = field(default=0, name="memoryMiB")
    disks: _Disks = _Disks()
    hardware: _Hardware | None = None
    allowed_nodes: tuple[str, ...] = ()
    target: str = ""
    node: str = ""


def _describe(inputs: Inputs) -> Launch:
    source, spec = inputs.template.source, inputs.template.spec(_Spec)
    # The cloud controller gives a Node its host's name as its zone.
    on_one_host = len(spec.allowed_nodes) == 1 or bool(spec.target or spec.node)
    launch = Launch(Placement(single_zone=on_one_host), reported_hardware(inputs))
    if size := spec.hardware:
        cpus = size.cpu * (size.sockets or 1)
        set_size(launch.hardware, cpus, source("hardware.cpu"), size.memory, source("hardware.memory"))
    cpus = spec.num_sockets * spec.num_cores
    set_size(launch.hardware, cpus, source("numSockets x numCores"), spec.memory, source("memoryMiB"))
    set_root_volume(launch.hardware, spec.disks.boot_volume.size_gb, source("disks.bootVolume.sizeGb"))
    return launch


CLOUD = Cloud(
    _describe,
    ignored_fields=(),
    size_fields=("numSockets", "numCores", "memoryMiB"),
    zones=Zones.NOT_BY_FAILURE_DOMAIN,
    later_size_fields=("hardware",),
)
