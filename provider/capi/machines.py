"""Machines, and the infrastructure machines behind them."""

import re
from collections.abc import Hashable, Iterator
from sys import intern

from msgspec import Struct, field

from provider.capi.references import Reference, ReferenceFields
from provider.capi.scalables import DEPLOYMENT, POOL, REMOVING, SET, GroupId
from provider.kube.objects import Broken, Fields, Identity, Json, Kind, Metadata, Owner, decode

# On these clouds the last part of a provider id is unique, and the zone or region before it is optional.
_UNIQUE_TAIL = ("aws", "openstack")
_IN_PLACE_UPDATE = tuple(
    f"in-place-updates.internal.cluster.x-k8s.io/{step}" for step in ("pending-acknowledge-move", "update-in-progress")
)


def provider_key(provider_id: str) -> str:
    """Equal for two spellings of one instance's id, which can differ in slashes and letter case."""
    scheme, _, path = provider_id.lower().partition(":")
    path = path.strip("/")
    if scheme in _UNIQUE_TAIL:
        path = path.rpartition("/")[2]
    return f"{scheme}:{re.sub('//+', '/', path) if '//' in path else path}"


class Condition(Fields, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str = ""


class Machine(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    uid: str
    created: str
    owner: Owner | None
    cluster_name: str
    provider_id: str
    failure_domain: str
    infrastructure: Reference | None
    """Only needed to detect a failed launch, so it is dropped once the Machine has a Node."""
    node_name: str
    healthy: bool
    """Its phase is Running, it has a Node, and it is neither terminating nor reported as unhealthy."""
    terminating: bool
    acknowledged: bool
    """Cluster API's controllers have shown that they know it is terminating."""
    finalizers: tuple[str, ...]
    delete_mark: str | None
    failure_reason: str
    failure_message: str
    possible_owners: tuple[GroupId, ...] = ()
    """The groups that may own it. Set only while it has our finalizer."""
    removal_token: str = ""
    """The token of the `removing` entry for which it was deleted."""
    control_plane_version: str = ""
    """Its Kubernetes version, if it belongs to the control plane."""
    updating: bool = False
    """An in-place update is under way, so its Node may still show the templates that it had before."""

    @property
    def held(self) -> bool:
        return REMOVING in self.finalizers


class InfraMachine(Struct, frozen=True, gc=False):
    false_conditions: tuple[Condition, ...] = ()
    failure_reason: str = ""
    failure_message: str = ""


class _OldStatus(Fields, frozen=True):
    conditions: tuple[Condition, ...] = ()
    failure_reason: str = ""
    failure_message: str = ""


class _Deprecated(Fields, frozen=True):
    v1beta1: _OldStatus = _OldStatus()


class _Status(_OldStatus, frozen=True):
    phase: str = ""
    node_ref: Identity = Identity()
    deprecated: _Deprecated = _Deprecated()


class _Spec(Fields, frozen=True):
    cluster_name: str = ""
    version: str = ""
    provider_id: str = field(default="", name="providerID")
    failure_domain: str = ""
    infrastructure_ref: ReferenceFields = ReferenceFields()


class _Document(Fields, frozen=True):
    api_version: str
    metadata: Metadata
    spec: _Spec = _Spec()
    status: _Status = _Status()


class _InfraDocument(Fields, frozen=True):
    metadata: Identity
    status: _Status = _Status()


def decode_machine(raw: Json) -> tuple[Identity, Machine]:
    document = decode(raw, _Document)
    metadata, spec, status = document.metadata, document.spec, document.status
    api_group, terminating = document.api_version.partition("/")[0], bool(metadata.deletion_timestamp)
    unhealthy = any(c.type == "NodeHealthy" and c.status == "False" for c in status.conditions)
    return metadata, Machine(
        namespace=intern(metadata.namespace),
        name=metadata.name,
        uid=metadata.uid,
        created=metadata.creation_timestamp,
        owner=_owner(metadata),
        cluster_name=intern(spec.cluster_name),
        provider_id=spec.provider_id,
        failure_domain=intern(spec.failure_domain),
        infrastructure=None if status.node_ref.name else spec.infrastructure_ref.resolve(),
        node_name=status.node_ref.name,
        healthy=status.phase == "Running" and bool(status.node_ref.name) and not (terminating or unhealthy),
        terminating=terminating,
        acknowledged=terminating and status.phase == "Deleting",
        finalizers=tuple(map(intern, metadata.finalizers)),
        delete_mark=metadata.annotations.get(f"{api_group}/delete-machine"),
        failure_reason=status.failure_reason or status.deprecated.v1beta1.failure_reason,
        failure_message=status.failure_message or status.deprecated.v1beta1.failure_message,
        possible_owners=possible_owners(metadata, api_group) if REMOVING in metadata.finalizers else (),
        removal_token=metadata.annotations.get(REMOVING, ""),
        updating=status.phase == "Updating" or any(key in metadata.annotations for key in _IN_PLACE_UPDATE),
        control_plane_version=spec.version if f"{api_group}/control-plane" in metadata.labels else "",
    )


def index_machine(value: Machine | Broken) -> Iterator[Hashable]:
    """Indexes a Machine by its owner's id, by provider key, by cluster, and by its role or zone in the cluster."""
    if isinstance(value, Broken):
        if owner := _owner(value.metadata):
            yield GroupId(owner.kind, value.metadata.namespace, owner.name)
        if REMOVING in value.metadata.finalizers:
            yield REMOVING
        return
    if value.owner:
        yield GroupId(value.owner.kind, value.namespace, value.owner.name)
    if value.provider_id:
        yield provider_key(value.provider_id)
    if value.held:
        yield REMOVING
    yield in_cluster(value.namespace, value.cluster_name)
    if value.control_plane_version:
        yield in_control_plane(value.namespace, value.cluster_name)
    if value.failure_domain:
        yield in_cluster(value.namespace, value.cluster_name, value.failure_domain)


def possible_owners(metadata: Metadata, api_group: str) -> tuple[GroupId, ...]:
    """The deployment, then the set or pool. Labels are read too, since Cluster API adopts an orphan by them."""
    owner = _owner(metadata) or Owner(SET, metadata.labels.get(f"{api_group}/set-name", ""))
    named = ((DEPLOYMENT, metadata.labels.get(f"{api_group}/deployment-name")), (owner.kind, owner.name))
    return tuple(GroupId(kind, metadata.namespace, name) for kind, name in named if name)


def in_cluster(namespace: str, cluster_name: str, failure_domain: str = "") -> Hashable:
    return ("cluster", namespace, cluster_name, failure_domain)


def in_control_plane(namespace: str, cluster_name: str) -> Hashable:
    return ("control plane", namespace, cluster_name)


def infra_machine_kind(reference: Reference) -> Kind[InfraMachine]:
    return Kind(reference.group, reference.kind, _decode_infra_machine)


def _decode_infra_machine(raw: Json) -> tuple[Identity, InfraMachine]:
    document = decode(raw, _InfraDocument)
    status, old = document.status, document.status.deprecated.v1beta1
    return document.metadata, InfraMachine(
        false_conditions=tuple(c for c in (*status.conditions, *old.conditions) if c.status == "False"),
        failure_reason=status.failure_reason or old.failure_reason,
        failure_message=status.failure_message or old.failure_message,
    )


def _owner(metadata: Metadata) -> Owner | None:
    return next((owner for owner in metadata.owner_references if owner.kind in (SET, POOL)), None)
