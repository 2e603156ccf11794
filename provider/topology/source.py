"""Files together with the objects that their ClusterClass topologies would become."""

from collections.abc import Collection, Iterator
from typing import Any, TypeVar

from msgspec import structs

from provider.capi.clusters import WORKER_KEYS, Cluster
from provider.capi.references import Reference
from provider.capi.resources import Resource, digest, resource_kind
from provider.capi.scalables import DEPLOYMENT, POOL, GroupId, Scalable
from provider.fleet.checks.accepted import with_accepted
from provider.fleet.checks.report import Reported
from provider.fleet.fleet import Fleet
from provider.fleet.rules import LeftOut
from provider.fleet.settings import Settings
from provider.kube.manifests import Location, Manifest, Manifests, read_record
from provider.kube.objects import Broken, Kind, Record
from provider.model.findings import Code, Finding, error
from provider.model.labels import REGION
from provider.model.places import Place, within
from provider.model.uncertain import Uncertain
from provider.topology.classes import ClassCluster, ClusterClass, Entry, kind_of
from provider.topology.expansion import Expansion, Worker, reference_to
from provider.topology.mistakes import check_zones, misplaced_keys, told_region
from provider.topology.objects import ExpandedObject
from provider.topology.uncertainty import mark
from provider.topology.validation import check_class

T = TypeVar("T")


class _InDoubt(Resource, frozen=True, kw_only=True):
    """Records which fields the prediction reads, since a doubt about any other field does not matter."""

    expanded: ExpandedObject

    def spec(self, shape: type[T], *, host_variables: bool = False) -> T:
        if hasattr(shape, "__struct_fields__"):
            self.expanded.shapes_read.add(shape)
        return super().spec(shape, host_variables=host_variables)


class WithTopologies:
    """A source of objects. A topology entry is not expanded if its group is already in the files, as in a dump."""

    def __init__(self, files: Manifests, settings: Settings, clusters: Collection[Cluster | Broken]) -> None:
        self.findings: list[Reported] = []
        """The findings that belong to no group."""
        self.not_worked_out = list(clusters)
        """The Clusters that are broken, or whose ClusterClass is not in the files."""
        self._files, self._settings = files, settings
        self._expanded: dict[tuple[str, str, str], ExpandedObject] = {}
        self._references: dict[tuple[str, str], dict[str, Any]] = {}
        self._workers: dict[str, Worker | Finding] = {}
        self._zone_findings: dict[str, list[Finding]] = {}
        kinds = settings.kinds
        written = [(kind, r) for kind in WORKER_KEYS for r in files.records(kinds.scalables[kind], "")]
        self._taken = {GroupId(kind, record.namespace, record.name) for kind, record in written}
        self._entries_with_group = {
            (kind, r.namespace, r.value.cluster_name, r.value.entry_name)
            for kind, r in written
            if isinstance(r.value, Scalable)
        }
        classes: dict[tuple[str, str], ClusterClass | Broken | None] = {}
        records = files.records(kind_of(ClassCluster, kinds.group, "Cluster"), "")
        by_name = {(record.namespace, record.name): record.value for record in records}
        for each in clusters:
            if isinstance(each, Cluster) and settings.covers(each.namespace, each.name):
                cluster = by_name[each.namespace, each.name]
                key = cluster.class_key if isinstance(cluster, ClassCluster) else ("", "")
                manifest = files.manifest(kinds.clusters, each.namespace, each.name)
                found = list(misplaced_keys(manifest, each.namespace, kinds.group))
                if key not in classes:  # A class's own mistakes are reported only once.
                    classes[key] = self._read_class(*key, found)
                found += self._expand(each, cluster, classes[key])
                self.findings += (Reported(f"Cluster/{each.namespace}/{each.name}", finding) for finding in found)

    def records(self, kind: Kind[T], namespace: str) -> list[Record[T]]:
        records = self._files.records(kind, namespace)
        is_cluster = kind == self._settings.kinds.clusters
        for position, record in enumerate(records):
            if is_cluster and (references := self._references.get((record.namespace, record.name))):
                manifest = self._files.manifest(kind, record.namespace, record.name)
                completed = manifest | {"spec": manifest["spec"] | references}
                records[position] = read_record(kind, record.namespace, completed)
        for (its_kind, its_namespace, _), expanded in self._expanded.items():
            if (expanded.group, its_kind) == (kind.group, kind.name) and namespace in ("", its_namespace):
                record = read_record(kind, its_namespace, expanded.manifest)
                if isinstance(record.value, Resource) and any(write.doubt for write in expanded.writes):
                    record = record._replace(value=_InDoubt(**structs.asdict(record.value), expanded=expanded))  # type: ignore[arg-type]
                records.append(record)
        return records

    def manifest(self, kind: Kind[Any], namespace: str, name: str) -> Manifest:
        expanded = self._expanded.get((kind.name, namespace, name))
        return expanded.manifest if expanded else self._files.manifest(kind, namespace, name)

    def locate(self, kind: str, namespace: str, name: str, path: str) -> Location | None:
        if expanded := self._expanded.get((kind, namespace, name)):
            path, kind, name, namespace = expanded.origin(path)
        return self._files.locate(kind, namespace, name, path)

    def complete(self, fleet: Fleet) -> tuple[Fleet, dict[str, Uncertain]]:
        """Returns the fleet with the topologies' findings added, and each group's uncertain values."""
        groups, left_out = dict(fleet.groups), dict(fleet.left_out)
        uncertain: dict[str, Uncertain] = {}
        for group_id, worker in self._workers.items():
            if isinstance(worker, Finding):
                left_out[group_id] = LeftOut(worker.message, worker)
            elif group := groups.get(group_id):
                group, doubtful = mark(group, worker)
                zones = [] if REGION in group.template.labels else self._zone_findings[group_id]
                findings = with_accepted((*worker.findings, *group.findings, *zones), group.state.group.annotations)
                groups[group_id] = structs.replace(group, findings=findings)
                if doubtful:
                    uncertain[group_id] = doubtful
            elif group_id in left_out:
                self.findings += (Reported(group_id, finding) for finding in worker.findings)
        return structs.replace(fleet, groups=groups, left_out=left_out), uncertain

    def doubted_places(self, group_id: str) -> set[Place]:
        """The places of the patches that could not be applied to a group, and of its templates that are missing."""
        worker = self._workers.get(group_id)
        templates = filter(None, (worker.machine, worker.bootstrap)) if isinstance(worker, Worker) else ()
        return {w.doubt.finding.place or Place("") for each in templates for w in each.writes if w.doubt}

    def _read_class(self, namespace: str, name: str, findings: list[Finding]) -> ClusterClass | Broken | None:
        kind = kind_of(ClusterClass, self._settings.kinds.group, "ClusterClass")
        if not (manifest := name and self._files.find(kind, namespace, name)):
            return None
        cluster_class = read_record(kind, namespace, manifest).value
        if isinstance(cluster_class, ClusterClass):
            findings += (*misplaced_keys(manifest, namespace, kind.group), *check_class(cluster_class))
        return cluster_class

    def _expand(
        self, summary: Cluster, cluster: ClassCluster | Broken, cluster_class: ClusterClass | Broken | None
    ) -> Iterator[Finding]:
        if isinstance(cluster, Broken):
            yield error(Code.BAD_OBJECT, cluster.problem, cluster.place)
            return
        entries = list(self._entries(summary, cluster))
        region = told_region(cluster, (self._find(summary, r) for r in (summary.control_plane, summary.infrastructure)))
        if not isinstance(cluster_class, ClusterClass):
            if cluster_class:
                yield error(Code.BAD_OBJECT, cluster_class.problem, cluster_class.place)
            for _, entry, at in entries:
                yield from check_zones(entry, at, region)
            return
        self.not_worked_out.remove(summary)
        expansion = Expansion(self._files, cluster, cluster_class)
        yield from expansion.findings
        written = {"infrastructureRef": summary.infrastructure, "controlPlaneRef": summary.control_plane}
        for field, reference in written.items():
            if self._find(summary, reference):
                expansion.cluster_objects.pop(field, None)
        self._references[summary.namespace, summary.name] = {
            field: reference_to(expanded) for field, expanded in expansion.cluster_objects.items()
        }
        expanded: list[ExpandedObject | None] = [*expansion.cluster_objects.values()]
        names = set()
        for kind, entry, at in entries:
            if (kind, entry.name) in names or not entry.name:
                yield error(Code.BAD_OBJECT, f"each {kind} entry needs a name of its own", within(at, "name"))
                continue
            names.add((kind, entry.name))
            group = self._free_id(GroupId(kind, summary.namespace, f"{summary.name}-{entry.name}"), summary.name)
            worker = self._workers[str(group)] = expansion.worker(group, entry, at)
            self._zone_findings[str(group)] = list(check_zones(entry, at, region))
            if isinstance(worker, Worker):
                expanded += worker.group, worker.machine, worker.bootstrap
        self._expanded |= {(each.kind, summary.namespace, each.name): each for each in expanded if each}

    def _entries(self, summary: Cluster, cluster: ClassCluster) -> Iterator[tuple[str, Entry, Place]]:
        workers = cluster.spec.topology.workers
        for kind, entries in ((DEPLOYMENT, workers.machine_deployments), (POOL, workers.machine_pools)):
            for position, entry in enumerate(entries):
                if (kind, summary.namespace, summary.name, entry.name) not in self._entries_with_group:
                    yield kind, entry, summary.entry_place(kind, position)

    def _free_id(self, group: GroupId, cluster_name: str) -> GroupId:
        if group in self._taken:
            group = group._replace(name=f"{group.name}-{digest(cluster_name)[:5]}")
        self._taken.add(group)
        return group

    def _find(self, cluster: Cluster, reference: Reference | None) -> Manifest | None:
        return self._files.find(resource_kind(reference), cluster.namespace, reference.name) if reference else None
