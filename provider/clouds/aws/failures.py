"""Launches that EC2 refused. CAPA retries them for ever, and only the AWSMachine's condition has the code."""

import re

from provider.capi.last_failure import QuotaScope
from provider.capi.machines import InfraMachine
from provider.clouds.contract import FailureRules, classify, failure_messages
from provider.model.machine import LaunchFailure

_FULL_SUBNET = "InsufficientFreeAddressesInSubnet"
_QUOTAS = {
    "VcpuLimitExceeded": QuotaScope.FAMILY,
    "MaxSpotInstanceCountExceeded": QuotaScope.FAMILY,
    "MaxFleetCountExceeded": QuotaScope.MARKET,
    "InstanceLimitExceeded": QuotaScope.FAMILY,
    "VolumeLimitExceeded": QuotaScope.REGION,
    "NetworkInterfaceLimitExceeded": QuotaScope.REGION,
}
_FAMILY = re.compile(r"(dl|hpc|inf|mac|trn|vt|[a-z])[a-z0-9-]*\.")
_SHARED_QUOTAS = {"vt": "g"} | dict.fromkeys("acdhimrtz", "standard")
_EXHAUSTED = (
    "InsufficientInstanceCapacity",
    "UnfulfillableCapacity",
    "ReservationCapacityExceeded",
    "InsufficientHostCapacity",
    "InsufficientReservedInstanceCapacity",
    "InsufficientCapacity",
    "InsufficientVolumeCapacity",
    "SpotMaxPriceTooLow",
    _FULL_SUBNET,
    *_QUOTAS,
    "Unsupported",  # the zone does not offer the type
)
_MISCONFIGURED = (
    "UnauthorizedOperation",
    "AuthFailure",
    "InvalidParameterValue",
    "InvalidParameterCombination",
    "InvalidAMIID.NotFound",
    "InvalidAMIID.Malformed",
    "InvalidAMIID.Unavailable",
    "ParameterNotFound",  # SSM has no EKS image of that version
    "InvalidInstanceType",
    "InvalidSubnetID.NotFound",
    "InvalidGroup.NotFound",
    "InvalidKeyPair.NotFound",
    "InvalidBlockDeviceMapping",
    "InvalidUserData.Malformed",
    "UnsupportedOperation",
    "OptInRequired",
    "PendingVerification",
)
# Finds the error code in a message of the Go SDK v2 or v1. The prose after it may name other codes.
_CODE = re.compile(r"(?:api error|failed to run instance:) ([A-Z][\w.]+):")
# Errors that CAPA finds before it calls RunInstances. They have no codes, so these names are ours.
_BEFORE_LAUNCH = (
    (r"no (public )?subnets available|post-filtering failed", "NoUsableSubnet"),
    (r"found no AMIs|cannot look up eks-optimized image|SSM parameter returned with nil value", "NoAMI"),
    (r"instance type result empty|unable to find preferred architecture", "InvalidInstanceType"),
)


def read_failure(machine: InfraMachine) -> LaunchFailure | None:
    for message in failure_messages(machine, "InstanceProvisionFailed"):
        code = _CODE.search(message)
        if failure := classify(code[1] if code else message, _EXHAUSTED, _MISCONFIGURED):
            return LaunchFailure(failure.code, message, failure.out_of_resources)
        for pattern, name in _BEFORE_LAUNCH:
            if re.search(pattern, message):
                return LaunchFailure(name, message, out_of_resources=False)
    return None


def _quota_family(machine_type: str) -> str | None:
    match = _FAMILY.match(machine_type)
    return _SHARED_QUOTAS.get(match[1], match[1]) if match else None


FAILURES = FailureRules(read_failure, lambda failure: _QUOTAS.get(failure.code), _quota_family, _FULL_SUBNET)
