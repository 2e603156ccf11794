"""The subnets, and so the zones, that CAPA will choose for a machine or a pool. It never falls back to others."""

import re
from fnmatch import fnmatchcase

from provider.clouds.aws.network import POD_SUBNET, ZONE_ID, Network, SubnetSelector, is_pod_subnet
from provider.clouds.contract import failure_domain_place
from provider.model.ec2 import Subnet
from provider.model.findings import Code, info, warning
from provider.model.machine import Placement, Sourced
from provider.model.places import cite

_EC2 = "EC2 DescribeSubnets"
_ZONE_FILTERS = ("availability-zone", "availabilityZone")
_PINNING_FILTERS = (*_ZONE_FILTERS, "availability-zone-id", "subnet-id", "cidr-block", "tag:Name")


def place(network: Network, selector: SubnetSelector, *, public: bool, own_interfaces: bool) -> Placement:
    placement = network.new_placement(public=public)
    zone = network.inputs.failure_domain()
    if zone and not network.check_zone(zone, placement):
        return placement
    if own_interfaces:  # an existing network interface decides the subnet
        placement.single_zone = True
        placement.pinned_by = ("networkInterfaces", "subnet")
    elif not check_filtered_zones(network, placement, selector, network.inputs.template.source("subnet.filters")):
        return placement
    elif selector.id or selector.filters:
        zone = _by_selector(network, placement, selector, zone, public)
    else:
        zone = _from_cluster_list(network, placement, zone, public)
    if zone and network.check_zone(zone, placement):
        network.set_zone(placement, zone)
    return placement


def filtered_zones(selector: SubnetSelector) -> set[str] | None:
    """The zones that every zone filter allows. It is None unless some filter names zones without wildcards."""
    lists = [each.values for each in selector.filters if each.name in _ZONE_FILTERS and each.values]
    in_full = next((values for values in lists if not {"*", "?"} & set("".join(values))), None)
    if in_full is None:
        return None
    return {zone for zone in in_full if all(any(fnmatchcase(zone, value) for value in values) for values in lists)}


def check_filtered_zones(network: Network, placement: Placement, selector: SubnetSelector, source: str) -> bool:
    """False if the filters allow only zones outside the region. EC2 ignores such a zone if others are usable."""
    zones = sorted(filtered_zones(selector) or ())
    usable = not zones or any(re.fullmatch(placement.domain_pattern, zone) for zone in zones)
    return usable or network.check_zone(Sourced(zones[0], source), placement)


def _from_cluster_list(
    network: Network, placement: Placement, zone: Sourced[str] | None, public: bool
) -> Sourced[str] | None:
    """With no selector, CAPA takes the first usable subnet in the cluster's list. Returns the zone, if it is known."""
    chosen, field = None, ""
    passed_over = []
    for position, subnet in enumerate(network.subnets if network.reconciled else ()):
        if zone and subnet.availability_zone != zone.value:
            reason = f"in {subnet.availability_zone or 'a zone that is not known yet'}"
        else:
            reason = subnet.unusable_because(public=public) or ("later in the list" if chosen else "")
        if reason:
            passed_over.append((subnet.real_id, reason))
        else:
            chosen, field = subnet, f"network.subnets[{position}]"
            placement.subnet = Sourced(subnet.real_id, network.source(field))
    placement.passed_over = tuple(passed_over)

    if chosen and chosen.availability_zone:
        described = network.describe(SubnetSelector(chosen.real_id))
        for found in described.value or ():
            _take_from_ec2(placement, found, current=not described.problem)
        return zone or Sourced(chosen.availability_zone, network.source(f"{field}.availabilityZone"))
    # CAPA fills in each subnet's zone and isPublic. Until then, a file that lacks them is not wrong.
    unknown_kind = public and all(subnet.is_public is None for subnet in network.subnets)
    if not network.reconciled or unknown_kind or any(not subnet.availability_zone for subnet in network.subnets):
        if not zone:
            message = "the zone is that of the cluster's first usable subnet, which CAPA has not filled in yet"
            domain = failure_domain_place(network.inputs.group)
            network.inputs.findings.append(info(Code.ZONE_NOT_KNOWN_YET, f"{message}; set failureDomain", domain))
        return zone

    where = f"zone {zone.value}" if zone else "the cluster"
    in_reach = [
        subnet
        for subnet in network.subnets
        if bool(subnet.is_public) == public and (not zone or subnet.availability_zone == zone.value)
    ]
    at = zone.source if zone else network.source("network.subnets")
    if in_reach and all(is_pod_subnet(subnet.tags) for subnet in in_reach):
        names = ", ".join(subnet.real_id for subnet in in_reach)
        message = f"{where} has only pod subnets ({names}); add a node subnet"
        network.inputs.mark_unlaunchable(placement, Code.POD_SUBNETS_ONLY, message, at)
    else:
        message = (
            f"{network.source('network.subnets')} has no {'public' if public else 'private'} node subnet that "
            f"CAPA would use for {where}; add one, or choose another zone"
        )
        network.inputs.mark_unlaunchable(placement, Code.NO_USABLE_SUBNET, message, at)
    return zone


def _by_selector(
    network: Network, placement: Placement, selector: SubnetSelector, zone: Sourced[str] | None, public: bool
) -> Sourced[str] | None:
    """Chooses among the subnets that match `subnet.id` or `subnet.filters`. Returns the zone, if it is known."""
    findings = network.inputs.findings
    source = network.inputs.template.source("subnet.id" if selector.id else "subnet.filters")
    described = network.describe(selector)
    candidates = list(described.value or ())
    _note_possible_zones(placement, selector, candidates)
    listed = network.listed(selector.id) if selector.id else None
    if not candidates and listed and listed.availability_zone:
        # Our credentials may be for another account than the cluster's.
        candidates = [Subnet(selector.id, listed.availability_zone, "", network.vpc, 0, listed.tags)]
    if not candidates:
        if described.value is not None and not listed:
            message = f"EC2 finds no subnet for {source}; correct it, or use credentials of the cluster's account"
            findings.append(warning(Code.SUBNET_NOT_FOUND, message, source))
        return _by_selector_alone(network, placement, selector, zone, source)

    reasons = {subnet.id: _dropped_because(network, subnet, zone, public) for subnet in candidates}
    usable = [subnet for subnet in candidates if not reasons[subnet.id]]
    if any(subnet.vpc == network.vpc for subnet in usable):
        reasons |= {subnet.id: "in another VPC" for subnet in usable if subnet.vpc != network.vpc}
        usable = [subnet for subnet in usable if subnet.vpc == network.vpc]
    placement.passed_over = tuple((subnet, reason) for subnet, reason in reasons.items() if reason)
    if not usable:
        _report_no_subnet(network, placement, source, candidates, zone)
        # An outdated answer from EC2 must not cap the group.
        placement.cannot_launch = not (described.value and described.problem)
        return None
    zones = sorted({subnet.zone for subnet in usable})
    if len(zones) > 1:
        message = f"{source} match subnets in {', '.join(zones)}, so the zone is not known; set failureDomain"
        findings.append(warning(Code.NO_SINGLE_ZONE, message, source))
        return None
    # EC2's order is not guaranteed. Assuming the subnet with most free addresses avoids a wrong cap.
    chosen = max(usable, key=lambda subnet: subnet.free_addresses)
    placement.subnet = Sourced(chosen.id, source)
    placement.passed_over += tuple((s.id, "matches too, and CAPA may take it") for s in usable if s != chosen)
    if described.value:
        _take_from_ec2(placement, chosen, current=not described.problem)
    return zone or Sourced(chosen.zone, cite(f"{source}, the zone of {chosen.id}", source))


def _by_selector_alone(
    network: Network, placement: Placement, selector: SubnetSelector, zone: Sourced[str] | None, source: str
) -> Sourced[str] | None:
    """Without a description of any subnet, the zone can only come from a filter on the zone."""
    placement.single_zone = bool(placement.pinned_by)
    named = [value for each in selector.filters if each.name in _ZONE_FILTERS for value in each.values]
    if zone and named and not any(fnmatchcase(zone.value, pattern) for pattern in named):
        message = f"failureDomain is {zone.value}, but {source} allow only {', '.join(named)}. Remove one of the two"
        network.inputs.mark_unlaunchable(placement, Code.ZONE_SUBNET_CONFLICT, message, zone.source)
        return None
    if not zone and len(allowed := filtered_zones(selector) or set()) == 1:
        return Sourced(allowed.pop(), source)
    if not zone:
        who = "EC2 or a Node" if placement.single_zone else "EC2"
        message = f"only {who} can tell the zone of {source}; set failureDomain as well"
        network.inputs.findings.append(info(Code.ZONE_NOT_KNOWN_YET, message, source))
    return zone


def _note_possible_zones(placement: Placement, selector: SubnetSelector, matches: list[Subnet]) -> None:
    """Records whether the selector spans zones or pins one. Without EC2's answer, the filters' names decide."""
    zones = sorted({subnet.zone for subnet in matches if not is_pod_subnet(subnet.tags)})
    names_one = any(
        f.name in _PINNING_FILTERS and len(f.values) == 1 and "*" not in f.values[0] for f in selector.filters
    )
    if len(zones) > 1:
        placement.failure_domains = tuple(zones)
    elif selector.id or zones or names_one:
        placement.pinned_by = ("subnet",)


def _dropped_because(network: Network, subnet: Subnet, zone: Sourced[str] | None, public: bool) -> str:
    if zone and subnet.zone != zone.value:
        return f"in {subnet.zone}"
    listed = network.listed(subnet.id)
    if public and any(each.is_public is not None for each in network.subnets) and not (listed and listed.is_public):
        return "not listed as public in the cluster, and publicIP is set"
    return POD_SUBNET if is_pod_subnet(subnet.tags) else ""


def _report_no_subnet(
    network: Network, placement: Placement, source: str, candidates: list[Subnet], zone: Sourced[str] | None
) -> None:
    reasons = "; ".join(f"{subnet} is {reason}" for subnet, reason in placement.passed_over)
    in_zone = [subnet for subnet in candidates if not zone or subnet.zone == zone.value]
    if zone and not in_zone:
        message = f"failureDomain is {zone.value}, but by {source} {reasons}. Remove one of the two"
        network.inputs.mark_unlaunchable(placement, Code.ZONE_SUBNET_CONFLICT, message, zone.source)
    else:
        only_pods = all(is_pod_subnet(subnet.tags) for subnet in in_zone)
        code = Code.POD_SUBNETS_ONLY if only_pods else Code.NO_USABLE_SUBNET
        network.inputs.mark_unlaunchable(placement, code, f"by {source} {reasons}. Name a node subnet", source)


def _take_from_ec2(placement: Placement, subnet: Subnet, *, current: bool) -> None:
    if subnet.zone_id:
        placement.labels[ZONE_ID] = Sourced(subnet.zone_id, _EC2)
    if current:
        placement.free_addresses = subnet.free_addresses


def place_pool(
    network: Network, selectors: tuple[SubnetSelector, ...], field: str, named: tuple[str, ...]
) -> Placement:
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
