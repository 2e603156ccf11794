"""Copies of a topology entry for other types and markets, which its ClusterClass takes as variables."""

import copy
import json
from collections.abc import Iterator, Sequence
from textwrap import indent

from provider.capi.annotations import Bounds
from provider.capi.clusters import WORKER_KEYS
from provider.capi.kinds import Kinds
from provider.capi.scalables import POOL
from provider.fleet.node_group import NodeGroup
from provider.kube.manifests import Manifest, read_record
from provider.kube.objects import Broken
from provider.kube.yaml_documents import dump_documents
from provider.model.errors import InputError
from provider.model.findings import Code
from provider.spread import zonal_copies
from provider.spread.annotation import ClassKeys
from provider.spread.pool_copies import Original, Preview, ReadManifest, machine_spec, type_and_market
from provider.spread.pool_plan import CAPACITY_TYPE, Offer
from provider.spread.written import WrittenId, by_written_id
from provider.spread.zonal_copies import Part
from provider.topology.classes import ClassCluster, ClusterClass, Schema, kind_of

_ANY_TYPE = "<type>"


def first_miss(tried: dict[Offer, NodeGroup], *, spot: bool) -> Offer | None:
    """The first offer whose group has the wrong market, or the wrong type if `spot` is False."""
    return next((offer for offer, group in tried.items() if not _gives(group, offer, spot=spot)), None)


def _gives(group: NodeGroup, offer: Offer, *, spot: bool) -> bool:
    instance_type, is_spot = type_and_market(group)
    return is_spot == offer.spot if spot else instance_type == offer.instance_type


class EntryCopier:
    def __init__(
        self, original: Original, cluster: Manifest, entry: Manifest, kinds: Kinds, read: ReadManifest, preview: Preview
    ) -> None:
        self.keys = ClassKeys()
        self._additions: dict[str, list[Manifest]] = {}
        self._original, self._cluster, self._entry = original, cluster, entry
        self._api_group, self._preview = kinds.group, preview
        self._kind, namespace, _ = original.group.state.group.id
        parsed = read_record(kind_of(ClassCluster, kinds.group, "Cluster"), namespace, cluster).value
        if isinstance(parsed, Broken):
            raise InputError(parsed.problem)
        class_kind = kind_of(ClusterClass, kinds.group, "ClusterClass")
        self.class_namespace, self.class_name = parsed.class_key[0], f"ClusterClass/{parsed.class_key[1]}"
        try:
            self._class = read(class_kind, *parsed.class_key)
        except KeyError:
            raise InputError(f"{self.class_name} is not in the files; pass it too") from None
        cluster_class = read_record(class_kind, parsed.class_key[0], self._class).value
        if isinstance(cluster_class, Broken):
            raise InputError(cluster_class.problem)
        externals = (patch.external for patch in cluster_class.spec.patches)
        self.has_external_patch = any(each.generate_extension or each.generate_patches_extension for each in externals)
        self._schemas = {variable.name: variable.schema.root for variable in cluster_class.spec.variables}
        self._values = {each.name: each.value for each in parsed.spec.topology.variables}

    def copy(self, offer: Offer, part: Part, extra: dict[str, str]) -> Manifest:
        entry = zonal_copies.entry_for(self._entry, part, self._api_group, extra)
        self._original.drop_outdated(entry["metadata"]["annotations"], offer)
        if self._kind == POOL:
            entry["failureDomains"] = [entry.pop("failureDomain")]
        else:
            entry["metadata"].setdefault("labels", {})[CAPACITY_TYPE] = offer.market
        if self.keys.type_variable and offer.instance_type:
            self._override(entry, self.keys.type_variable, offer.instance_type)
        if self.keys.spot_variable:
            self._override(entry, self.keys.spot_variable, offer.spot)
        if self.keys.spot_class and offer.spot:
            entry["class"] = self.keys.spot_class
        return entry

    def _override(self, entry: Manifest, path: str, value: object) -> None:
        """An override replaces a whole variable. So for `machine.type`, the other fields of `machine` are copied."""
        overrides = entry.setdefault("variables", {}).setdefault("overrides", [])
        name, *fields = path.split(".")
        holder = next((each for each in overrides if each.get("name") == name), None)
        if holder is None:
            holder = {"name": name, "value": copy.deepcopy(self._values.get(name))}
            overrides.append(holder)
        key, schema = "value", self._schemas.get(name, Schema())
        for field in fields:
            if not isinstance(holder.get(key), dict):
                holder[key] = copy.deepcopy(schema.default) if isinstance(schema.default, dict) else {}
            holder, key, schema = holder[key], field, schema.properties.get(field, Schema())
        holder[key] = value

    def groups_of(self, entries: Sequence[Manifest]) -> list[NodeGroup]:
        """The groups that these entries would make, if they were the Cluster's only ones."""
        cluster = copy.deepcopy(self._cluster)
        cluster["spec"]["topology"]["workers"] = {WORKER_KEYS[self._kind]: entries}
        groups = by_written_id(self._preview([cluster, self._class]))
        cluster_key = self._original.group.state.cluster_key
        try:
            return [groups[WrittenId(self._kind, *cluster_key, entry["name"])] for entry in entries]
        except KeyError:
            raise InputError(f"{self.class_name} makes no group of a copy; `capi-provider check` says why") from None

    def find_variable(self, offer: Offer, *, spot: bool) -> str:
        """Tries each variable of the class, for one that gives the offer's market, or its type. Empty if none does."""
        paths = list(_paths(self._schemas, "boolean" if spot else "string"))
        chosen_keys, entries = self.keys, []
        for number, path in enumerate(paths):
            self.keys = ClassKeys(spot_variable=path) if spot else ClassKeys(type_variable=path)
            entries.append(self.copy(offer, Part(f"draft-{number}", offer.zone, Bounds(0, 1)), {}))
        self.keys = chosen_keys
        tried = zip(paths, self.groups_of(entries), strict=True)
        return next((path for path, group in tried if _gives(group, offer, spot=spot)), "")

    def unused_variable(self, *, spot: bool) -> str:
        name = "spot" if spot else "workerType"
        while name in self._schemas:
            name += "Override"
        return name

    def add_variable(self, path: str, *, spot: bool) -> None:
        """Notes what the class needs for this variable, and takes it as added in later previews.

        The patch changes nothing for an entry that does not set the variable, so adding it replaces no Machine.
        """
        original, name = self._original, path.partition(".")[0]
        own = Offer(original.own_type, original.own_spot, "")
        changed = own._replace(spot=not own.spot) if spot else own._replace(instance_type=_ANY_TYPE)
        after = machine_spec(original.machine_template(changed, "draft"))
        before = machine_spec(original.machine_template(own, "draft"))
        selector = {
            "apiVersion": original.template["apiVersion"],
            "kind": original.template["kind"].removesuffix("Template") + "Template",
            "matchResources": {f"{WORKER_KEYS[self._kind][:-1]}Class": {"names": [self._entry.get("class")]}},
        }
        condition = f"not .{path}" if spot and own.spot else f".{path}"
        operations = list(_json_patches(before, after, "/spec/template/spec", path))
        patch = {
            "name": f"set-{path.replace('.', '-')}",
            "enabledIf": f"{{{{ if {condition} }}}}true{{{{ end }}}}",
            "definitions": [{"selector": selector, "jsonPatches": operations}],
        }
        schema: Manifest = {"type": "boolean", "default": own.spot} if spot else {"type": "string"}
        for field in reversed(path.split(".")[1:]):
            schema = {"type": "object", "default": {}, "properties": {field: schema}}
        variable = {"name": name, "required": False, "schema": {"openAPIV3Schema": schema}}
        added: dict[str, list[Manifest]] = {} if name in self._schemas else {"variables": [variable]}
        added["patches"] = [patch]
        for key, items in added.items():
            self._class["spec"].setdefault(key, []).extend(items)
            self._additions.setdefault(key, []).extend(items)

    def how_to_extend_class(self) -> list[str]:
        if not self._additions:
            return []
        yaml = indent(dump_documents([self._additions]).rstrip(), "  ")
        return [f"First add this to the spec of {self.class_name}, at the end of each list:\n{yaml}"]

    def check(self, tried: dict[Offer, NodeGroup], key: str) -> None:
        """Raises for what only a ClusterClass can get wrong. `key` is the flag or key that named the zones."""
        own = {finding.message for finding in self._original.group.findings}
        for group in tried.values():
            for finding in group.findings:
                if finding.code is Code.BAD_VARIABLE and finding.message not in own:
                    raise InputError(f"{self.class_name} does not take an override: {finding.message}")
            pinned_by = group.state.blueprint.launch.placement.pinned_by
            if pinned_by and len({offer.zone for offer in tried}) > 1:
                raise InputError(
                    f"{key}: {pinned_by[0]} ties the machine template of {self.class_name} to one place; remove it"
                )
            if self._kind == POOL and any(f.code is Code.MISPLACED_FAILURE_DOMAIN for f in group.findings):
                raise InputError(f"{key}: a {self._original.template['kind']} does not read an entry's failureDomains")


def _paths(schemas: dict[str, Schema], wanted_type: str) -> Iterator[str]:
    for name, schema in schemas.items():
        if schema.type == wanted_type:
            yield name
        yield from (f"{name}.{inner}" for inner in _paths(schema.properties, wanted_type))


def _json_patches(before: Manifest, after: Manifest, path: str, variable: str) -> Iterator[Manifest]:
    yield from ({"op": "remove", "path": f"{path}/{key}"} for key in before if key not in after)
    for key, value in after.items():
        operation = {"op": "add", "path": f"{path}/{key}"}
        if isinstance(value, dict) and isinstance(before.get(key), dict):
            yield from _json_patches(before[key], value, operation["path"], variable)
        elif value == _ANY_TYPE:
            yield operation | {"valueFrom": {"variable": variable}}
        elif _ANY_TYPE in (text := json.dumps(value)):
            yield operation | {"valueFrom": {"template": text.replace(_ANY_TYPE, f"{{{{ .{variable} }}}}")}}
        elif value != before.get(key):
            yield operation | {"value": value}
