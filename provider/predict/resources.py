"""A template's resources: a real Node's or the estimate, and the annotations on top."""

from typing import NamedTuple

from provider.capi.annotations import Overrides
from provider.capi.observations import Observation
from provider.model.machine import Labels, Sourced, plain
from provider.model.quantity import HUGE_PAGES, MEMORY, NVIDIA_GPU, PODS, parse_amounts
from provider.predict.allocatable import Budget, Step, estimate
from provider.predict.blueprint import Blueprint
from provider.predict.carry_over import updated_resources
from provider.predict.label_rules import gpu_partitions


class ObservedNode(NamedTuple):
    """A real Node of the same machine."""

    observation: Observation
    source: str
    other_version: bool = False
    """The Node came from different templates, so the changes since then are applied to it."""


def machine_resources(blueprint: Blueprint, observed_node: ObservedNode | None, labels: Labels) -> dict[str, Budget]:
    budgets = estimate(blueprint.launch.hardware, blueprint.kubelet)
    if gpu_partitions(plain(labels)):  # how many slices there are, and under which name, is set elsewhere
        budgets.pop(NVIDIA_GPU, None)
    if observed_node and observed_node.other_version:
        return updated_resources(observed_node.observation, _observed(observed_node), budgets, blueprint)
    # The Node replaces the whole estimate, since balancing compares resources key for key.
    return {PODS: budgets[PODS]} | _observed(observed_node) if observed_node else budgets


def overridden(machine: dict[str, Budget], overrides: Overrides) -> dict[str, Budget]:
    budgets = {resource: budget for resource, budget in machine.items() if resource not in overrides.removed_resources}
    budgets |= {resource: Budget(amount) for resource, amount in overrides.resources.items()}
    for name, (amount, source) in (overrides.resources | overrides.removed_resources).items():
        if name.startswith(HUGE_PAGES) and (memory := budgets.get(MEMORY)):
            # Huge pages that the machine itself has were already taken off its memory.
            counted = machine[name].capacity if name in machine and MEMORY not in overrides.resources else 0
            if amount != counted:
                budgets[MEMORY] = memory._replace(withheld=(*memory.withheld, Step(name, amount - counted, source)))
    return dict(sorted(budgets.items()))


def _observed(observed_node: ObservedNode) -> dict[str, Budget]:
    allocatable = parse_amounts(observed_node.observation.allocatable)
    budgets = {}
    for resource, amount in (allocatable | parse_amounts(observed_node.observation.capacity)).items():
        withheld = amount - allocatable.get(resource, 0)
        steps = (Step("withheld by the kubelet", withheld, observed_node.source),) if withheld else ()
        budgets[resource] = Budget(Sourced(amount, observed_node.source), withheld=steps)
    return budgets
