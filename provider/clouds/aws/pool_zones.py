"""The zones that an Auto Scaling group or an EKS node group spreads over."""

from provider.clouds.aws.network import Network, SubnetSelector, is_pod_subnet
from provider.clouds.aws.subnets import check_filtered_zones, filtered_zones
from provider.model.findings import Code, info, warning
from provider.model.machine import Placement, Sourced


def place(network: Network, selectors: tuple[SubnetSelector, ...], field: str, named: tuple[str, ...]) -> Placement:
    """The pool's zones come from its subnets, or else its availabilityZones, or else its failureDomains."""
    inputs = network.inputs
    placement = network.new_placement()
    if selectors:
        source = inputs.template.source(field)
        zones = _selected_zones(network, placement, selectors, source)
    elif named:
        zones, source = set(named), inputs.template.source("availabilityZones")
    elif inputs.group.template.failure_domains:
        zones, source = set(inputs.group.template.failure_domains), inputs.failure_domains_source
    else:
        zones = {s.availability_zone for s in network.subnets if not s.unusable_because(public=False)} or {""}
        source = network.source("network.subnets")
    known = [Sourced(zone, source) for zone in sorted(zones) if zone]
    if placement.cannot_launch or not all(network.check_zone(zone, placement) for zone in known):
        return placement
    if zones == {""}:
        inputs.findings.append(info(Code.ZONE_NOT_KNOWN_YET, f"the zones of {source} are not known yet", source))
    elif len(zones) == 1:
        network.set_zone(placement, known[0])
    return placement


def zones_of(network: Network, selector: SubnetSelector) -> set[str]:
    """The zone of the subnet with this id. An empty name means that it is not known."""
    listed = network.listed(selector.id)
    if listed and listed.availability_zone:
        return {listed.availability_zone}
    return {subnet.zone for subnet in network.describe(selector).value or ()} or {""}


def _selected_zones(
    network: Network, placement: Placement, selectors: tuple[SubnetSelector, ...], source: str
) -> set[str]:
    """CAPA puts the filters of all entries into one call, and adds the ids. An entry with an id loses its filters."""
    zones = {zone for each in selectors if each.id for zone in zones_of(network, SubnetSelector(each.id))}
    joined = SubnetSelector(filters=tuple(f for each in selectors if not each.id for f in each.filters))
    if not joined.filters or not check_filtered_zones(network, placement, joined, source):
        return zones or {""}
    found = network.describe(joined).value
    if found is None:
        allowed = filtered_zones(joined)
        matched = {""} if allowed is None else allowed
    else:
        matched = {subnet.zone for subnet in found if not is_pod_subnet(subnet.tags)}
    if not matched:
        message = (
            f"no node subnet matches all the filters of {source}, which CAPA joins with AND; "
            "to allow several values, list them in one filter"
        )
        network.inputs.findings.append(warning(Code.SUBNET_NOT_FOUND, message, source))
    return zones | matched
