"""The node on which the autoscaler tries a pod: a group's template or a copy of one of its Nodes, with its daemons."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from provider.capi.autoscaler_flags import DEFAULT_FLAGS, AutoscalerFlags
from provider.fit.selectors import NODE_NAME
from provider.fit.specs import HostPort, PodSpec
from provider.model.labels import CANDIDATE_TAINT, DELETION_TAINT, HOSTNAME, Taint
from provider.model.machine import Sourced
from provider.model.quantity import PODS
from provider.model.words import listed, rounded

LABEL, TAINT, RESOURCE, PORT, UNSURE = "label", "taint", "resource", "port", "unsure"
DEVICES, FEATURES = "devices", "features"
EVERY_KEY, ABSENT_KEYS = "*", "?"
Part = tuple[str, str]
"""A part of a node that a rule reads, such as (LABEL, "kubernetes.io/os") or (TAINT, EVERY_KEY)."""

_STATUS_PREFIX = "status-taint.cluster-autoscaler.kubernetes.io/"
_CONDITIONS = "not-ready unreachable unschedulable memory-pressure disk-pressure pid-pressure network-unavailable"
_DROPPED_TAINTS = {
    *(f"node.kubernetes.io/{condition}" for condition in _CONDITIONS.split()),
    *("node.cloudprovider.kubernetes.io/uninitialized", "node.cloudprovider.kubernetes.io/shutdown"),
    *(DELETION_TAINT, CANDIDATE_TAINT),
    *("cloud.google.com/impending-node-termination", "NodeWithImpairedVolumes"),
}


def repels(taint: Taint, flags: AutoscalerFlags = DEFAULT_FLAGS) -> bool:
    """Whether the taint keeps pods off the node that the autoscaler simulates. It drops some taints from that node.

    The tolerations that pods and DaemonSets get by default are all for taints that are dropped here.
    """
    dropped = taint.key in _DROPPED_TAINTS or taint.key.startswith(_STATUS_PREFIX)
    dropped_by_flag = flags.is_startup_taint(taint.key) or taint.key in flags.status_taint
    return taint.effect in ("NoSchedule", "NoExecute") and not (dropped or dropped_by_flag)


def as_simulated(labels: Mapping[str, str]) -> dict[str, str]:
    """The simulated node's labels. Its name is random, so it gets an invalid value here that no selector matches."""
    name = "a new name"
    return {**labels, HOSTNAME: name, NODE_NAME: name, "cluster-autoscaler.kubernetes.io/template-node": "true"}


class Daemon(NamedTuple):
    """A pod that is on every node of a group from its start."""

    kind: str
    name: str
    requests: Counter[str]
    ports: tuple[HostPort, ...]

    @classmethod
    def of(cls, kind: str, name: str, spec: PodSpec, *, defaulted: bool = True) -> "Daemon":
        return cls(kind, name, spec.requests(defaulted=defaulted), spec.host_ports(defaulted=defaulted))


def named(daemons: Iterable[Daemon]) -> str:
    by_kind: dict[str, list[str]] = {}
    for each in daemons:
        by_kind.setdefault(each.kind, []).append(each.name)
    return ", and ".join(
        f"{kind}s {listed(names, most=12)}" if len(names) > 1 else f"{kind} {names[0]}"
        for kind, names in by_kind.items()
    )


class Room(NamedTuple):
    """What a node has of one resource for a new pod."""

    allocatable: int = 0
    left: int = 0
    left_in_words: str = ""
    arithmetic: str = ""


NO_ROOM = Room()


@dataclass(frozen=True)
class Load:
    """A node's resources, and the daemons that use some of them."""

    allocatable: Mapping[str, int]
    daemons: tuple[Daemon, ...]

    @cached_property
    def rooms(self) -> dict[str, Room]:
        return {resource: self._room(resource, amount) for resource, amount in self.allocatable.items()}

    @cached_property
    def ports(self) -> tuple[tuple[HostPort, str], ...]:
        """Each host port in use, with the name of the daemon that uses it."""
        return tuple((port, named([daemon])) for daemon in self.daemons for port in daemon.ports)

    def _room(self, resource: str, allocatable: int) -> Room:
        takers = sorted((each for each in self.daemons if each.requests[resource]), key=lambda d: -d.requests[resource])
        taken = sum(each.requests[resource] for each in takers)
        left = max(0, allocatable - taken)
        total = f"{rounded(resource, allocatable)} {'pods allowed' if resource == PODS else 'allocatable'}"
        arithmetic = f"{total}, less {rounded(resource, taken, up=True)} for {named(takers)}" if taken else ""
        return Room(allocatable, left, rounded(resource, left), arithmetic)


@dataclass(frozen=True)
class NewNode:
    labels: dict[str, str]
    taints: tuple[Sourced[Taint], ...]
    """Only the taints that keep pods off."""
    counted: Load
    """The load as the autoscaler counts it, which decides whether the group wakes."""
    real: Load
    """The load that the scheduler will find. The autoscaler overlooks some of what DaemonSets take."""
    has_size: bool = True
    copy_of: str = ""
    """The name of the Node that this is a copy of. Empty if it is the group's template."""
    unsure: tuple[tuple[Part, str], ...] = ()
    """The parts that may turn out otherwise, each with the cause. The key may be EVERY_KEY or ABSENT_KEYS."""
    open_labels: frozenset[str] = frozenset()
    """Label keys whose value the server would know and this command does not. They match any selector.

    ABSENT_KEYS stands for every key that is not in `labels`.
    """
    adds_tolerations: bool = False
    """Its cluster gives a pod a toleration for each extended resource that the pod requests."""
    may_have_devices: bool = False
    """The autoscaler may see DRA devices on it."""
    features: frozenset[str] | None = frozenset()
    """Its `status.declaredFeatures`, or None if they are those of a Node that the files lack."""

    def is_open(self, key: str) -> bool:
        return key in self.open_labels or (ABSENT_KEYS in self.open_labels and key not in self.labels)

    def view(self, part: Part) -> Hashable:
        """Two nodes with equal views of what a rule reads get the same answer from it."""
        what, key = part
        if what == LABEL:
            return self.labels.get(key), self.is_open(key)
        if what == RESOURCE:
            return self.has_size, self.counted.rooms.get(key), self.real.rooms.get(key)
        if what == TAINT:
            return self.taints, self.adds_tolerations
        if what in (DEVICES, FEATURES):
            return self.may_have_devices, self.features
        return (self.counted.ports, self.real.ports) if what == PORT else self.unsure
