"""The workload cluster's Nodes, without the fields that change with a heartbeat."""

from collections.abc import Hashable, Iterator
from sys import intern

from msgspec import Struct, field

from provider.capi.machines import provider_key
from provider.kube.objects import Broken, Fields, Identity, Json, Kind, Metadata, decode
from provider.kube.store import View
from provider.model.labels import Taint, comma_separated

SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

WITH_PROVIDER_ID = "with a provider id"
"""Index of the Nodes that have a provider id."""


class Node(Struct, frozen=True, gc=False):
    name: str
    created: str
    provider_id: str
    ready: bool
    labels: dict[str, str]
    synced_labels: tuple[str, ...]
    """The keys that Cluster API copied from the Machine."""
    owner_name: str
    taints: tuple[Taint, ...]
    capacity: dict[str, str]
    allocatable: dict[str, str]
    kubelet_version: str
    unschedulable: bool = False
    scale_down_disabled: bool = False
    declared_features: tuple[str, ...] = ()


class _Condition(Fields, frozen=True):
    type: str = ""
    status: str = ""


class _Info(Fields, frozen=True):
    kubelet_version: str = ""


class _Status(Fields, frozen=True):
    capacity: dict[str, str | int] = {}
    allocatable: dict[str, str | int] = {}
    conditions: tuple[_Condition, ...] = ()
    node_info: _Info = _Info()
    declared_features: tuple[str, ...] = ()


class _Spec(Fields, frozen=True):
    provider_id: str = field(default="", name="providerID")
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class _Document(Fields, frozen=True):
    metadata: Metadata
    spec: _Spec = _Spec()
    status: _Status = _Status()


def _decode_node(raw: Json) -> tuple[Identity, Node]:
    document = decode(raw, _Document)
    metadata, status = document.metadata, document.status
    return metadata, Node(
        name=metadata.name,
        created=metadata.creation_timestamp,
        provider_id=document.spec.provider_id,
        ready=_Condition("Ready", "True") in status.conditions,
        labels={intern(key): intern(value) for key, value in metadata.labels.items()},
        synced_labels=tuple(comma_separated(metadata.annotations.get("cluster.x-k8s.io/labels-from-machine", ""))),
        owner_name=metadata.annotations.get("cluster.x-k8s.io/owner-name", ""),
        taints=document.spec.taints,
        capacity={key: intern(str(value)) for key, value in status.capacity.items()},
        allocatable={key: intern(str(value)) for key, value in status.allocatable.items()},
        declared_features=tuple(map(intern, status.declared_features)),
        kubelet_version=intern(status.node_info.kubelet_version),
        unschedulable=document.spec.unschedulable,
        scale_down_disabled=metadata.annotations.get(SCALE_DOWN_DISABLED) == "true",
    )


def _index_node(value: Node | Broken) -> Iterator[Hashable]:
    if isinstance(value, Node) and value.provider_id:
        yield provider_key(value.provider_id)
        yield WITH_PROVIDER_ID


NODES: Kind[Node] = Kind("", "Node", _decode_node, _index_node, namespaced=False)


def find_node(view: View, provider_id: str, name: str = "") -> Node | None:
    """Node names are reused, so the name is matched only if the Machine or the Node has no provider id."""
    if provider_id:
        nodes = [node for node in view.find(NODES, provider_key(provider_id)) if isinstance(node, Node)]
        if nodes:
            return max(nodes, key=lambda node: (node.name == name, node.created))
    node = view.get(NODES, "", name) if name else None
    return node if isinstance(node, Node) and not (provider_id and node.provider_id) else None
