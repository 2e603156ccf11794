"""A group's launches: what it asks the cloud for, what was refused, and what launched."""

from typing import NamedTuple

from provider.capi.clusters import Cluster
from provider.capi.last_failure import MAX_MACHINES, NAME_LENGTH, Market, Refusal, read_last_failure, seconds_of
from provider.capi.scalables import Scalable, owns
from provider.capi.state import NewerFormatError
from provider.clouds.contract import FailureRules
from provider.fleet.checks.annotations import ignored_last_failure
from provider.fleet.members import Member, Membership
from provider.kube.store import View
from provider.model.findings import Finding
from provider.model.labels import INSTANCE_TYPE, ZONE
from provider.predict.blueprint import Blueprint, read_blueprint


class Offering(NamedTuple):
    """What a launch asks the cloud for. A part that is not known is empty."""

    market: Market = Market.ON_DEMAND
    type: str = ""
    zone: str = ""
    subnet: str = ""
    family: str = ""


class Launches(NamedTuple):
    offering: Offering = Offering()
    stored: Refusal | None = None
    """The content of the `last-failure` annotation."""
    may_write: bool = True
    current: Refusal | None = None
    """The refusal that the group's failing Machines show now."""
    newest_launched: int = 0
    """When the newest Machine of this offering that has an instance was created."""
    stored_has_launched: bool = False
    """A Machine that `stored` names was tried again, and has an instance."""
    newest_joined: int = 0
    """When the newest Node of this offering joined."""


def read_launches(
    view: View,
    group: Scalable,
    cluster: Cluster | None,
    membership: Membership,
    blueprint: Blueprint,
    findings: list[Finding],
) -> Launches:
    stored, may_write = None, True
    try:
        stored = read_last_failure(group.annotations)
    except ValueError as failure:
        may_write = not isinstance(failure, NewerFormatError)
        findings.append(ignored_last_failure(failure))

    offering = _offering(group, blueprint)
    failing = [member for member in membership.members if member.failure]
    old_sets = [owner for owner in membership.sets if _asks_for(owner) != _asks_for(group)]
    current = None
    if failing:
        last = max(failing, key=_failed_at)
        owner = _owner_among(old_sets, last)
        asked = read_blueprint(view, owner, cluster) if owner else blueprint
        current = _refusal(last, failing, _offering(owner or group, asked), asked.cloud.failures)
    launched = [m for m in membership.members if (m.provider_id or m.has_node) and not m.failure]
    alike = [member for member in launched if not _owner_among(old_sets, member)] if old_sets else launched
    created = max((member.machine.created for member in alike if member.machine), default="")
    joined = max((member.node.created for member in alike if member.node), default="")
    retried = stored is not None and any(m.machine and m.machine.name in stored.machines for m in launched)
    return Launches(offering, stored, may_write, current, seconds_of(created), retried, seconds_of(joined))


def _offering(owner: Scalable, blueprint: Blueprint) -> Offering:
    hardware, placement, domains = blueprint.launch.hardware, blueprint.launch.placement, owner.template.failure_domains
    named = (hardware.labels.get(INSTANCE_TYPE), placement.labels.get(ZONE), placement.subnet)
    machine_type, zone, subnet = (each.value[:NAME_LENGTH] if each else "" for each in named)
    zone = zone or (domains[0][:NAME_LENGTH] if len(domains) == 1 else "")
    market = Market.SPOT if hardware.spot else Market.ON_DEMAND
    return Offering(market, machine_type, zone, subnet, blueprint.cloud.failures.family_of(machine_type))


def _asks_for(owner: Scalable) -> object:
    return owner.template.infrastructure, owner.template.failure_domains


def _owner_among(sets: list[Scalable], member: Member) -> Scalable | None:
    return next((owner for owner in sets if member.machine and owns(owner, member.machine.owner)), None)


def _refusal(last: Member, failing: list[Member], offering: Offering, rules: FailureRules) -> Refusal:
    assert last.failure
    failure_class, scope = rules.classify(last.failure)
    names = [member.machine.name for member in failing if member.machine]
    return Refusal(
        code=last.failure.code,
        failure_class=failure_class,
        time=_failed_at(last),
        type=offering.type,
        zone=offering.zone,
        market=offering.market,
        subnet=offering.subnet,
        scope=scope,
        machines=tuple(names[:MAX_MACHINES]),
    )


def _failed_at(member: Member) -> int:
    """The time is taken from the objects and not from our clock, so that replicas and commands agree."""
    return max(seconds_of(member.machine.created if member.machine else ""), seconds_of(member.failed_at))
