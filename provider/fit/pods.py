"""Pods, and the pod templates of workloads, in one shape."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from provider.fit.specs import PodSpec
from provider.fit.storage import ClaimTemplate
from provider.kube.objects import Broken, DecodeError, Fields, Identity, Json, Kind, Metadata, Owner, decode
from provider.model.labels import check_label

Spec = TypeVar("Spec")


class _Condition(Fields, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""


class _Status(Fields, frozen=True):
    phase: str = ""
    conditions: tuple[_Condition, ...] = ()
    nominated_node_name: str = ""


class PodOwner(Owner, frozen=True):
    api_version: str = ""
    controller: bool = False


class _PodMetadata(Metadata, frozen=True):
    owner_references: tuple[PodOwner, ...] = ()


class _TemplateMetadata(Fields, frozen=True):
    annotations: dict[str, Any] = {}
    """The values are not checked, since few of them are read."""
    labels: dict[str, Any] = {}


class Pod(Struct, frozen=True):
    kind: str
    """Pod, or the kind of the workload whose template it is."""
    metadata: Metadata
    spec: PodSpec
    status: _Status = _Status()
    claim_templates: tuple[ClaimTemplate, ...] = ()
    ordinals: range = range(1)
    """The ordinals of a StatefulSet's pods."""
    ordinal: int | None = None
    """Set if this stands for one particular pod of a StatefulSet."""
    template_metadata: _TemplateMetadata | None = None
    """Set for a workload, whose `metadata` is its own and not that of its pods."""
    part: str = ""
    """The path of this template, if the workload has several."""
    is_partial: bool = False
    """An operator completes this template."""
    replicas: int | None = None
    """Set for a workload that states them."""

    @property
    def labels(self) -> dict[str, str]:
        return (self.template_metadata or self.metadata).labels

    @property
    def annotations(self) -> dict[str, str]:
        if self.template_metadata is None:
            return self.metadata.annotations
        return {key: value for key, value in self.template_metadata.annotations.items() if isinstance(value, str)}

    @property
    def controller(self) -> PodOwner | None:
        for owner in self.metadata.owner_references:
            if isinstance(owner, PodOwner) and owner.controller:
                return owner
        return None

    @property
    def stored(self) -> bool:
        """Whether an API server has admitted the pod, in which case it already has its defaults."""
        return self.kind == "Pod" and bool(self.metadata.uid or self.status.phase)

    @property
    def ended(self) -> bool:
        return bool(self.metadata.deletion_timestamp) or self.status.phase in ("Succeeded", "Failed")

    @property
    def placed(self) -> bool:
        return self.stored and bool(self.spec.node_name)

    @property
    def unschedulable(self) -> bool:
        marked = _Condition("PodScheduled", "False", "Unschedulable") in self.status.conditions
        return marked and not (self.placed or self.ended)

    @property
    def daemon_set(self) -> str:
        """The name of the DaemonSet that owns the pod, or the pod's own if it is annotated as a DaemonSet pod."""
        declared = self.annotations.get("cluster-autoscaler.kubernetes.io/daemonset-pod") == "true"
        owners = (owner.name for owner in self.metadata.owner_references if owner.kind == "DaemonSet")
        return next(owners, self.metadata.name if declared else "")

    @property
    def is_static(self) -> bool:
        return "kubernetes.io/config.mirror" in self.metadata.annotations


def pod_id(pod: Pod | Broken) -> str:
    suffix = f"-{pod.ordinal}" if isinstance(pod, Pod) and pod.ordinal else ""
    part = f":{pod.part}" if isinstance(pod, Pod) and pod.part else ""
    return f"{pod.metadata.namespace}/{pod.metadata.name}{suffix}{part}"


def is_placed(pod: Pod | Broken) -> bool:
    return isinstance(pod, Pod) and pod.placed


class _PodDocument(Fields, frozen=True):
    metadata: _PodMetadata
    spec: PodSpec
    status: _Status = _Status()


class _Template(Fields, frozen=True):
    spec: PodSpec
    metadata: _TemplateMetadata = _TemplateMetadata()


class _Ordinals(Fields, frozen=True):
    start: int = 0


class _WorkloadSpec(Fields, frozen=True):
    template: _Template
    replicas: Any = None


class _Workload(Fields, Generic[Spec], frozen=True):
    metadata: Metadata
    spec: Spec


class _StatefulSpec(_WorkloadSpec, frozen=True):
    replicas: int | None = None
    ordinals: _Ordinals = _Ordinals()
    claims: tuple[ClaimTemplate, ...] = field(default=(), name="volumeClaimTemplates")


class _JobTemplate(Fields, frozen=True):
    spec: _WorkloadSpec


class _CronSpec(Fields, frozen=True):
    job_template: _JobTemplate


class _Prefix(Fields, frozen=True):
    generate_name: str = ""


class _Unnamed(Fields, frozen=True):
    metadata: _Prefix


def _from_pod(kind: str, raw: Json) -> Pod:
    document = decode(raw, _PodDocument)
    return Pod(kind, document.metadata, document.spec, document.status)


def _from_template(kind: str, metadata: Metadata, spec: _WorkloadSpec) -> Pod:
    replicas = spec.replicas if isinstance(spec.replicas, int) else None
    return Pod(kind, metadata, spec.template.spec, template_metadata=spec.template.metadata, replicas=replicas)


def _from_workload(kind: str, raw: Json) -> Pod:
    document = decode(raw, _Workload[_WorkloadSpec])
    return _from_template(kind, document.metadata, document.spec)


def _from_stateful_set(kind: str, raw: Json) -> Pod:
    document = decode(raw, _Workload[_StatefulSpec])
    spec, first = document.spec, document.spec.ordinals.start
    ordinals = range(first, first + max(1, spec.replicas or 1))
    return replace(_from_template(kind, document.metadata, spec), claim_templates=spec.claims, ordinals=ordinals)


def _from_cron_job(kind: str, raw: Json) -> Pod:
    document = decode(raw, _Workload[_CronSpec])
    return _from_template(kind, document.metadata, document.spec.job_template.spec)


def _kind(group: str, name: str, read: Callable[[str, Json], Pod]) -> Kind[Pod]:
    def decode_pod(raw: Json) -> tuple[Identity, Pod]:
        pod = read(name, raw)
        if not pod.metadata.name:
            pod = replace(pod, metadata=replace(pod.metadata, name=decode(raw, _Unnamed).metadata.generate_name))
        if not pod.spec.containers:
            raise DecodeError("its pod has no containers; if it is a patch, pass the rendered manifests")
        try:
            pod.spec.requests()
            for label in pod.spec.node_selector.items():
                check_label(*label)
        except ValueError as failure:
            raise DecodeError(f"in its pod's resources or nodeSelector, {failure}") from None
        return pod.metadata, pod

    return Kind(group, name, decode_pod)


def workload_kind(name: str) -> Kind[Pod]:
    """Reads objects that have the shape of a StatefulSet as workloads of this kind."""
    return _kind("", name, _from_stateful_set)


PODS = _kind("", "Pod", _from_pod)
DAEMON_SETS = _kind("apps", "DaemonSet", _from_workload)
WORKLOADS = (
    _kind("apps", "Deployment", _from_workload),
    _kind("apps", "StatefulSet", _from_stateful_set),
    _kind("batch", "Job", _from_workload),
    _kind("batch", "CronJob", _from_cron_job),
)
