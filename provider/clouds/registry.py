"""Which module reads which kind. Supporting another cloud takes one module, and one row here for each kind.

A row names its module, which is imported only for a group of that kind.
"""

import re
from functools import cache
from pkgutil import resolve_name

from msgspec.structs import replace

from provider.capi.last_failure import FailureClass, QuotaScope
from provider.capi.machines import InfraMachine, Machine
from provider.clouds.contract import Cloud, Variants
from provider.model.machine import LaunchFailure

_BY_TEMPLATE_KIND = {
    "AWSMachineTemplate": "aws.machines:CLOUD",
    "AWSMachinePool": "aws.pools:AUTO_SCALING_GROUP",
    "AWSManagedMachinePool": "aws.pools:MANAGED_NODE_GROUP",
    "AzureASOManagedMachinePool": "aks_aso:CLOUD",
    "AzureMachineTemplate": "azure:MACHINES",
    "AzureMachinePool": "azure:SCALE_SET",
    "AzureManagedMachinePool": "aks:CLOUD",
    "CloudscaleMachineTemplate": "others:CLOUDSCALE",
    "CloudStackMachineTemplate": "cloudstack:CLOUD",
    "DevMachinePool": "others:DOCKER_POOL",
    "DevMachineTemplate": "others:DOCKER",
    "DockerMachinePool": "others:DOCKER_POOL",
    "DockerMachineTemplate": "others:DOCKER",
    "DOMachineTemplate": "others:DIGITALOCEAN",
    "GCPMachineTemplate": "gcp:CLOUD",
    "GCPMachinePool": "gcp:INSTANCE_GROUP",
    "GCPManagedMachinePool": "gke:CLOUD",
    "HarvesterMachineTemplate": "harvester:CLOUD",
    "HCloudMachineTemplate": "hetzner:CLOUD",
    "IBMPowerVSMachineTemplate": "ibm:POWER_VS",
    "IBMVPCMachineTemplate": "ibm:VPC",
    "IonosCloudMachineTemplate": "ionos:CLOUD",
    "KubevirtMachineTemplate": "kubevirt:CLOUD",
    "LinodeMachineTemplate": "others:LINODE",
    "Metal3MachineTemplate": "others:METAL3",
    "NutanixMachineTemplate": "nutanix:CLOUD",
    "OCIMachineTemplate": "oci:CLOUD",
    "ONEMachineTemplate": "others:WITHOUT_FAILURE_DOMAINS",
    "OpenStackMachineTemplate": "openstack:CLOUD",
    "OscMachineTemplate": "outscale:CLOUD",
    "PacketMachineTemplate": "others:WITHOUT_FAILURE_DOMAINS",
    "ProxmoxMachineTemplate": "proxmox:CLOUD",
    "ROSAMachinePool": "aws.rosa:CLOUD",
    "ScalewayMachineTemplate": "others:SCALEWAY",
    "TinkerbellMachineTemplate": "others:WITHOUT_FAILURE_DOMAINS",
    "VSphereMachineTemplate": "vsphere:CLOUD",
    "VSphereMachineTemplate.vmware.infrastructure.cluster.x-k8s.io": "vsphere:SUPERVISOR",
    "VultrMachineTemplate": "others:WITHOUT_FAILURE_DOMAINS",
}
_MESSAGE_LENGTH = 600


def cloud_for(template_kind: str, api_group: str = "") -> Cloud:
    """A row for `Kind.group` wins over one for the kind alone."""
    row = _BY_TEMPLATE_KIND.get(f"{template_kind}.{api_group}") or _BY_TEMPLATE_KIND.get(template_kind)
    return _load(row or "others:UNKNOWN")


def launch_failure(machine: Machine, infrastructure: InfraMachine | None) -> LaunchFailure | None:
    """Why a Machine without a Node will not get one. Transient errors do not count."""
    failure = None
    if machine.infrastructure and infrastructure:
        failure = cloud_for(f"{machine.infrastructure.kind}Template").failures.read(infrastructure)
    for reporter in (infrastructure, machine):
        if not failure and reporter and (reporter.failure_reason or reporter.failure_message):
            reason = reporter.failure_reason
            code = reason if re.fullmatch(r"[A-Za-z][\w.]{0,62}", reason) else "ProvisioningFailed"
            failure = LaunchFailure(code, reporter.failure_message or reason, code == "InsufficientResources")
    return replace(failure, message=failure.message[:_MESSAGE_LENGTH]) if failure else None


def variants_by_kind() -> dict[str, Variants]:
    """The kinds whose type can be set. Like the two functions below, it imports every provider's module."""
    return {kind: variants for kind, row in _BY_TEMPLATE_KIND.items() if (variants := _load(row).variants)}


def classify_refusal(failure: LaunchFailure) -> tuple[FailureClass, QuotaScope]:
    """`FailureRules.classify` for a caller that does not know the provider."""
    answers = [_load(row).failures.classify(failure) for row in _BY_TEMPLATE_KIND.values()]
    return next((answer for answer in answers if answer[0] is not FailureClass.STOCK), answers[0])


def quota_family(machine_type: str) -> str:
    """`FailureRules.family_of` for a caller that does not know the provider."""
    families = (_load(row).failures.quota_family(machine_type.lower()) for row in _BY_TEMPLATE_KIND.values())
    return next(filter(None, families), machine_type.lower())


@cache
def _load(row: str) -> Cloud:
    cloud: Cloud = resolve_name(f"provider.clouds.{row}")
    return cloud
