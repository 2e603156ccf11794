"""Turns one Cluster and its ClusterClass into the objects that the topology controller would make."""

from collections.abc import Callable
from typing import Any, NamedTuple

from provider.capi.clusters import WORKER_KEYS
from provider.capi.references import Reference
from provider.capi.resources import resource_kind
from provider.capi.scalables import POOL, TOPOLOGY_NAME_LABELS, GroupId
from provider.kube.manifests import Manifests
from provider.kube.objects import without_nulls
from provider.model.findings import Code, Finding, error, info
from provider.model.places import Place, within
from provider.topology.classes import ClassCluster, ClusterClass, Entry, Targets, TemplateHolder, WorkerClass
from provider.topology.objects import INNER_SPEC, Doubt, ExpandedObject, Write
from provider.topology.patches import Patcher
from provider.topology.template_functions import SetLater, generated
from provider.topology.validation import check_version, selects
from provider.topology.variables import (
    Given,
    Variables,
    class_place,
    cluster_builtins,
    cluster_variables,
    given_variables,
    instead,
)

_OWNED = "topology.cluster.x-k8s.io/owned"


class Worker(NamedTuple):
    """What one topology entry becomes."""

    group: ExpandedObject
    machine: ExpandedObject | None
    bootstrap: ExpandedObject | None
    of_cluster: tuple[ExpandedObject, ...]
    findings: list[Finding]


def reference_to(expanded: ExpandedObject) -> dict[str, str]:
    return {"apiVersion": expanded.content["apiVersion"], "kind": expanded.kind, "name": expanded.name}


class Expansion:
    def __init__(self, files: Manifests, cluster: ClassCluster, cluster_class: ClusterClass) -> None:
        self.findings: list[Finding] = []
        """The findings about the Cluster as a whole."""
        self._files, self._cluster, self._class = files, cluster, cluster_class
        self._topology = cluster.spec.topology
        self._at = Place("spec.topology", "Cluster", cluster.metadata.name, cluster.metadata.namespace)
        self._owned = {f"{cluster.api_version.partition('/')[0]}/cluster-name": cluster.metadata.name, _OWNED: ""}
        self._variables = cluster_variables(cluster, cluster_class, self._at, self.findings)
        self.findings += check_version(cluster, cluster_class, self._at)

        plane, at = self._topology.control_plane, within(self._at, "controlPlane")
        later: dict[str, Any] = {
            "name": generated("builtin.controlPlane.name"),
            "metadata": SetLater("builtin.controlPlane.metadata"),
        }
        if cluster_class.spec.control_plane.machine_infrastructure.reference:
            template_name = generated("builtin.controlPlane.machineTemplate.infrastructureRef.name")
            later["machineTemplate"] = {"infrastructureRef": {"name": template_name}}
        builtins = {"controlPlane": later | {"version": self._topology.version, "replicas": plane.replicas}}
        of_plane = self._patcher(self._overrides(plane, at, self.findings), builtins, lambda to: to.control_plane)
        of_cluster = self._patcher({}, {}, lambda to: to.infrastructure_cluster)
        spec, at, name = cluster_class.spec, class_place(cluster_class), cluster.metadata.name
        expanded = {
            "infrastructureRef": self._copy(spec.infrastructure, within(at, "infrastructure"), name, of_cluster, True),
            "controlPlaneRef": self._copy(spec.control_plane, within(at, "controlPlane"), name, of_plane, True),
        }
        self.cluster_objects = {field: each for field, each in expanded.items() if each}
        """The infrastructure cluster and the control plane, by the field of the Cluster that refers to each."""

    def worker(self, group: GroupId, entry: Entry, at: Place) -> Worker | Finding:
        """Returns a finding instead if the entry names no worker class of the ClusterClass."""
        workers = self._class.spec.workers
        classes = workers.machine_pools if group.kind == POOL else workers.machine_deployments
        names = [each.class_name for each in classes]
        if entry.class_name not in names:
            message = (
                f"ClusterClass/{self._class.metadata.name} has no {group.kind} class {entry.class_name!r}, which "
                f"topology entry {entry.name} names; {instead(entry.class_name, names)}"
            )
            return error(Code.UNKNOWN_WORKER_CLASS, message, within(at, "class"))
        position = names.index(entry.class_name)
        class_at = within(class_place(self._class), "workers", WORKER_KEYS[group.kind], position)
        worker_class = classes[position]
        expanded = self._group(group, entry, at, worker_class, class_at)

        findings: list[Finding] = []
        overrides = self._overrides(entry, at, findings)
        patcher = self._patcher(overrides, self._builtins(expanded, entry), lambda to: _selects(to, group.kind, entry))
        holder, holder_at = worker_class.template or worker_class, _holder_at(worker_class, class_at)
        templates = []
        for key, keys in (("infrastructure", ("infrastructureRef",)), ("bootstrap", ("bootstrap", "configRef"))):
            template = self._copy(getattr(holder, key), within(holder_at, key), group.name, patcher, group.kind == POOL)
            _put(expanded, (*INNER_SPEC, *keys), template and reference_to(template), within(holder_at, key))
            templates.append(template)
        machine, bootstrap = templates
        return Worker(expanded, machine, bootstrap, tuple(self.cluster_objects.values()), findings)

    def _group(self, group: GroupId, entry: Entry, at: Place, worker: WorkerClass, class_at: Place) -> ExpandedObject:
        """Merges the entry over its worker class. Labels and annotations merge by key; other fields are replaced."""
        content = {
            "apiVersion": self._cluster.api_version,
            "kind": group.kind,
            "metadata": {"name": group.name, "labels": self._owned | {TOPOLOGY_NAME_LABELS[group.kind]: entry.name}},
            "spec": {"clusterName": self._cluster.metadata.name},
        }
        expanded = ExpandedObject(content, at)
        expanded.writes += [Write(keys, at) for keys in (("spec",), ("spec", "template"), INNER_SPEC)]
        own_labels = dict(expanded.content["metadata"]["labels"])
        _put(expanded, ("spec", "selector", "matchLabels"), own_labels, at)
        _put(expanded, ("spec", "template", "metadata", "labels"), dict(own_labels), within(at, "metadata", "labels"))
        for source, place in ((worker.template or worker, _holder_at(worker, class_at)), (entry, at)):
            for key, value in source.metadata.annotations.items():
                _put(expanded, ("metadata", "annotations", key), value, within(place, "metadata", "annotations", key))
            for key, value in source.metadata.labels.items():
                if key not in own_labels:
                    written = within(place, "metadata", "labels", key)
                    _put(expanded, ("metadata", "labels", key), value, written)
                    _put(expanded, ("spec", "template", "metadata", "labels", key), value, written)
        for source, place in ((worker, class_at), (entry, at)):
            if group.kind == POOL:
                _put(expanded, ("spec", "failureDomains"), source.failure_domains, within(place, "failureDomains"))
            elif source.failure_domain != "":
                _put(expanded, (*INNER_SPEC, "failureDomain"), source.failure_domain, within(place, "failureDomain"))
            _put(expanded, (*INNER_SPEC, "taints"), source.taints, within(place, "taints"))
        _put(expanded, ("spec", "replicas"), entry.replicas, within(at, "replicas"))
        _put(expanded, (*INNER_SPEC, "version"), self._topology.version, within(self._at, "version"))
        return expanded

    def _builtins(self, group: ExpandedObject, entry: Entry) -> dict[str, Any]:
        name, metadata = WORKER_KEYS[group.kind].removesuffix("s"), group.content["metadata"]
        builtins = {
            "name": generated(f"builtin.{name}.name"),
            "bootstrap": {"configRef": {"name": generated(f"builtin.{name}.bootstrap.configRef.name")}},
            "infrastructureRef": {"name": generated(f"builtin.{name}.infrastructureRef.name")},
            "version": self._topology.version,
            "class": entry.class_name,
            "topologyName": entry.name,
            "replicas": entry.replicas,
            "metadata": {key: metadata.get(key) for key in ("labels", "annotations")},
        }
        return {name: builtins}

    def _overrides(self, entry: Entry, at: Place, findings: list[Finding]) -> Variables:
        return given_variables(entry.variables.overrides, self._class, within(at, "variables", "overrides"), findings)

    def _patcher(self, overrides: Variables, builtins: dict[str, Any], selected: Callable[[Targets], bool]) -> Patcher:
        builtin = without_nulls(builtins) | {"cluster": cluster_builtins(self._cluster, self._owned)}
        return Patcher(self._class, self._variables | overrides | {"builtin": Given(builtin, Place(""))}, selected)

    def _copy(
        self, holder: TemplateHolder, at: Place, owner: str, patcher: Patcher, unwrapped: bool
    ) -> ExpandedObject | None:
        """A patched copy of a template. It is named TEMPLATE@OWNER, which no real object can be."""
        written = holder.reference
        if not written or not (reference := written.resolve()):
            return None
        namespace = self._class.metadata.namespace
        template = self._files.find(resource_kind(reference), namespace, reference.name)
        content = {
            "apiVersion": written.api_version,
            "kind": reference.kind,
            "metadata": (template or {}).get("metadata", {}) | {"name": f"{reference.name}@{owner}"},
            "spec": (template or {}).get("spec", {}),
        }
        expanded = ExpandedObject(content, Place("", reference.kind, reference.name, namespace), unwrapped=unwrapped)
        if template is None:
            expanded.writes = [Write((), at), Write(("spec",), at, _absent(reference, namespace, at))]
        patcher.patch(expanded)
        if template and template["apiVersion"] != written.api_version and len(expanded.writes) > 1:
            message = (
                f"{reference} is written as {template['apiVersion']}, and the API server converts it before it is "
                f"patched as {written.api_version}; write it in that version"
            )
            doubt = Doubt(f"{reference} is in another version", info(Code.NEEDS_LIVE_CLUSTER, message, at))
            expanded.writes.append(Write(INNER_SPEC, at, doubt))
        return expanded


def _absent(template: Reference, namespace: str, at: Place) -> Doubt:
    message = f"the files lack the ClusterClass's {template} in namespace {namespace}; pass its file too"
    return Doubt(f"{template} is not in the files", info(Code.NEEDS_LIVE_CLUSTER, message, at))


def _holder_at(worker: WorkerClass, at: Place) -> Place:
    return within(at, "template") if worker.template else at


def _put(expanded: ExpandedObject, keys: tuple[str, ...], value: Any, origin: Place) -> None:
    if value is not None:
        holder = expanded.content
        for key in keys[:-1]:
            holder = holder.setdefault(key, {})
        holder[keys[-1]] = value
        expanded.writes.append(Write(keys, origin))


def _selects(targets: Targets, kind: str, entry: Entry) -> bool:
    chosen = targets.machine_pool_class if kind == POOL else targets.machine_deployment_class
    return any(selects(pattern, entry.class_name) for pattern in chosen.names)
