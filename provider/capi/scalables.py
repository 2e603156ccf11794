"""MachineDeployments, MachineSets and MachinePools: the objects that have `replicas`."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from msgspec import Struct, field

from provider.capi.references import Reference, ReferenceFields
from provider.capi.strays import Stray, strays
from provider.kube.objects import Broken, Fields, Identity, Json, Metadata, Owner, decode_filled
from provider.model.labels import Taint

DEPLOYMENT = "MachineDeployment"
SET = "MachineSet"
POOL = "MachinePool"
TOPOLOGY_NAME_LABELS = {
    DEPLOYMENT: "topology.cluster.x-k8s.io/deployment-name",
    POOL: "topology.cluster.x-k8s.io/pool-name",
}
PAUSED = "cluster.x-k8s.io/paused"
_REVISION = "machinedeployment.clusters.x-k8s.io/revision"
_RANCHER_POOL = "rke.cattle.io/rke-machine-pool-name"
_BULKY_ANNOTATIONS = ("kubectl.kubernetes.io/last-applied-configuration", "cluster.x-k8s.io/conversion-data")
_LONGEST_MESSAGE = 2000

CANDIDATES = "candidates"
"""Index of the objects that could be node groups."""
REMOVING = "capi-provider.cluster.x-k8s.io/removing"
"""Our annotation on a group and our finalizer on a Machine; also the index of the objects that carry it."""


class GroupId(NamedTuple):
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


class MachineTemplate(Struct, frozen=True):
    labels: dict[str, str]
    taints: tuple[Taint, ...]
    version: str
    failure_domains: tuple[str, ...]
    """A pool may have several, in spec.failureDomains. Providers ignore the one in a pool's template."""
    infrastructure: Reference | None
    bootstrap: Reference | None
    enforced_taints: tuple[Taint, ...] = ()
    """Those of `taints` that Cluster API puts back whenever a Node lacks them."""


class Scalable(Struct, frozen=True):
    id: GroupId
    api_version: str
    uid: str
    labels: dict[str, str]
    annotations: dict[str, str]
    cluster_name: str
    terminating: bool
    deployment: Owner | None
    """The MachineDeployment that owns this MachineSet."""
    revision: int
    written_replicas: int | None
    status_replicas: int
    observed: bool
    """Its controller has acted on the current spec."""
    selector: str
    template: MachineTemplate
    provider_ids: tuple[str, ...]
    generation: int = 0
    strays: tuple[Stray, ...] = ()
    blocked: str = ""
    """For a MachineSet, Cluster API's message on why it creates no Machine for a replica that lacks one."""

    @property
    def api_group(self) -> str:
        return self.api_version.partition("/")[0]

    @property
    def entry_name(self) -> str | None:
        """The name of the entry in its Cluster's topology that it was made from."""
        return self.labels.get(TOPOLOGY_NAME_LABELS.get(self.id.kind, ""))

    @property
    def of_rancher(self) -> bool:
        """Rancher notices a new size only if it is written to /scale. Otherwise it restores the old one."""
        return _RANCHER_POOL in self.labels and not self.deployment


class _Expression(Fields, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.operator in ("In", "NotIn"):
            return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"
        return self.key if self.operator == "Exists" else f"!{self.key}"


class _Selector(Fields, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[_Expression, ...] = ()

    def __str__(self) -> str:
        equalities = (f"{key}={value}" for key, value in self.match_labels.items())
        return ",".join([*equalities, *map(str, self.match_expressions)])


class _Bootstrap(Fields, frozen=True):
    config_ref: ReferenceFields = ReferenceFields()


class _Taint(Taint, frozen=True):
    propagation: str = ""

    def plain(self) -> Taint:
        return Taint(self.key, self.value, self.effect)


class _MachineSpec(Fields, frozen=True):
    version: str = ""
    failure_domain: str = ""
    infrastructure_ref: ReferenceFields = ReferenceFields()
    bootstrap: _Bootstrap = _Bootstrap()
    taints: tuple[_Taint, ...] = ()


class _Template(Fields, frozen=True):
    metadata: Metadata = Metadata()
    spec: _MachineSpec = _MachineSpec()


class _Spec(Fields, frozen=True):
    cluster_name: str = ""
    replicas: int | None = None
    selector: _Selector = _Selector()
    template: _Template = _Template()
    failure_domains: tuple[str, ...] = ()
    provider_ids: tuple[str, ...] = field(default=(), name="providerIDList")


class _Condition(Fields, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class _Conditions(Fields, frozen=True):
    conditions: tuple[_Condition, ...] = ()


class _Status(_Conditions, frozen=True):
    observed_generation: int = 0
    replicas: int = 0
    v1beta2: _Conditions = _Conditions()


class _Document(Fields, frozen=True):
    api_version: str
    kind: str
    metadata: Metadata
    spec: _Spec = _Spec()
    status: _Status = _Status()


def decode_scalable(raw: Json) -> tuple[Identity, Scalable]:
    document = decode_filled(raw, _Document)
    metadata, spec, machine = document.metadata, document.spec, document.spec.template.spec
    deployment = _deployment(metadata) if document.kind == SET else None
    revision = metadata.annotations.get(_REVISION, "")
    # An owned set's annotations are copies of its deployment's.
    annotations = {} if deployment else metadata.annotations
    cluster_label = f"{document.api_version.partition('/')[0]}/cluster-name"
    machine_domains = (machine.failure_domain,) if machine.failure_domain else ()
    return metadata, Scalable(
        id=GroupId(document.kind, metadata.namespace, metadata.name),
        api_version=document.api_version,
        uid=metadata.uid,
        labels=metadata.labels,
        annotations={key: value for key, value in annotations.items() if key not in _BULKY_ANNOTATIONS},
        cluster_name=spec.cluster_name or metadata.labels.get(cluster_label, ""),
        terminating=bool(metadata.deletion_timestamp),
        deployment=deployment,
        revision=int(revision) if revision.isdecimal() and len(revision) < 19 else 0,
        written_replicas=spec.replicas,
        status_replicas=document.status.replicas,
        observed=document.status.observed_generation >= metadata.generation,
        selector=str(spec.selector),
        template=MachineTemplate(
            labels=spec.template.metadata.labels,
            taints=tuple(taint.plain() for taint in machine.taints),
            enforced_taints=tuple(taint.plain() for taint in machine.taints if taint.propagation == "Always"),
            version=machine.version,
            failure_domains=spec.failure_domains if document.kind == POOL else machine_domains,
            infrastructure=machine.infrastructure_ref.resolve(),
            bootstrap=machine.bootstrap.config_ref.resolve(),
        ),
        provider_ids=spec.provider_ids,
        generation=metadata.generation,
        strays=() if deployment else strays("spec.template.metadata.annotations", spec.template.metadata.annotations),
        blocked=_blocked(spec, document.status) if document.kind == SET else "",
    )


def _blocked(spec: _Spec, status: _Status) -> str:
    conditions = {each.type: each for each in (*status.conditions, *status.v1beta2.conditions)}
    message = ""
    if scaling_up := conditions.get("ScalingUp"):
        message = scaling_up.message.partition("is blocked because")[2] if scaling_up.status == "True" else ""
    elif (created := conditions.get("MachinesCreated")) and created.reason == "PreflightCheckFailed":
        # This older condition stays False after the replica was taken back.
        is_waiting = created.status == "False" and (spec.replicas or 0) > status.replicas
        message = (created.message or created.reason) if is_waiting else ""
    lines = (line.strip(":* \t") for line in message.splitlines())
    return "; ".join(filter(None, lines))[:_LONGEST_MESSAGE]


def index_scalable(value: Scalable | Broken) -> Iterator[Hashable]:
    """A MachineSet that belongs to a MachineDeployment is indexed under that deployment's id."""
    if isinstance(value, Broken):
        owner, namespace = _deployment(value.metadata), value.metadata.namespace
    else:
        owner, namespace = value.deployment, value.id.namespace
    yield GroupId(DEPLOYMENT, namespace, owner.name) if owner else CANDIDATES
    if not owner and REMOVING in (value.metadata if isinstance(value, Broken) else value).annotations:
        yield REMOVING


def owns(owner: Scalable, reference: Owner | None) -> bool:
    """The uid is compared too, since an owner that was re-created under the same name is another object."""
    return (
        reference is not None
        and (reference.kind, reference.name) == (owner.id.kind, owner.id.name)
        and (reference.uid == owner.uid or not reference.uid or not owner.uid)
    )


def _deployment(metadata: Metadata) -> Owner | None:
    return next((owner for owner in metadata.owner_references if owner.kind == DEPLOYMENT), None)
