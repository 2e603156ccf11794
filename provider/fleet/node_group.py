"""The second pass over a group: builds the NodeGroup from its state and from what other groups supply."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from provider.capi.annotations import REPLACING, Bounds, Options
from provider.capi.last_failure import NAME_LENGTH, NOT_JOINING, VERSION_SKEW, FailureClass, Refusal
from provider.capi.machines import provider_key
from provider.capi.scalables import POOL
from provider.fleet.caps.avoided import Avoidance, read_avoidance
from provider.fleet.caps.cap import Cap
from provider.fleet.caps.refusals import LastFailure
from provider.fleet.caps.registry import CapInputs, find_caps
from provider.fleet.checks.accepted import with_accepted
from provider.fleet.checks.group import check_group
from provider.fleet.checks.growth import cap_findings
from provider.fleet.members import Instance, Pending, list_instances
from provider.fleet.rules import Hold
from provider.fleet.settings import Settings
from provider.fleet.state import GroupState
from provider.model.findings import Code, Finding, Severity
from provider.model.labels import OS
from provider.model.machine import LaunchFailure, Sourced
from provider.predict.prices import PriceKind, best_price
from provider.predict.template import Evidence, ObservedNode, Template, predict

UNBOUNDED = 2**31 - 1
_STEERING = {"utilization_threshold": 2.0, "gpu_utilization_threshold": 2.0, "unneeded_time": 10 * 10**9}
"""The thresholds are above 1, since older autoscalers remove a Node only if its utilization is less than them."""
ZONE_AVOIDED = "ZoneAvoided"
"""The error code of a Machine that is reported as failed because of `avoid-zones` or `vacate-zones`."""
# On files these only say that a controller or another file has yet to supply something.
_EXPECTED_ON_FILES = (Code.MISSING_CLUSTER, Code.SUBNET_NOT_FOUND)
# The fix for each of these edits the group's templates.
_FIXED_BY_ROLLOUT = (
    *(Code.FAILURE_DOMAIN_CONFLICT, Code.GPU_LABEL_MISSING, Code.MISPLACED_FAILURE_DOMAIN),
    *(Code.NO_SINGLE_ZONE, Code.ZONE_SUBNET_CONFLICT),
)
_ROLLS = ". A new zone or template replaces the group's running Machines"


class Neighbours(NamedTuple):
    observed_node: ObservedNode | None
    """The best Node for this group's templates: its own or a sibling's, live or remembered."""
    promised_addresses: int
    """How many addresses of this group's subnet will go to machines, of any group, that have not launched yet."""


class NodeGroup(Struct, frozen=True):
    id: str
    state: GroupState
    min_size: int
    max_size: int
    """The bounds as reported to the autoscaler."""
    limits: Bounds
    """What the cloud allows, whatever the annotations say."""
    capped: bool
    instances: tuple[Instance, ...]
    node_keys: dict[str, str]
    """The group's id under the provider key and the Node name of each member."""
    template: Template
    price: Sourced[float]
    """It always has a value, since the price expander needs one. For an amount of money, use `hourly`."""
    findings: tuple[Finding, ...]
    caps: tuple[Cap, ...] = ()
    """Why `max_size` is below the group's own max. The first cap is the lowest."""
    own_max: int = UNBOUNDED
    """The max before any cap."""
    last_failure: LastFailure | None = None
    cap_inputs: CapInputs = CapInputs(Bounds(0, UNBOUNDED))
    price_kind: PriceKind = PriceKind.SIZE_ESTIMATE
    overdue: tuple[Pending, ...] = ()
    """The members that still await their Node after the join timeout."""
    moving: bool = False
    """It is the old or the new group of a move that is under way."""
    steered: bool = False
    """GetOptions tells the autoscaler to remove any of its Nodes whose pods fit elsewhere."""

    @property
    def hourly(self) -> float | None:
        """What one node costs an hour in US dollars, or None if that is not known."""
        return None if self.price_kind is PriceKind.SIZE_ESTIMATE else self.price.value

    @property
    def target(self) -> int:
        return self.state.target

    @property
    def avoidance(self) -> Avoidance | None:
        """Set if the user has closed the group or its zone."""
        return self.cap_inputs.avoidance

    @property
    def options(self) -> Options | None:
        """What GetOptions overrides: the group's own annotations, and what a move needs."""
        own = self.state.overrides.options
        return replace(own or Options(), **_STEERING) if self.steered else own

    @property
    def vacated(self) -> bool:
        return bool(self.avoidance and self.avoidance.vacated)

    @property
    def asks_for_moves(self) -> bool:
        return self.state.overrides.replace_cheaper or self.vacated

    @property
    def concerns_moves(self) -> bool:
        """The code for moves is imported only once this is true of some group."""
        return self.asks_for_moves or REPLACING in self.state.group.annotations

    @property
    def ready(self) -> int:
        return sum(bool(member.node and member.node.ready and not member.leaving) for member in self.state.members)

    @property
    def joining(self) -> int:
        """How many members await their Node within the join timeout."""
        return len(self.state.pending) - len(self.overdue)

    @property
    def late(self) -> list[str]:
        """The overdue Machines that have an instance."""
        return [each.name for each in self.overdue if each.has_instance]

    @property
    def on_the_way(self) -> int:
        """How many replicas have no Node yet and can be expected to get one, with or without a Machine so far."""
        state = self.state
        if state.hold is Hold.PAUSED:
            return 0
        staying = sum(not member.leaving for member in state.members)
        without_machine = 0 if state.preflight.blocked else max(0, self.target - staying)
        taken_back = sum(bool(each.failure and each.failure.code == ZONE_AVOIDED) for each in self.instances)
        unsettled = self.target - staying + len(state.pending)
        return max(0, min(unsettled, max(0, self.joining - taken_back) + without_machine))

    @property
    def status(self) -> list[str]:
        last = self.last_failure
        failing = any(member.failure for member in self.state.members) or (last and last.affects_group)
        named = (
            self.state.hold,
            self.avoidance and self.avoidance.word,
            self.state.preflight.blocked and "blocked",
            self.capped and "capped",
            self.moving and "moving",
            failing and "failing",
            self.late and "not joining",
            self.target < self.state.bounds.min and not self.avoidance and "below min",
        )
        return [str(word) for word in named if word]


def name_key(node_name: str) -> str:
    return f"Node/{node_name}"


def assemble(state: GroupState, neighbours: Neighbours, settings: Settings) -> NodeGroup:
    group, target, observed_nodes = state.group, state.target, state.observed_nodes
    own = observed_nodes.live or observed_nodes.remembered
    if own and state.blueprint.revision and own.observation.placement != state.blueprint.revision.placement:
        own = None
    evidence = Evidence(neighbours.observed_node, own, state.domain_labels)
    template = predict(group, state.overrides, state.blueprint, evidence, settings.default_arch)

    findings = [*state.findings, *template.findings, *check_group(state, template, from_files=settings.from_files)]
    if settings.from_files:
        findings = [replace(f, severity=Severity.INFO) if f.code in _EXPECTED_ON_FILES else f for f in findings]
    if state.overrides.vacate:  # no pod is meant to wake it, and setting a zone would replace its Machines
        findings = [f for f in findings if f.code is not Code.NO_SINGLE_ZONE]
    if any(member.has_node for member in state.members):
        findings = [replace(f, message=f.message + _ROLLS) if f.code in _FIXED_BY_ROLLOUT else f for f in findings]

    pool = _pool_limits(state)
    high = max(0, min(state.bounds.max, pool.max))
    avoidance = read_avoidance(state, template)
    low = min(max(0 if avoidance and avoidance.vacated else state.bounds.min, pool.min), high)
    removable = 0 if state.hold else max(0, target - low)
    min_size, max_size = low, high
    if state.hold is Hold.PAUSED:
        min_size = max_size = target
    elif state.hold:
        min_size, max_size = max(low, target), max(high, target)
    group_id = str(group.id)
    keys = [provider_key(member.provider_id) for member in state.members if member.provider_id]
    keys += [name_key(member.node.name) for member in state.members if member.node]
    hardware, catalogue = state.blueprint.launch.hardware, state.blueprint.cloud.catalogue
    annotated = state.overrides.hourly_price
    price, price_kind = best_price(annotated, hardware, template.capacity, catalogue, template.label(OS))
    uncapped = NodeGroup(
        id=group_id,
        state=state,
        min_size=min_size,
        max_size=max_size,
        limits=pool,
        capped=False,
        instances=_instances(state, avoidance, removable),
        node_keys=dict.fromkeys(keys, group_id),
        template=template,
        price=price,
        price_kind=price_kind,
        findings=tuple(dict.fromkeys(findings)),
        own_max=high,
    )
    return with_caps(uncapped, CapInputs(Bounds(low, high), removable, neighbours.promised_addresses, avoidance))


def with_caps(group: NodeGroup, inputs: CapInputs, own: tuple[Cap, ...] | None = None) -> NodeGroup:
    """Lowers the group's max to its caps, and adds a finding for each cap that it did not have."""
    caps = find_caps(group.state, inputs, own)
    max_size = min(group.max_size, caps[0].max) if caps else group.max_size
    # `limits` leaves out the shared limit, which an increase checks against live objects instead.
    unshared = [cap.max for cap in caps if not cap.is_shared_limit]
    findings = group.findings
    if own is None or unshared:  # a shared limit alone adds no finding
        findings += tuple(cap_findings((cap for cap in caps if cap not in group.caps), group.own_max))
        findings = with_accepted(findings, group.state.group.annotations)
    return replace(
        group,
        min_size=min(group.min_size, max_size),  # a min above the max would ask for an increase that is rejected
        max_size=max(max_size, group.target) if inputs.shared_room else max_size,
        limits=Bounds(group.limits.min, min(group.limits.max, *unshared)) if unshared else group.limits,
        capped=bool(unshared) or any(cap.max <= group.target for cap in caps),
        caps=caps,
        findings=findings,
        cap_inputs=inputs,
    )


def given_up_failure(group: NodeGroup, removed: Iterable[str], *, took_unfilled: bool, now: int) -> Refusal | None:
    """What to save in `last-failure` when the autoscaler removes these Machines, or a replica that had none."""
    state, offering = group.state, group.state.launches.offering
    # It names no Machine: one with an instance would count as a launch that has since succeeded.
    failure = Refusal(NOT_JOINING, FailureClass.OTHER, now, offering.type, offering.zone, offering.market)
    if group.avoidance and group.avoidance.zone:
        return None
    # The autoscaler counts `maxnodeprovisiontime` from its increase, and we count from the Machine's creation. So it
    # may give a Machine up just before that is overdue.
    margin = state.overrides.provision_seconds / 10
    late = {each.name for each in state.pending if each.has_instance and each.due <= now + margin}
    if not late.isdisjoint(removed):
        return failure
    if took_unfilled and state.preflight.blocked_by_skew:
        return replace(failure, code=VERSION_SKEW, kubernetes_version=state.group.template.version[:NAME_LENGTH])
    return None


def _instances(state: GroupState, avoidance: Avoidance | None, removable: int) -> tuple[Instance, ...]:
    """A replica that will not get a Node, or should not, is reported as failed. The autoscaler then takes it back."""
    is_pool, preflight = state.group.id.kind == POOL, state.preflight
    avoided = skewed = None
    # Where the cloud picks the victim, taking back a new Machine could remove a running one.
    if avoidance and avoidance.zone and (state.shrinks_by_mark or not is_pool):
        avoided = LaunchFailure(ZONE_AVOIDED, avoidance.reason, out_of_resources=False)
    if preflight.blocked_by_skew:
        skewed = LaunchFailure(VERSION_SKEW, preflight.reason, out_of_resources=False)
    return list_instances(
        state.group.id,
        state.members,
        state.target,
        removable,
        can_decrease=not is_pool,
        if_no_node=avoided,
        if_no_machine=skewed,
    )


def _pool_limits(state: GroupState) -> Bounds:
    low, high = state.blueprint.launch.min_size, state.blueprint.launch.max_size
    return Bounds(low.value if low else 0, high.value if high else UNBOUNDED)


def by_cluster(groups: Iterable[NodeGroup]) -> list[list[NodeGroup]]:
    clusters = defaultdict(list)
    for group in groups:
        clusters[group.state.cluster_key].append(group)
    return list(clusters.values())
