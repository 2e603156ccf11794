"""Finds what Cluster API's webhooks reject in a ClusterClass, and in a Cluster that uses it.

They check every patch, including those that are disabled or that apply to no worker of the Cluster.
"""

import re
from collections.abc import Iterator, Sequence

from provider.capi.references import ReferenceFields
from provider.model.findings import Code, Finding, error, info, warning
from provider.model.places import Place, within
from provider.topology.classes import ClassCluster, ClusterClass, Operation, Patch, Selector, Targets, WorkerClass
from provider.topology.template_syntax import InvalidTemplateError, NotUnderstoodError, parse
from provider.topology.variables import IP_FAMILY, class_place, instead, schema_problems

Problems = Iterator[tuple[Place, str]]

_OF_WORKER = "name class replicas topologyName version metadata.labels metadata.annotations"
_BUILTIN_FIELDS = {
    "cluster": "name namespace uid metadata.labels metadata.annotations topology topology.class "
    "topology.classNamespace topology.classRef.name topology.classRef.namespace topology.version network "
    "network.serviceDomain network.services network.pods",
    "controlPlane": "name replicas version metadata.labels metadata.annotations machineTemplate.infrastructureRef.name",
    "machineDeployment": f"{_OF_WORKER} bootstrap.configRef.name infrastructureRef.name",
    "machinePool": f"{_OF_WORKER} bootstrap.configRef.name infrastructureRef.name",
}
_BUILTINS = [
    f"builtin.{owner}.{field}".rstrip(".")
    for owner, fields in _BUILTIN_FIELDS.items()
    for field in ("", *fields.split())
]
_VERSION = re.compile(r"v?\d+\.\d+\.\d+[-+.\w]*")


def check_class(cluster_class: ClusterClass) -> Iterator[Finding]:
    spec, at = cluster_class.spec, class_place(cluster_class)
    rejected = f"Cluster API will reject ClusterClass/{cluster_class.metadata.name}"
    for place, problem in _worker_class_problems(cluster_class):
        yield error(Code.BAD_OBJECT, f"{rejected}: {problem}", place)
    for place, problem in _variable_problems(cluster_class):
        yield error(Code.BAD_VARIABLE, f"{rejected}: the variable {problem}", place)
    names: set[str] = set()
    for position, patch in enumerate(spec.patches):
        patch_at = within(at, "patches", position)
        if patch.name in names or patch.name in ("", "inline"):
            message = f"{rejected}: each patch needs a name of its own, other than inline"
            yield error(Code.BAD_PATCH, message, within(patch_at, "name"))
        names.add(patch.name)
        for place, problem in _patch_problems(cluster_class, patch, patch_at):
            yield error(Code.BAD_PATCH, f"{rejected}: the patch {patch.name} {problem}", place)
        for operation, place in _operations(patch, patch_at):
            if operation.value_from.variable == IP_FAMILY:
                # A class in v1beta1 may be meant for a release that still has the variable.
                report = info if cluster_class.api_version.endswith("/v1beta1") else warning
                message = (
                    f"From v1.11, {rejected}: the patch {patch.name} uses {IP_FAMILY}, which that release removed; "
                    "give the class a variable of its own for it"
                )
                yield report(Code.BAD_PATCH, message, within(place, "valueFrom", "variable"))


def check_version(cluster: ClassCluster, cluster_class: ClusterClass, topology: Place) -> Iterator[Finding]:
    version, allowed = cluster.spec.topology.version, cluster_class.spec.kubernetes_versions
    if not version or "${" in version:
        return
    rejected = f"Cluster API will reject the version {version}"
    if not _VERSION.fullmatch(version):
        yield error(Code.BAD_OBJECT, f"{rejected}; write all three parts, as in v1.34.1", within(topology, "version"))
    elif allowed and f"v{version.removeprefix('v')}" not in allowed:
        message = f"{rejected}, which is not among the ClusterClass's kubernetesVersions; use {', '.join(allowed)}"
        yield error(Code.BAD_OBJECT, message, within(topology, "version"))


def operation_problems(cluster_class: ClusterClass, operation: Operation, at: Place) -> Problems:
    """Each text completes "the patch ..."."""
    op, path, source = operation.op, operation.path, operation.value_from
    if op not in ("add", "replace", "remove"):
        yield within(at, "op"), f"has the op {op!r}; use add, replace or remove"
    if not path.startswith("/spec"):
        yield within(at, "path"), f"has the path {path!r}; use one under /spec/"
    indexes = [part for part in path.split("/") if re.fullmatch(r"[-+]?[0-9]{1,18}", part)]
    if op == "add" and any(map(int, indexes)):
        yield within(at, "path"), f"adds at {path}, but the only indexes allowed are 0 to prepend and - to append"
    elif op in ("replace", "remove") and indexes:
        yield within(at, "path"), f"cannot {op} {path}, since only add may use an index; replace the whole list"
    if op not in ("add", "replace"):
        return
    if [operation.value is not None, bool(source.template), bool(source.variable)].count(True) != 1:
        yield at, "must set exactly one of value, valueFrom.variable and valueFrom.template"
    yield from _template_problems(source.template, within(at, "valueFrom", "template"))
    if source.variable.startswith("builtin."):
        name, defined = source.variable, [*_BUILTINS, IP_FAMILY]
    else:
        name, defined = re.split(r"[.\[]", source.variable)[0], [each.name for each in cluster_class.spec.variables]
    if name and name not in defined:
        message = f"uses the variable {name}, which is not defined; {instead(name, defined)}"
        yield within(at, "valueFrom", "variable"), message


def selects(pattern: str, class_name: str) -> bool:
    """Whether a name in a patch's selector, which may start or end with `*`, matches a worker class."""
    return (
        pattern == class_name
        or (pattern.startswith("*") and class_name.endswith(pattern[1:]))
        or (pattern.endswith("*") and class_name.startswith(pattern[:-1]))
    )


def _worker_classes(cluster_class: ClusterClass) -> dict[str, Sequence[WorkerClass]]:
    workers = cluster_class.spec.workers
    return {"machineDeployment": workers.machine_deployments, "machinePool": workers.machine_pools}


def _templates_of(worker: WorkerClass) -> list[ReferenceFields | None]:
    holder = worker.template or worker
    return [holder.bootstrap.reference, holder.infrastructure.reference]


def _worker_class_problems(cluster_class: ClusterClass) -> Problems:
    spec, at = cluster_class.spec, class_place(cluster_class)
    references = [
        (spec.infrastructure.reference, within(at, "infrastructure")),
        (spec.control_plane.reference, within(at, "controlPlane")),
        (spec.control_plane.machine_infrastructure.reference, within(at, "controlPlane", "machineInfrastructure")),
    ]
    for kind, workers in _worker_classes(cluster_class).items():
        names: set[str] = set()
        for position, worker in enumerate(workers):
            place = within(at, "workers", f"{kind}s", position)
            if worker.class_name in names:
                yield within(place, "class"), f"the worker class {worker.class_name} is defined twice; rename one"
            names.add(worker.class_name)
            references += ((reference, place) for reference in _templates_of(worker))
    for reference, place in references:
        if reference and not (reference.api_version and reference.name and reference.kind.endswith("Template")):
            needs = "an apiVersion, a name, and a kind that ends in Template"
            yield place, f"its reference to {reference.kind}/{reference.name} needs {needs}"


def _variable_problems(cluster_class: ClusterClass) -> Problems:
    names: set[str] = set()
    for position, variable in enumerate(cluster_class.spec.variables):
        name, at = variable.name, within(class_place(cluster_class), "variables", position)
        if name in names:
            yield within(at, "name"), f"{name} is defined twice; remove one"
        elif name in ("", "builtin") or "." in name:
            yield within(at, "name"), f"{name!r} needs another name, which is not builtin and has no dot"
        names.add(name)
        yield from schema_problems(name, variable.schema.root, within(at, "schema", "openAPIV3Schema"))


def _operations(patch: Patch, at: Place) -> Iterator[tuple[Operation, Place]]:
    for number, definition in enumerate(patch.definitions):
        for position, operation in enumerate(definition.json_patches):
            yield operation, within(at, "definitions", number, "jsonPatches", position)


def _patch_problems(cluster_class: ClusterClass, patch: Patch, at: Place) -> Problems:
    if bool(patch.definitions) == patch.external.is_set:
        yield at, "must have either definitions or external"
    yield from _template_problems(str(patch.enabled_if), within(at, "enabledIf"))
    for number, definition in enumerate(patch.definitions):
        yield from _selector_problems(cluster_class, definition.selector, within(at, "definitions", number, "selector"))
    for operation, place in _operations(patch, at):
        yield from operation_problems(cluster_class, operation, place)


def _template_problems(template: str, at: Place) -> Problems:
    try:
        parse(template)
    except InvalidTemplateError as failure:
        yield at, str(failure)
    except NotUnderstoodError:
        pass  # It is reported where the patch is applied.


def _selector_problems(cluster_class: ClusterClass, selector: Selector, at: Place) -> Problems:
    """Each target that a selector names must have a template of the selector's apiVersion and kind."""
    spec, targets = cluster_class.spec, selector.match_resources
    targets_at = within(at, "matchResources")
    if targets == Targets():
        yield targets_at, "selects nothing; name a target in matchResources"
    templates: dict[str, list[ReferenceFields | None]] = {}
    if targets.infrastructure_cluster:
        templates["the infrastructure cluster"] = [spec.infrastructure.reference]
    if targets.control_plane:
        plane = spec.control_plane
        templates["the control plane"] = [plane.reference, plane.machine_infrastructure.reference]
    patterns = {"machineDeployment": targets.machine_deployment_class, "machinePool": targets.machine_pool_class}
    for kind, workers in _worker_classes(cluster_class).items():
        for position, pattern in enumerate(patterns[kind].names):
            if chosen := [worker for worker in workers if selects(pattern, worker.class_name)]:
                templates[f"the {kind} class {pattern}"] = [each for w in chosen for each in _templates_of(w)]
            else:
                fix = instead(pattern, (worker.class_name for worker in workers))
                place = within(targets_at, f"{kind}Class", "names", position)
                yield place, f"selects the {kind} class {pattern}, which does not exist; {fix}"
    for target, references in templates.items():
        versions = [each.api_version for each in references if each and each.kind == selector.kind]
        if not versions:
            fix = instead(selector.kind, dict.fromkeys(each.kind for each in references if each))
            yield within(at, "kind"), f"selects a {selector.kind} in {target}, which has none; {fix}"
        elif selector.api_version not in versions:
            yield within(at, "apiVersion"), f"selects {selector.api_version}, but {target} uses {versions[0]}"
