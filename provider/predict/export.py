"""Exports a template as a Node or as in-tree annotations, and compares it with a real Node."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from provider.capi.annotations import CAPACITY, RESOURCE_ANNOTATIONS
from provider.capi.nodes import Node
from provider.model.errors import InputError
from provider.model.labels import ARCH, HOSTNAME, OS
from provider.model.machine import plain
from provider.model.quantity import PODS, accelerators, format_amount, format_amounts, parse_amounts, readable_amount
from provider.predict.label_rules import teachable_labels
from provider.predict.template import Template


class Difference(NamedTuple):
    what: str
    predicted: str | None
    real: str | None


def as_node(template: Template) -> dict[str, Any]:
    """A v1 Node."""
    taints = [{"key": taint.key, "value": taint.value, "effect": taint.effect} for taint, _ in template.taints]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": template.name, "labels": plain(template.labels)},
        "spec": {"taints": taints},
        "status": {
            "capacity": format_amounts(template.capacity),
            "allocatable": format_amounts(template.allocatable),
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {
                "architecture": template.label(ARCH),
                "operatingSystem": template.label(OS),
                "kubeletVersion": template.kubelet_version,
            },
        },
    }


def sources(template: Template) -> dict[str, dict[str, str]]:
    return {
        "labels": {key: label.source for key, label in template.labels.items()},
        "taints": {str(taint): source for taint, source in template.taints},
        "resources": {resource: budget.start.source for resource, budget in template.resources.items()},
    }


def as_annotations(template: Template) -> tuple[dict[str, str], list[str]]:
    """The in-tree annotations, and the resources that they cannot express.

    They hold the allocatable amounts, since the in-tree provider reserves nothing.
    """
    amounts = {resource: amount for resource, amount in template.allocatable.items() if amount}
    values = {
        name: format_amount(resource, amounts.pop(resource))
        for resource, name in (RESOURCE_ANNOTATIONS | {PODS: "maxPods"}).items()
        if resource in amounts
    }
    if device := next(iter(accelerators(amounts) or [name for name in amounts if "/" in name]), None):
        values |= {"gpu-type": device, "gpu-count": str(amounts.pop(device))}
    values["labels"] = ",".join(f"{key}={label.value}" for key, label in template.labels.items() if key != HOSTNAME)
    values["taints"] = ",".join(str(taint) for taint, _ in template.taints)
    return {CAPACITY + name: value for name, value in values.items() if value}, list(amounts)


def differences(template: Template, node: Node) -> Iterator[Difference]:
    for key in sorted((template.labels.keys() | teachable_labels(node).keys()) - {HOSTNAME}):
        if template.label(key) != node.labels.get(key):
            yield Difference(key, template.label(key), node.labels.get(key))
    predicted, real = {taint for taint, _ in template.taints}, set(node.taints)
    for taint in sorted(predicted ^ real, key=str):
        yield Difference(f"taint {taint}", "set" if taint in predicted else None, "set" if taint in real else None)
    allocatable = template.allocatable
    try:
        offered = parse_amounts(node.allocatable)
    except ValueError as failure:
        raise InputError(f"Node {node.name}: status.allocatable: {failure}") from None
    for resource in sorted(allocatable.keys() | offered.keys()):
        ours, theirs = allocatable.get(resource, 0), offered.get(resource, 0)
        if ours != theirs:
            error = f" ({ours / theirs - 1:+.1%})" if ours and theirs else ""
            yield Difference(
                f"allocatable {resource}",
                readable_amount(resource, ours) + error if ours else None,
                readable_amount(resource, theirs) if theirs else None,
            )
