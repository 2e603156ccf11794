"""Sources for groups as they are written, or as they would be: no Machine or Node has a say in them."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from typing import Any, NamedTuple, TypeVar

import msgspec

from provider.capi.clusters import Cluster
from provider.capi.kinds import Kinds
from provider.capi.nodes import NODES
from provider.capi.resources import Resource
from provider.clouds.registry import cloud_for
from provider.kube.errors import ApiError, NotServedError
from provider.kube.manifests import Manifest, Manifests, read_record
from provider.kube.objects import Kind, Record
from provider.predict.identity import value_at
from provider.sources.snapshot import Source

T = TypeVar("T")
_SIZE_STATUS = ("capacity", "nodeInfo")


class Drafts(NamedTuple):
    """Manifests that exist only in memory, all in one namespace."""

    manifests: Sequence[Manifest]
    namespace: str

    def records(self, kind: Kind[T], namespace: str) -> list[Record[T]]:
        return [read_record(kind, self.namespace, each) for each in self._of(kind) if namespace in ("", self.namespace)]

    def manifest(self, kind: Kind[Any], namespace: str, name: str) -> Manifest:
        return {(self.namespace, each["metadata"]["name"]): each for each in self._of(kind)}[namespace, name]

    def _of(self, kind: Kind[Any]) -> list[Manifest]:
        return [m for m in self.manifests if (m["apiVersion"].partition("/")[0], m["kind"]) == (kind.group, kind.name)]


class FilesOverCluster(Manifests):
    """A ClusterClass, or a template of one, that the files lack is looked for in the cluster."""

    def __init__(self, paths: Sequence[str], default_namespace: str, exclude: Sequence[str], cluster: Source) -> None:
        super().__init__(paths, default_namespace, exclude)
        self._live_manifest = cache(cluster.manifest)

    def find(self, kind: Kind[Any], namespace: str, name: str) -> Manifest | None:
        try:
            return super().find(kind, namespace, name) or deepcopy(self._live_manifest(kind, namespace, name))
        except (ApiError, KeyError):  # the caller says what it could not work out
            return None


class Proposal(NamedTuple):
    """The groups of `proposed`. What they refer to, and `proposed` lacks, comes from `existing`."""

    proposed: Source
    existing: Source
    kinds: Kinds

    def records(self, kind: Kind[T], namespace: str) -> list[Record[T]]:
        if kind in (NODES, self.kinds.machines):
            return []
        own = self.proposed.records(kind, namespace)
        if self.proposed is self.existing or kind in self.kinds.scalables.values():
            return own
        try:
            there = self.existing.records(kind, namespace)
        except NotServedError:
            return own
        twins: dict[tuple[str, str], list[Record[T]]] = {record[:2]: [record] for record in there}
        # What a ClusterClass makes is named <owner>-<random> in a cluster, and <template>@<owner> in files.
        for record in there:
            twins.setdefault((record.namespace, record.name.rpartition("-")[0]), []).append(record)
        sizes = _reported_sizes(kind, there)
        applied = (
            _once_applied(record, twins.get((record.namespace, record.name.rpartition("@")[2]), ()))
            or _with_reported_size(kind, record, sizes)
            for record in own
        )
        return list({record[:2]: record for record in (*there, *applied)}.values())

    def manifest(self, kind: Kind[Any], namespace: str, name: str) -> Manifest:
        try:
            return self.proposed.manifest(kind, namespace, name)
        except KeyError:
            return self.existing.manifest(kind, namespace, name)


def _once_applied(written: Record[Any], twins: Sequence[Record[Any]]) -> Record[Any] | None:
    """The written object, with what controllers have added to its twin in the cluster.

    None if it has no twin, or if its spec has changed, so that the additions may no longer hold.
    """
    new = written.value
    for _, name, _, old in twins:
        if isinstance(new, Cluster) and isinstance(old, Cluster) and name == written.name:
            return written._replace(value=msgspec.structs.replace(new, failure_domains=old.failure_domains))
        if isinstance(new, Resource) and isinstance(old, Resource):
            was, now = map(msgspec.json.decode, (old.spec_json, new.spec_json))
            # Controllers add to a cluster's spec, such as its subnets. In other kinds, an absent field was removed.
            spec = old.spec_json if new.kind.endswith(("Cluster", "ControlPlane")) else new.spec_json
            if _is_part_of(now, was):
                return written._replace(value=msgspec.structs.replace(new, spec_json=spec, status_json=old.status_json))
    return None


def _size_fields(kind: Kind[Any], record: Record[Any]) -> bytes | None:
    """The values that choose a template's size, with its namespace, since two clouds may use one name for two sizes."""
    if not isinstance(record.value, Resource):
        return None
    spec = msgspec.json.decode(record.value.spec_json)
    values = [value_at(spec, path) for path in cloud_for(kind.name, kind.group).size_fields]
    return msgspec.json.encode([record.namespace, values], order="sorted") if any(values) else None


def _reported_sizes(kind: Kind[Any], existing: Sequence[Record[Any]]) -> dict[bytes, set[bytes]]:
    """The sizes that the provider has reported in templates' statuses, by the templates' size fields."""
    sizes: dict[bytes, set[bytes]] = {}
    for record in existing:
        status = msgspec.json.decode(record.value.status_json) if isinstance(record.value, Resource) else {}
        if "capacity" in status and (size := _size_fields(kind, record)):
            reported = {key: status[key] for key in _SIZE_STATUS if key in status}
            sizes.setdefault(size, set()).add(msgspec.json.encode(reported, order="sorted"))
    return sizes


def _with_reported_size(kind: Kind[Any], written: Record[Any], sizes: dict[bytes, set[bytes]]) -> Record[Any]:
    """Gives a new template, as for a new image, the status on which the existing templates of its size agree."""
    statuses = list(sizes.get(_size_fields(kind, written) or b"", ()))
    if len(statuses) != 1:
        return written
    return written._replace(value=msgspec.structs.replace(written.value, status_json=statuses[0]))


def _is_part_of(part: Any, whole: Any) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_is_part_of(value, whole.get(key)) for key, value in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        return len(part) == len(whole) and all(map(_is_part_of, part, whole))
    return bool(part == whole)
