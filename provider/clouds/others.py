"""Providers whose own template fields are not read. Only their status and their use of failure domains are known."""

from provider.clouds.contract import Cloud, Inputs, Zones, describe_by_contract, reported_hardware
from provider.model.machine import Launch, Placement


def _describe_without_zones(inputs: Inputs) -> Launch:
    inputs.note_no_zone("its cloud has regions, but no zones")
    return Launch(Placement(), reported_hardware(inputs))


def _describe_anywhere(inputs: Inputs) -> Launch:
    return Launch(Placement(), reported_hardware(inputs))


def _describe_in_one_zone(inputs: Inputs) -> Launch:
    return Launch(Placement(single_zone=True, failure_domains=inputs.failure_domains()), reported_hardware(inputs))


_BY_CONTRACT = Cloud(describe_by_contract, zones=Zones.IF_LISTED)
WITHOUT_FAILURE_DOMAINS = _BY_CONTRACT._replace(describe=_describe_anywhere, zones=Zones.NOT_BY_FAILURE_DOMAIN)
UNKNOWN = _BY_CONTRACT._replace(known=False)
CLOUDSCALE = WITHOUT_FAILURE_DOMAINS._replace(describe=_describe_in_one_zone, reports_size=True)
DIGITALOCEAN = WITHOUT_FAILURE_DOMAINS._replace(describe=_describe_without_zones, size_fields=("size",))
DOCKER = _BY_CONTRACT._replace(reports_size=True)
DOCKER_POOL = _BY_CONTRACT._replace(honours_delete_mark=True)
LINODE = WITHOUT_FAILURE_DOMAINS._replace(describe=_describe_without_zones, size_fields=("type",))
METAL3 = _BY_CONTRACT._replace(size_fields=("hostSelector",))
# On Scaleway, a machine with no failureDomain is in the first zone of its region.
SCALEWAY = _BY_CONTRACT._replace(describe=_describe_in_one_zone, zones=Zones.BY_FAILURE_DOMAIN)
