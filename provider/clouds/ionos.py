"""Cluster API Provider IONOS Cloud, whose templates state their size. The defaults are those of its CRD."""

from msgspec import field

from provider.clouds.contract import Cloud, Inputs, Zones, reported_hardware, set_root_volume, set_size
from provider.kube.objects import Fields
from provider.model.machine import Launch, Placement


class _Disk(Fields, frozen=True):
    size: int = field(default=20, name="sizeGB")


class _Spec(Fields, frozen=True):
    num_cores: int = 1
    memory: int = field(default=3072, name="memoryMB")
    disk: _Disk = _Disk()
    availability_zone: str = "AUTO"


def _describe(inputs: Inputs) -> Launch:
    source, spec = inputs.template.source, inputs.template.spec(_Spec)
    hardware = reported_hardware(inputs)
    set_size(hardware, spec.num_cores, source("numCores"), spec.memory, source("memoryMB"))
    set_root_volume(hardware, spec.disk.size, source("disk.sizeGB"))
    return Launch(Placement(single_zone=spec.availability_zone != "AUTO"), hardware)


CLOUD = Cloud(_describe, zones=Zones.NOT_BY_FAILURE_DOMAIN)
