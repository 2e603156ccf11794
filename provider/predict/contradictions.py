"""Findings for annotations that contradict the machine. They still apply, as with the in-tree provider."""

from collections.abc import Iterator

from provider.model.findings import Code, Finding, error, warning
from provider.model.labels import INSTANCE_TYPE, TWIN, ZONE
from provider.model.machine import Amounts, Hardware, Labels
from provider.model.quantity import CPU, DISK, HUGE_PAGES, MEMORY, MIB, format_amount, readable_amount
from provider.predict.allocatable import Budget

# An annotation may give anything from the advertised size down to a cautious allocatable.
_MOST_OF_ADVERTISED = 1.15
_LEAST_OF_ALLOCATABLE = 0.75
_LEAST_BYTES = 128 * MIB


def check_labels(annotated: Labels, stated: Labels, zone_keys: tuple[str, ...]) -> Iterator[Finding]:
    """`stated` is what the manifests give, as corrected by the group's Nodes."""
    for key, (value, source) in annotated.items():
        if key not in zone_keys and key not in TWIN:
            continue
        real = stated.get(ZONE if key in zone_keys else key)
        if real and real.value != value:
            message = (
                f"{source} gives {key}={value}, but the node will have {real.value}, by {real.source}. "
                "The group would wake for pods that cannot run on it; remove the label, or correct it"
            )
            yield warning(Code.ANNOTATION_CONTRADICTS, message, source)


def check_resources(
    annotated: Amounts, machine: dict[str, Budget], result: dict[str, Budget], hardware: Hardware
) -> Iterator[Finding]:
    """`machine` holds the resources before the annotations are applied, and `result` those after."""
    for resource, (amount, source) in annotated.items():
        budget = machine.get(resource)
        if resource in (MEMORY, DISK) and amount < _LEAST_BYTES:
            has = f", and {_size_of(resource, budget, hardware)}" if budget else ""
            message = f"{source} comes to only {amount:,} bytes of {resource}{has}; write it with a unit, Gi or Mi"
            report = error if resource == MEMORY else warning
            yield report(Code.ANNOTATION_CONTRADICTS, message, source)
        elif resource in (CPU, MEMORY) and budget:
            too_large = amount > budget.start.value * _MOST_OF_ADVERTISED
            if too_large or amount < budget.allocatable * _LEAST_OF_ALLOCATABLE:
                effect = "would wake for pods that do not fit" if too_large else "would not wake for pods that fit"
                message = (
                    f"{source} gives {resource} {format_amount(resource, amount)}, but "
                    f"{_size_of(resource, budget, hardware)}. The group {effect}; remove it, or correct it"
                )
                yield warning(Code.ANNOTATION_CONTRADICTS, message, source)
        elif resource.startswith(HUGE_PAGES) and (memory := result.get(MEMORY)) and not memory.allocatable:
            message = (
                f"{source} gives {resource} {format_amount(resource, amount)}, which leaves pods none of the "
                f"{readable_amount(MEMORY, memory.capacity)} of memory; lower it"
            )
            yield error(Code.ANNOTATION_CONTRADICTS, message, source)


def _size_of(resource: str, budget: Budget, hardware: Hardware) -> str:
    name = hardware.labels[INSTANCE_TYPE].value if INSTANCE_TYPE in hardware.labels else "the machine"
    return f"{name} has {readable_amount(resource, budget.start.value)}, by {budget.start.source}"
