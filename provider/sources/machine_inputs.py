"""Reads what `diff` needs to tell which Machines a change replaces. The server's models leave those fields out."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from provider.capi.annotations import Bounds, bounds_keys, read_bounds
from provider.capi.clusters import WORKER_KEYS
from provider.capi.references import Reference
from provider.capi.resources import digest
from provider.capi.scalables import POOL, Scalable
from provider.clouds.registry import cloud_for
from provider.compare.machines import MachineInputs, TemplateContent
from provider.compare.written import entry_key
from provider.fleet.fleet import Fleet
from provider.kube.documents import dig
from provider.kube.errors import ApiError
from provider.kube.manifests import Manifest, read_record
from provider.kube.objects import Identity, Json, Kind, decode, without_nulls
from provider.sources.snapshot import FindResource, Snapshot, Source, resource_finder


def read_machine_inputs(source: Source, files: Snapshot | None, built: Snapshot) -> dict[str, MachineInputs]:
    """Reads every object with replicas in `source`, node group or not. The keys are those of the groups' outlines.

    `built` has the groups and their templates. `files` is None for a live cluster.
    """
    kinds, namespaces, find = built.settings.kinds, built.settings.namespaces, resource_finder(built.source)
    inputs: dict[str, MachineInputs] = {}
    for namespace, cluster in _manifests(source, kinds.clusters, namespaces):
        inputs |= _of_entries(namespace, cluster, kinds.group)
    for kind in kinds.scalables.values():
        for namespace, manifest in _manifests(source, kind, namespaces):
            group = read_record(kind, namespace, manifest).value
            if not isinstance(group, Scalable):  # it is broken, which is not the same as removed
                group_id = f"{kind.name}/{namespace}/{manifest['metadata']['name']}"
                inputs[group_id] = MachineInputs(group_id, kind.name, {})
            elif not group.deployment:
                own = _of_group(group, manifest, built.fleet, find)
                name = group.entry_name
                key = entry_key(kind.name, (namespace, group.cluster_name), name) if name else own.id
                entry = inputs.get(key)
                inputs[key] = _with_entry(own, entry, files) if entry else own._replace(topology={} if name else None)
    return inputs if files else {key: each._replace(is_live=True) for key, each in inputs.items()}


def _manifests(source: Source, kind: Kind[Any], namespaces: list[str]) -> Iterator[tuple[str, Manifest]]:
    """Yields each whole object of a kind, with its namespace."""
    for namespace in namespaces:
        with suppress(ApiError):  # the snapshot has a note on it
            for record in source.records(Kind(kind.group, kind.name, _decode_whole), namespace):
                if isinstance(record.value, dict):
                    yield record.namespace, record.value


def _decode_whole(raw: Json) -> tuple[Identity, Manifest]:
    manifest = without_nulls(decode(raw, dict[str, Any]))
    return decode(msgspec.json.encode(manifest.get("metadata", {})), Identity), manifest


def _of_group(group: Scalable, manifest: Manifest, fleet: Fleet, find: FindResource) -> MachineInputs:
    spec, built = manifest.get("spec"), fleet.groups.get(str(group.id))
    secret = None if group.template.bootstrap else dig(spec, ("template", "spec", "bootstrap", "dataSecretName"))
    fields = {
        "version": group.template.version and f"v{group.template.version.removeprefix('v')}",
        "failureDomain": ",".join(sorted(group.template.failure_domains)),
        "dataSecretName": secret,
        "rolloutAfter": _rollout_after(spec),
    }
    references = {"machine": group.template.infrastructure, "bootstrap": group.template.bootstrap}
    return MachineInputs(
        id=str(group.id),
        kind=group.id.kind,
        fields={key: value or None for key, value in fields.items()},
        templates={role: _content(group, each, find) for role, each in references.items() if each},
        market=built.state.launches.offering.market if built and built.state.blueprint.template else "",
        replicas=group.written_replicas,
        bounds=_both_bounds(group.annotations, group.api_group),
        is_live=bool(group.uid),
        replaces_on_delete=_replaces_on_delete(spec),
        vacated=bool(built and built.vacated),
    )


def _content(group: Scalable, reference: Reference, find: FindResource) -> TemplateContent:
    found = find(reference, group.id.namespace)
    spec = without_nulls(msgspec.json.decode(found.spec_json)) if found and found.spec_json else None
    if not isinstance(spec, dict):
        return TemplateContent(reference.kind, reference.name, None)
    if group.id.kind == POOL:  # a provider's pool also holds its bounds and its instances
        for path in cloud_for(reference.kind, reference.group).ignored_fields:
            *outer, key = path.split(".")
            if isinstance(holder := dig(spec, tuple(outer)), dict):
                holder.pop(key, None)
    return TemplateContent(reference.kind, reference.name, spec)


def _of_entries(namespace: str, cluster: Manifest, api_group: str) -> Iterator[tuple[str, MachineInputs]]:
    """Reads the topology entries from the Cluster alone. Without its class, any variable may change any template."""
    name, topology = cluster["metadata"]["name"], dig(cluster, ("spec", "topology"))
    for kind, key in WORKER_KEYS.items():
        for entry in _objects(dig(topology, ("workers", key))):
            variables = (*_objects(topology.get("variables")), *_objects(dig(entry, ("variables", "overrides"))))
            chosen = {
                "ClusterClass": dig(topology, ("classRef", "name")) or topology.get("class"),
                "worker class": entry.get("class"),
            } | {f"variable {each.get('name')}": each.get("value") for each in variables}
            fields = {"version": topology.get("version"), "rolloutAfter": _rollout_after(entry)}
            if zone := entry.get("failureDomain"):
                fields["failureDomain"] = zone
            replicas, annotations = entry.get("replicas"), dig(entry, ("metadata", "annotations"))
            yield (
                entry_key(kind, (namespace, name), str(entry.get("name"))),
                MachineInputs(
                    id=f"{kind}/{namespace}/{name}-{entry.get('name')}",
                    kind=kind,
                    fields=fields,
                    replicas=replicas if isinstance(replicas, int) else None,
                    bounds=_both_bounds(annotations if isinstance(annotations, dict) else {}, api_group),
                    replaces_on_delete=_replaces_on_delete(entry),
                    topology=chosen,
                    unknown_effect=chosen,
                ),
            )


def _with_entry(group: MachineInputs, entry: MachineInputs, files: Snapshot | None) -> MachineInputs:
    """Adds a topology entry's inputs to those of the group that it makes, and finds which have an unknown effect.

    A patch that could not be applied depends on the variables that it names, and an external patch on all of them.
    """
    chosen = entry.topology or {}
    unknown: dict[str, Any] = {}
    all_unknown = False
    for patch in _doubted_patches(files, group.id):
        if not isinstance(patch, dict):
            all_unknown = True
            continue
        all_unknown |= "external" in patch
        words = set(re.findall(r"[\w-]+", msgspec.json.encode(patch).decode()))
        unknown |= {key: value for key, value in chosen.items() if key.removeprefix("variable ") in words}
        unknown[f"patch {patch.get('name')}"] = f"hash {digest(patch)[:8]}"
    return group._replace(
        fields={**group.fields, "rolloutAfter": entry.fields["rolloutAfter"]},
        replaces_on_delete=group.replaces_on_delete or entry.replaces_on_delete,
        topology=chosen,
        unknown_effect={**unknown, **chosen} if all_unknown else unknown,
        has_placeholders=all_unknown,
    )


def _doubted_patches(files: Snapshot | None, group_id: str) -> Iterator[Any]:
    """Yields the ClusterClass's patch that causes each doubt about a group, or None if no patch causes it."""
    if not (files and files.worked_out):
        return
    for place in files.worked_out.doubted_places(group_id):
        if position := re.match(r"spec\.patches\[(\d+)]", place.path):
            kind = Kind(files.settings.kinds.group, place.kind, _decode_whole)
            yield dig(files.source.manifest(kind, place.namespace, place.name), ("spec", "patches", int(position[1])))
        else:
            yield None


def _both_bounds(annotations: dict[str, Any], api_group: str) -> Bounds | None:
    with suppress(ValueError):
        if set(keys := bounds_keys(api_group)) <= annotations.keys():
            return read_bounds({key: str(annotations[key]) for key in keys}, api_group) or Bounds(0, 0)
    return None


def _rollout_after(spec: Any) -> Any:
    return dig(spec, ("rollout", "after")) or dig(spec, ("rolloutAfter",))


def _replaces_on_delete(spec: Any) -> bool:
    return "OnDelete" in (dig(spec, ("rollout", "strategy", "type")), dig(spec, ("strategy", "type")))


def _objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
