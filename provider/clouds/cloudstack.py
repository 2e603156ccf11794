"""Cluster API Provider CloudStack. A template only names an offering, so its size needs annotations or a Node."""

import re

from provider.clouds.contract import Cloud, Inputs, describe_by_contract
from provider.kube.objects import Fields
from provider.model.findings import Code
from provider.model.labels import INSTANCE_TYPE, ZONE
from provider.model.machine import Launch, Placement, Sourced


class _Named(Fields, frozen=True):
    name: str = ""


class _Spec(Fields, frozen=True):
    offering: _Named = _Named()
    failure_domain_name: str = ""


class _Domain(_Named, frozen=True):
    zone: _Named = _Named()


class _ClusterSpec(Fields, frozen=True):
    failure_domains: tuple[_Domain, ...] = ()


def _describe(inputs: Inputs) -> Launch:
    source, spec = inputs.template.source, inputs.template.spec(_Spec)
    launch = describe_by_contract(inputs)
    if offering := _alphanumeric(spec.offering.name):
        launch.hardware.labels[INSTANCE_TYPE] = Sourced(offering, source("offering.name"))
    domain = inputs.failure_domain()
    if spec.failure_domain_name:
        domain = Sourced(spec.failure_domain_name, source("failureDomainName"))
        launch.placement.single_zone, launch.placement.pinned_by = True, ("failureDomainName",)
    _place(inputs, launch.placement, domain)
    return launch


def _place(inputs: Inputs, placement: Placement, domain: Sourced[str] | None) -> None:
    cluster = inputs.cluster_object("CloudStackCluster")
    if not (cluster and (domains := cluster.spec(_ClusterSpec).failure_domains)):
        return
    placement.failure_domains = tuple(sorted(each.name for each in domains))
    reached = [each for each in domains if not domain or each.name == domain.value]
    if domain and not reached:
        message = f"{domain.source} is {domain.value!r}; use one of {', '.join(placement.failure_domains)}"
        inputs.mark_unlaunchable(placement, Code.INVALID_ZONE, message, domain.source)
    elif len(reached) == 1:
        placement.single_zone = True
        zone = reached[0].zone.name
        # Some releases of the cloud controller keep a zone's `-`, `_` and `.`, and some do not. A Node will tell.
        if (label := _alphanumeric(zone)) and not re.search(r"[-_.]", zone):
            placement.labels[ZONE] = Sourced(label, cluster.source(f"failureDomains[{domains.index(reached[0])}].zone"))


def _alphanumeric(name: str) -> str:
    """The spelling that CloudStack's cloud controller gives a Node."""
    return re.sub(r"[^A-Za-z0-9]", "", name)


CLOUD = Cloud(_describe, size_fields=("offering", "details"))
