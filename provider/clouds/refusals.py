"""How far a refused launch reaches: which of the clouds' codes mean stock, a subnet or a quota, and which quota."""

import re

from provider.capi.last_failure import FailureClass, QuotaScope
from provider.model.machine import LaunchFailure

_FULL_SUBNET = ("InsufficientFreeAddressesInSubnet", "SubnetIsFull", "NoFreeAddresses")
_QUOTAS = {
    "VcpuLimitExceeded": QuotaScope.FAMILY,
    "InstanceLimitExceeded": QuotaScope.FAMILY,
    "MaxSpotInstanceCountExceeded": QuotaScope.FAMILY,
    "MaxFleetCountExceeded": QuotaScope.MARKET,
    "VolumeLimitExceeded": QuotaScope.REGION,
    "NetworkInterfaceLimitExceeded": QuotaScope.REGION,
    "QuotaExceeded": QuotaScope.REGION,
    "OperationNotAllowed": QuotaScope.MARKET,
}
# Azure has the same codes for all its quotas, and names the one in the text.
_NAMED_QUOTAS = (
    (re.compile(r"Family (Cores|vCPUs)", re.IGNORECASE), QuotaScope.FAMILY),
    (re.compile(r"LowPriorityCores|Total Regional", re.IGNORECASE), QuotaScope.MARKET),
)
_EC2_FAMILY = re.compile(r"(dl|hpc|inf|mac|trn|vt|[a-z])[a-z0-9-]*\.")
_EC2_SHARED_QUOTAS = {"vt": "g"} | dict.fromkeys("acdhimrtz", "standard")
_AZURE_VCPUS = re.compile(r"(?<=[a-z])\d+(-\d+)?")


def classify_refusal(failure: LaunchFailure) -> tuple[FailureClass, QuotaScope]:
    """The scope counts only for a quota."""
    if not failure.out_of_resources:
        return FailureClass.OTHER, QuotaScope.FAMILY
    if failure.code not in _QUOTAS:
        return FailureClass.SUBNET if failure.code in _FULL_SUBNET else FailureClass.STOCK, QuotaScope.FAMILY
    named = (scope for pattern, scope in _NAMED_QUOTAS if pattern.search(failure.message))
    return FailureClass.QUOTA, next(named, _QUOTAS[failure.code])


def quota_family(machine_type: str) -> str:
    """Equal for types whose vCPUs count against one quota. A name of an unknown form is a family by itself."""
    name = machine_type.lower()
    if name.startswith("standard_"):
        return _AZURE_VCPUS.sub("", name, count=1)
    match = _EC2_FAMILY.match(name)
    return _EC2_SHARED_QUOTAS.get(match[1], match[1]) if match else name
