"""Decides what `split` prints for a group."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from provider.capi.annotations import CAPACITY, SHARED_MAX, Bounds, SharedMax, bounds_keys, read_bounds
from provider.capi.clusters import Cluster
from provider.capi.kinds import Kinds
from provider.capi.resources import resource_kind
from provider.capi.scalables import DEPLOYMENT, GroupId
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.fleet.state import topology_entry
from provider.kube.manifests import Manifest
from provider.kube.objects import Broken, Kind
from provider.model.errors import InputError, ProviderError
from provider.model.findings import Code
from provider.model.quantity import CPU, MEMORY, format_amount
from provider.spread import zonal_copies
from provider.spread.advice import how_to_replace_entry, how_to_retire
from provider.spread.pool_copies import Pool, Preview, variants_for
from provider.spread.pool_plan import Offer, SplitOptions, plan_pool

ReadManifest = Callable[[Kind[Any], str, str], Manifest]
_OWNED = "topology.cluster.x-k8s.io/owned"


class Split(NamedTuple):
    documents: list[Any]
    advice: list[str]


class Request(NamedTuple):
    options: SplitOptions = SplitOptions()
    from_files: bool = False
    preview: Preview | None = None
    """Needed for the options that change the machine template."""


_ZONES_ALONE = Request()


def split_group(
    fleet: Fleet,
    group: NodeGroup,
    wanted: Sequence[str],
    kinds: Kinds,
    read: ReadManifest,
    request: Request = _ZONES_ALONE,
) -> Split:
    state, original, options = group.state, group.state.group, request.options
    kind, namespace, name = original.id
    if kind != DEPLOYMENT:
        raise InputError(f"{group.id} is a {kind}, and only a {DEPLOYMENT} can be split")
    for finding in group.findings:
        if finding.code in (Code.MISSING_TEMPLATE, Code.BAD_OBJECT):
            raise ProviderError(f"{group.id} cannot be split: {finding.message}")
    if options.need_templates and original.template.infrastructure:  # fails before the user is asked for zones
        variants_for(name, original.template.infrastructure.kind, options)
    placement = state.blueprint.launch.placement
    zones = _zones(wanted, placement.failure_domains, name)
    for zone in () if placement.failure_domains else zones:
        if not re.fullmatch(placement.domain_pattern, zone):
            raise InputError(f"{zone!r} is no zone of the region of {name}; write it as failureDomain takes it")
    size = _learned_size(group)
    advice = [f"Only a Node has told the size of {name}, so the new groups get it as annotations."] if size else []
    if state.cluster and (entry := topology_entry(state)):
        parts = _plan_zones(entry.name, zones, state.bounds, options)
        result = _entries(state.cluster, entry.name, parts, kinds, read, size | _shared_max(entry.name, options))
        result.advice.extend(advice)
        if placement.pinned_by:
            result.advice.append(f"First remove {placement.pinned_by[0]} from the class's machine template.")
        return result
    if _OWNED in original.labels:
        raise ProviderError(f"{group.id} belongs to a ClusterClass, but its Cluster's topology entry is not at hand")

    manifest, extra = read(kinds.scalables[kind], namespace, name), size | _shared_max(name, options)
    retiring = how_to_retire(original.id, kinds, from_files=request.from_files)
    if options.need_templates and request.preview and (reference := original.template.infrastructure):
        pool = Pool(group, manifest, read(resource_kind(reference), namespace, reference.name), options, extra)
        documents = pool.write(zones, request.preview)
        _check_no_overwrite(fleet, namespace, [each["metadata"]["name"] for each in documents if each["kind"] == kind])
        return Split(documents, advice + pool.advice + retiring)

    parts = _plan_zones(name, zones, state.bounds, options)
    _check_no_overwrite(fleet, namespace, [part.name for part in parts])
    documents, template_name = [], None
    if placement.pinned_by and (reference := original.template.infrastructure):
        template = read(resource_kind(reference), namespace, reference.name)
        documents.append(zonal_copies.unpinned_template(template, placement.pinned_by))
        template_name = documents[0]["metadata"]["name"]
        advice.append(
            f"{reference} is tied to one place by {placement.pinned_by[0]}, so a copy without it is included."
        )
    documents += (zonal_copies.deployment_for(manifest, part, template_name, extra) for part in parts)
    return Split(documents, advice + retiring)


def split_entry(
    topologies: Sequence[Cluster | Broken],
    name: str,
    wanted: Sequence[str],
    kinds: Kinds,
    read: ReadManifest,
    request: Request = _ZONES_ALONE,
) -> Split | None:
    """For a worker that exists only as an entry in a Cluster's file. None if no entry has that name."""
    found = [
        (cluster, entry)
        for cluster in topologies
        if isinstance(cluster, Cluster)
        for entry in cluster.topology[DEPLOYMENT]
        if name in (entry.name, f"{cluster.name}-{entry.name}")
    ]
    if len(found) > 1:
        raise InputError(f"several Clusters have a topology entry {name!r}; write CLUSTER-{name}, or use -n")
    if not found:
        return None
    cluster, entry = found[0]
    try:
        bounds = read_bounds(entry.metadata.annotations, kinds.group)
    except ValueError as failure:
        raise ProviderError(f"topology entry {entry.name}: {failure}") from None
    if bounds is None:
        raise ProviderError(f"topology entry {entry.name} has no max-size annotation to share out")
    parts = _plan_zones(entry.name, _zones(wanted, cluster.failure_domains, name), bounds, request.options)
    return _entries(cluster, entry.name, parts, kinds, read, _shared_max(entry.name, request.options))


def _plan_zones(name: str, zones: Sequence[str], bounds: Bounds, options: SplitOptions) -> list[zonal_copies.Part]:
    if options.need_templates:
        raise InputError(
            f"{name} gets its machine template from a ClusterClass, so its type and market are the class's to set. "
            "Split it by zone with --shared-max, and copy the entries with other values of the class's variables"
        )
    if options.shared_max is None:
        return zonal_copies.plan(name, zones, bounds)
    return plan_pool(name, [Offer("", False, zone) for zone in zones], bounds, options)


def _shared_max(name: str, options: SplitOptions) -> dict[str, str]:
    return {} if options.shared_max is None else {SHARED_MAX: str(SharedMax(name, options.shared_max))}


def _check_no_overwrite(fleet: Fleet, namespace: str, names: Sequence[str]) -> None:
    for name in names:
        if (taken := str(GroupId(DEPLOYMENT, namespace, name))) in fleet.groups or taken in fleet.left_out:
            raise ProviderError(f"{taken} exists already, and applying the output would overwrite it")


def _learned_size(group: NodeGroup) -> dict[str, str]:
    """Annotations for a size that only a Node has told. Without them the copies lose it when the original goes."""
    told = group.state.blueprint.launch.hardware.advertised | group.state.overrides.resources
    allocatable = group.template.allocatable
    return {
        CAPACITY + resource: format_amount(resource, allocatable[resource])
        for resource in (CPU, MEMORY)
        if resource in allocatable and resource not in told
    }


def _zones(wanted: Sequence[str], known: Sequence[str], name: str) -> Sequence[str]:
    if not (wanted or known):
        raise InputError(f"the zones that {name} could use are not known yet; name them with --zones a,b")
    if unusable := [zone for zone in wanted if known and zone not in known]:
        raise InputError(f"{name} cannot use {', '.join(unusable)}; its cluster offers {', '.join(known)}")
    return wanted or known


def _entries(
    cluster: Cluster, name: str, parts: list[zonal_copies.Part], kinds: Kinds, read: ReadManifest, extra: dict[str, str]
) -> Split:
    workers = read(kinds.clusters, cluster.namespace, cluster.name)["spec"]["topology"]["workers"]
    original = next(entry for entry in workers["machineDeployments"] if entry.get("name") == name)
    entries = [zonal_copies.entry_for(original, part, kinds.group, extra) for part in parts]
    own_bounds = set(bounds_keys(kinds.group)) <= original.get("metadata", {}).get("annotations", {}).keys()
    return Split([entries], how_to_replace_entry(name, cluster.name, own_bounds=own_bounds))
