"""Findings on a group's zone, and on what `vacate`, `avoid-zones` and `vacate-zones` close or miss."""

import re
from collections.abc import Iterator, Sequence

from provider.capi.annotations import CAPACITY, OURS, VACATE
from provider.capi.clusters import Cluster
from provider.capi.scalables import POOL
from provider.clouds.contract import Zones, failure_domain_place
from provider.fleet.caps.avoided import cluster_place, possible_zones, read_avoidance
from provider.fleet.state import GroupState
from provider.model.findings import Code, Finding, error, info, warning
from provider.model.labels import REGION, TWIN, ZONE
from provider.predict.template import Template

# Each of these already says why there is no zone.
_EXPLAINS_ZONE = {
    Code.NO_SINGLE_ZONE,
    Code.ZONE_NOT_KNOWN_YET,
    Code.INVALID_ZONE,
    Code.ZONE_SUBNET_CONFLICT,
    Code.POD_SUBNETS_ONLY,
    Code.NO_USABLE_SUBNET,
    Code.SUBNET_NOT_FOUND,
    Code.MISSING_TEMPLATE,
}
_NAMED_ZONES = 10


def check_zone(state: GroupState, template: Template) -> Iterator[Finding]:
    placement, zone = state.blueprint.launch.placement, template.labels.get(ZONE)
    is_annotated = not state.overrides.labels.keys().isdisjoint((ZONE, TWIN[ZONE]))
    if zone and is_annotated and not re.fullmatch(placement.zone_pattern, zone.value):
        message = f"{zone.source} gives the zone {zone.value}, which is outside {placement.labels[REGION].value}"
        yield error(Code.INVALID_ZONE, f"{message}, the cluster's region; correct it", zone.source)
    if zone or any(finding.code in _EXPLAINS_ZONE for finding in state.findings):
        return
    at = failure_domain_place(state.group)
    if placement.single_zone:
        message = f"the zone's name will come from a Node. To give it now, add {CAPACITY}labels: {ZONE}=NAME"
        yield info(Code.ZONE_NOT_KNOWN_YET, message, at)
    elif cause := _why_no_zone_can_be_set(state):
        yield info(Code.NO_SINGLE_ZONE, f"it has no zone label, so no pod that needs a zone wakes it: {cause}", at)
    else:
        fix = "use one pool per zone" if state.group.id.kind == POOL else "set failureDomain, or run `split`"
        message = (
            f"it is not tied to one zone, so no pod that needs a zone wakes it; {fix}. That replaces its Machines. "
            f"If no pod needs a zone, annotate the group with {OURS}accept: {Code.NO_SINGLE_ZONE}"
        )
        yield warning(Code.NO_SINGLE_ZONE, message, at)


def _why_no_zone_can_be_set(state: GroupState) -> str:
    zones, domains = state.blueprint.cloud.zones, state.blueprint.launch.placement.failure_domains
    annotate = f"If all its nodes are in one zone, add {CAPACITY}labels: {ZONE}=NAME"
    if zones is Zones.NOT_BY_FAILURE_DOMAIN:
        return f"its provider does not read failureDomain. {annotate}"
    if len(domains) == 1:
        return f"its Cluster has only the failure domain {domains[0]}. {annotate}"
    if zones is Zones.IF_LISTED and not domains:
        return f"its Cluster is not known to have failure domains. {annotate}"
    return ""


def check_avoided(state: GroupState, template: Template) -> Iterator[Finding]:
    if avoidance := read_avoidance(state, template):
        yield info(Code.AVOIDED, f"it does not grow, since {avoidance.reason}", avoidance.place)
    elif state.cluster and (closed := state.cluster.avoided_zones) and not state.waiting:
        zones = possible_zones(state, template)
        if spanned := [zone for zone in closed if not zones or any(zone in names for names in zones)]:
            cause = "it spans several zones" if zones else "its zone is not known"
            message = (
                f"{cause}, so it still grows, and may get a machine in {spanned[0][:100]} although the annotation "
                f"{closed[spanned[0]]} names that zone. Use one group for each zone, or close this one with "
                f'{VACATE}: "true", which also moves all its nodes to other groups'
            )
            yield warning(Code.SPANS_AVOIDED_ZONE, message)


def check_avoided_zones(cluster: Cluster, groups: Sequence[tuple[GroupState, Template]]) -> Iterator[Finding]:
    """Zones that match none of the Cluster's groups, as after a typing mistake."""
    if any(state.waiting for state, _ in groups):
        return
    known = {zone for state, template in groups for names in possible_zones(state, template) for zone in names}
    labelled = {template.label(ZONE) or ", ".join(state.group.template.failure_domains) for state, template in groups}
    listed = ", ".join(sorted(filter(None, labelled))[:_NAMED_ZONES]) or "not known"
    for zone in [zone for zone in cluster.avoided_zones if zone not in known][:_NAMED_ZONES]:
        key = cluster.avoided_zones[zone]
        message = (
            f"the annotation {key} of Cluster/{cluster.name} names {zone[:100]!r}, but no group is known to be in "
            f"that zone, so it has no effect. The groups' zones are: {listed}"
        )
        yield warning(Code.UNMATCHED_ZONE, message, cluster_place(cluster.name, key))
