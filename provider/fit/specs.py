"""The fields of a pod's spec that decide where it may run, and what it then takes of the node."""

from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import field, json

from provider.fit.selectors import LabelSelector, NodeSelector, Toleration, admits, equal_to
from provider.fit.storage import ClaimTemplate, Quantities
from provider.kube.objects import Fields
from provider.model.labels import Taint
from provider.model.quantity import CPU, HUGE_PAGES, MEMORY, PODS, parse_amount

_EVERY_ADDRESS = "0.0.0.0"


def amounts(quantities: Quantities) -> Counter[str]:
    """Parses the quantities. Raises ValueError for an invalid one."""
    return Counter({resource: parse_amount(resource, str(text)) for resource, text in quantities.items()})


def is_extended(resource: str) -> bool:
    """Whether the resource is a vendor's, such as nvidia.com/gpu."""
    return "/" in resource and "kubernetes.io/" not in resource


class Resources(Fields, frozen=True):
    requests: Quantities = {}
    limits: Quantities = {}


class _Port(Fields, frozen=True):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = ""


class _RestartRule(Fields, frozen=True):
    action: str = ""


class Container(Fields, frozen=True):
    name: str = ""
    resources: Resources = Resources()
    ports: tuple[_Port, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[_RestartRule, ...] = ()

    def requests(self, *, defaulted: bool) -> Counter[str]:
        resources = self.resources
        return amounts(resources.limits | resources.requests if defaulted else resources.requests)


class HostPort(NamedTuple):
    number: int
    protocol: str
    address: str

    def collides(self, other: "HostPort") -> bool:
        addresses = {self.address, other.address}
        return self[:2] == other[:2] and (len(addresses) == 1 or _EVERY_ADDRESS in addresses)

    def __str__(self) -> str:
        return f"{self.number}/{self.protocol}"


class _NodeAffinity(Fields, frozen=True):
    required: NodeSelector | None = field(default=None, name="requiredDuringSchedulingIgnoredDuringExecution")


class AffinityTerm(Fields, frozen=True):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class _PodAffinity(Fields, frozen=True):
    required: tuple[AffinityTerm, ...] = field(default=(), name="requiredDuringSchedulingIgnoredDuringExecution")


class _Affinity(Fields, frozen=True):
    node_affinity: _NodeAffinity = _NodeAffinity()
    pod_affinity: _PodAffinity = _PodAffinity()
    pod_anti_affinity: _PodAffinity = _PodAffinity()


class Spread(Fields, frozen=True):
    topology_key: str
    when_unsatisfiable: str = "DoNotSchedule"
    max_skew: int = 1
    min_domains: int = 1
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class _Named(Fields, frozen=True):
    name: str = ""


class _ClaimSource(Fields, frozen=True):
    claim_name: str


class _Ephemeral(Fields, frozen=True):
    volume_claim_template: ClaimTemplate


class _LocalSource(Fields, frozen=True):
    medium: str = ""


class PodVolume(Fields, frozen=True):
    name: str = ""
    persistent_volume_claim: _ClaimSource | None = None
    ephemeral: _Ephemeral | None = None
    aws_elastic_block_store: Any = None
    azure_disk: Any = None
    cinder: Any = None
    gce_persistent_disk: Any = None
    empty_dir: _LocalSource | None = None
    host_path: _LocalSource | None = None

    @property
    def local_kind(self) -> str:
        """`hostPath` or `emptyDir` if the volume keeps data on the node's disk, and otherwise empty."""
        if self.host_path is not None:
            return "hostPath"
        return "emptyDir" if self.empty_dir is not None and self.empty_dir.medium != "Memory" else ""

    @property
    def is_inline_disk(self) -> bool:
        return bool(self.aws_elastic_block_store or self.azure_disk or self.cinder or self.gce_persistent_disk)


class PodSpec(Fields, frozen=True):
    """With `defaulted`, a method applies the defaults that the API server gives a Pod but not a pod template."""

    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources = Resources()
    overhead: Quantities = {}
    host_network: bool = False
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: _Affinity = _Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[Spread, ...] = ()
    volumes: tuple[PodVolume, ...] = ()
    resource_claims: tuple[_Named, ...] = ()
    scheduling_gates: tuple[_Named, ...] = ()
    priority: int | None = None
    priority_class_name: str = ""
    runtime_class_name: str = ""
    termination_grace_period_seconds: int = 30
    host_users: bool = True

    @property
    def all_containers(self) -> tuple[Container, ...]:
        return (*self.init_containers, *self.containers)

    @property
    def node_features(self) -> list[str]:
        """The features that a node must declare for the scheduler to put this pod on it."""
        actions = {rule.action for each in self.all_containers for rule in each.restart_policy_rules}
        needs = {
            "RestartAllContainersOnContainerExits": "RestartAllContainers" in actions,
            "UserNamespacesHostNetworkSupport": self.host_network and not self.host_users,
        }
        return [feature for feature, is_needed in needs.items() if is_needed]

    @property
    def affinity_terms(self) -> tuple[AffinityTerm, ...]:
        return self.affinity.pod_affinity.required

    @property
    def anti_affinity_terms(self) -> tuple[AffinityTerm, ...]:
        return self.affinity.pod_anti_affinity.required

    def requests(self, *, defaulted: bool = True) -> Counter[str]:
        """The pod's effective requests, including one pod slot. Raises ValueError for an invalid quantity."""
        sizes = PodSpec(self.containers, self.init_containers, self.resources, self.overhead)
        return _cached_requests(json.encode(sizes), defaulted).copy()

    def _add_up(self, defaulted: bool) -> Counter[str]:
        sidecars: Counter[str] = Counter()
        peak: Counter[str] = Counter()
        for container in self.init_containers:
            own = container.requests(defaulted=defaulted)
            peak |= sidecars + own  # it runs beside the sidecars that are listed before it
            if container.restart_policy == "Always":
                sidecars += own
        total = sum((each.requests(defaulted=defaulted) for each in self.containers), sidecars) | peak
        for resource, amount in self.pod_level_requests(defaulted=defaulted).items():
            total[resource] = amount
        return total + amounts(self.overhead) + Counter({PODS: 1})

    def pod_level_requests(self, *, defaulted: bool = True) -> Counter[str]:
        """Requests in `spec.resources`, which replace the sum of the containers' requests.

        A pod-level limit counts as a request, except for CPU or memory that some container requests.
        """
        quantities = self.resources.requests
        if defaulted and self.resources.limits:
            asked = {name for each in self.all_containers for name in each.requests(defaulted=True)} & {CPU, MEMORY}
            quantities = {name: text for name, text in self.resources.limits.items() if name not in asked} | quantities
        supported = (name for name in quantities if name in (CPU, MEMORY) or name.startswith(HUGE_PAGES))
        return amounts({name: quantities[name] for name in supported})

    def host_ports(self, *, defaulted: bool = True) -> tuple[HostPort, ...]:
        uses_host_network = defaulted and self.host_network
        lasting = (*(each for each in self.init_containers if each.restart_policy == "Always"), *self.containers)
        return tuple(
            HostPort(number, port.protocol or "TCP", port.host_ip or _EVERY_ADDRESS)
            for container in lasting
            for port in container.ports
            if (number := port.host_port or (port.container_port if uses_host_network else 0)) > 0
        )

    def may_run_on(self, labels: dict[str, str], taints: list[Taint]) -> bool:
        """Whether the DaemonSet controller would put this pod on such a node. It does not look at resources."""
        affinity = self.affinity.node_affinity.required
        return (
            not self.node_name
            and admits((equal_to(self.node_selector),), labels)
            and (affinity is None or admits(affinity.terms, labels))
            and all(any(each.tolerates(taint) for each in self.tolerations) for taint in taints)
        )


@lru_cache(4096)
def _cached_requests(encoded_spec: bytes, defaulted: bool) -> Counter[str]:
    """Most of a cluster's pods are replicas, and adding up requests is the slowest part of reading one."""
    return json.decode(encoded_spec, type=PodSpec)._add_up(defaulted)
