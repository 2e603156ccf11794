"""Annotations that state resources beyond the in-tree ones: our `resources`, and HyperShift's."""

from collections.abc import Callable
from functools import partial

from provider.capi.annotation_values import Reader, annotation_source, parse_count, parse_resource_name
from provider.model.findings import Finding
from provider.model.machine import Amounts, Sourced
from provider.model.quantity import CPU, DISK, HUGE_PAGES, MEMORY, MIB, PODS, is_bytes, parse_amount

OPENSHIFT = "machine.openshift.io/"
OPENSHIFT_GPUS = OPENSHIFT + "GPU"


def read_any_resources(reader: Reader, key: str) -> Amounts:
    """An amount of 0 asks for the resource to be removed."""
    amounts: Amounts = {}
    for resource, amount in reader.items(key, _resource):
        if amounts.setdefault(resource, Sourced(amount, annotation_source(key))).value != amount:
            reader.reject(key, f"{resource} is given twice, with different amounts")
    return amounts


def read_openshift_size(annotations: dict[str, str], device: str, findings: list[Finding]) -> Amounts:
    """Zero means unset. `device` is the resource that its count of GPUs stands for."""
    reader = Reader(annotations)
    amounts: Amounts = {}
    for key, (resource, parse) in _OPENSHIFT_FORMATS.items():
        if (amount := reader.value(key, parse)) and (resource or _is_extended(device)):
            amounts[resource or device] = Sourced(amount, annotation_source(key))
    findings += reader.findings
    return amounts


def _resource(text: str) -> tuple[str, int]:
    resource, equals, quantity = (part.strip() for part in text.partition("="))
    if not equals:
        raise ValueError(f"{text!r} is not name=quantity")
    amount = parse_amount(parse_resource_name(resource), quantity)
    if resource in (CPU, MEMORY, PODS) and not amount:
        raise ValueError(f"{resource} cannot be removed, since no pod fits a node without it")
    if resource.startswith(HUGE_PAGES):
        page = parse_amount(MEMORY, resource.removeprefix(HUGE_PAGES))
        if not page or amount % page:
            raise ValueError(f"{text!r} is not a whole number of pages; give their total size, with a unit")
    elif "/" not in resource and resource not in (CPU, MEMORY, DISK, PODS) and not resource.startswith("attachable-"):
        own = f"{CPU}, {MEMORY}, {DISK}, {PODS} and {HUGE_PAGES}SIZE"
        raise ValueError(f"{resource!r} needs a domain, as in nvidia.com/gpu; only {own} have none")
    elif resource != CPU and not is_bytes(resource) and parse_amount(CPU, quantity) % 1000:
        raise ValueError(f"{text!r} is not a whole number")
    return resource, amount


def _is_extended(resource: str) -> bool:
    try:
        return "/" in parse_resource_name(resource)
    except ValueError:
        return False


def _mebibytes_or_quantity(text: str) -> int:
    amount = parse_amount(MEMORY, text + "Mi" if text[-1].isdigit() and "e" not in text.lower() else text)
    if 0 < amount < 128 * MIB:
        raise ValueError(f"{text!r} is less than any node has; a bare number counts MiB")
    return amount


_OPENSHIFT_FORMATS: dict[str, tuple[str, Callable[[str], int]]] = {
    OPENSHIFT + "vCPU": (CPU, partial(parse_amount, CPU)),
    OPENSHIFT + "memoryMb": (MEMORY, _mebibytes_or_quantity),
    OPENSHIFT + "maxPods": (PODS, parse_count),
    OPENSHIFT_GPUS: ("", parse_count),
}
OPENSHIFT_KEYS = tuple(_OPENSHIFT_FORMATS)
