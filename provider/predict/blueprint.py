"""All that the manifests and the cloud tell about a group's next machine, before any Node is consulted."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from provider.bootstrap.kubelet import stop_finding
from provider.bootstrap.registry import kubelet_settings
from provider.bootstrap.validation import Problem
from provider.capi.annotations import CAPACITY
from provider.capi.clusters import Cluster
from provider.capi.references import Reference
from provider.capi.resources import Resource, digest, find_resource
from provider.capi.scalables import Scalable
from provider.capi.size_annotations import read_openshift_size
from provider.clouds.contract import Cloud, Inputs
from provider.clouds.registry import cloud_for
from provider.kube.objects import DecodeError
from provider.kube.store import View
from provider.model.findings import Code, Finding, Severity, error
from provider.model.labels import OS
from provider.model.machine import Hardware, KubeletSettings, Launch, Placement, plain
from provider.model.places import Place, place_of
from provider.model.quantity import CPU, DISK, HUGE_PAGES, NVIDIA_GPU, accelerators, readable_amount
from provider.predict.allocatable import Budget, estimate
from provider.predict.contradictions import check_resources


class Revision(NamedTuple):
    """Identifies templates by their content."""

    fingerprint: str
    """Equal for templates that give the same node, in whatever zone."""
    placement: str
    """A hash of the zone and subnet settings, which the fingerprint leaves out."""
    edited: str
    """When a template was last edited. Machines created before then came from different content."""
    content: tuple[object, ...] = ()
    """The machine template's kind and hash, and the bootstrap config's."""


class Blueprint(Struct):
    cloud: Cloud
    launch: Launch
    kubelet: KubeletSettings
    revision: Revision | None
    """None while a template cannot be read."""
    findings: list[Finding]
    template: Resource | None = None


def read_blueprint(view: View, group: Scalable, cluster: Cluster | None) -> Blueprint:
    findings: list[Finding] = []
    references = group.template
    template = _find_template(view, group, references.infrastructure, "infrastructureRef", findings)
    config = _find_template(view, group, references.bootstrap, "bootstrap.configRef", findings)
    if not references.infrastructure:
        path = "spec.template.spec.infrastructureRef"
        findings.append(error(Code.MISSING_TEMPLATE, f"{path} is not set; set it", Place(path)))

    cloud = _cloud(group)
    launch = Launch(Placement(single_zone=len(references.failure_domains) == 1), Hardware())
    kubelet = KubeletSettings()
    try:
        if template:
            launch = cloud.describe(Inputs(view, group, cluster, template, findings))
        _add_openshift_size(group, launch.hardware, findings)
        kubelet = launch.kubelet or kubelet_settings(config, launch.hardware, references.version)
    except DecodeError as failure:
        findings.append(error(Code.BAD_OBJECT, str(failure), failure.place))
    if (system := kubelet.labels.get(OS)) and system.value == "windows":  # a provider may say linux only by default
        launch.hardware.labels[OS] = system
    kubelet.findings += _excess_reservations(launch.hardware, kubelet)
    return Blueprint(cloud, launch, kubelet, read_revision(view, group), findings + kubelet.findings, template)


def decide_whether_it_joins(blueprint: Blueprint, joined: str) -> None:
    """Marks a group as unable to launch if its kubelet exits, unless a Node from the same templates disproves that.

    `joined` names such a Node, if there is one.
    """
    stops = [finding for finding in blueprint.kubelet.findings if finding.severity is Severity.ERROR]
    if stops and not joined:
        blueprint.launch.placement.cannot_launch = True
    elif stops:
        prefix = f"{joined} joined with these settings, so something on the host may correct this. Otherwise, "
        blueprint.findings = [
            replace(each, severity=Severity.WARNING, message=prefix + each.message) if each in stops else each
            for each in blueprint.findings
        ]


def read_revision(view: View, owner: Scalable) -> Revision | None:
    """The revision of a group's templates, or of those of one of its MachineSets."""
    spec, namespace, cloud = owner.template, owner.id.namespace, _cloud(owner)
    template = find_resource(view, namespace, spec.infrastructure, []) if spec.infrastructure else None
    config = find_resource(view, namespace, spec.bootstrap, []) if spec.bootstrap else None
    if not template or (spec.bootstrap and not config):
        return None
    try:
        machine, place = template.digests(cloud.placement_fields, cloud.ignored_fields)
        # A pool's bootstrap config holds its join token, which Cluster API rotates.
        bootstrap = [config.kind, config.digests((), ("joinConfiguration.discovery",))[0]] if config else None
    except DecodeError:
        return None
    content = (template.kind, machine, bootstrap)
    return Revision(
        fingerprint=fingerprint(owner, spec.version, content),
        placement=digest([spec.failure_domains, place]),
        edited=max(template.edited, config.edited if config else ""),
        content=content,
    )


def fingerprint(owner: Scalable, version: str, content: tuple[object, ...]) -> str:
    """The result is stored in `observed-node`, so every release must compute it in the same way."""
    return digest([owner.id.namespace, owner.cluster_name, version, *content])


def _excess_reservations(hardware: Hardware, kubelet: KubeletSettings) -> Iterator[Finding]:
    """The kubelet exits if its reservations and hard eviction threshold add up to more than the node has."""
    if not (kubelet.kube_reserved or kubelet.system_reserved or kubelet.eviction):
        return
    for resource, budget in estimate(hardware, kubelet).items():
        steps = [step for step in budget.withheld if not step.what.startswith(HUGE_PAGES)]
        written = [step for step in steps if place_of(step.source)]
        total = sum(step.amount for step in steps)
        if written and total > budget.capacity and not (resource == CPU and kubelet.reserved_cpus):
            cause = (
                f"it would withhold {readable_amount(resource, total)} of {resource} for "
                f"{' and '.join(step.what for step in steps)}, and the node has "
                f"{readable_amount(resource, budget.capacity)}"
            )
            assumed = hardware.mixed or (resource == DISK and not place_of(budget.start.source))
            source = max(written, key=lambda step: step.amount).source
            yield stop_finding(Problem(source, cause, "the real size may be larger" if assumed else ""))


def _add_openshift_size(group: Scalable, hardware: Hardware, findings: list[Finding]) -> None:
    """HyperShift's annotations give the size as advertised, so overhead and reservations come off it."""
    written_type = group.annotations.get(CAPACITY + "gpu-type", "").strip()
    device = written_type or next(iter(accelerators(plain(hardware.advertised))), NVIDIA_GPU)
    if stated := read_openshift_size(group.annotations, device, findings):
        machine = {resource: Budget(amount) for resource, amount in hardware.advertised.items()}
        findings += check_resources(stated, machine, {}, hardware)
        hardware.advertised |= stated


def _cloud(owner: Scalable) -> Cloud:
    reference = owner.template.infrastructure
    return cloud_for(reference.kind, reference.group) if reference else cloud_for("")


def _find_template(
    view: View, group: Scalable, reference: Reference | None, field: str, findings: list[Finding]
) -> Resource | None:
    if reference is None:
        return None
    namespace = group.id.namespace
    message = f"{reference} is not in namespace {namespace}; create it, or correct the reference"
    missing = error(Code.MISSING_TEMPLATE, message, Place(f"spec.template.spec.{field}.name"))
    return find_resource(view, namespace, reference, findings, missing)
