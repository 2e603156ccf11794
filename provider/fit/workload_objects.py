"""The objects of the workload cluster, or of the files, that affect where a pod can run."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from msgspec.structs import replace

from provider.capi.autoscaler_flags import DEFAULT_FLAGS, AutoscalerFlags
from provider.capi.nodes import Node
from provider.fit.admission import (
    LimitRange,
    Namespace,
    PriorityClass,
    ResourceQuota,
    RuntimeClass,
    rejections,
    with_default_requests,
    with_runtime,
)
from provider.fit.pods import Pod
from provider.fit.specs import PodSpec, is_extended
from provider.fit.status import AutoscalerStatus
from provider.fit.storage import Claim, StorageClass, Volume
from provider.kube.objects import Broken, Fields, Kind, Metadata, Record, plain_kind

T = TypeVar("T")


class _ClassSpec(Fields, frozen=True):
    extended_resource_name: str = ""


class DeviceClass(Fields, frozen=True):
    metadata: Metadata
    spec: _ClassSpec = _ClassSpec()


class NodeName(Fields, frozen=True):
    node_name: str = ""


class ResourceSlice(Fields, frozen=True):
    metadata: Metadata
    spec: NodeName = NodeName()


CLAIMS: Kind[Claim] = plain_kind("", "PersistentVolumeClaim", Claim)
VOLUMES: Kind[Volume] = plain_kind("", "PersistentVolume", Volume, namespaced=False)
STORAGE_CLASSES: Kind[StorageClass] = plain_kind("storage.k8s.io", "StorageClass", StorageClass, namespaced=False)
LIMIT_RANGES: Kind[LimitRange] = plain_kind("", "LimitRange", LimitRange)
RUNTIME_CLASSES: Kind[RuntimeClass] = plain_kind("node.k8s.io", "RuntimeClass", RuntimeClass, namespaced=False)
PRIORITY_CLASSES: Kind[PriorityClass] = plain_kind(
    "scheduling.k8s.io", "PriorityClass", PriorityClass, namespaced=False
)
QUOTAS: Kind[ResourceQuota] = plain_kind("", "ResourceQuota", ResourceQuota)
NAMESPACES: Kind[Namespace] = plain_kind("", "Namespace", Namespace, namespaced=False)
DEVICE_CLASSES: Kind[DeviceClass] = plain_kind("resource.k8s.io", "DeviceClass", DeviceClass, namespaced=False)
RESOURCE_SLICES: Kind[ResourceSlice] = plain_kind("resource.k8s.io", "ResourceSlice", ResourceSlice, namespaced=False)
_OF_DEVICE_CLASS = "deviceclass.resource.kubernetes.io/"


class UnseenError(Exception):
    """An object may well exist, but cannot be seen. The message says why."""


@dataclass
class WorkloadObjects:
    from_files: bool = False
    objects: dict[str, dict[tuple[str, str], Any]] = field(default_factory=lambda: defaultdict(dict))
    """By the kind's name, then by namespace and name."""
    unreadable: set[str] = field(default_factory=set)
    """The names of the kinds that could not be listed."""
    unlisted_of_fleet: list[str] = field(default_factory=list)
    """The kinds that the server builds its groups from, but that this user may not list."""
    hides_templates: bool = False
    """This user may not list some provider's kind, so the server's templates may hold more than ours."""
    pods_on_node: dict[str, list[Pod]] = field(default_factory=dict)
    """By Node name. A Node whose pods could not be read has no entry."""
    status: AutoscalerStatus | None = None
    flags: AutoscalerFlags = DEFAULT_FLAGS
    nodes: list[Node] = field(default_factory=list)
    """All Nodes of the cluster, since the autoscaler's limits also count those that are in no group."""
    read_at: float = field(default_factory=time.time)
    tolerating_clusters: set[tuple[str, str]] = field(default_factory=set)
    """The Clusters, by namespace and name, whose API server runs the ExtendedResourceToleration admission plugin."""

    def add(self, kind: Kind[T], records: Iterable[Record[T]]) -> None:
        self.objects[kind.name] |= {(record.namespace, record.name): record.value for record in records}

    def all(self, kind: Kind[T]) -> list[T]:
        return [each for each in self.objects[kind.name].values() if not isinstance(each, Broken)]

    def broken(self, kind: Kind[T]) -> list[Broken]:
        return [each for each in self.objects[kind.name].values() if isinstance(each, Broken)]

    def has(self, kind: Kind[T], name: str, namespace: str = "") -> bool:
        return (namespace, name) in self.objects[kind.name]

    def find(self, kind: Kind[T], name: str, namespace: str = "") -> T | None:
        """Returns None if the object is absent or broken."""
        found: T | Broken | None = self.objects[kind.name].get((namespace, name))
        return None if isinstance(found, Broken) else found

    def get(self, kind: Kind[T], name: str, namespace: str = "") -> T | None:
        """Returns None only if the object surely does not exist, and raises UnseenError if that cannot be told."""
        found: T | Broken | None = self.objects[kind.name].get((namespace, name))
        if isinstance(found, Broken):
            raise UnseenError(found.problem)
        if found is None:
            self.require_all(kind, f"{kind.name} {name}")
        return found

    def require_all(self, kind: Kind[T], wanted: str) -> None:
        """Raises UnseenError unless every object of the kind has been read. `wanted` is for its message."""
        if kind.name in self.unreadable:
            raise UnseenError(f"{kind.name} objects cannot be listed")
        if self.from_files:
            raise UnseenError(f"{wanted} is not among the files")

    def admitted(self, pod: Pod) -> PodSpec:
        """The pod's spec with what the API server's admission would add to it."""
        spec = pod.spec
        if pod.stored:
            return spec
        if ranges := self._limit_ranges.get(pod.metadata.namespace):
            spec = with_default_requests(spec, ranges)
        if runtime := self.find(RUNTIME_CLASSES, spec.runtime_class_name):
            spec = with_runtime(spec, runtime)
        if priority_class := self.find(PRIORITY_CLASSES, spec.priority_class_name):
            spec = replace(spec, priority=priority_class.value)
        elif spec.priority is None and not spec.priority_class_name and self._default_priority is not None:
            spec = replace(spec, priority=self._default_priority)
        return spec

    def rejections(self, pod: Pod) -> list[str]:
        """Why the API server would not create the pod. A partial template cannot be judged."""
        if pod.stored or pod.is_partial:
            return []
        namespace = pod.metadata.namespace
        found = list(rejections(pod.spec, self._limit_ranges.get(namespace, ()), self._quotas.get(namespace, ())))
        if runtime := self.find(RUNTIME_CLASSES, pod.spec.runtime_class_name):
            for key, value in runtime.scheduling.node_selector.items():
                if pod.spec.node_selector.get(key, value) != value:
                    found.append(f"its nodeSelector contradicts {key}={value} of RuntimeClass {runtime.metadata.name}")
        return found

    def device_class(self, resource: str) -> str | None:
        """The DeviceClass that provides an extended resource. Empty if one may, but they cannot be listed."""
        if resource.startswith(_OF_DEVICE_CLASS):
            return resource.removeprefix(_OF_DEVICE_CLASS)
        if DEVICE_CLASSES.name in self.unreadable and is_extended(resource):
            return ""
        classes = (each for each in self.all(DEVICE_CLASSES) if each.spec.extended_resource_name == resource)
        return next((each.metadata.name for each in classes), None)

    def may_have_devices(self, node: str) -> bool:
        """Whether the Node may have DRA devices. Files with no ResourceSlice at all cannot tell."""
        slices = self._nodes_with_slices
        unseen = RESOURCE_SLICES.name in self.unreadable or (self.from_files and not slices)
        return unseen or node in slices or "" in slices

    @cached_property
    def _nodes_with_slices(self) -> set[str]:
        """An empty name stands for devices that are shared between Nodes."""
        return {each.spec.node_name for each in self.all(RESOURCE_SLICES)}

    @cached_property
    def _default_priority(self) -> int | None:
        """If several classes are the default, the lowest wins."""
        return min((each.value for each in self.all(PRIORITY_CLASSES) if each.global_default), default=None)

    @cached_property
    def _quotas(self) -> dict[str, list[ResourceQuota]]:
        quotas = defaultdict(list)
        for each in self.all(QUOTAS):
            quotas[each.metadata.namespace].append(each)
        return quotas

    @cached_property
    def default_class(self) -> StorageClass | None:
        """The default StorageClass. If several are marked as the default, the newest wins."""
        defaults = (each for each in self.all(STORAGE_CLASSES) if each.is_default)
        return max(defaults, key=lambda each: each.metadata.creation_timestamp, default=None)

    @cached_property
    def reserved_volumes(self) -> dict[tuple[str, str], Volume]:
        """Volumes with a `claimRef`, by that claim's namespace and name. Released and failed ones are left out."""
        volumes = (each for each in self.all(VOLUMES) if each.status.phase not in ("Released", "Failed"))
        return {(ref.namespace, ref.name): each for each in volumes if (ref := each.spec.claim_ref)}

    @cached_property
    def free_volumes(self) -> dict[str, list[Volume]]:
        """The volumes that no claim has taken, by the name of their StorageClass."""
        free = defaultdict(list)
        for each in self.all(VOLUMES):
            if not (each.spec.claim_ref or each.metadata.deletion_timestamp) and each.status.phase in ("", "Available"):
                free[each.class_name].append(each)
        return free

    @cached_property
    def _limit_ranges(self) -> dict[str, list[LimitRange]]:
        ranges = defaultdict(list)
        for each in self.all(LIMIT_RANGES):
            ranges[each.metadata.namespace].append(each)
        return ranges
