"""What the manifests and the cloud tell about a machine before it exists."""

from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct

from provider.model.findings import Finding
from provider.model.labels import Taint
from provider.model.quantity import CPU, MEMORY, MIB

T = TypeVar("T")


class Sourced(NamedTuple, Generic[T]):
    value: T
    source: str
    """The object and field that the value came from."""


Labels = dict[str, Sourced[str]]
Amounts = dict[str, Sourced[int]]


def plain(sourced: dict[str, Sourced[T]]) -> dict[str, T]:
    return {key: entry.value for key, entry in sourced.items()}


class Placement(Struct):
    """Where the machine lands."""

    labels: Labels = {}
    zone_keys: tuple[str, ...] = ()
    """Further labels, such as a CSI driver's, whose value is the zone."""
    single_zone: bool = False
    """Every machine lands in the same zone, even if its name is not known."""
    subnet: Sourced[str] | None = None
    passed_over: tuple[tuple[str, str], ...] = ()
    """Subnets that were not chosen, each with the reason."""
    free_addresses: int | None = None
    """The free addresses of the chosen subnet, or None unless the figure is current."""
    cannot_launch: bool = False
    failure_domains: tuple[str, ...] = ()
    """Every failure domain of the cluster that this template could use."""
    domain_pattern: str = ".+"
    """What the name of a failure domain of this region looks like."""
    pinned_by: tuple[str, ...] = ()
    """Fields of the machine template that would keep it from following another failure domain."""
    varying_keys: tuple[str, ...] = ()
    """Labels besides `zone_keys` that differ between real Nodes of similar groups, whether predicted or not."""
    zone_pattern: str = ".*"
    """What a zone label in this region looks like."""


class MemoryOverhead(NamedTuple):
    """The memory that a platform's machines lose before the kernel reports any: a share plus a fixed amount."""

    share: float
    fixed: int


class Hardware(Struct):
    """What the machine is."""

    labels: Labels = {}
    advertised: Amounts = {}
    accelerated: bool = False
    """It has GPUs or the like, even if their number is not known."""
    network_pods: Sourced[int] | None = None
    """How many pods its network interfaces have addresses for."""
    mixed: bool = False
    """The group launches several types, so an existing Node does not predict the next one."""
    spot: bool = False
    spot_price: Sourced[float] | None = None
    on_demand_price: Sourced[float] | None = None
    managed_image: bool = False
    """The cloud configures the kubelet itself, with no bootstrap config."""
    uncatalogued: tuple[Sourced[str], ...] = ()
    """Names of types that neither the cloud nor its catalogue lists."""
    data_volume: Sourced[int] | None = None
    """The volume that Bottlerocket would keep the kubelet's data on."""
    unknown_disk: str = ""
    """Why the disk size in the machine template is not the size that the kubelet will see."""
    memory_overhead: MemoryOverhead | None = None
    """None: the platform has no measured rule, so the cautious one applies."""
    cni_pods: Sourced[int] | None = None
    """Replaces `network_pods` as the limit of an EKS managed node group, if the VPC CNI's settings change it."""
    cluster_label_keys: tuple[str, ...] = ()
    """Labels that follow from the cluster's add-ons, so that any Node of the Cluster can supply them."""
    default_labels: Labels = {}
    """Labels that follow from the cloud's defaults and not from a manifest, so that a real Node wins over them."""


class Launch(Struct):
    """An infrastructure provider's whole answer for one group."""

    placement: Placement
    hardware: Hardware
    taints: tuple[Sourced[Taint], ...] = ()
    min_size: Sourced[int] | None = None
    max_size: Sourced[int] | None = None
    """Bounds of the cloud's own pool."""
    kubelet: "KubeletSettings | None" = None
    """The settings of a managed service that configures the kubelet itself and reads no bootstrap config."""
    has_machines: bool = True
    """Cluster API syncs labels to a Node only from a Machine, which some pools lack."""


class KubeletSettings(Struct):
    labels: Labels = {}
    taints: list[Sourced[Taint]] = []
    max_pods: Sourced[int] | None = None
    pods_per_core: Sourced[int] | None = None
    kube_reserved: Amounts = {}
    system_reserved: Amounts = {}
    reserved_cpus: Sourced[int] | None = None
    """Millicores; replaces both CPU reservations."""
    eviction: dict[str, Sourced[int | float]] | None = None
    """Hard thresholds by resource, as bytes or a float share of capacity. None: the kubelet's defaults."""
    merge_default_eviction: bool = False
    filesystem_share: float = 0.96
    """The part of the root volume that is left after boot partitions and ext4's metadata."""
    root_volume: Sourced[int] | None = None
    """The image's size, for machines that name none."""
    findings: list[Finding] = []
    own_disk: str = ""
    """If the kubelet's data is not on the root volume, the setting that says so."""
    own_disk_size: Sourced[int] | None = None
    huge_pages: Amounts = {}
    filesystem_fixed: int = 0
    """Bytes of the root volume that the image's own partitions take, besides `filesystem_share`."""
    local_storage: bool = True
    """False if the kubelet reports no ephemeral storage at all."""


class LaunchFailure(Struct, frozen=True):
    code: str
    """Short and from a fixed set, since it becomes a metric label."""
    message: str
    out_of_resources: bool


class MachineType(Struct, frozen=True):
    vcpus: int
    memory_mib: int
    architecture: str | None = None
    devices: dict[str, int] = {}
    """GPUs and the like, by resource name. A share of one device counts as one, as it does on the Node."""
    interfaces: int = 0
    """On AWS, the number of network interfaces of the default network card."""
    addresses_per_interface: int = 0
    efa: bool = False

    @property
    def amounts(self) -> dict[str, int]:
        return {CPU: self.vcpus * 1000, MEMORY: self.memory_mib * MIB, **self.devices}

    def completed_by(self, other: "MachineType | None") -> "MachineType":
        """Fills this type's empty fields from `other`. The clouds' own lists omit some types' devices."""
        if other is None:
            return self
        network = self if self.interfaces else other
        return MachineType(
            self.vcpus,
            self.memory_mib,
            self.architecture or other.architecture,
            self.devices or other.devices,
            network.interfaces,
            network.addresses_per_interface,
            network.efa,
        )
