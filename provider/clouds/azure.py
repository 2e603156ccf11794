"""Cluster API Provider Azure (CAPZ): AzureMachineTemplate and AzureMachinePool."""

import re
from collections.abc import Sequence

from msgspec import field

from provider.capi.last_failure import QuotaScope
from provider.capi.machines import InfraMachine
from provider.capi.resources import Resource
from provider.catalogues.azure import CATALOGUE, GPU_SIZE, constrained_vcpus
from provider.clouds.contract import (
    Cloud,
    FailureRules,
    Inputs,
    Spec,
    Variants,
    classify,
    drop_fields,
    failure_messages,
    field_setter,
    reported_hardware,
    set_root_volume,
)
from provider.clouds.sizes import set_type
from provider.kube.objects import Fields
from provider.model.findings import Code, warning
from provider.model.labels import ARCH, OS, REGION, ZONE
from provider.model.machine import Hardware, Launch, LaunchFailure, MemoryOverhead, Placement, Sourced
from provider.model.places import cite
from provider.model.quantity import CPU, GIB, MIB

_DISK_ZONE = "topology.disk.csi.azure.com/zone"
_DEFAULT_DISK_GIB = 30
_ARM_SIZE = re.compile(r"Standard_([A-Z]+\d+[a-z]*p[a-z]*|\w+_GB\d+)_")
_OVERHEAD = MemoryOverhead(0.0175, 160 * MIB)
# No node of the GPU, HPC and very large series was measured, and their listed memory is often rounded.
_UNMEASURED_SIZE = re.compile(r"Standard_[HMN]")
_CONFIDENTIAL_SIZE = re.compile(r"Standard_(DC|EC|NCC)")
# By Microsoft's list of regions, of September 2025.
_REGIONS_WITHOUT_ZONES = (
    *("australiacentral", "australiacentral2", "australiasoutheast", "brazilsoutheast", "canadaeast", "francesouth"),
    *("germanynorth", "koreasouth", "northcentralus", "norwaywest", "southafricawest", "southindia"),
    *("switzerlandwest", "uaecentral", "ukwest", "westcentralus", "westindia", "westus"),
)
_EXHAUSTED = (
    "ZonalAllocationFailed",
    "OverconstrainedZonalAllocationRequest",
    "OverconstrainedAllocationRequest",
    "AllocationFailed",
    "SkuNotAvailable",
    "QuotaExceeded",
    "SubnetIsFull",
)
_QUOTAS = {"QuotaExceeded": QuotaScope.REGION, "OperationNotAllowed": QuotaScope.MARKET}
# Azure uses those two codes for all its quotas, and only the message says which one is exhausted.
_NAMED_QUOTAS = (
    (re.compile(r"Family (Cores|vCPUs)", re.IGNORECASE), QuotaScope.FAMILY),
    (re.compile(r"LowPriorityCores|Total Regional", re.IGNORECASE), QuotaScope.MARKET),
)
_VCPUS_IN_NAME = re.compile(r"(?<=[a-z])\d+(-\d+)?")
_MISCONFIGURED = (
    "OperationNotAllowed",
    "InvalidParameter",
    "AuthorizationFailed",
    "PlatformImageNotFound",
    "ImageNotFound",
    "InvalidResourceReference",
    "RequestDisallowedByPolicy",
)


class _Disk(Fields, frozen=True):
    os_type: str = ""
    size: int = field(default=0, name="diskSizeGB")


class _InSubnet(Fields, frozen=True):
    subnet_name: str = ""


class _MachineSpec(_InSubnet, frozen=True):
    vm_size: str = ""
    os_disk: _Disk = _Disk()
    failure_domain: str = ""
    spot: Fields | None = field(default=None, name="spotVMOptions")
    network_interfaces: tuple[_InSubnet, ...] = ()


class _Located(Fields, frozen=True):
    location: str = ""


class _PoolSpec(_Located, frozen=True):
    template: _MachineSpec = _MachineSpec()


def _describe_machines(inputs: Inputs) -> Launch:
    return _describe(inputs, inputs.template.spec(_MachineSpec), "", None)


def _describe_scale_set(inputs: Inputs) -> Launch:
    return _describe(inputs, inputs.template.spec(_PoolSpec).template, "template.", region_of(inputs.template))


def _describe(inputs: Inputs, spec: _MachineSpec, path: str, region: Sourced[str] | None) -> Launch:
    def source(name: str) -> str:
        return inputs.template.source(path + name)

    cluster = inputs.cluster_object("AzureCluster", "AzureManagedControlPlane")
    zones, zones_source = inputs.group.template.failure_domains, inputs.failure_domains_source
    if zones and spec.failure_domain not in ("", zones[0]):
        message = (
            f"{zones_source} is {zones[0]!r} and wins over the deprecated {source('failureDomain')}, "
            f"{spec.failure_domain!r}; remove the latter"
        )
        inputs.findings.append(warning(Code.FAILURE_DOMAIN_CONFLICT, message, source("failureDomain")))
    elif not zones and spec.failure_domain:
        zones, zones_source = (spec.failure_domain,), source("failureDomain")
    placement = place(inputs, region or region_of(cluster), zones, zones_source)
    placement.pinned_by = ("failureDomain",) if spec.failure_domain else ()
    placement.failure_domains = inputs.failure_domains(cluster)
    subnet = Sourced(spec.subnet_name, source("subnetName"))
    if spec.network_interfaces:
        subnet = Sourced(spec.network_interfaces[0].subnet_name, source("networkInterfaces[0].subnetName"))
    placement.subnet = subnet if subnet.value else Sourced("the node subnet", "CAPZ's default")

    hardware = describe_size(inputs, Sourced(spec.vm_size, source("vmSize")))
    hardware.spot = spec.spot is not None
    if spec.os_disk.os_type:
        hardware.labels[OS] = Sourced(spec.os_disk.os_type.lower(), source("osDisk.osType"))
    disk_source = source("osDisk.diskSizeGB") if spec.os_disk.size else "CAPZ's default disk size"
    set_root_volume(hardware, spec.os_disk.size or _DEFAULT_DISK_GIB, disk_source)
    return Launch(placement, hardware)


def region_of(holder: Resource | None) -> Sourced[str] | None:
    location = holder.spec(_Located).location if holder else ""
    return Sourced(location.lower().replace(" ", ""), holder.source("location")) if holder and location else None


def place(inputs: Inputs, region: Sourced[str] | None, zones: Sequence[str], source: str) -> Placement:
    """Azure's zones are numbers. A Node's zone label puts the region in front, as in eastus-1."""
    placement = Placement(zone_keys=(_DISK_ZONE,), domain_pattern=r"\d")
    zone = inputs.only_zone(placement, zones, source, '"1"')
    if region:
        placement.labels[REGION] = region
        placement.zone_pattern = rf"({re.escape(region.value)}-)?\d+"  # a node with no zone has a bare number
        if zone:
            placement.labels[ZONE] = Sourced(f"{region.value}-{zone.value}", source)
        elif not (zones or inputs.failure_domains()) and region.value in _REGIONS_WITHOUT_ZONES:
            inputs.note_no_zone(f"the region {region.value} is not known to have availability zones")
    return placement


def describe_size(inputs: Inputs, size: Sourced[str], overhead: MemoryOverhead = _OVERHEAD) -> Hardware:
    hardware = reported_hardware(inputs)
    hardware.accelerated = bool(GPU_SIZE.match(size.value))
    set_type(hardware, CATALOGUE, size)
    if _ARM_SIZE.match(size.value):
        hardware.labels.setdefault(ARCH, Sourced("arm64", cite(f"{size.source}, an Arm size", size.source)))
    if _CONFIDENTIAL_SIZE.match(size.value):
        hardware.memory_overhead = MemoryOverhead(0.04, GIB + 320 * MIB)  # the kernel keeps up to 1 GiB unencrypted
    elif not (_UNMEASURED_SIZE.match(size.value) or _ARM_SIZE.match(size.value)):
        hardware.memory_overhead = overhead
    # For a constrained size, CAPZ wrongly reports the vCPUs of the parent size.
    if (vcpus := constrained_vcpus(size.value)) and CPU in hardware.advertised:
        hardware.advertised[CPU] = Sourced(vcpus * 1000, cite(f"{size.source}, a constrained size", size.source))
    return hardware


def read_failure(machine: InfraMachine) -> LaunchFailure | None:
    for message in filter(None, [*failure_messages(machine, "Failed"), machine.failure_message]):
        failure = classify(message, _EXHAUSTED, _MISCONFIGURED)
        # Azure uses this one code for exceeded quota, for throttling and for forbidden settings.
        if failure and failure.code == "OperationNotAllowed":
            if re.search(r"too many requests|TooManyRequests", message, re.IGNORECASE):
                continue
            return LaunchFailure(failure.code, message, out_of_resources="quota" in message.lower())
        if failure:
            return failure
    return None


def _quota_scope(failure: LaunchFailure) -> QuotaScope | None:
    if failure.code not in _QUOTAS:
        return None
    return next((scope for pattern, scope in _NAMED_QUOTAS if pattern.search(failure.message)), _QUOTAS[failure.code])


def _quota_family(size: str) -> str | None:
    return _VCPUS_IN_NAME.sub("", size, count=1) if size.startswith("standard_") else None


def _set_spot(spec: Spec, spot: bool) -> None:
    """Sets evictionPolicy, since by default an evicted VM is only deallocated, and keeps its disk and its quota."""
    if spot:
        drop_fields(spec, "capacityReservationGroupID")
        spec.setdefault("spotVMOptions", {"evictionPolicy": "Delete"})
    else:
        drop_fields(spec, "spotVMOptions")


FAILURES = FailureRules(read_failure, _quota_scope, _quota_family, "SubnetIsFull")
MACHINES = Cloud(
    _describe_machines,
    placement_fields=("failureDomain", "subnetName", "networkInterfaces"),
    ignored_fields=(),
    reports_size=True,
    size_fields=("vmSize",),
    catalogue=CATALOGUE,
    variants=Variants(
        field_setter("vmSize"),
        _set_spot,
        tied_to_type=("spotVMOptions.maxPrice", "capacityReservationGroupID", "osDisk.diffDiskSettings"),
    ),
    failures=FAILURES,
)
SCALE_SET = Cloud(
    _describe_scale_set,
    honours_delete_mark=True,
    size_fields=("template.vmSize",),
    catalogue=CATALOGUE,
    failures=FAILURES,
)
