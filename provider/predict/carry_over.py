"""Adapts a Node that was observed under earlier templates, by applying what the manifests have changed since."""

import re

from provider.capi.state import Expected, Observation
from provider.model.labels import ARCH, OS, TWIN
from provider.model.machine import plain
from provider.model.quantity import CPU, DISK, MEMORY, PODS, accelerators, parse_amounts
from provider.predict.allocatable import Budget, Step, estimate, withheld_steps
from provider.predict.blueprint import Blueprint
from provider.predict.identity import disks_hash
from provider.predict.label_rules import gpu_partitions

_RESERVED = (CPU, MEMORY, DISK)
_NAMES_THE_SOFTWARE = re.compile(
    r"^feature\.node\.kubernetes\.io/(kernel-version|system-os_release\.VERSION)|^nvidia\.com/cuda\.(driver|runtime)"
    r"|^eks\.amazonaws\.com/(nodegroup-image|sourceLaunchTemplate)|^kubernetes\.azure\.com/node-image-version$"
)


def expectation(blueprint: Blueprint, capacity: dict[str, str]) -> Expected:
    """What the manifests say of a Node with this capacity."""
    hardware, kubelet = blueprint.launch.hardware, blueprint.kubelet
    amounts = {resource: budget.capacity for resource, budget in estimate(hardware, kubelet).items()}
    fixed_by_hardware = {*_RESERVED, *accelerators(amounts)}
    return Expected(
        labels=plain(kubelet.labels | {key: label for key, label in hardware.labels.items() if key not in TWIN}),
        platform={key: hardware.labels[key].value for key in (ARCH, OS) if key in hardware.labels},
        amounts={resource: amount for resource, amount in amounts.items() if resource not in fixed_by_hardware},
        withheld={
            resource: sum(step.amount for step in withheld_steps(resource, amount, hardware, kubelet))
            for resource, amount in parse_amounts(capacity).items()
            if resource in _RESERVED
        },
        disks=disks_hash(blueprint),
    )


def lasting_labels(seen: Observation, blueprint: Blueprint) -> dict[str, str]:
    """The Node's labels, without those that the manifests have changed since or that name a software version."""
    now, before = expectation(blueprint, {}), seen.expected
    stated = before.labels | before.platform if before else {}
    changed = {key for key, value in (now.labels | now.platform).items() if stated.get(key) != value}
    if before:
        changed |= before.labels.keys() - now.labels.keys()
    changed |= {TWIN[key] for key in changed if key in TWIN}
    if _repartitioned(seen, now.labels):
        changed |= {key for key in seen.labels if key.startswith("nvidia.com/")}
    return {key: value for key, value in seen.labels.items() if not (key in changed or _NAMES_THE_SOFTWARE.match(key))}


def updated_resources(
    seen: Observation, observed: dict[str, Budget], estimated: dict[str, Budget], blueprint: Blueprint
) -> dict[str, Budget]:
    """The Node's resources, corrected for the reservations and settings that the manifests have changed since."""
    now, before = expectation(blueprint, seen.capacity), seen.expected
    budgets = {PODS: estimated[PODS]} | observed
    for resource, withheld in now.withheld.items():
        budget = budgets[resource]
        on_node = budget.capacity - budget.allocatable
        # With no record of the old manifests, a reservation is new only as far as it exceeds what the Node withheld.
        explained = before.withheld.get(resource, 0) if before else min(withheld, on_node)
        if withheld != explained:
            steps = withheld_steps(resource, budget.capacity, blueprint.launch.hardware, blueprint.kubelet)
            rest = (Step("withheld besides", on_node - explained, budget.start.source),) if on_node > explained else ()
            budgets[resource] = budget._replace(withheld=(*steps, *rest))
    for resource in _changed_resources(seen, now, observed, estimated, blueprint):
        budgets.pop(resource, None)
        if resource in estimated:
            budgets[resource] = estimated[resource]
    return budgets


def _changed_resources(
    seen: Observation, now: Expected, observed: dict[str, Budget], estimated: dict[str, Budget], blueprint: Blueprint
) -> set[str]:
    """The resources that the manifests have changed, so that the estimate replaces the Node's figure."""
    if before := seen.expected:
        # While the manifests give no size, a resource that they lack may only be waiting for a status.
        names = now.amounts.keys() | (before.amounts.keys() if CPU in estimated else ())
        changed = {name for name in names if now.amounts.get(name) != before.amounts.get(name)}
        if before.disks != now.disks:
            changed.add(DISK)
    else:  # with no record of what was expected, a limit in the manifests may be new
        changed = {PODS} if blueprint.kubelet.max_pods or blueprint.kubelet.pods_per_core else set()
        sizes = [budgets[DISK].capacity for budgets in (observed, estimated) if DISK in budgets]
        if sizes and min(sizes) < 0.9 * max(sizes):
            changed.add(DISK)
    if _repartitioned(seen, now.labels):
        changed |= accelerators(dict.fromkeys((*observed, *estimated), 1)).keys()
    return changed


def _repartitioned(seen: Observation, labels: dict[str, str]) -> bool:
    if seen.expected:
        return gpu_partitions(labels) != gpu_partitions(seen.expected.labels)
    return gpu_partitions(seen.labels | labels) != gpu_partitions(seen.labels)
