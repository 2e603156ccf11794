"""The first pass over a group: all that can be told without looking at other groups."""

from msgspec import Struct

from provider.capi.annotation_keys import near_misses
from provider.capi.annotations import Bounds, Overrides, bounds_keys, read_overrides
from provider.capi.clusters import Cluster, TopologyEntry
from provider.capi.scalables import POOL, GroupId, Scalable
from provider.capi.state import NewerFormatError
from provider.fleet import rules
from provider.fleet.checks.annotations import annotation_mistakes
from provider.fleet.checks.left_out import broken_group
from provider.fleet.launches import Launches, read_launches
from provider.fleet.members import Member, Membership, Pending, pending_members, read_membership
from provider.fleet.observed_nodes import ObservedNodes, read_domain_labels, read_observed_nodes
from provider.fleet.preflight import Preflight, read_preflight
from provider.fleet.rules import Hold, LeftOut, Share, group_bounds, read_share
from provider.fleet.settings import Settings
from provider.kube.objects import Broken
from provider.kube.store import View
from provider.model.findings import Finding
from provider.model.machine import Labels
from provider.predict.blueprint import Blueprint, read_blueprint


class GroupState(Struct):
    group: Scalable
    cluster: Cluster | None
    bounds: Bounds
    overrides: Overrides
    blueprint: Blueprint
    members: list[Member]
    set_names: frozenset[str]
    target: int
    hold: Hold | None
    shrinks_by_mark: bool
    """It is a pool whose provider removes the Machine that we mark delete-machine."""
    observed_nodes: ObservedNodes
    domain_labels: Labels
    waiting: bool
    """A first list or cloud look-up is under way."""
    findings: list[Finding]
    launches: Launches = Launches()
    share: Share | None = None
    broken: tuple[Broken, ...] = ()
    """Its Cluster, MachineSets and Machines that do not decode."""
    cluster_missing: bool = False
    pending: tuple[Pending, ...] = ()
    preflight: Preflight = Preflight()

    @property
    def cluster_key(self) -> tuple[str, str]:
        return self.group.id.namespace, self.group.cluster_name


def read_state(view: View, settings: Settings, group_id: GroupId) -> GroupState | LeftOut | None:
    """None for an object that the discovery flags do not select."""
    group = view.get(settings.kinds.scalables[group_id.kind], group_id.namespace, group_id.name)
    if isinstance(group, Broken):
        return _left_out_broken(settings, group_id, group)
    if group is None:
        return None
    bounds = group_bounds(settings, group)
    if isinstance(bounds, LeftOut):
        return bounds._replace(mistakes=tuple(annotation_mistakes(view, settings, group)))
    return bounds and _read_state(view, settings, group, bounds)


def _read_state(view: View, settings: Settings, group: Scalable, bounds: Bounds) -> GroupState:
    findings = list(annotation_mistakes(view, settings, group))
    found = view.get(settings.kinds.clusters, group.id.namespace, group.cluster_name)
    cluster = found if isinstance(found, Cluster) else None
    try:
        removals, readable = rules.removals_of(group), True
    except NewerFormatError:
        removals, readable = {}, False
    overrides = read_overrides(group.annotations, group.api_group)
    blueprint = read_blueprint(view, group, cluster)
    membership = read_membership(view, settings.kinds, group, removals, findings)
    broken = tuple(each for each in (found, *membership.broken) if isinstance(each, Broken))
    observed_nodes = read_observed_nodes(view, group, membership, blueprint, overrides, findings)
    launches = read_launches(view, group, cluster, membership, blueprint, findings)
    target = rules.target_size(rules.replicas(group), removals)
    share = read_share(group, target, findings)

    has_machines = any(member.machine for member in membership.members)
    blueprint.launch.has_machines |= has_machines
    honours_mark = blueprint.cloud.honours_delete_mark or overrides.named_node
    by_mark = group.id.kind == POOL and honours_mark and has_machines
    hold: Hold | None
    if rules.is_paused(group, cluster):
        hold = Hold.PAUSED
    elif broken or not readable:
        hold = Hold.UNREADABLE
    elif group.id.kind == POOL:
        hold = _pool_hold(membership, overrides, by_mark=by_mark)
    else:
        hold = Hold.ROLLING_OUT if rules.is_rolling_out(membership.sets) else None
    return GroupState(
        group=group,
        cluster=cluster,
        bounds=bounds,
        overrides=overrides,
        blueprint=blueprint,
        members=membership.members,
        set_names=frozenset(owner.id.name for owner in membership.sets),
        target=target,
        hold=hold or (Hold.DRY_RUN if settings.dry_run else None),
        shrinks_by_mark=by_mark,
        observed_nodes=observed_nodes,
        domain_labels=read_domain_labels(view, settings.kinds, group, blueprint),
        waiting=view.waiting,
        findings=[*overrides.findings, *blueprint.findings, *findings],
        launches=launches,
        share=share,
        broken=broken,
        cluster_missing=found is None,
        pending=pending_members(membership.members, max(settings.join_timeout, overrides.provision_seconds)),
        preflight=read_preflight(view, settings, group, cluster, membership.sets),
    )


def _pool_hold(membership: Membership, overrides: Overrides, *, by_mark: bool) -> Hold | None:
    if overrides.any_node:
        return None
    if not by_mark:
        return Hold.CLOUD_PICKS
    marked = any(member.machine and rules.has_strangers_mark(member.machine) for member in membership.members)
    return Hold.STRANGERS_MARK if marked else None


def _left_out_broken(settings: Settings, group_id: GroupId, group: Broken) -> LeftOut | None:
    metadata = group.metadata
    if not settings.selects(group_id, None, metadata.labels):
        return None
    autoscaled = any(key in metadata.annotations for key in bounds_keys(settings.kinds.group))
    left_out = LeftOut.because(broken_group(group)) if autoscaled else LeftOut(group.problem)
    return left_out._replace(mistakes=tuple(near_misses(metadata.annotations, settings.kinds.group)))


def topology_entry(state: GroupState) -> TopologyEntry | None:
    entries = state.cluster.topology.get(state.group.id.kind, ()) if state.cluster else ()
    return next((entry for entry in entries if entry.name == state.group.entry_name), None)
