"""A group's Machines and their Nodes."""

import math
from typing import NamedTuple

from msgspec import Struct

from provider.capi.kinds import Kinds
from provider.capi.last_failure import seconds_of
from provider.capi.machines import InfraMachine, Machine, infra_machine_kind, provider_key
from provider.capi.nodes import Node, find_node
from provider.capi.scalables import DEPLOYMENT, Scalable, owns
from provider.capi.state import Removals
from provider.clouds.registry import launch_failure
from provider.kube.objects import Broken
from provider.kube.store import View
from provider.model.findings import Code, Finding, warning
from provider.model.machine import LaunchFailure


class Member(Struct, frozen=True, gc=False):
    """One machine of a group. In a pool it may have no Machine object."""

    machine: Machine | None
    node: Node | None
    provider_id: str
    """As the Node spells it, if there is one."""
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
    """When it becomes overdue, in seconds since 1970. Never, if nothing tells its age."""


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
    waiting = not (node or machine.node_name or machine.terminating)
    infrastructure = _infra_machine(view, machine, findings) if waiting else None
    if not (waiting and (failure := launch_failure(machine, infrastructure))):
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
