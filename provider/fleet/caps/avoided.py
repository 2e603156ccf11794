"""The cap on a group that the user has closed: by `vacate`, or by `avoid-zones` or `vacate-zones` on its Cluster."""

from typing import NamedTuple

from provider.capi.annotations import VACATE, VACATE_ZONES
from provider.fleet.caps.cap import Cap, Cause
from provider.fleet.state import GroupState
from provider.model.labels import REGION, ZONE
from provider.model.places import Place, annotation_place
from provider.predict.template import Template


class Avoidance(NamedTuple):
    vacated: bool
    """Its nodes should also move to other groups."""
    zone: str
    """Empty if only the group's own annotation closes it."""
    reason: str
    """A clause that can follow "since"."""
    place: Place

    @property
    def word(self) -> str:
        return "vacated" if self.vacated else "avoided"


def possible_zones(state: GroupState, template: Template) -> list[set[str]]:
    """For each zone that the group's machines may land in, the names that it goes by. Empty if that is not known."""
    region = template.label(REGION)
    # On Azure, the failure domain `1` is the zone `westeurope-1`.
    domains = [{name, f"{region}-{name}"} if region else {name} for name in state.group.template.failure_domains]
    zone = template.label(ZONE)
    return [{zone}.union(*domains)] if zone and len(domains) < 2 else domains


def read_avoidance(state: GroupState, template: Template) -> Avoidance | None:
    """A group that spans zones is closed only if all of them are."""
    closed = state.cluster.avoided_zones if state.cluster else {}
    zones = possible_zones(state, template) if closed else []
    named = [[zone for zone in closed if zone in names] for names in zones]
    if named and all(named):
        vacated = all(any(closed[zone] == VACATE_ZONES for zone in names) for names in named)
        zone = max(named[0], key=lambda zone: closed[zone] == VACATE_ZONES)
        cluster_name, key = state.group.cluster_name, closed[zone]
        reason = f"Cluster/{cluster_name} has its zone, {zone}, in the annotation {key}"
        if state.overrides.vacate:
            reason += f", and the group has {VACATE}"
        return Avoidance(vacated or state.overrides.vacate, zone, reason, cluster_place(cluster_name, key))
    if state.overrides.vacate:
        return Avoidance(True, "", f"it has the annotation {VACATE}", annotation_place(VACATE))
    return None


def cluster_place(cluster_name: str, key: str) -> Place:
    return annotation_place(key)._replace(kind="Cluster", name=cluster_name)


def avoided_cap(state: GroupState, avoidance: Avoidance | None) -> Cap | None:
    return Cap(Cause.AVOIDED, state.target, avoidance.reason) if avoidance else None
