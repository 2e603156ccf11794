"""Adds the members of each group that has the `spread` annotation to a set of files."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import msgspec

from provider.capi.annotations import RENDERED, SPREAD, SPREAD_OF
from provider.capi.kinds import Kinds
from provider.capi.references import Reference
from provider.capi.resources import resource_kind
from provider.capi.scalables import DEPLOYMENT, POOL, TOPOLOGY_NAME_LABELS
from provider.fleet.checks.report import Reported
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.kube.documents import Keys, dig, keys_of
from provider.kube.manifests import FileObject, Location, Manifest, Manifests
from provider.kube.objects import Kind
from provider.model.errors import FileError, InputError
from provider.model.findings import Code, error
from provider.model.places import Place, within
from provider.spread.entries import EntryCopier
from provider.spread.members import Members, vacated
from provider.spread.pool_copies import ReadManifest
from provider.spread.written import (
    ANNOTATIONS,
    WORKERS,
    ObjectKey,
    WrittenGroup,
    WrittenId,
    by_written_id,
    entries_of,
    object_key,
    only_groups,
    written_groups,
)
from provider.topology.objects import children

Build = Callable[[Manifests], tuple[Fleet, ReadManifest]]
"""Builds the groups of files as they are, and asks no cloud."""

_NAME_LABELS = {DEPLOYMENT: "deployment-name", POOL: "pool-name"}


class Rendering(NamedTuple):
    files: Manifests
    problems: list[Reported]
    """A group that has one is left as it was written."""
    notes: list[str]


class _Plan(NamedTuple):
    members: Members
    added: list[tuple[Manifest, Reference | None]]
    """Whole objects, or topology entries."""


class Renderer:
    def __init__(self, files: Manifests, kinds: Kinds, build: Build, *, dumps: bool) -> None:
        """Unless `dumps` is set, an object that was saved from a cluster is not rendered."""
        keyed = [
            (object_key(files, each), each, each.mentions(RENDERED) or each.mentions(SPREAD_OF))
            for each in files.objects
        ]
        # A repository may hold an object twice, as the source and in the committed output. The source counts.
        sources = {key for key, _, rendered in keyed if not rendered}
        self._objects = [(key, each) for key, each, rendered in keyed if not (rendered and key in sources)]
        self._files = files.with_objects(each for _, each in self._objects)
        self._by_key = dict(reversed(self._objects))
        self._manifest = cache(lambda key: self._by_key[key].manifest())
        self._kinds, self._build = kinds, build
        self._sources = {
            each.id: each
            for each in written_groups(self._files, kinds.group, SPREAD)
            if dumps or not dig(self._manifest(each.holder), ("metadata", "uid"))
        }
        self._old_members: dict[WrittenId, list[WrittenGroup]] = defaultdict(list)
        for each in written_groups(self._files, kinds.group, SPREAD_OF):
            self._old_members[each.original_id].append(each)
        self._plans: dict[WrittenId, _Plan] = {}
        self._problems: list[tuple[WrittenGroup, str]] = []
        self._new_names: set[tuple[str, ...]] = set()
        self._notes: list[str] = []

    def run(self) -> Rendering:
        if not self._sources:
            return Rendering(self._files, [], [])
        fleet, read = self._build(only_groups(self._files, self._kinds.group, self._sources.keys()))
        groups = by_written_id(fleet)
        for source in self._sources.values():
            with self._reporting(source):
                self._plans[source.id] = self._plan(source, self._group(source, groups, fleet), read)
        files = self._output()
        planned = len(self._plans)
        self._check_samples(files)
        if len(self._plans) < planned:
            files = self._output()
        notes = [f"{key.name}: {note}" for key, plan in self._plans.items() for note in plan.members.notes]
        return Rendering(files, [self._reported(files, *each) for each in self._problems], notes + self._notes)

    def _check_samples(self, files: Manifests) -> None:
        """Builds some members of each plan from the rendered files, and drops the plans that fail their check."""
        ids = {key: [key._replace(name=n) for n in plan.members.samples.values()] for key, plan in self._plans.items()}
        fleet, _ = self._build(only_groups(files, self._kinds.group, set().union(*ids.values())))
        groups = by_written_id(fleet)
        for key, samples in ids.items():
            with self._reporting(self._sources[key]):
                self._plans[key].members.check({each.name: groups[each] for each in samples if each in groups})

    @contextmanager
    def _reporting(self, source: WrittenGroup) -> Iterator[None]:
        """Turns an InputError into a problem of this group, which is then left as it was written."""
        try:
            yield
        except InputError as failure:
            self._plans.pop(source.id, None)
            self._problems.append((source, str(failure)))

    def _reported(self, files: Manifests, source: WrittenGroup, problem: str) -> Reported:
        _, kind, namespace, name = source.holder
        holder_kind: Kind[Any] = self._kinds.clusters if source.keys else self._kinds.scalables[kind]
        # Reading the object also lets `files.locate` find it.
        entries = entries_of(source.holder, files.manifest(holder_kind, namespace, name))
        keys = next((entry.keys for entry in entries if entry.id == source.id), ())  # members may have moved it
        place = within(Place("", kind, name, namespace), *keys, *ANNOTATIONS, SPREAD)
        message = f"annotation {SPREAD} of {source.name}: {problem}"
        return Reported(f"{kind}/{namespace}/{name}", error(Code.BAD_ANNOTATION, message, place))

    def _group(self, source: WrittenGroup, groups: dict[WrittenId, NodeGroup], fleet: Fleet) -> NodeGroup:
        if not isinstance(source.annotation(SPREAD), str):
            raise InputError("an annotation's value is text; write `|` after the key, and indent the lines below it")
        if group := groups.get(source.id):
            return group
        name = f"{source.cluster}-{source.name}" if source.keys else source.name
        if left_out := fleet.left_out.get(f"{source.kind}/{source.holder.namespace}/{name}"):
            raise InputError(f"it is not a node group: {left_out.reason}")
        raise InputError("its Cluster or ClusterClass is missing or unreadable; pass the class and its templates too")

    def _plan(self, source: WrittenGroup, group: NodeGroup, read: ReadManifest) -> _Plan:
        members = Members(group, source.name, source.manifest, read, source.cluster)
        added: list[tuple[Manifest, Reference | None]]
        new: dict[tuple[str, ...], str]
        owners: dict[tuple[str, ...], Any]
        if source.keys:
            cluster = self._manifest(source.holder)
            copier = EntryCopier(members.original, cluster, source.manifest, self._kinds, self._find, self._preview)
            self._check_class_template(members.original.template, copier.class_namespace)
            added = [(entry, None) for entry in members.entries(copier)]
            owners = {each.id: each.annotation(SPREAD_OF) for each in entries_of(source.holder, cluster)}
            new = {source.id._replace(name=entry["name"]): entry["name"] for entry, _ in added}
        else:
            added = members.objects()
            new = {self._key_beside(source, manifest): manifest["metadata"]["name"] for manifest, _ in added}
            owners = {key: dig(self._manifest(key), (*ANNOTATIONS, SPREAD_OF)) for key in new if key in self._by_key}
        for key, name in new.items():
            if key in self._new_names or owners.get(key, source.name) != source.name:
                raise InputError(f"the name {name} is taken by something else, which the output would overwrite")
        self._new_names |= new.keys()
        return _Plan(members, added)

    def _find(self, kind: Kind[Any], namespace: str, name: str) -> Manifest:
        """For `diff` against a cluster, this also finds a ClusterClass and its templates there."""
        if (found := self._files.find(kind, namespace, name)) is None:
            raise KeyError(name)
        return found

    def _check_class_template(self, made: Manifest, namespace: str) -> None:
        """`made` is what the class makes for an entry. It is named TEMPLATE@GROUP, and is empty without a template."""
        group, name = made["apiVersion"].rpartition("/")[0], made["metadata"]["name"].partition("@")[0]
        reference = Reference(group, made["kind"].removesuffix("Template") + "Template", name)
        if not self._files.find(resource_kind(reference), namespace, name):
            raise InputError(f"the ClusterClass's machine template {name} is not in the files; pass it too")

    def _key_beside(self, source: WrittenGroup, manifest: Manifest) -> ObjectKey:
        group = manifest["apiVersion"].rpartition("/")[0]
        return ObjectKey(group, manifest["kind"], source.holder.namespace, manifest["metadata"]["name"])

    def _preview(self, manifests: Sequence[Manifest]) -> Fleet:
        drafts = {object_key(self._files, each): each for each in map(FileObject.generated, manifests)}
        others = only_groups(self._files, self._kinds.group, ()).objects
        kept = (each for each in others if object_key(self._files, each) not in drafts)
        return self._build(self._files.with_objects([*drafts.values(), *kept]))[0]

    def _output(self) -> Manifests:
        self._notes = []
        replaced: dict[ObjectKey, list[FileObject]] = {}
        entries: dict[ObjectKey, dict[Keys, list[Manifest]]] = defaultdict(dict)
        for key, (members, added) in self._plans.items():
            source, names = self._sources[key], {part.name for part in members.parts.values()}
            changes = [(source, members.kept_original() + [manifest for manifest, _ in added])]
            for old in self._old_members[key]:
                if old.name in names:
                    changes.append((old, []))
                    continue
                changes.append((old, [vacated(old.manifest, self._kinds.group)]))
                self._notes.append(f"{old.name} is a member no longer, and stays vacated; delete it once it is empty.")
            if source.keys:
                entries[source.holder] |= {each.keys: manifests for each, manifests in changes}
                continue
            replaced |= {self._key_beside(source, manifest): [] for manifest, _ in added}
            copied = {id(manifest): reference for manifest, reference in added}
            for each, manifests in changes:
                replaced[each.holder] = [self._traced(m, each, copied.get(id(m))) for m in manifests]
        replaced |= {key: [self._cluster(key, changed)] for key, changed in entries.items()}
        replaced |= self._health_checks()
        objects: list[FileObject] = []
        for object_id, written in self._objects:
            objects += replaced.get(object_id, [written])
            if object_id in replaced:  # the files may hold it twice
                replaced[object_id] = []
        return self._files.with_objects(self._without_unused_templates(objects))

    def _traced(self, manifest: Manifest, source: WrittenGroup, copied: Reference | None) -> FileObject:
        """A finding on a copied value will point to the source's line, and any other to the annotation."""
        holder = self._by_key[source.holder]
        model = self._by_key[ObjectKey(*copied[:2], source.holder.namespace, copied.name)] if copied else holder

        def origin(path: str) -> Location:
            keys = keys_of(path, manifest)
            return model.location(path) if _is_copied(keys, manifest, model.manifest()) else _spread_line(holder, ())

        return FileObject.generated(manifest, origin)

    def _cluster(self, key: ObjectKey, changed: dict[Keys, list[Manifest]]) -> FileObject:
        """The Cluster, with each entry in `changed` replaced by its list of entries."""
        written = self._by_key[key]
        manifest, old_entries = written.manifest(), defaultdict[Keys, list[WrittenGroup]](list)
        lists: dict[Keys, list[Manifest]] = defaultdict(list)
        for old in entries_of(key, manifest):
            for entry in changed.get(old.keys, [old.manifest]):
                lists[old.keys[:-1]].append(entry)
                old_entries[old.keys[:-1]].append(old)
        dig(manifest, WORKERS).update({keys[-1]: entries for keys, entries in lists.items()})

        def origin(path: str) -> Location:
            keys = keys_of(path, manifest)
            if (entry := dig(manifest, keys[:5])) is None or keys[:4] not in lists or len(keys) < 5:
                return written.location(path)
            old = old_entries[keys[:4]][int(keys[4])]
            if _is_copied(keys[5:], entry, old.manifest):
                return written.location(within(Place(""), *old.keys, *keys[5:]).path)
            return _spread_line(written, old.keys)

        return FileObject.generated(manifest, origin)

    def _health_checks(self) -> dict[ObjectKey, list[FileObject]]:
        """Adds the members to each MachineHealthCheck that selects the original by name. They inherit other labels."""
        names: dict[tuple[str, ...], list[str]] = {}
        for (kind, namespace, cluster, name), (members, _) in self._plans.items():
            label = TOPOLOGY_NAME_LABELS[kind] if cluster else f"{self._kinds.group}/{_NAME_LABELS[kind]}"
            cluster_name = members.original.group.state.group.cluster_name
            names[namespace, cluster_name, label, name] = [part.name for part in members.parts.values()]
        replaced = {}
        for key, each in self._objects:
            if each.kind == (self._kinds.group, "MachineHealthCheck"):
                check = each.manifest()
                cluster = str(dig(check, ("spec", "clusterName")))
                if owner := _select_members(dig(check, ("spec", "selector")), names, (key.namespace, cluster)):
                    metadata = check.get("metadata")
                    if not (isinstance(metadata, dict) and isinstance(metadata.setdefault("annotations", {}), dict)):
                        problem = "a MachineHealthCheck's metadata and annotations must be mappings"
                        raise FileError(*each.location("metadata.annotations"), problem)
                    metadata["annotations"][SPREAD_OF] = owner
                    replaced[key] = [FileObject.generated(check, each.location)]
        return replaced

    def _without_unused_templates(self, objects: list[FileObject]) -> list[FileObject]:
        """Drops the templates of an original that is not kept, since an edit of one must not reach the cluster."""
        unused: set[ObjectKey] = set()
        for (_, namespace, cluster, _), (members, _) in self._plans.items():
            if not (cluster or members.spread.keep_original):
                template = members.original.group.state.group.template
                references = filter(None, (template.infrastructure, template.bootstrap))
                unused |= {ObjectKey(each.group, each.kind, namespace, each.name) for each in references}
        kinds = {key.kind for key in unused}
        users = (each for each in objects if any(map(each.mentions, kinds)))
        used = {pair for each in users for pair in _references(msgspec.json.decode(each.document.json))}
        dropped = {key for key in unused if (key.kind, key.name) not in used}
        return [each for each in objects if each.kind[1] not in kinds or object_key(self._files, each) not in dropped]


def _is_copied(keys: Keys, manifest: Manifest, model: Manifest) -> bool:
    value = dig(manifest, keys)
    return isinstance(value, dict) or keys[-1:] == ("name",) or value == dig(model, keys)


def _spread_line(holder: FileObject, entry: Keys) -> Location:
    return holder.location(within(Place(""), *entry, *ANNOTATIONS, SPREAD).path)


def _select_members(selector: Any, names: dict[tuple[str, ...], list[str]], cluster: tuple[str, str]) -> str:
    """Adds the members wherever the selector has their group's name. Returns such a name, or nothing."""
    labels, expressions = dig(selector, ("matchLabels",)) or {}, dig(selector, ("matchExpressions",)) or []
    if not (isinstance(labels, dict) and isinstance(expressions, list)):
        return ""
    for label, name in list(labels.items()):
        if (*cluster, label, str(name)) in names:
            expressions.append({"key": label, "operator": "In", "values": [labels.pop(label)]})
            selector["matchExpressions"] = expressions
    owner = ""
    for expression in expressions:
        values = dig(expression, ("values",))
        for name in list(map(str, values)) if isinstance(values, list) else ():
            if members := names.get((*cluster, str(expression.get("key")), name)):
                values += [member for member in members if member not in values]
                owner = name
    if owner and not labels:
        selector.pop("matchLabels", None)
    return owner


def _references(value: Any) -> Iterator[tuple[str, str]]:
    """The kind and name of whatever an object refers to."""
    if isinstance(value, dict) and "kind" in value and "name" in value:
        yield str(value["kind"]), str(value["name"])
    for _, item in children(value):
        yield from _references(item)
