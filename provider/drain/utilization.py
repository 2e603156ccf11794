"""How full the autoscaler considers a node, and whether that keeps it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from provider.capi.annotations import Options
from provider.capi.autoscaler_flags import AutoscalerFlags
from provider.fit.candidates import candidates
from provider.fit.nodes import named
from provider.fit.workload_objects import WorkloadObjects
from provider.fleet.fleet import Fleet
from provider.model.findings import Code, Finding, info, warning
from provider.model.labels import GPU_LABEL
from provider.model.quantity import CPU, MEMORY, NVIDIA_GPU

_GPUS = (NVIDIA_GPU, "habana.ai/gaudi", "gpu.intel.com/xe", "amd.com/gpu", "microsoft.com/directx")


class Utilization(NamedTuple):
    share: float
    resource: str
    """The resource that `share` is of: the GPU, or else the fuller of cpu and memory."""
    threshold: float
    threshold_flag: str
    """Empty if the threshold is the group's own."""
    keeps_node: bool

    @property
    def percent(self) -> str:
        """It has decimals only where the whole number would read as the threshold."""
        reads_as_tie = self.share != self.threshold and abs(self.share - self.threshold) < 0.01
        return f"{self.share:.{2 if reads_as_tie else 0}%}"

    @property
    def threshold_percent(self) -> str:
        return f"{self.threshold * 100:.6g}%"


def gpu_resource(labels: Mapping[str, str], allocatable: Mapping[str, int]) -> str:
    """Empty unless the autoscaler takes the node for a GPU node. The label alone is enough for that."""
    return next((each for each in _GPUS if allocatable.get(each)), NVIDIA_GPU if GPU_LABEL in labels else "")


def ignores_daemon_sets(options: Options | None, flags: AutoscalerFlags) -> bool:
    """Up to 1.32 the protocol cannot carry the flag, so a group that has any option loses it."""
    return flags.ignore_daemonsets_utilization and not (options and flags.is_older_than(33))


def utilization(
    labels: Mapping[str, str],
    allocatable: Mapping[str, int],
    counted: Iterable[Mapping[str, int]],
    ignored: Iterable[Mapping[str, int]],
    options: Options | None,
    flags: AutoscalerFlags,
) -> Utilization:
    """`counted` and `ignored` are the requests of pods. What is ignored is taken off the allocatable as well."""
    counted, ignored, options = list(counted), list(ignored), options or Options()

    def share_of(resource: str) -> float:
        used = sum(each.get(resource, 0) for each in counted)
        room = allocatable.get(resource, 0) - sum(each.get(resource, 0) for each in ignored)
        if room:
            return used / room
        return math.inf if used else 0

    if gpu := gpu_resource(labels, allocatable):
        share, resource = share_of(gpu) if allocatable.get(gpu) else 0, gpu
        own, default = options.gpu_utilization_threshold, flags.scale_down_gpu_utilization_threshold
    else:
        share, resource = max((share_of(each), each) for each in (CPU, MEMORY))
        own, default = options.utilization_threshold, flags.scale_down_utilization_threshold
    threshold = default if own is None else own
    flag = f"--scale-down-{'gpu-' if gpu else ''}utilization-threshold" if own is None else ""
    keeps_node = share >= threshold if flags.is_older_than(32) else share > threshold
    return Utilization(share, resource, threshold, flag, keeps_node)


def daemon_set_findings(fleet: Fleet, objects: WorkloadObjects) -> Iterator[tuple[str, Finding]]:
    """Yields the id of each group whose nodes are above the threshold with nothing but DaemonSets on them."""
    groups = candidates(fleet, objects, {})
    # Files do not say which Cluster a DaemonSet is for.
    several_clusters = len({each.cluster for each in groups}) > 1
    for candidate in groups:
        group, node = fleet.groups[candidate.id], candidate.node
        options = group.state.overrides.options
        can_shrink = group.state.bounds.min < group.state.bounds.max
        if not (node.has_size and can_shrink) or ignores_daemon_sets(options, objects.flags):
            continue
        daemons = [each for each in node.real.daemons if each.kind == "DaemonSet"]
        requests = (each.requests for each in daemons)
        found = utilization(node.labels, node.real.allocatable, requests, (), options, objects.flags)
        if found.keeps_node and found.share:
            takers = named(each for each in daemons if each.requests[found.resource])
            message = (
                f"{found.percent} of a node's {found.resource} is requested by {takers} alone. That is above "
                f"the scale-down threshold of {found.threshold_percent}, so the group's nodes are never removed"
                f"{', if those run in this Cluster' if several_clusters else ''}. "
                "Give the autoscaler --ignore-daemonsets-utilization, or replace the Machines with a larger type"
            )
            yield group.id, (info if several_clusters else warning)(Code.DAEMONSETS_PIN_NODE, message)
