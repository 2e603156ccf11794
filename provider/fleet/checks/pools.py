"""Findings on a MachinePool: bounds that its cloud overrules, and why it does not shrink."""

from collections.abc import Iterator

from provider.capi.annotations import POOL_SCALE_DOWN
from provider.fleet.rules import Hold, has_strangers_mark
from provider.fleet.state import GroupState
from provider.model.findings import Code, Finding, info, warning
from provider.model.places import Place, annotation_place


def check_pool(state: GroupState) -> Iterator[Finding]:
    yield from _check_shrinking(state)
    low, high, bounds = state.blueprint.launch.min_size, state.blueprint.launch.max_size, state.bounds
    if low and low.value > bounds.min:
        message = f"{low.source} is {low.value}, which raises min from {bounds.min}; make the two agree"
        yield warning(Code.POOL_BOUNDS, message, low.source)
    if high and high.value < bounds.max:
        message = f"{high.source} is {high.value}, which lowers max from {bounds.max}; make the two agree"
        yield warning(Code.POOL_BOUNDS, message, high.source)


def _check_shrinking(state: GroupState) -> Iterator[Finding]:
    machines = (member.machine for member in state.members if member.machine)
    if state.hold is Hold.CLOUD_PICKS:
        message = (
            "the cloud, not the autoscaler, may pick the machine that goes, so this pool only grows. "
            f"To accept that it may remove an undrained node, set {POOL_SCALE_DOWN}: any-node"
        )
        if any(machines):
            message += "; if its provider does honour delete-machine, set named-node"
        yield info(Code.CANNOT_SHRINK, message, annotation_place(POOL_SCALE_DOWN))
    elif state.hold is Hold.STRANGERS_MARK:
        name = next(filter(has_strangers_mark, machines)).name
        message = f"Machine/{name} is marked delete-machine and would go in place of a named one; unmark it"
        yield warning(Code.CANNOT_SHRINK, message, Place("metadata.annotations", "Machine", name))
