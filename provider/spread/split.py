"""Decides what `split` prints for a group, and what the user must then do."""

import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

from provider.capi.annotations import CAPACITY, SHARED_MAX, VACATE, Bounds, SharedMax, bounds_keys, read_bounds
from provider.capi.clusters import Cluster
from provider.capi.kinds import Kinds
from provider.capi.resources import resource_kind
from provider.capi.scalables import DEPLOYMENT, GroupId
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.fleet.state import topology_entry
from provider.kube.manifests import Manifest
from provider.kube.objects import Broken
from provider.model.errors import InputError, ProviderError
from provider.model.findings import Code
from provider.model.machine import Placement
from provider.model.quantity import CPU, MEMORY, format_amount
from provider.spread import zonal_copies
from provider.spread.entries import EntryCopier, first_miss
from provider.spread.pool_copies import Original, Pool, Preview, ReadManifest, draft_parts, variants_for
from provider.spread.pool_plan import (
    Offer,
    SplitOptions,
    check_can_be_placed,
    choose_zones,
    plan_pool,
)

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
    check_can_be_placed(state.blueprint.cloud, name)
    placement = state.blueprint.launch.placement
    zones = choose_zones(wanted, placement, name, "--zones")
    size = _learned_size(group)
    advice = [f"Only a Node has told the size of {name}, so the new groups get it as annotations."] if size else []
    entry = topology_entry(state)
    shared, shared_advice = _shared_max(entry.name if entry else name, options, original.annotations)
    extra, advice = size | shared, advice + shared_advice
    if state.cluster and entry and options.need_templates and request.preview:
        result = _pool_entries(group, state.cluster, entry.name, zones, kinds, read, request, extra)
        return Split(result.documents, advice + result.advice)
    if state.cluster and entry:
        parts = _plan_zones(entry.name, zones, state.bounds, options)
        result = _entries(state.cluster, entry.name, parts, kinds, read, extra)
        result.advice.extend(advice)
        if placement.pinned_by:
            result.advice.append(f"First remove {placement.pinned_by[0]} from the class's machine template.")
        return result
    if _OWNED in original.labels:
        raise ProviderError(f"{group.id} belongs to a ClusterClass, but its Cluster's topology entry is not at hand")

    manifest = read(kinds.scalables[kind], namespace, name)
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
    zones = choose_zones(wanted, Placement(failure_domains=cluster.failure_domains), name, "--zones")
    parts = _plan_zones(entry.name, zones, bounds, request.options)
    extra, advice = _shared_max(entry.name, request.options, entry.metadata.annotations)
    result = _entries(cluster, entry.name, parts, kinds, read, extra)
    return Split(result.documents, advice + result.advice)


def _plan_zones(name: str, zones: Sequence[str], bounds: Bounds, options: SplitOptions) -> list[zonal_copies.Part]:
    if options.need_templates:
        raise InputError(f"the type and market of {name} are its ClusterClass's to set; pass the class's files too")
    if options.shared_max is None:
        return zonal_copies.plan(name, zones, bounds)
    return plan_pool(name, [Offer("", False, zone) for zone in zones], bounds, options)


def _shared_max(name: str, options: SplitOptions, annotations: dict[str, str]) -> tuple[dict[str, str], list[str]]:
    """Returns an annotation and advice. Copies stay in the original's set, since a new one would add to its limit."""
    if options.shared_max is None:
        return {}, []
    if existing := annotations.get(SHARED_MAX, "").strip():
        advice = f"{name} has shared-max {existing}, and the new groups stay in that set, under its limit."
        return {SHARED_MAX: existing}, [advice]
    return {SHARED_MAX: str(SharedMax(name, options.shared_max))}, []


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


def _entries(
    cluster: Cluster, name: str, parts: list[zonal_copies.Part], kinds: Kinds, read: ReadManifest, extra: dict[str, str]
) -> Split:
    original = _entry(read(kinds.clusters, cluster.namespace, cluster.name), name)
    entries = [zonal_copies.entry_for(original, part, kinds.group, extra) for part in parts]
    return Split([entries], how_to_replace_entry(name, cluster.name))


def _entry(cluster: Manifest, name: str) -> Manifest:
    entries: list[Manifest] = cluster["spec"]["topology"]["workers"]["machineDeployments"]
    return next(entry for entry in entries if entry.get("name") == name)


def _pool_entries(
    group: NodeGroup,
    cluster: Cluster,
    name: str,
    zones: Sequence[str],
    kinds: Kinds,
    read: ReadManifest,
    request: Request,
    extra: dict[str, str],
) -> Split:
    """Uses the class's variables for the type and the market. Where it has none, the advice has those to add."""
    reference, preview = group.state.group.template.infrastructure, request.preview
    if not (reference and preview):
        raise ProviderError(f"{group.id} has no machine template")
    original = Original(group, name, read(resource_kind(reference), cluster.namespace, reference.name))
    manifest = read(kinds.clusters, cluster.namespace, cluster.name)
    copier = EntryCopier(original, manifest, _entry(manifest, name), kinds, read, preview)

    def build(offers: list[Offer]) -> dict[Offer, NodeGroup]:
        entries = [copier.copy(*each, {}) for each in draft_parts(name, offers, request.options).items()]
        return dict(zip(offers, copier.groups_of(entries), strict=True))

    def try_out(offers: list[Offer]) -> dict[Offer, NodeGroup]:
        tried = build(offers)
        for spot, field in ((False, "type_variable"), (True, "spot_variable")):
            if offer := first_miss(tried, spot=spot):
                if not (variable := copier.find_variable(offer, spot=spot)):
                    variable = copier.unused_variable(spot=spot)
                    copier.add_variable(variable, spot=spot)
                copier.keys = copier.keys._replace(**{field: variable})
                tried = build(offers)
        if offer := first_miss(tried, spot=False) or first_miss(tried, spot=True):
            raise ProviderError(f"no variable of {copier.class_name} gives {offer.instance_type} {offer.market}")
        copier.check(tried, "--zones")
        return tried

    parts, advice = original.plan_split(request.options, zones, try_out)
    entries = [copier.copy(offer, part, extra) for offer, part in parts.items()]
    return Split([entries], copier.how_to_extend_class() + advice + how_to_replace_entry(name, cluster.name))


def _how_to_empty(name: str) -> str:
    """Cluster API cuts a group down to a lower max, or to 1 if it has neither `replicas` nor both bounds."""
    return (
        f'To retire {name}, set its min to "0" and annotate it with {VACATE}: "true". It then stops growing, and the '
        "autoscaler removes its nodes. Do not lower or remove its max, and remove it only when it has no Machine left."
    )


def how_to_retire(group: GroupId, kinds: Kinds, *, from_files: bool) -> list[str]:
    first = "Add the output to your files" if from_files else "Apply the output"
    advice = f"{first}, and point any MachineHealthCheck at the new groups. {_how_to_empty(group.name)}"
    if from_files:
        return [advice]
    target = f"machinedeployment {shlex.quote(group.name)} -n {shlex.quote(group.namespace)}"
    return [
        f"{advice}\n  kubectl annotate --overwrite {target} \\"
        f"\n    {bounds_keys(kinds.group)[0]}=0 \\\n    {VACATE}=true"
        f"\n  kubectl get {target}  # until it has 0 replicas\n  kubectl delete {target}"
    ]


def how_to_replace_entry(name: str, cluster: str, *, own_bounds: bool = False) -> list[str]:
    """`own_bounds` makes no difference. Released callers pass it."""
    return [
        f"{name} comes from a ClusterClass. Add these entries to spec.topology.workers.machineDeployments of "
        f"Cluster/{cluster}.",
        _how_to_empty(f"the entry {name}"),
    ]
