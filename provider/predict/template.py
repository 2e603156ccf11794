"""Builds the template node from the manifests, real Nodes and annotations. Where they differ, annotations win."""

import hashlib
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from provider.capi.annotations import Overrides
from provider.capi.scalables import Scalable
from provider.capi.state import Observation
from provider.model.findings import Code, Finding, ignored_setting, warning
from provider.model.labels import (
    ARCH,
    DEPRECATED_TWIN,
    HOSTNAME,
    OS,
    REGION,
    TWIN,
    ZONE,
    Taint,
    check_label,
    either_spelling,
    parse_taint,
)
from provider.model.machine import Labels, Sourced, plain
from provider.model.places import field_source
from provider.model.quantity import CPU, HUGE_PAGES, MEMORY, NVIDIA_GPU, PODS, parse_amounts
from provider.predict.allocatable import Budget, Step, estimate
from provider.predict.blueprint import Blueprint
from provider.predict.carry_over import lasting_labels, updated_resources
from provider.predict.contradictions import check_labels, check_resources
from provider.predict.label_rules import gpu_partitions, is_label, is_startup_taint, is_synced, is_zonal, taint_id

_REGION_KEYS = (REGION, DEPRECATED_TWIN[REGION])


class ObservedNode(NamedTuple):
    """A real Node that has the same kind of machine as the group."""

    observation: Observation
    source: str
    other_version: bool = False
    """The Node came from different templates, so the changes since then are applied to it."""


class Evidence(NamedTuple):
    resources: ObservedNode | None = None
    """The best Node to take resources from: the group's own or a sibling's, live or remembered."""
    own: ObservedNode | None = None
    """The group's own Node, live or remembered, if the group still has that Node's zone and subnet."""
    domain_labels: Labels | None = None
    """Zone and region, from any Node in the group's failure domain, and add-ons' labels, from any in the Cluster."""


class Template(Struct, frozen=True):
    name: str
    labels: Labels
    taints: tuple[Sourced[Taint], ...]
    resources: dict[str, Budget]
    kubelet_version: str
    findings: tuple[Finding, ...]
    declared_features: tuple[str, ...] = ()

    @property
    def has_size(self) -> bool:
        return CPU in self.resources and MEMORY in self.resources

    @property
    def capacity(self) -> dict[str, int]:
        return {resource: budget.capacity for resource, budget in self.resources.items()}

    @property
    def allocatable(self) -> dict[str, int]:
        return {resource: budget.allocatable for resource, budget in self.resources.items()}

    def label(self, key: str) -> str | None:
        return self.labels[key].value if key in self.labels else None


def predict(
    group: Scalable,
    overrides: Overrides,
    blueprint: Blueprint,
    evidence: Evidence,
    default_arch: Sourced[str],
) -> Template:
    findings: list[Finding] = []
    evidence = evidence._replace(own=_with_lasting_labels(evidence.own, blueprint))
    name = f"template-{hashlib.sha256(str(group.id).encode()).hexdigest()[:12]}"
    nodes = [each for each in (evidence.own, evidence.resources) if each]
    also_synced = {key for each in nodes for key in each.observation.synced}
    lost_taints = nodes[0].observation.lost_taints if nodes else ()
    written = _with_twins(_written_labels(group, blueprint, also_synced, findings))
    defaults = {
        ARCH: default_arch,
        OS: Sourced("linux", "the default"),
        HOSTNAME: Sourced(name, "the template's name"),
    }
    stated = written | _contradictions(written, evidence.own, findings)
    seen = _with_twins(_seen_labels(blueprint, evidence))
    labels = (
        _with_twins(defaults) | _default_labels(blueprint, evidence) | seen | stated | _with_twins(overrides.labels)
    )
    _follow_zone(labels, written, blueprint, overrides)
    machine = machine_resources(blueprint, evidence.resources, labels)
    resources = overridden(machine, overrides)
    findings += check_labels(overrides.labels, stated, blueprint.launch.placement.zone_keys)
    findings += check_resources(overrides.resources, machine, resources, blueprint.launch.hardware)
    return Template(
        name=name,
        labels=dict(sorted(labels.items())),
        taints=_taints(group, overrides, blueprint, lost_taints, findings),
        resources=resources,
        kubelet_version=group.template.version,
        findings=tuple(findings),
        declared_features=_declared_features(nodes),
    )


def _declared_features(nodes: list[ObservedNode]) -> tuple[str, ...]:
    """Features depend on the kubelet's version and flags, so only a Node from the same templates can tell them."""
    return next((each.observation.features for each in nodes if not each.other_version), ())


def _with_twins(labels: Labels) -> Labels:
    return {TWIN[key]: value for key, value in labels.items() if key in TWIN} | labels


def _written_labels(group: Scalable, blueprint: Blueprint, also_synced: set[str], findings: list[Finding]) -> Labels:
    source = field_source(group.id.kind, group.id.name, "spec.template.metadata.labels")
    launch = blueprint.launch
    synced = {
        key: Sourced(value, source)
        for key, value in group.template.labels.items()
        if launch.has_machines and (is_synced(key) or key in also_synced)
    }
    # The cloud controller labels a Node after the kubelet has registered it, so its values win.
    from_cloud = _with_twins(launch.hardware.labels | launch.placement.labels)
    labels = _with_twins(blueprint.kubelet.labels) | from_cloud | synced
    for key, label in list(labels.items()):
        try:
            check_label(key, label.value)
        except ValueError as failure:
            findings.append(ignored_setting(label.source, failure))
            del labels[key]
    return labels


def _default_labels(blueprint: Blueprint, evidence: Evidence) -> Labels:
    """The cloud's default labels, unless a Node from the same templates shows which labels the cloud really sets."""
    if evidence.resources and not evidence.resources.other_version:
        return {}
    return {key: label for key, label in blueprint.launch.hardware.default_labels.items() if is_label(key, label.value)}


def _with_lasting_labels(observed_node: ObservedNode | None, blueprint: Blueprint) -> ObservedNode | None:
    if not (observed_node and observed_node.other_version):
        return observed_node
    seen = observed_node.observation
    return observed_node._replace(observation=replace(seen, labels=lasting_labels(seen, blueprint)))


def _seen_labels(blueprint: Blueprint, evidence: Evidence) -> Labels:
    labels = dict(evidence.domain_labels or {})
    for observed_node in filter(None, (evidence.own, _with_lasting_labels(evidence.resources, blueprint))):
        seen = observed_node.observation.labels
        same_place = blueprint.revision and observed_node.observation.placement == blueprint.revision.placement
        zone_applies = same_place and blueprint.launch.placement.single_zone
        labels |= {
            key: Sourced(value, observed_node.source)
            for key, value in seen.items()
            if zone_applies or not is_zonal(key, seen) or (same_place and key in _REGION_KEYS)
        }
    return labels


def _contradictions(written: Labels, own: ObservedNode | None, findings: list[Finding]) -> Labels:
    """Where the group's own Nodes disagree with the manifests on one of the main labels, they win."""
    if own is None:
        return {}
    corrections: Labels = {}
    for key in DEPRECATED_TWIN:
        real = either_spelling(own.observation.labels, key)
        if real and key in written and written[key].value != real:
            corrections[key] = Sourced(real, own.source)
            message = (
                f"{key} is {real} on the group's Nodes, but {written[key].value} by {written[key].source}. "
                "The template follows the Nodes; check the manifests"
            )
            findings.append(warning(Code.NODE_CONTRADICTS, message, written[key].source))
    if ZONE in corrections:
        seen = own.observation.labels
        corrections |= {key: Sourced(seen[key], own.source) for key in seen if is_zonal(key, seen)}
    return _with_twins(corrections)


def _follow_zone(labels: Labels, written: Labels, blueprint: Blueprint, overrides: Overrides) -> None:
    """Labels that were derived from the zone must agree with the zone that won."""
    if not (zone := labels.get(ZONE)):
        return
    placement = blueprint.launch.placement
    if ZONE in written and written[ZONE].value != zone.value:
        for key in placement.labels.keys() - TWIN.keys():
            if labels.get(key) == placement.labels[key]:
                del labels[key]
    labels |= {key: zone for key in placement.zone_keys if key not in overrides.labels}


def _taints(
    group: Scalable, overrides: Overrides, blueprint: Blueprint, lost: tuple[str, ...], findings: list[Finding]
) -> tuple[Sourced[Taint], ...]:
    source = field_source(group.id.kind, group.id.name, "spec.template.spec.taints")
    written = [*blueprint.kubelet.taints]
    for taint in (*blueprint.launch.taints, *(Sourced(taint, source) for taint in group.template.taints)):
        try:
            written.append(Sourced(parse_taint(str(taint.value)), taint.source))
        except ValueError as failure:
            findings.append(ignored_setting(taint.source, failure))
    lost = tuple(set(lost) - set(map(taint_id, group.template.enforced_taints)))
    lasting = [taint for taint in written if not (is_startup_taint(taint.value) or taint_id(taint.value) in lost)]
    return tuple({(taint.value.key, taint.value.effect): taint for taint in lasting + overrides.taints}.values())


def machine_resources(blueprint: Blueprint, observed_node: ObservedNode | None, labels: Labels) -> dict[str, Budget]:
    budgets = estimate(blueprint.launch.hardware, blueprint.kubelet)
    if gpu_partitions(plain(labels)):  # how many slices there are, and under which name, is set elsewhere
        budgets.pop(NVIDIA_GPU, None)
    if observed_node and observed_node.other_version:
        return updated_resources(observed_node.observation, _observed(observed_node), budgets, blueprint)
    # The Node replaces the whole estimate, since balancing compares resources key for key.
    return {PODS: budgets[PODS]} | _observed(observed_node) if observed_node else budgets


def overridden(machine: dict[str, Budget], overrides: Overrides) -> dict[str, Budget]:
    budgets = {resource: budget for resource, budget in machine.items() if resource not in overrides.removed_resources}
    budgets |= {resource: Budget(amount) for resource, amount in overrides.resources.items()}
    for name, (amount, source) in (overrides.resources | overrides.removed_resources).items():
        if name.startswith(HUGE_PAGES) and (memory := budgets.get(MEMORY)):
            # Huge pages that the machine itself has were already taken off its memory.
            counted = machine[name].capacity if name in machine and MEMORY not in overrides.resources else 0
            if amount != counted:
                budgets[MEMORY] = memory._replace(withheld=(*memory.withheld, Step(name, amount - counted, source)))
    return dict(sorted(budgets.items()))


def _observed(observed_node: ObservedNode) -> dict[str, Budget]:
    allocatable = parse_amounts(observed_node.observation.allocatable)
    budgets = {}
    for resource, amount in (allocatable | parse_amounts(observed_node.observation.capacity)).items():
        withheld = amount - allocatable.get(resource, 0)
        steps = (Step("withheld by the kubelet", withheld, observed_node.source),) if withheld else ()
        budgets[resource] = Budget(Sourced(amount, observed_node.source), withheld=steps)
    return budgets
