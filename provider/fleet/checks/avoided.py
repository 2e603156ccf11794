"""Findings on `vacate`, `avoid-zones` and `vacate-zones`: the groups that they close, and what they miss."""

from collections.abc import Iterator, Sequence

from provider.capi.annotations import VACATE
from provider.capi.clusters import Cluster
from provider.fleet.caps.avoided import cluster_place, possible_zones, read_avoidance
from provider.fleet.state import GroupState
from provider.model.findings import Code, Finding, info, warning
from provider.model.labels import ZONE
from provider.predict.template import Template

_NAMED_ZONES = 10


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
