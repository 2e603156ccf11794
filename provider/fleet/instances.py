"""A group's members as the autoscaler must see them, and the ids of those that have no Node."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from provider.capi.scalables import GroupId
from provider.fleet.members import Member
from provider.model.machine import LaunchFailure

_SCHEME = "capi-provider://"
_PLACEHOLDER = re.compile(rf"{_SCHEME}([^/]+/[^/]+/[^/]+)/(?:([^/]+)|unfilled/\d{{1,10}}-of-(\d{{1,10}}))")
MAX_UNFILLED = 5000


class State(Enum):
    RUNNING = auto()
    CREATING = auto()
    DELETING = auto()


class Instance(NamedTuple):
    id: str
    state: State
    failure: LaunchFailure | None = None


class Placeholder(NamedTuple):
    group: str
    machine: str | None
    target: int | None
    """For a replica with no Machine: the group's target size when the id was listed. Once that has changed, the id
    deletes nothing, which makes a repeated call harmless."""


def parse_placeholder(instance_id: str) -> Placeholder | None:
    match = _PLACEHOLDER.fullmatch(instance_id)
    return Placeholder(match[1], match[2], int(match[3]) if match[3] else None) if match else None


def list_instances(
    group: GroupId,
    members: Sequence[Member],
    target: int,
    room: int,
    *,
    can_decrease: bool,
    if_no_node: LaunchFailure | None = None,
    if_no_machine: LaunchFailure | None = None,
) -> tuple[Instance, ...]:
    """`room` is how many machines DeleteNodes would accept, and no more than that are reported as failed.

    `if_no_node` is reported for Machines that await their Node, and `if_no_machine` for replicas that have no Machine.

    The autoscaler deletes a failed instance at once, and "fixes" a size that its instances do not add up to.
    If we reject either call, its loop ends for every group. So the list never prompts a call that we would reject.
    """
    instances = []
    refused_left = min(room, sum(member.failure is not None and not member.leaving for member in members))
    others_left = room - refused_left
    for member in members:
        instance_id = member.provider_id
        if member.machine and not (member.has_node and instance_id):
            instance_id = f"{_SCHEME}{group}/{member.machine.name}"
        if member.leaving:
            instances.append(Instance(instance_id, State.DELETING))
        elif member.has_node:
            instances.append(Instance(instance_id, State.RUNNING))
        elif member.failure and refused_left:
            refused_left -= 1
            instances.append(Instance(instance_id, State.CREATING, member.failure))
        elif if_no_node and member.machine and others_left:
            others_left -= 1
            instances.append(Instance(instance_id, State.CREATING, if_no_node))
        else:
            instances.append(Instance(instance_id, State.CREATING))

    counted = [member for member in members if not member.reserved]
    without_node = target - sum(member.node is not None for member in counted)
    # DecreaseTargetSize cannot take back the replica of such a Machine.
    stuck = any(m.machine and m.leaving and not m.node and not m.machine.acknowledged for m in counted)
    failed_slots = min(others_left, target - len(counted)) if if_no_machine else 0
    if without_node > room or stuck or failed_slots > 0 or not can_decrease:
        unfilled = target - sum(member.node is not None or not member.leaving for member in counted)
        for slot in range(min(unfilled, MAX_UNFILLED)):
            failure = if_no_machine if slot < failed_slots else None
            instances.append(Instance(f"{_SCHEME}{group}/unfilled/{slot + 1}-of-{target}", State.CREATING, failure))
    return tuple(instances)
