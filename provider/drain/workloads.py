"""The objects of a workload cluster that decide a drain: Nodes, pods, disruption budgets and controllers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from sys import intern
from typing import Any, Self

from msgspec.structs import replace

from provider.capi.nodes import NODES, Node
from provider.fit.pods import DAEMON_SETS, PODS, Pod, PodOwner
from provider.fit.selectors import LabelSelector, Requirement
from provider.fit.workload_objects import CLAIMS, NAMESPACES, STORAGE_CLASSES, VOLUMES, NodeName, WorkloadObjects
from provider.kube.errors import ApiError
from provider.kube.objects import Broken, DecodeError, Fields, Identity, Json, Kind, Record, decode, plain_kind
from provider.model.quantity import parse_amounts

_READ_ANNOTATIONS = ("cluster-autoscaler.kubernetes.io/", "kubernetes.io/config.mirror")


class _BudgetSpec(Fields, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class _BudgetStatus(Fields, frozen=True):
    disruptions_allowed: int = 0
    current_healthy: int = 0
    expected_pods: int = 0


class Budget(Fields, frozen=True):
    metadata: Identity
    spec: _BudgetSpec = _BudgetSpec()
    status: _BudgetStatus | None = None

    @property
    def id(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"

    @property
    def allowed(self) -> int:
        return self.status.disruptions_allowed if self.status else 0

    def never_allows(self, replicas: int | None = None) -> bool:
        """Whether its spec forbids every eviction, even while all of the workload's `replicas` are healthy."""
        least = self.spec.min_available
        if isinstance(least, str) and least.removesuffix("%").isdecimal() and len(least) < 5:
            percent = int(least.removesuffix("%"))  # Kubernetes rounds the number of pods up
            return percent >= 100 or bool(replicas and percent * replicas > 100 * (replicas - 1))
        return self.spec.max_unavailable in (0, "0%") or bool(replicas and isinstance(least, int) and least >= replicas)


class _Owned(Identity, frozen=True):
    owner_references: tuple[PodOwner, ...] = ()


class _Replicas(Fields, frozen=True):
    replicas: int | None = None


class Controller(Fields, frozen=True):
    metadata: _Owned
    spec: _Replicas = _Replicas()


class _Allocatable(Fields, frozen=True):
    count: int | None = None


class _Driver(Fields, frozen=True):
    name: str = ""
    allocatable: _Allocatable = _Allocatable()


class _Drivers(Fields, frozen=True):
    drivers: tuple[_Driver, ...] = ()


class CsiNode(Fields, frozen=True):
    metadata: Identity
    spec: _Drivers = _Drivers()


class OnNode(Fields, frozen=True):
    """Any object that names its Node: a ResourceSlice, or a pod of which nothing more could be read."""

    metadata: Identity
    spec: NodeName = NodeName()
    problem: str = ""


def _decode_pod(raw: Json) -> tuple[Identity, Pod | OnNode]:
    """Keeps little of the metadata, since a large cluster's pods are all in memory at once."""
    try:
        _, pod = PODS.decode(raw)
    except DecodeError as failure:
        rest = replace(decode(raw, OnNode), problem=str(failure))
        return rest.metadata, rest
    labels = {intern(key): intern(value) for key, value in pod.metadata.labels.items()}
    annotations = {key: value for key, value in pod.metadata.annotations.items() if key.startswith(_READ_ANNOTATIONS)}
    metadata = replace(pod.metadata, labels=labels, annotations=annotations)
    return metadata, replace(pod, metadata=metadata)


ALL_PODS: Kind[Pod | OnNode] = Kind("", "Pod", _decode_pod)
BUDGETS: Kind[Budget] = plain_kind("policy", "PodDisruptionBudget", Budget)
CSI_NODES: Kind[CsiNode] = plain_kind("storage.k8s.io", "CSINode", CsiNode, namespaced=False)
RESOURCE_SLICES: Kind[OnNode] = plain_kind("resource.k8s.io", "ResourceSlice", OnNode, namespaced=False)
"""Unlike the kind in `fit`, it reads no labels, so a slice with a bad one still counts for its Node."""
CONTROLLERS: dict[str, Kind[Controller]] = {
    name: plain_kind(group, name, Controller)
    for group, name in (
        ("apps", "ReplicaSet"),
        ("apps", "StatefulSet"),
        ("batch", "Job"),
        ("", "ReplicationController"),
    )
}
"""The kinds that the autoscaler trusts to replace an evicted pod."""

ListRecords = Callable[[Kind[Any]], Iterable[Record[Any]]]


@dataclass
class Workloads:
    objects: WorkloadObjects = field(default_factory=WorkloadObjects)
    nodes: dict[str, Node] = field(default_factory=dict)
    pods: list[Pod] = field(default_factory=list)
    """Finished pods are left out, since the autoscaler never sees them."""
    unread_pods: dict[str, str] = field(default_factory=dict)
    """By the name of its Node: why a pod could not be read."""
    problems: dict[str, str] = field(default_factory=dict)
    """Why objects could not be read. The key is the name of a kind, or `Node NAME` for a single Node."""
    unread_nodes: list[str] = field(default_factory=list)
    group_doubt: str = ""
    """Why it is not known for certain which group a Node is in."""

    @classmethod
    def from_records(cls, records: ListRecords) -> Self:
        """Asks only for the kinds that the pods refer to. An ApiError from `records` becomes one of `problems`."""
        self = cls()
        for record in self._list(records, NODES):
            self._add_node(record.value)
        for pod in (each.value for each in self._list(records, ALL_PODS)):
            if isinstance(pod, OnNode):
                name = f"{pod.metadata.namespace}/{pod.metadata.name}"
                self.unread_pods[pod.spec.node_name] = f"pod {name} cannot be read: {pod.problem}"
            elif isinstance(pod, Broken):  # not even its Node is known, so it may be on any
                self.problems[PODS.name] = pod.problem
            elif pod.status.phase not in ("Succeeded", "Failed"):
                self.pods.append(pod)
                self.objects.pods_on_node.setdefault(pod.spec.node_name, []).append(pod)
        owners = {pod.controller.kind for pod in self.pods if pod.controller}
        kinds: list[Kind[Any]] = [DAEMON_SETS, BUDGETS, *(kind for name, kind in CONTROLLERS.items() if name in owners)]
        if any(volume.persistent_volume_claim or volume.ephemeral for pod in self.pods for volume in pod.spec.volumes):
            kinds += CLAIMS, VOLUMES, STORAGE_CLASSES, CSI_NODES
        terms = (term for pod in self.pods for term in (*pod.spec.affinity_terms, *pod.spec.anti_affinity_terms))
        if any(term.namespace_selector and term.namespace_selector.requirements for term in terms):
            kinds.append(NAMESPACES)
        for kind in kinds:
            self.add(records, kind)
        for broken in self.objects.broken(BUDGETS):
            self.problems[BUDGETS.name] = broken.problem
        return self

    def _add_node(self, node: Node | Broken) -> None:
        if isinstance(node, Broken):
            name, problem = node.metadata.name, node.problem
        else:
            try:
                parse_amounts(node.capacity)
                parse_amounts(node.allocatable)
                self.nodes[node.name] = node
                return
            except ValueError as failure:
                name, problem = node.name, f"Node {node.name}: in its status, {failure}"
        self.problems[f"Node {name}"] = problem
        self.unread_nodes.append(name)

    def add(self, records: ListRecords, kind: Kind[Any]) -> None:
        self.objects.add(kind, self._list(records, kind))

    def _list(self, records: ListRecords, kind: Kind[Any]) -> Iterable[Record[Any]]:
        try:
            return records(kind)
        except ApiError as failure:
            self.objects.unreadable.add(kind.name)
            self.problems[kind.name] = f"cannot list {kind.name} objects: {failure}"
            return ()

    def name_of(self, pod: Pod) -> str:
        """What a user would edit to change the pod, such as `Deployment shop/api`."""
        namespace, owner = pod.metadata.namespace, pod.controller
        if owner is None:
            return f"{'pod' if pod.kind == 'Pod' else pod.kind} {namespace}/{pod.metadata.name}"
        found: Controller | Broken | None = self.objects.objects[owner.kind].get((namespace, owner.name))
        if isinstance(found, Controller):
            owner = next((each for each in found.metadata.owner_references if each.controller), owner)
        return f"{owner.kind} {namespace}/{owner.name}"


class PodIndex:
    """Finds pods by their labels. A pod is given by its position in the list."""

    def __init__(self, pods: Sequence[Pod]) -> None:
        self._metadata = [pod.metadata for pod in pods]
        self._by_namespace: dict[str, list[int]] = defaultdict(list)
        self._by_label: dict[tuple[str, str], dict[str | None, list[int]]] = {}
        for position, metadata in enumerate(self._metadata):
            self._by_namespace[metadata.namespace].append(position)

    def select(self, namespaces: Iterable[str] | None, requirements: Sequence[Requirement]) -> list[int]:
        """None stands for all namespaces."""
        found = []
        for namespace in list(self._by_namespace) if namespaces is None else namespaces:
            narrowed = (self._having(namespace, each) for each in requirements if each.operator == "In")
            for position in min(narrowed, key=len, default=self._by_namespace[namespace]):
                labels = self._metadata[position].labels
                if all(each.matches(labels.get(each.key)) for each in requirements):
                    found.append(position)
        return found

    def _having(self, namespace: str, wanted: Requirement) -> list[int]:
        if (by_value := self._by_label.get((namespace, wanted.key))) is None:
            by_value = self._by_label[namespace, wanted.key] = defaultdict(list)
            for position in self._by_namespace[namespace]:
                by_value[self._metadata[position].labels.get(wanted.key)].append(position)
        lists = [by_value[value] for value in dict.fromkeys(wanted.values)]
        return lists[0] if len(lists) == 1 else [position for each in lists for position in each]
