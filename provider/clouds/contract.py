"""The interface of a provider's module, and helpers that read the fields which Cluster API's contract defines."""

import re
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from provider.capi.clusters import Cluster, FailureDomainStatus
from provider.capi.last_failure import FailureClass, QuotaScope
from provider.capi.machines import InfraMachine
from provider.capi.resources import Resource, digest, find_resource
from provider.capi.scalables import POOL, Scalable
from provider.catalogues.contract import Catalogue
from provider.kube.objects import Fields
from provider.kube.store import View
from provider.model.findings import Code, Finding, error, ignored_setting, info, warning
from provider.model.labels import ARCH, OS
from provider.model.machine import Hardware, Launch, LaunchFailure, Placement, Sourced
from provider.model.places import Place, field_source
from provider.model.quantity import CPU, DISK, GIB, MEMORY, MIB, parse_amount

INSTANCE_FIELDS = ("providerID", "providerIDList")
"""The spec fields that controllers write."""


class _PoolStatus(Fields, frozen=True):
    infrastructure_machine_kind: str = ""


def failure_domain_place(group: Scalable) -> Place:
    return Place("spec.failureDomains" if group.id.kind == POOL else "spec.template.spec.failureDomain")


class Inputs(NamedTuple):
    """What a provider's `describe` reads, and the list that it adds its findings to."""

    view: View
    group: Scalable
    cluster: Cluster | None
    template: Resource
    findings: list[Finding]

    @property
    def failure_domains_source(self) -> str:
        group = self.group.id
        return field_source(group.kind, group.name, failure_domain_place(self.group).path)

    def failure_domain(self) -> Sourced[str] | None:
        """The group's failure domain, if it has exactly one."""
        domains = self.group.template.failure_domains
        return Sourced(domains[0], self.failure_domains_source) if len(domains) == 1 else None

    def has_machines(self) -> bool:
        """Whether the group has Machine objects. A pool has them only if its status names an infrastructure kind."""
        return self.group.id.kind != POOL or bool(self.template.status(_PoolStatus).infrastructure_machine_kind)

    def amount(self, field: str, quantity: str | int) -> int:
        """A quantity in the template's spec, rounded up. It is 0 if unset, and 0 with a finding if invalid."""
        try:
            return parse_amount("", str(quantity)) if quantity else 0
        except ValueError as failure:
            self.findings.append(ignored_setting(self.template.source(field), failure))
            return 0

    def cluster_object(self, *kinds: str) -> Resource | None:
        """The Cluster's control plane or else its infrastructure, whichever is of one of these kinds."""
        references = (self.cluster.control_plane, self.cluster.infrastructure) if self.cluster else ()
        reference = next((ref for ref in references if ref and ref.kind in kinds), None)
        if reference is None:
            return None
        message = f"{reference} is not there, so its region and zones are unknown; create it, or pass its file too"
        field = "controlPlaneRef" if reference in references[:1] else "infrastructureRef"
        missing = warning(Code.MISSING_CLUSTER, message, Place(f"spec.{field}", "Cluster", self.group.cluster_name))
        return find_resource(self.view, self.group.id.namespace, reference, self.findings, missing)

    def failure_domains(self, cluster_object: Resource | None = None) -> tuple[str, ...]:
        own = cluster_object.status(FailureDomainStatus).names if cluster_object else ()
        return own or (self.cluster.failure_domains if self.cluster else ())

    def check_zone(self, placement: Placement, zone: Sourced[str], example: str) -> bool:
        """Whether the name fits `placement.domain_pattern`. If not, the group is marked as unable to launch."""
        if re.fullmatch(placement.domain_pattern, zone.value):
            return True
        message = f"{zone.source} is {zone.value!r}, which is no zone of the region; use a name such as {example}"
        self.mark_unlaunchable(placement, Code.INVALID_ZONE, message, zone.source)
        return False

    def only_zone(self, placement: Placement, zones: Sequence[str], source: str, example: str) -> Sourced[str] | None:
        """Checks the zones that machines are spread over, and returns the zone if there is only one."""
        if not all(self.check_zone(placement, Sourced(zone, source), example) for zone in zones):
            return None
        placement.single_zone = len(set(zones)) == 1
        return Sourced(zones[0], source) if placement.single_zone else None

    def note_no_zone(self, why: str) -> None:
        """Replaces the usual `no-single-zone` warning where its advice, to set a failureDomain, would not help."""
        self.findings.append(
            info(Code.NO_SINGLE_ZONE, f"it has no zone label: {why}", failure_domain_place(self.group))
        )

    def mark_unlaunchable(self, placement: Placement, code: Code, message: str, at: Place | str | None = None) -> None:
        placement.cannot_launch = True
        self.findings.append(error(code, f"no machine can launch: {message}", at))


Spec = dict[str, Any]


class PoolCopy(NamedTuple):
    """The name, zone and max size of one copy of a provider's pool."""

    name: str
    zone: str
    max_size: int

    def short_name(self, length: int) -> str:
        """A name of only letters and digits. Never change how it is computed, since a new name replaces the pool."""
        stem = re.sub(r"^[0-9]+", "", re.sub(r"[^a-z0-9]", "", self.name)) or "p"
        return (stem[: max(length - 8, 1)] + digest(self.name))[:length]


class Variants(NamedTuple):
    """How to edit a copy of a template's spec so that it asks for another type or market."""

    set_type: Callable[[Spec, str], None]
    set_spot: Callable[[Spec, bool], None] | None = None
    """None where the cloud has no spot market."""
    image_follows_type: Callable[[Spec], bool] = lambda _: False
    """Whether the provider looks up an image of the type's architecture."""
    tied_to_type: tuple[str, ...] = ()
    """Paths of the fields that are copied, although a value that suits one type may fail every launch of another."""
    place_pool: Callable[[Spec, PoolCopy], None] | None = None
    """For a pool's kind: gives the copy its own name, zone and limits. Raises ValueError if it cannot be copied."""

    def tied_in(self, spec: Spec) -> list[str]:
        """The paths of `tied_to_type` that this spec sets."""
        found = []
        for path in self.tied_to_type:
            outer, _, inner = path.partition(".")
            if outer in spec and (not inner or inner in spec[outer]):
                found.append(path)
        return found


def field_setter(name: str) -> Callable[[Spec, str], None]:
    return lambda spec, value: spec.update({name: value})


def drop_fields(spec: Spec, *fields: str) -> None:
    for field in fields:
        spec.pop(field, None)


class FailureRules(NamedTuple):
    """How to read a provider's failed launches, and which other launches would fail for the same cause."""

    read: Callable[[InfraMachine], LaunchFailure | None] = lambda _: None
    quota_scope: Callable[[LaunchFailure], QuotaScope | None] = lambda _: None
    """What the exhausted quota covers, or None if the failure is not about a quota."""
    quota_family: Callable[[str], str | None] = lambda _: None
    """Takes a type's name in lower case. Types whose vCPUs count against one quota have the same family."""
    full_subnet_code: str = ""

    def classify(self, failure: LaunchFailure) -> tuple[FailureClass, QuotaScope]:
        """The failure's class, and the scope of its quota. The scope means nothing for the other classes."""
        if not failure.out_of_resources:
            return FailureClass.OTHER, QuotaScope.FAMILY
        if scope := self.quota_scope(failure):
            return FailureClass.QUOTA, scope
        if failure.code == self.full_subnet_code:
            return FailureClass.SUBNET, QuotaScope.FAMILY
        return FailureClass.STOCK, QuotaScope.FAMILY

    def family_of(self, machine_type: str) -> str:
        """The type's quota family. A type whose name is not recognised is a family of its own."""
        return self.quota_family(machine_type.lower()) or machine_type.lower()


class Zones(Enum):
    """Whether a group's failureDomain ties its machines to a zone."""

    BY_FAILURE_DOMAIN = auto()
    IF_LISTED = auto()
    """Only where the Cluster lists failure domains, as on premises, where they must be set up first."""
    NOT_BY_FAILURE_DOMAIN = auto()
    """The provider never reads failureDomain."""


class Cloud(NamedTuple):
    """How to read and edit one kind of machine template or pool."""

    describe: Callable[[Inputs], Launch]
    placement_fields: tuple[str, ...] = ()
    """Fields of the template's spec that choose a zone or subnet, and nothing else about the node."""
    ignored_fields: tuple[str, ...] = INSTANCE_FIELDS
    """Fields that say nothing about the node. The hash in a stored `observed-node` depends on them, so each kind must
    keep what it was released with. For a kind that is new to the registry, that is the default."""
    reports_size: bool = False
    """The provider's controller is known to write a size to the template's status."""
    honours_delete_mark: bool = False
    """When a pool shrinks, the Machine marked delete-machine is known to be the one that goes."""
    size_fields: tuple[str, ...] = ()
    """Dotted paths in the template's spec that choose its cpu, memory and devices."""
    catalogue: Catalogue | None = None
    known: bool = True
    """False for a kind with no row in the registry, which may or may not report a size."""
    variants: Variants | None = None
    """None if the template names no type that we can set."""
    failures: FailureRules = FailureRules()
    zones: Zones = Zones.BY_FAILURE_DOMAIN
    size_gate: str = ""
    """How to turn on the reporting of sizes, if that is off by default."""
    later_size_fields: tuple[str, ...] = ()
    """Size fields added after the kind's release. They are hashed only where set, so that stored hashes stay valid."""


class _NodeInfo(Fields, frozen=True):
    architecture: str = ""
    operating_system: str = ""


class _Status(Fields, frozen=True):
    capacity: dict[str, str | int] = {}
    node_info: _NodeInfo = _NodeInfo()


def reported_hardware(inputs: Inputs) -> Hardware:
    """From the template's `status.capacity` and `status.nodeInfo`."""
    template = inputs.template
    status = template.status(_Status)
    hardware = Hardware()
    for resource, quantity in status.capacity.items():
        source = template.source(f"status.capacity.{resource}")
        try:
            if amount := parse_amount(resource, str(quantity)):
                hardware.advertised[resource] = Sourced(amount, source)
        except ValueError as failure:
            inputs.findings.append(ignored_setting(source, failure))
    if arch := status.node_info.architecture:
        hardware.labels[ARCH] = Sourced(arch, template.source("status.nodeInfo.architecture"))
    if system := status.node_info.operating_system:
        hardware.labels[OS] = Sourced(system, template.source("status.nodeInfo.operatingSystem"))
    return hardware


def describe_by_contract(inputs: Inputs) -> Launch:
    """Reads only the fields that every provider has. It sets no zone, since a failure domain need not be one."""
    placement = Placement(single_zone=inputs.failure_domain() is not None, failure_domains=inputs.failure_domains())
    return Launch(placement, reported_hardware(inputs), has_machines=inputs.has_machines())


def set_size(hardware: Hardware, cpus: int, cpu_source: str, memory_mib: int, memory_source: str) -> None:
    """Sets cpu and memory, unless the template's status already reported them."""
    if cpus > 0:
        hardware.advertised.setdefault(CPU, Sourced(cpus * 1000, cpu_source))
    if memory_mib > 0:
        hardware.advertised.setdefault(MEMORY, Sourced(memory_mib * MIB, memory_source))


def set_root_volume(hardware: Hardware, gib: int, source: str) -> None:
    if gib > 0:
        hardware.advertised[DISK] = Sourced(gib * GIB, source)


def failure_messages(machine: InfraMachine, *reasons: str) -> list[str]:
    """The messages of false conditions with one of these reasons, the longest first."""
    return sorted((c.message for c in machine.false_conditions if c.reason in reasons), key=len, reverse=True)


def classify(message: str, exhausted: Iterable[str], misconfigured: Iterable[str]) -> LaunchFailure | None:
    """Looks for one of the cloud's error codes in the message, as a whole word."""
    words = set(re.findall(r"\w+(?:\.\w+)*", message))
    words |= {word.partition(".")[0] for word in words}
    for codes, out_of_resources in ((exhausted, True), (misconfigured, False)):
        for code in codes:
            if code in words:
                return LaunchFailure(code, message, out_of_resources)
    return None
