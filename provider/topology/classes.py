"""A ClusterClass and a Cluster's topology, in one typed shape for v1beta1 and v1beta2."""

from typing import Any, TypeVar

from msgspec import field

from provider.capi.references import ReferenceFields
from provider.kube.objects import Fields, Identity, Kind, Metadata, plain_kind


class TemplateHolder(Fields, frozen=True):
    ref: ReferenceFields | None = None  # v1beta1
    template_ref: ReferenceFields | None = None

    @property
    def reference(self) -> ReferenceFields | None:
        return self.template_ref or self.ref


class _ControlPlaneClass(TemplateHolder, frozen=True):
    machine_infrastructure: TemplateHolder = TemplateHolder()


class _Labelled(Fields, frozen=True):
    """The values are checked later, with each group, so that one bad worker class does not affect the others."""

    labels: dict[str, Any] = {}
    annotations: dict[str, Any] = {}


class _WorkerTemplate(Fields, frozen=True):
    metadata: _Labelled = _Labelled()
    bootstrap: TemplateHolder = TemplateHolder()
    infrastructure: TemplateHolder = TemplateHolder()


class _Worker(_WorkerTemplate, frozen=True):
    class_name: str = field(default="", name="class")
    failure_domain: Any = None
    failure_domains: Any = None
    taints: Any = None


class WorkerClass(_Worker, frozen=True):
    template: _WorkerTemplate | None = None  # v1beta1


class Value(Fields, frozen=True):
    name: str = ""
    value: Any = None
    definition_from: str = ""


class _Overrides(Fields, frozen=True):
    overrides: tuple[Value, ...] = ()


class Entry(_Worker, frozen=True):
    """A topology's entry for a worker or for the control plane."""

    name: str = ""
    replicas: int | None = None
    variables: _Overrides = _Overrides()


class Schema(Fields, frozen=True):
    type: str = ""
    default: Any = None
    enum: list[Any] = []
    required: tuple[str, ...] = ()
    properties: "dict[str, Schema]" = {}
    additional_properties: "Schema | None" = None
    items: "Schema | None" = None
    minimum: float | None = None
    maximum: float | None = None
    keeps_unknown: bool = field(default=False, name="x-kubernetes-preserve-unknown-fields")
    int_or_string: bool = field(default=False, name="x-kubernetes-int-or-string")
    min_length: int | None = None
    max_length: int | None = None
    min_items: int | None = None
    max_items: int | None = None


class _SchemaHolder(Fields, frozen=True):
    root: Schema = field(default_factory=Schema, name="openAPIV3Schema")


class Variable(Fields, frozen=True):
    name: str = ""
    required: bool = False
    schema: _SchemaHolder = field(default_factory=_SchemaHolder)


class _Names(Fields, frozen=True):
    names: tuple[str, ...] = ()


class Targets(Fields, frozen=True):
    infrastructure_cluster: bool = False
    control_plane: bool = False
    machine_deployment_class: _Names = _Names()
    machine_pool_class: _Names = _Names()


class Selector(Fields, frozen=True):
    api_version: str = ""
    kind: str = ""
    match_resources: Targets = Targets()


class _ValueFrom(Fields, frozen=True):
    variable: str = ""
    template: str = ""


class Operation(Fields, frozen=True):
    op: str = ""
    path: str = ""
    value: Any = None
    value_from: _ValueFrom = _ValueFrom()


class _Definition(Fields, frozen=True):
    selector: Selector = Selector()
    json_patches: tuple[Operation, ...] = ()


class _External(Fields, frozen=True):
    generate_extension: str = ""  # v1beta1
    generate_patches_extension: str = ""
    discover_variables_extension: str = ""
    validate_extension: str = ""  # v1beta1
    validate_topology_extension: str = ""

    @property
    def is_set(self) -> bool:
        return self != _External()


class Patch(Fields, frozen=True):
    name: str = ""
    enabled_if: str | bool = ""
    definitions: tuple[_Definition, ...] = ()
    external: _External = _External()


class _WorkerClasses(Fields, frozen=True):
    machine_deployments: tuple[WorkerClass, ...] = ()
    machine_pools: tuple[WorkerClass, ...] = ()


class _ClassSpec(Fields, frozen=True):
    infrastructure: TemplateHolder = TemplateHolder()
    control_plane: _ControlPlaneClass = _ControlPlaneClass()
    workers: _WorkerClasses = _WorkerClasses()
    variables: tuple[Variable, ...] = ()
    patches: tuple[Patch, ...] = ()
    kubernetes_versions: tuple[str, ...] = ()


class ClusterClass(Fields, frozen=True):
    metadata: Identity
    spec: _ClassSpec = _ClassSpec()
    api_version: str = ""


class _Entries(Fields, frozen=True):
    machine_deployments: tuple[Entry, ...] = ()
    machine_pools: tuple[Entry, ...] = ()


class _Topology(Fields, frozen=True):
    class_name: str = field(default="", name="class")  # v1beta1, with class_namespace
    class_namespace: str = ""
    class_ref: Identity = Identity()
    version: str = ""
    variables: tuple[Value, ...] = ()
    control_plane: Entry = Entry()
    workers: _Entries = _Entries()


class _Ranges(Fields, frozen=True):
    cidr_blocks: list[str] | None = None


class _Network(Fields, frozen=True):
    service_domain: str | None = None
    services: _Ranges = _Ranges()
    pods: _Ranges = _Ranges()


class _ClusterSpec(Fields, frozen=True):
    cluster_network: _Network = _Network()
    topology: _Topology = _Topology()


class ClassCluster(Fields, frozen=True):
    """A Cluster that is made from a ClusterClass."""

    api_version: str
    metadata: Metadata
    spec: _ClusterSpec = _ClusterSpec()

    @property
    def class_key(self) -> tuple[str, str]:
        topology = self.spec.topology
        namespace = topology.class_ref.namespace or topology.class_namespace or self.metadata.namespace
        return namespace, topology.class_ref.name or topology.class_name


T = TypeVar("T", ClusterClass, ClassCluster)


def kind_of(shape: type[T], group: str, name: str) -> Kind[T]:
    return plain_kind(group, name, shape)
