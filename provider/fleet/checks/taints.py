"""Findings on taints that a group lacks, and on those that its Nodes have only while they start."""

import re
from collections.abc import Iterator

from provider.capi.annotations import CAPACITY
from provider.fleet.state import GroupState
from provider.model.findings import Code, Finding, info
from provider.model.labels import Taint
from provider.model.places import Place
from provider.model.quantity import accelerators
from provider.predict.template import Template

# The autoscaler already knows Kubernetes' own taints, and those with its prefixes.
_NOT_READY = re.compile(r"(?!node\.kubernetes\.io/|[a-z]+-taint\.cluster-autoscaler\.kubernetes\.io/).*[-/]not-ready")
_REPELLING = ("NoSchedule", "NoExecute")


def check_gpu_taint(template: Template) -> Iterator[Finding]:
    """For a group whose Cluster also has groups without GPUs, where other pods could run instead."""
    devices = accelerators(template.allocatable)
    if devices and not any(taint.effect in _REPELLING for taint, _ in template.taints):
        resource = min(devices)
        message = (
            f"its nodes have {resource} and no taint, so any pod can start such a node, or keep it from being "
            f"removed. Taint them with {resource}:NoSchedule, after giving that toleration to the pods that need "
            f"them and to the device plugin; a new bootstrap template replaces the Machines. "
            f"If they have a taint already, add it to {CAPACITY}taints"
        )
        yield info(Code.GPU_NOT_TAINTED, message, Place("spec.template.spec.bootstrap"))


def check_startup_taints(state: GroupState) -> Iterator[Finding]:
    blueprint, at = state.blueprint, Place("spec.template.spec.taints")
    written: list[tuple[Taint, Place | str]] = [*blueprint.kubelet.taints, *blueprint.launch.taints]
    written += ((taint, at) for taint in state.group.template.taints)
    for key, source in {taint.key: source for taint, source in written if _is_not_ready(taint)}.items():
        message = (
            f"{key} is taken to be a taint that goes once a Node has started, so the template leaves it out. Give the "
            f"autoscaler --startup-taint={key}, or it takes a starting Node to be of no use, and adds more"
        )
        yield info(Code.STARTUP_TAINT, message, source)
    for taint, source in state.overrides.taints:
        if _is_not_ready(taint):
            message = (
                f"{taint.key} looks like a taint that goes once a Node has started, but the annotation puts it on the "
                f"template, so only a pod that tolerates it wakes the group. Remove it there, and give the autoscaler "
                f"--startup-taint={taint.key}"
            )
            yield info(Code.STARTUP_TAINT, message, source)


def _is_not_ready(taint: Taint) -> bool:
    return taint.effect in _REPELLING and bool(_NOT_READY.fullmatch(taint.key))
