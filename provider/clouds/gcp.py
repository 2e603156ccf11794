"""Cluster API Provider GCP (CAPG). Its templates have no status, so sizes come from the catalogue."""

import re
from collections.abc import Sequence

from provider.capi.resources import Resource
from provider.capi.scalables import POOL
from provider.catalogues.gcp import CATALOGUE
from provider.clouds.contract import (
    INSTANCE_FIELDS,
    Cloud,
    Inputs,
    Spec,
    Variants,
    drop_fields,
    field_setter,
    reported_hardware,
    set_root_volume,
)
from provider.clouds.sizes import set_type
from provider.kube.objects import Fields
from provider.model.labels import ARCH, REGION, ZONE
from provider.model.machine import Hardware, Launch, MemoryOverhead, Placement, Sourced
from provider.model.places import cite
from provider.model.quantity import GIB, MIB, NVIDIA_GPU

_DISK_ZONE = "topology.gke.io/zone"
_DEFAULT_DISK_GIB = 30
_ARM_SERIES = ("t2a-", "c4a-", "n4a-", "a4x-")
_GPU_SERIES = ("a2-", "a3-", "a4-", "a4x-", "g2-", "g4-")
_OVERHEAD = MemoryOverhead(0.0175, 160 * MIB)
# A confidential VM keeps up to 1 GiB unencrypted for its devices. Only AMD's SEV was measured.
_SEV_OVERHEAD = MemoryOverhead(0.0175, GIB + 224 * MIB)
_CONFIDENTIAL_OVERHEAD = MemoryOverhead(0.04, GIB + 320 * MIB)
_OVERHEADS = dict.fromkeys(("", "Disabled"), _OVERHEAD)
_OVERHEADS |= dict.fromkeys(("Enabled", "AMDEncryptedVirtualization"), _SEV_OVERHEAD)


class _Accelerator(Fields, frozen=True):
    count: int = 0


class _Spec(Fields, frozen=True):
    instance_type: str = ""
    root_device_size: int = 0
    preemptible: bool = False
    provisioning_model: str = ""
    confidential_compute: str = ""
    guest_accelerators: tuple[_Accelerator, ...] = ()


class _ClusterSpec(Fields, frozen=True):
    region: str = ""
    failure_domains: tuple[str, ...] = ()


def _describe(inputs: Inputs) -> Launch:
    source, spec = inputs.template.source, inputs.template.spec(_Spec)
    cluster = inputs.cluster_object("GCPCluster")
    cluster_spec = cluster.spec(_ClusterSpec) if cluster else _ClusterSpec()
    domains = inputs.failure_domains(cluster) or tuple(sorted(cluster_spec.failure_domains))
    zones, zones_source = inputs.group.template.failure_domains, inputs.failure_domains_source
    if not zones and cluster and inputs.group.id.kind == POOL:
        zones, zones_source = domains, cluster.source("status.failureDomains")
    elif not zones and cluster:
        listed = cluster.source("status.failureDomains" if inputs.failure_domains(cluster) else "failureDomains")
        zones, zones_source = domains[:1], cite(f"{listed}, the first by name", listed)
    placement = place(inputs, region_of(cluster), zones, zones_source)
    placement.failure_domains = domains
    placement.single_zone |= inputs.group.id.kind != POOL  # With no failureDomain, CAPG always takes the first zone.

    hardware = describe_type(inputs, Sourced(spec.instance_type, source("instanceType")))
    hardware.spot = spec.preemptible or spec.provisioning_model == "Spot"
    hardware.memory_overhead = _OVERHEADS.get(spec.confidential_compute, _CONFIDENTIAL_OVERHEAD)
    if (gpus := sum(accelerator.count for accelerator in spec.guest_accelerators)) > 0:
        hardware.advertised[NVIDIA_GPU] = Sourced(gpus, source("guestAccelerators"))
    disk_source = source("rootDeviceSize") if spec.root_device_size else "CAPG's default disk size"
    set_root_volume(hardware, spec.root_device_size or _DEFAULT_DISK_GIB, disk_source)
    return Launch(placement, hardware, has_machines=inputs.has_machines())


def region_of(cluster: Resource | None) -> Sourced[str] | None:
    region = cluster.spec(_ClusterSpec).region if cluster else ""
    return Sourced(region, cluster.source("region")) if cluster and region else None


def place(inputs: Inputs, region: Sourced[str] | None, zones: Sequence[str], source: str) -> Placement:
    prefix = re.escape(region.value) if region else r"[a-z]+-[a-z]+\d+"
    placement = Placement(zone_keys=(_DISK_ZONE,), domain_pattern=rf"{prefix}-\w+")
    if zone := inputs.only_zone(placement, zones, source, f"{region.value if region else 'europe-west4'}-b"):
        placement.labels[ZONE] = zone
    if region:
        placement.labels[REGION], placement.zone_pattern = region, placement.domain_pattern
    return placement


def describe_type(inputs: Inputs, name: Sourced[str]) -> Hardware:
    hardware = reported_hardware(inputs)
    set_type(hardware, CATALOGUE, name)
    hardware.accelerated |= name.value.startswith(_GPU_SERIES)
    if name.value.startswith(_ARM_SERIES):
        hardware.labels.setdefault(ARCH, Sourced("arm64", cite(f"{name.source}, an Arm series", name.source)))
    return hardware


def _set_spot(spec: Spec, spot: bool) -> None:
    drop_fields(spec, "preemptible", "provisioningModel")
    if spot:
        spec.update(provisioningModel="Spot", onHostMaintenance="Terminate")  # a spot VM cannot migrate


CLOUD = Cloud(
    _describe,
    placement_fields=("subnet",),
    ignored_fields=(),
    size_fields=("instanceType", "guestAccelerators"),
    catalogue=CATALOGUE,
    variants=Variants(field_setter("instanceType"), _set_spot, tied_to_type=("guestAccelerators", "rootDeviceType")),
)
INSTANCE_GROUP = CLOUD._replace(placement_fields=(), ignored_fields=INSTANCE_FIELDS, variants=None)
