"""The objects of the workload cluster, or of the files, that affect where a pod can run."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from msgspec.structs import replace

from provider.capi.nodes import Node
from provider.fit.admission import LimitRange, PriorityClass, RuntimeClass, with_default_requests, with_runtime
from provider.fit.flags import DEFAULT_FLAGS, AutoscalerFlags
from provider.fit.pods import Pod, plain_kind
from provider.fit.specs import PodSpec
from provider.fit.status import AutoscalerStatus
from provider.fit.storage import Claim, StorageClass, Volume
from provider.kube.objects import Broken, Kind, Record

T = TypeVar("T")

CLAIMS: Kind[Claim] = plain_kind("", "PersistentVolumeClaim", Claim)
VOLUMES: Kind[Volume] = plain_kind("", "PersistentVolume", Volume, namespaced=False)
STORAGE_CLASSES: Kind[StorageClass] = plain_kind("storage.k8s.io", "StorageClass", StorageClass, namespaced=False)
LIMIT_RANGES: Kind[LimitRange] = plain_kind("", "LimitRange", LimitRange)
RUNTIME_CLASSES: Kind[RuntimeClass] = plain_kind("node.k8s.io", "RuntimeClass", RuntimeClass, namespaced=False)
PRIORITY_CLASSES: Kind[PriorityClass] = plain_kind(
    "scheduling.k8s.io", "PriorityClass", PriorityClass, namespaced=False
)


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
    """The kinds that the groups were built without, though the server reads them."""
    hides_templates: bool = False
    """This user may not list some provider's kind, so the server's templates may hold more than ours."""
    pods_on_node: dict[str, list[Pod]] = field(default_factory=dict)
    """By Node name. A Node whose pods could not be read has no entry."""
    status: AutoscalerStatus | None = None
    flags: AutoscalerFlags = DEFAULT_FLAGS
    nodes: list[Node] = field(default_factory=list)
    """All of the cluster's, since the autoscaler's limits also count those that are in no group."""
    read_at: float = field(default_factory=time.time)

    def add(self, kind: Kind[T], records: Iterable[Record[T]]) -> None:
        self.objects[kind.name] |= {(record.namespace, record.name): record.value for record in records}

    def all(self, kind: Kind[T]) -> list[T]:
        return [each for each in self.objects[kind.name].values() if not isinstance(each, Broken)]

    def broken(self, kind: Kind[T]) -> list[Broken]:
        return [each for each in self.objects[kind.name].values() if isinstance(each, Broken)]

    def has(self, kind: Kind[T], name: str, namespace: str = "") -> bool:
        return (namespace, name) in self.objects[kind.name]

    def get(self, kind: Kind[T], name: str, namespace: str = "") -> T | None:
        """Returns None only if the object surely does not exist, and raises UnseenError if that cannot be told."""
        found: T | Broken | None = self.objects[kind.name].get((namespace, name))
        if isinstance(found, Broken):
            raise UnseenError(found.problem)
        if found is None:
            self.require_all(kind, f"{kind.name} {name}")
        return found

    def require_all(self, kind: Kind[T], wanted: str) -> None:
        """Raises UnseenError unless every object of the kind has been read."""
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
        if isinstance(runtime := self.objects[RUNTIME_CLASSES.name].get(("", spec.runtime_class_name)), RuntimeClass):
            spec = with_runtime(spec, runtime)
        if isinstance(rank := self.objects[PRIORITY_CLASSES.name].get(("", spec.priority_class_name)), PriorityClass):
            spec = replace(spec, priority=rank.value)
        return spec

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
