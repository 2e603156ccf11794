"""Cluster API Provider IBM Cloud: PowerVS and VPC. Only a Node tells how their labels are spelled."""

import re

from msgspec import field

from provider.clouds.contract import Cloud, Inputs, Zones, reported_hardware, set_root_volume, set_size
from provider.kube.objects import Fields
from provider.model.labels import ARCH
from provider.model.machine import Launch, Placement, Sourced

_THREADS_PER_CORE = 8
_DEFAULT_MEMORY_GIB = 2


class _PowerSpec(Fields, frozen=True):
    processors: str | int = ""
    memory: int = field(default=0, name="memoryGiB")


class _Volume(Fields, frozen=True):
    size: int = field(default=0, name="sizeGiB")


class _VpcSpec(Fields, frozen=True):
    zone: str = ""
    boot_volume: _Volume = _Volume()


class _VpcCluster(Fields, frozen=True):
    region: str = ""


def _describe_power(inputs: Inputs) -> Launch:
    source, spec = inputs.template.source, inputs.template.spec(_PowerSpec)
    hardware = reported_hardware(inputs)
    cores = inputs.amount("processors", spec.processors or 1)  # the guest sees a share of a core as a whole one
    memory = (spec.memory or _DEFAULT_MEMORY_GIB) * 1024
    set_size(hardware, cores * _THREADS_PER_CORE, source("processors"), memory, source("memoryGiB"))
    hardware.labels.setdefault(ARCH, Sourced("ppc64le", "PowerVS's only architecture"))
    return Launch(Placement(single_zone=True), hardware)  # a workspace lies in one zone


def _describe_vpc(inputs: Inputs) -> Launch:
    source, spec = inputs.template.source, inputs.template.spec(_VpcSpec)
    placement = Placement(single_zone=bool(spec.zone), pinned_by=("zone",) if spec.zone else ())
    cluster = inputs.cluster_object("IBMVPCCluster")
    if spec.zone and cluster and (region := cluster.spec(_VpcCluster).region):
        placement.domain_pattern = rf"{re.escape(region)}-\d+"
        inputs.check_zone(placement, Sourced(spec.zone, source("zone")), f"{region}-1")
    hardware = reported_hardware(inputs)
    set_root_volume(hardware, spec.boot_volume.size, source("bootVolume.sizeGiB"))
    return Launch(placement, hardware)


POWER_VS = Cloud(
    _describe_power,
    reports_size=True,
    size_fields=("processors", "memoryGiB"),
    zones=Zones.NOT_BY_FAILURE_DOMAIN,
)
VPC = Cloud(
    _describe_vpc,
    reports_size=True,
    size_fields=("profile",),
    zones=Zones.NOT_BY_FAILURE_DOMAIN,
)
