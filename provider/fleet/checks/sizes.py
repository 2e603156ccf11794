"""Findings on what a template lacks or only assumes, each with the annotation that supplies it."""

from collections.abc import Iterator

from provider.capi.annotations import CAPACITY, OURS
from provider.clouds.sizes import unknown_types
from provider.fleet.checks.gpus import check_gpus
from provider.fleet.settings import ASSUMED_ARCH
from provider.fleet.state import GroupState
from provider.model.findings import Code, Finding, error, info, warning
from provider.model.labels import ARCH
from provider.model.places import Place
from provider.model.quantity import CPU, DISK, MEMORY, accelerators
from provider.predict.label_rules import is_synced
from provider.predict.template import Template

_ANNOTATIONS = Place("metadata.annotations")
_PLACEHOLDERS = {CPU: '"<vCPUs>"', MEMORY: "<GiB>Gi"}


def check_unknowns(state: GroupState, template: Template, *, from_files: bool) -> Iterator[Finding]:
    if not template.has_size:
        yield from unknown_types(state.blueprint.cloud.catalogue, state.blueprint.launch.hardware)
        yield _unknown_size(state, template, from_files)
    if template.labels[ARCH] == ASSUMED_ARCH and state.blueprint.revision:
        message = (
            "nothing tells the architecture, so amd64 is assumed until the group has a Node. "
            f"To state it, add {ARCH}=amd64 or {ARCH}=arm64 to {CAPACITY}labels"
        )
        yield info(Code.ARCH_ASSUMED, message, _ANNOTATIONS)
    own_disk, launch = state.blueprint.kubelet.own_disk, state.blueprint.launch
    if (setting := own_disk or launch.hardware.unknown_disk) and DISK not in template.resources:
        cause = f"the kubelet has a disk of its own ({setting})" if own_disk else setting
        message = (
            f"{cause}, whose size only a Node can tell. Until then no pod that requests {DISK} wakes the group; "
            f"to give it now, add {CAPACITY}ephemeral-disk"
        )
        yield info(Code.UNKNOWN_DISK, message, setting)
    for key in state.group.template.labels:
        if not launch.has_machines and is_synced(key) and key not in template.labels:
            message = (
                f"Cluster API copies the label {key} to a Node only from a Machine, and this pool is not known to "
                "have Machines, so it is left out. Set it with the pool's own labels, or the kubelet's"
            )
            yield info(Code.LABEL_NOT_SYNCED, message, Place(f"spec.template.metadata.labels[{key}]"))
    if not accelerators(template.allocatable):
        yield from check_gpus(state, template)


def _unknown_size(state: GroupState, template: Template, from_files: bool) -> Finding:
    cloud, pool_min = state.blueprint.cloud, state.blueprint.launch.min_size
    if from_files and cloud.reports_size and not cloud.size_gate:
        finding, why = info, "the files do not give the node's size; its provider should report it. If not,"
    elif state.bounds.min or (pool_min and pool_min.value):
        finding, why = info, "the node's size is not known until the group has a Node. To give it now,"
    elif from_files and cloud.size_gate:
        finding = warning
        why = (
            f"the files do not give the node's size, and its provider reports it only with {cloud.size_gate}, which is "
            f"off by default, so the group cannot wake from zero. If the gate is on, annotate the group with "
            f"{OURS}accept: {Code.UNKNOWN_SIZE}. If not, turn it on or"
        )
    else:
        if cloud.size_gate:
            cause = f"its provider reports it only with {cloud.size_gate}"
        elif cloud.reports_size:
            cause = "its provider has not reported it"
        else:
            cause = "its provider never reports one" if cloud.known else "its provider is not known to report one"
        finding = error
        why = f"the node's size is not known and {cause}, so the group cannot wake from zero. To fix it,"
    paste = "".join(
        f"\n  {CAPACITY}{resource}: {placeholder}"
        for resource, placeholder in _PLACEHOLDERS.items()
        if resource not in template.resources
    )
    return finding(Code.UNKNOWN_SIZE, f"{why} add these annotations, with the machine's figures:{paste}", _ANNOTATIONS)
