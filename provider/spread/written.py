"""Finds groups and topology entries as they are written in files, by an annotation that they have."""

from collections import Counter
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

import msgspec

from provider.capi.annotations import SPREAD, SPREAD_OF, VACATE, bounds_keys
from provider.capi.clusters import WORKER_KEYS
from provider.capi.scalables import TOPOLOGY_NAME_LABELS
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.kube.documents import Keys, dig
from provider.kube.manifests import FileObject, Manifest, Manifests
from provider.model.errors import FileError

WORKERS = ("spec", "topology", "workers")
ANNOTATIONS = ("metadata", "annotations")


class ObjectKey(NamedTuple):
    group: str
    kind: str
    namespace: str
    name: str


class WrittenId(NamedTuple):
    """Names a group as a file has it, since the group that a topology entry makes has another name."""

    kind: str
    namespace: str
    cluster: str
    """Empty unless it is a topology entry."""
    name: str


class WrittenGroup(NamedTuple):
    """A MachineDeployment, a MachinePool or a topology entry, as a file has it."""

    holder: ObjectKey
    """The object itself, or the entry's Cluster."""
    kind: str
    name: str
    manifest: Manifest
    keys: Keys = ()
    """Where an entry is in its Cluster."""

    @property
    def cluster(self) -> str:
        return self.holder.name if self.keys else ""

    @property
    def id(self) -> WrittenId:
        return WrittenId(self.kind, self.holder.namespace, self.cluster, self.name)

    @property
    def original_id(self) -> WrittenId:
        """For a member: the group that it was rendered from."""
        return self.id._replace(name=str(self.annotation(SPREAD_OF)))

    def annotation(self, key: str) -> Any:
        return dig(self.manifest, (*ANNOTATIONS, key))


class _Head(msgspec.Struct):
    metadata: Any = None


def by_written_id(fleet: Fleet) -> dict[WrittenId, NodeGroup]:
    """The fleet's groups, by the id of the object or topology entry that each comes from."""
    found = {}
    for group in fleet.groups.values():
        scalable = group.state.group
        kind, namespace, name = scalable.id
        entry = scalable.entry_name
        found[WrittenId(kind, namespace, scalable.cluster_name if entry else "", entry or name)] = group
    return found


def object_key(files: Manifests, each: FileObject) -> ObjectKey:
    head = {"metadata": msgspec.json.decode(each.document.json, type=_Head).metadata}
    namespace = dig(head, ("metadata", "namespace")) or files.default_namespace
    return ObjectKey(*each.kind, str(namespace), str(dig(head, ("metadata", "name"))))


def written_groups(files: Manifests, api_group: str, annotation: str) -> Iterator[WrittenGroup]:
    """Yields those that have this annotation. A group that a topology made is skipped, as its entry is the source."""
    for each in files.objects:
        if each.kind[0] == api_group and each.kind[1] in ("Cluster", *WORKER_KEYS) and each.mentions(annotation):
            key, manifest = object_key(files, each), each.manifest()
            found = list(entries_of(key, manifest))
            if key.kind in WORKER_KEYS and not dig(manifest, ("metadata", "labels", TOPOLOGY_NAME_LABELS[key.kind])):
                found = [WrittenGroup(key, key.kind, key.name, manifest)]
            yield from (group for group in found if group.annotation(annotation) is not None)


def entries_of(key: ObjectKey, cluster: Manifest) -> Iterator[WrittenGroup]:
    for kind, field in WORKER_KEYS.items():
        entries = dig(cluster, (*WORKERS, field))
        for position, entry in enumerate(entries if isinstance(entries, list) else ()):
            yield WrittenGroup(key, kind, str(dig(entry, ("name",))), entry, (*WORKERS, field, position))


def only_groups(files: Manifests, api_group: str, ids: Container[WrittenId]) -> Manifests:
    """The files with only these groups and topology entries, and with no Machines, as Nodes would change the result."""
    kept = []
    for each in files.objects:
        kind = each.kind[1] if each.kind[0] == api_group else ""
        if kind == "Cluster" and each.mentions("workers"):
            cluster = each.manifest()
            entries = list(entries_of(object_key(files, each), cluster))
            for field in {entry.keys[-2] for entry in entries}:
                dig(cluster, WORKERS)[field] = [e.manifest for e in entries if e.keys[-2] == field and e.id in ids]
            kept.append(FileObject.generated(cluster, each.location))
        elif kind in WORKER_KEYS:
            key = object_key(files, each)
            if WrittenId(kind, key.namespace, "", key.name) in ids:
                kept.append(each)
        elif kind not in ("Machine", "MachineSet"):
            kept.append(each)
    return files.with_objects(kept)


def read_only(reference: Manifests, files: Manifests, api_group: str) -> list[FileObject]:
    """The objects of `reference` that groups in `files` may need, and that rendering leaves as they are."""
    held = {object_key(files, each) for each in files.objects}
    others = only_groups(reference, api_group, ()).objects
    return [each for each in others if each.kind[1] != "MachineHealthCheck" and object_key(files, each) not in held]


def dropped_members(old: Manifests, new: Manifests, api_group: str) -> list[str]:
    """Members of an earlier output that were in use there, and that the new one lacks."""
    kept = {each.id for each in written_groups(new, api_group, SPREAD_OF)}
    members = written_groups(old, api_group, SPREAD_OF)
    return [each.name for each in members if each.id not in kept and each.annotation(VACATE) != "true"]


def dropped_originals(old: Manifests, new: Manifests, api_group: str) -> list[str]:
    """Groups that were in use in an earlier output, and of which the new one has only the members."""
    spread = {each.original_id for each in written_groups(new, api_group, SPREAD_OF)}
    dropped = spread - {each.id for each in written_groups(new, api_group, SPREAD)}
    groups = written_groups(old, api_group, bounds_keys(api_group)[1])
    return [each.name for each in groups if each.id in dropped and each.annotation(VACATE) != "true"]


def check_spreads_are_read(files: Manifests, api_group: str) -> None:
    """Raises for an annotation from which nothing would be rendered, since its members would then be pruned."""
    read = Counter(each.holder for each in written_groups(files, api_group, SPREAD))
    for each in files.objects:
        if not (each.kind[0].endswith(api_group) and each.mentions(SPREAD)):
            continue
        if dig(each.manifest(), ("metadata", "uid")):  # a cluster copies annotations to other objects
            continue
        written = bytes(each.document.json)
        if f'"{SPREAD}":null'.encode() in written:
            problem = "has no value; write `|` after the key, and indent the lines below it"
        elif written.count(f'"{SPREAD}":'.encode()) > read[object_key(files, each)]:
            problem = "works only in the metadata of a MachineDeployment, a MachinePool or a topology entry; move it"
            problem += f" there from this {each.kind[1]}"
        else:
            continue
        raise FileError(*each.location("metadata.name"), f"{SPREAD} {problem}")
