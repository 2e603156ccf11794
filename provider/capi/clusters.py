"""Cluster objects."""

from collections.abc import Hashable, Iterator

from msgspec import Struct

from provider.capi.annotations import AVOID_ZONES, VACATE_ZONES
from provider.capi.references import Reference, ReferenceFields
from provider.capi.scalables import DEPLOYMENT, PAUSED, POOL
from provider.capi.strays import Stray, strays
from provider.kube.objects import Broken, Fields, Identity, Json, Kind, Metadata, decode, decode_filled
from provider.model.labels import comma_separated
from provider.model.places import Place

WITH_TOPOLOGY = "with topology"
"""Index of the Clusters that are made from a ClusterClass."""
WITH_CONTROL_PLANE = "with control plane"
WORKER_KEYS = {DEPLOYMENT: "machineDeployments", POOL: "machinePools"}


class TopologyEntry(Fields, frozen=True):
    name: str = ""
    replicas: int | None = None
    metadata: Metadata = Metadata()

    @property
    def sole_failure_domain(self) -> object:
        """The value as written. Its type is not checked, so that a wrong one does not make the Cluster unreadable."""
        return None


class _DeploymentEntry(TopologyEntry, frozen=True):
    failure_domain: object = None

    @property
    def sole_failure_domain(self) -> object:
        return self.failure_domain


class _PoolEntry(TopologyEntry, frozen=True):
    failure_domains: object = None

    @property
    def sole_failure_domain(self) -> object:
        domains = self.failure_domains
        return domains[0] if isinstance(domains, list) and len(domains) == 1 else None


class Cluster(Struct, frozen=True):
    namespace: str
    name: str
    paused: bool
    infrastructure: Reference | None
    control_plane: Reference | None
    failure_domains: tuple[str, ...]
    topology: dict[str, tuple[TopologyEntry, ...]]
    """Worker entries by the kind that they become."""
    strays: tuple[Stray, ...] = ()
    avoided_zones: dict[str, str] = {}
    """The zones in which no group may grow, each with the annotation that names it."""

    def entry_place(self, kind: str, position: int) -> Place:
        return Place(f"spec.topology.workers.{WORKER_KEYS[kind]}[{position}]", "Cluster", self.name, self.namespace)


class _Domain(Fields, frozen=True):
    name: str


class FailureDomainStatus(Fields, frozen=True):
    """The contract's `status.failureDomains`: a map up to v1beta1, then a list."""

    failure_domains: dict[str, Fields] | tuple[_Domain, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        domains = self.failure_domains
        return tuple(sorted(domains if isinstance(domains, dict) else (domain.name for domain in domains)))


class _Workers(Fields, frozen=True):
    machine_deployments: tuple[_DeploymentEntry, ...] = ()
    machine_pools: tuple[_PoolEntry, ...] = ()


class _Topology(Fields, frozen=True):
    workers: _Workers = _Workers()


class _Spec(Fields, frozen=True):
    paused: bool = False
    infrastructure_ref: ReferenceFields = ReferenceFields()
    control_plane_ref: ReferenceFields = ReferenceFields()
    topology: _Topology | None = None


class _Document(Fields, frozen=True):
    metadata: Metadata
    spec: _Spec = _Spec()
    status: FailureDomainStatus = FailureDomainStatus()


def decode_cluster(raw: Json) -> tuple[Identity, Cluster]:
    document = decode_filled(raw, _Document)
    metadata, spec = document.metadata, document.spec
    workers = spec.topology.workers if spec.topology else None
    return metadata, Cluster(
        namespace=metadata.namespace,
        name=metadata.name,
        paused=spec.paused or PAUSED in metadata.annotations,
        infrastructure=spec.infrastructure_ref.resolve(),
        control_plane=spec.control_plane_ref.resolve(),
        failure_domains=document.status.names,
        topology={DEPLOYMENT: workers.machine_deployments, POOL: workers.machine_pools} if workers else {},
        strays=strays("metadata.annotations", metadata.annotations),
        avoided_zones={
            zone: key
            for key in (AVOID_ZONES, VACATE_ZONES)
            for zone in comma_separated(metadata.annotations.get(key, ""))
        },
    )


def index_cluster(value: Cluster | Broken) -> Iterator[Hashable]:
    if isinstance(value, Broken) or value.topology:
        yield WITH_TOPOLOGY
    if isinstance(value, Cluster) and value.control_plane:
        yield WITH_CONTROL_PLANE


class _ControlPlaneSpec(Fields, frozen=True):
    version: str = ""


class _ControlPlane(Fields, frozen=True):
    metadata: Identity
    spec: _ControlPlaneSpec = _ControlPlaneSpec()


def control_plane_kind(reference: Reference) -> Kind[str]:
    """Keeps only each object's Kubernetes version, which the contract puts in the same field for every provider."""
    return Kind(reference.group, reference.kind, decode_control_plane)


def decode_control_plane(raw: Json) -> tuple[Identity, str]:
    document = decode(raw, _ControlPlane)
    return document.metadata, document.spec.version
