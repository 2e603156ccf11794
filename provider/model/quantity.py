"""Kubernetes resource quantities. An amount is a whole number: millicores for cpu, plain units otherwise."""

import math
import re
from fractions import Fraction
from functools import lru_cache

CPU = "cpu"
MEMORY = "memory"
DISK = "ephemeral-storage"
PODS = "pods"
HUGE_PAGES = "hugepages-"
NVIDIA_GPU = "nvidia.com/gpu"

MIB = 1024**2
GIB = 1024**3

_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_EXPONENTS = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_QUANTITY = re.compile(
    r"\+?([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:([KMGTPE]i)|[eE]([+-]?[0-9]{1,2})|([numkMGTPE]?))"
)
_LARGEST = 2**63 - 1


@lru_cache(maxsize=4096)
def parse_amount(resource: str, text: str) -> int:
    """Rounds up, as Kubernetes does. Raises ValueError unless the text is a quantity of 0 or more."""
    match = _QUANTITY.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a quantity such as 4, 500m or 16Gi")
    number, binary, exponent, decimal = match.groups()
    scale = _BINARY[binary] if binary else Fraction(10) ** int(exponent or _EXPONENTS[decimal])
    amount = math.ceil(Fraction(number) * scale * (1000 if resource == CPU else 1))
    if amount > _LARGEST:
        raise ValueError(f"{text!r} is too large")
    return amount


def parse_amounts(quantities: dict[str, str]) -> dict[str, int]:
    return {resource: parse_amount(resource, text) for resource, text in quantities.items()}


def format_amount(resource: str, amount: int) -> str:
    """The shortest exact spelling."""
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and is_bytes(resource):
        for suffix in ("Ti", "Gi", "Mi", "Ki"):
            if amount % _BINARY[suffix] == 0:
                return f"{amount // _BINARY[suffix]}{suffix}"
    return str(amount)


def readable_amount(resource: str, amount: int) -> str:
    """Formats an amount for display. Bytes are shown in whole MiB, so that a column of them adds up."""
    return f"{round(amount / MIB)}Mi" if is_bytes(resource) else format_amount(resource, amount)


def format_amounts(amounts: dict[str, int]) -> dict[str, str]:
    return {resource: format_amount(resource, amount) for resource, amount in sorted(amounts.items())}


def is_bytes(resource: str) -> bool:
    return resource in (MEMORY, DISK) or resource.startswith(HUGE_PAGES)


def accelerators(amounts: dict[str, int]) -> dict[str, int]:
    """The GPUs and similar devices among a node's resources."""
    return {
        resource: amount
        for resource, amount in amounts.items()
        if amount and "/" in resource and re.search(r"gpu|nvidia|gaudi|neuron|tpu|directx", resource)
    }
