"""A group's Machines and their Nodes, and the instances that the autoscaler sees for them."""

import math
import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from provider.capi.kinds import Kinds
from provider.capi.last_failure import seconds_of
from provider.capi.machines import InfraMachine, Machine, infra_machine_kind, provider_key
from provider.capi.nodes import Node, find_node
from provider.capi.scalables import DEPLOYMENT, GroupId, Scalable, owns
from provider.capi.state import Removals
from provider.clouds.registry import launch_failure
from provider.kube.objects import Broken
from provider.kube.store import View
from provider.model.findings import Code, Finding, warning
from provider.model.machine import LaunchFailure

_SCHEME = "capi-provider://"
_PLACEHOLDER = re.compile(rf"{_SCHEME}([^/]+/[^/]+/[^/]+)/(?:([^/]+)|unfilled/\d{{1,10}}-of-(\d{{1,10}}))")
MAX_UNFILLED = 5000


class Member(Struct, frozen=True, gc=False):
    """One machine of a group. In a pool it may have no Machine object."""

    machine: Machine | None
    node: Node | None
    provider_id: str
    """In the Node's spelling, if there is a Node."""
    reserved: bool
    """It has an entry in `removing`, so the target size no longer counts it."""
    failure: LaunchFailure | None = None
    failed_at: str = ""
    """When the condition that reports the failure last changed, if one does."""

    @property
    def has_node(self) -> bool:
        """The Machine's nodeRef counts too, since our view of the Nodes may be behind."""
        return self.node is not None or bool(self.machine and self.machine.node_name)

    @property
    def leaving(self) -> bool:
        return self.reserved or bool(self.machine and self.machine.terminating)

    @property
    def awaits_node(self) -> bool:
        """It has never had a Node, and may still get one."""
        return not (self.has_node or self.failure or self.leaving)


class Membership(NamedTuple):
    sets: list[Scalable]
    """What owns the Machines: a deployment's MachineSets, else the group itself."""
    members: list[Member]
    broken: list[Broken]


class Pending(NamedTuple):
    """A member that awaits its Node."""

    name: str
    has_instance: bool
    due: float
    """When it becomes overdue, in seconds since 1970. Infinite if its age is not known."""


def pending_members(members: list[Member], join_timeout: float) -> tuple[Pending, ...]:
    pending = []
    for member in members:
        if member.awaits_node:
            created = seconds_of(member.machine.created) if member.machine else 0
            name = member.machine.name if member.machine else member.provider_id
            pending.append(Pending(name, bool(member.provider_id), created + join_timeout if created else math.inf))
    return tuple(pending)


def read_membership(
    view: View, kinds: Kinds, group: Scalable, removals: Removals, findings: list[Finding]
) -> Membership:
    found = view.find(kinds.sets, group.id) if group.id.kind == DEPLOYMENT else [group]
    broken = [each for each in found if isinstance(each, Broken)]
    sets = [each for each in found if isinstance(each, Scalable) and (each is group or owns(group, each.deployment))]
    members = []
    for owner in sets:
        for machine in view.find(kinds.machines, owner.id):
            if isinstance(machine, Broken):
                broken.append(machine)
            elif owns(owner, machine.owner):
                members.append(_member(view, machine, removals, findings))
    with_machine = {provider_key(member.provider_id) for member in members} if group.provider_ids else ()
    for provider_id in dict.fromkeys(group.provider_ids):
        if (key := provider_key(provider_id)) not in with_machine:
            node = find_node(view, provider_id)
            members.append(Member(None, node, node.provider_id if node else provider_id, key in removals))
    members.sort(key=lambda member: (member.machine.name if member.machine else "", member.provider_id))
    return Membership(sets, members, broken)


def _member(view: View, machine: Machine, removals: Removals, findings: list[Finding]) -> Member:
    node = find_node(view, machine.provider_id, machine.node_name)
    provider_id = (node and node.provider_id) or machine.provider_id
    reserved = machine.uid in removals or (bool(removals) and provider_key(provider_id) in removals)
    if node or machine.node_name or machine.terminating:
        return Member(machine, node, provider_id, reserved)
    infrastructure = _infra_machine(view, machine, findings)
    failure = launch_failure(machine, infrastructure)
    if failure is None:
        return Member(machine, node, provider_id, reserved)
    conditions = infrastructure.false_conditions if infrastructure else ()
    times = (each.last_transition_time for each in conditions if each.message.startswith(failure.message))
    return Member(machine, node, provider_id, reserved, failure, max(times, default=""))


def _infra_machine(view: View, machine: Machine, findings: list[Finding]) -> InfraMachine | None:
    if machine.infrastructure is None:
        return None
    kind = infra_machine_kind(machine.infrastructure)
    if problem := view.problem(kind, machine.namespace):
        findings.append(warning(Code.KIND_UNREADABLE, problem))
        return None
    found = view.get(kind, machine.namespace, machine.infrastructure.name)
    return found if isinstance(found, InfraMachine) else None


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
    # DecreaseTargetSize cannot take back the replica of a Machine whose deletion Cluster API has not acknowledged.
    stuck = any(m.machine and m.leaving and not m.node and not m.machine.acknowledged for m in counted)
    failed_slots = min(others_left, target - len(counted)) if if_no_machine else 0
    if without_node > room or stuck or failed_slots > 0 or not can_decrease:
        unfilled = target - sum(member.node is not None or not member.leaving for member in counted)
        for slot in range(min(unfilled, MAX_UNFILLED)):
            failure = if_no_machine if slot < failed_slots else None
            instances.append(Instance(f"{_SCHEME}{group}/unfilled/{slot + 1}-of-{target}", State.CREATING, failure))
    return tuple(instances)
