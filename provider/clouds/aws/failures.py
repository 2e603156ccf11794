"""Launches that EC2 refused. CAPA retries them for ever, and only the AWSMachine's condition has the code."""

import re

from provider.capi.machines import InfraMachine
from provider.clouds.contract import classify, failure_messages
from provider.model.machine import LaunchFailure

_EXHAUSTED = (
    "InsufficientInstanceCapacity",
    "UnfulfillableCapacity",
    "ReservationCapacityExceeded",
    "InsufficientHostCapacity",
    "InsufficientReservedInstanceCapacity",
    "InsufficientCapacity",
    "InsufficientVolumeCapacity",
    "SpotMaxPriceTooLow",
    "InsufficientFreeAddressesInSubnet",
    "VcpuLimitExceeded",
    "MaxSpotInstanceCountExceeded",
    "MaxFleetCountExceeded",
    "InstanceLimitExceeded",
    "VolumeLimitExceeded",
    "NetworkInterfaceLimitExceeded",
    "Unsupported",  # the zone does not offer the type
)
_MISCONFIGURED = (
    "UnauthorizedOperation",
    "AuthFailure",
    "InvalidParameterValue",
    "InvalidParameterCombination",
    "InvalidAMIID.NotFound",
    "InvalidAMIID.Malformed",
    "InvalidSubnetID.NotFound",
    "InvalidGroup.NotFound",
    "InvalidKeyPair.NotFound",
    "InvalidBlockDeviceMapping",
    "InvalidUserData.Malformed",
    "UnsupportedOperation",
    "OptInRequired",
    "PendingVerification",
)
# The code's place in the messages of the Go SDK v2 and v1. The prose after it may name other codes.
_CODE = re.compile(r"(?:api error|failed to run instance:) ([A-Z][\w.]+):")
_NO_SUBNET = re.compile(r"no (public )?subnets available|post-filtering failed")


def read_failure(machine: InfraMachine) -> LaunchFailure | None:
    for message in failure_messages(machine, "InstanceProvisionFailed"):
        code = _CODE.search(message)
        if failure := classify(code[1] if code else message, _EXHAUSTED, _MISCONFIGURED):
            return LaunchFailure(failure.code, message, failure.out_of_resources)
        if _NO_SUBNET.search(message):
            return LaunchFailure("NoUsableSubnet", message, out_of_resources=False)
    return None
