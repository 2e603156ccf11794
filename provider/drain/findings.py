"""What manifests alone tell about nodes that would never be removed."""

from collections.abc import Iterator, Sequence

from provider.capi.autoscaler_flags import AutoscalerFlags
from provider.drain.eviction import RELAX_BUDGET, SAFE_TO_EVICT, blocks_in_template, uncontrolled
from provider.drain.obstacles import Obstacle, ObstacleCode
from provider.drain.utilization import ignores_daemon_sets, utilization
from provider.drain.workloads import Budget, Workloads
from provider.fit.candidates import candidates
from provider.fit.nodes import named
from provider.fit.pods import Pod
from provider.fit.selectors import admits
from provider.fit.workload_objects import WorkloadObjects
from provider.fleet.fleet import Fleet
from provider.model.findings import Code, Finding, info, warning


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


def pins_node(pod: Pod, flags: AutoscalerFlags, budgets: Sequence[Budget] = ()) -> list[Obstacle]:
    """Why a pod or a pod template will keep the node that it runs on, for as long as it runs.

    It leaves out what only the cluster can tell: the health of a budget's pods, and the owner of an operator's pods.
    """
    is_exempt = pod.daemon_set or pod.is_static or flags.is_expendable(pod.spec.priority)
    safe = pod.annotations.get(SAFE_TO_EVICT)
    if is_exempt or safe == "on-completion":
        return []
    name = Workloads().name_of(pod)
    found: list[Obstacle] = []
    if safe != "true":
        if pod.kind == "Pod":
            found += uncontrolled(pod, name, flags)
        found += blocks_in_template(pod, name, flags)
    for budget in budgets:  # the API server honours them whatever the pod's annotation says
        selector = budget.spec.selector if budget.metadata.namespace == pod.metadata.namespace else None
        if selector and budget.never_allows(pod.replicas) and admits((selector.requirements,), pod.labels):
            message = f"budget {budget.id} never allows the eviction of a pod of {name}"
            found.append(Obstacle(ObstacleCode.BUDGET, message, RELAX_BUDGET, f"budget {budget.id}"))
    return found
