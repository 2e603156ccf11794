"""Finds settings in a ClusterClass or a topology that silently have no effect on any group."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import structs

from provider.capi.strays import Stray, strays
from provider.fleet.checks.annotations import TOPOLOGY_ENTRY, misplaced
from provider.kube.documents import dig
from provider.kube.manifests import Manifest
from provider.model.findings import Code, Finding, error
from provider.model.machine import Sourced
from provider.model.places import Place, within
from provider.topology.classes import ClassCluster, Entry

# A group's own metadata is checked with the group, and a patch or a variable may hold any key.
_SKIPPED = ("patches", "variables", "status", "managedFields")
_WORKER_METADATA = ("].metadata", "].template.metadata")
_REGION_VARIABLES = ("region", "awsregion", "gcpregion")
_REGIONS_AND_ZONES = (
    (r"[a-z]{2,4}(-[a-z]+)+-\d+", r"[a-z]|(-[a-z0-9]+)+"),  # AWS, as in us-east-1a
    (r"[a-z]+-[a-z]+\d+", r"-[a-z]"),  # GCP, as in europe-west4-a
    (r"[a-z]{2}-[a-z]+", r"-\d"),  # IBM Cloud, as in eu-de-1
)


def misplaced_keys(manifest: Manifest, namespace: str, api_group: str) -> Iterator[Finding]:
    """Reports the autoscaler's keys that a Cluster or a ClusterClass has in a place where nothing reads them."""
    kind = manifest["kind"]
    found = _strays(manifest.get("spec"), "spec") if kind == "Cluster" else _strays(manifest, "")
    owner = TOPOLOGY_ENTRY if kind == "Cluster" else "a worker class (in v1beta1, of its template)"
    for finding in misplaced(found, {}, api_group, owner, kind, manifest["metadata"]["name"]):
        yield structs.replace(finding, place=finding.place and finding.place._replace(namespace=namespace))


def _strays(value: Any, path: str) -> Iterator[Stray]:
    if isinstance(value, list):
        for position, item in enumerate(value):
            yield from _strays(item, f"{path}[{position}]")
    elif isinstance(value, dict):
        yield from strays(path, value)
        for key, item in value.items():
            if key not in _SKIPPED and not (path.endswith(_WORKER_METADATA) and key in ("annotations", "labels")):
                yield from _strays(item, f"{path}.{key}".removeprefix("."))


def told_region(cluster: ClassCluster, cluster_objects: Iterable[Manifest | None]) -> Sourced[str] | None:
    """The region in the Cluster's control plane or infrastructure object, or else in a variable named like one."""
    regions = [
        Sourced(dig(each, ("spec", "region")), f"{each['kind']}/{each['metadata']['name']}")
        for each in cluster_objects
        if each
    ]
    regions += (
        Sourced(variable.value, f"the variable {variable.name}")
        for variable in cluster.spec.topology.variables
        if variable.name.lower() in _REGION_VARIABLES
    )
    return next((region for region in regions if isinstance(region.value, str)), None)


def check_zones(entry: Entry, at: Place, region: Sourced[str] | None) -> Iterator[Finding]:
    several = entry.failure_domains if isinstance(entry.failure_domains, list) else []
    zones = [(zone, within(at, "failureDomains", position)) for position, zone in enumerate(several)]
    for zone, place in [(entry.failure_domain, within(at, "failureDomain")), *zones]:
        if region and isinstance(zone, str) and is_outside(zone, region.value):
            message = (
                f"no machine can launch: topology entry {entry.name} is in {zone}, but {region.source} gives the "
                f"region {region.value}; use one of its zones"
            )
            yield error(Code.INVALID_ZONE, message, place)


def is_outside(zone: str, region: str) -> bool:
    """True only if both are named in the style of one cloud whose zones start with their region."""
    return any(
        re.fullmatch(regions, region)
        and re.fullmatch(f"{regions}({zones})", zone)
        and not re.fullmatch(f"{re.escape(region)}({zones})", zone)
        for regions, zones in _REGIONS_AND_ZONES
    )
