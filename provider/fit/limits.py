"""The autoscaler's limits on the whole cluster: --max-nodes-total, --cores-total and --memory-total."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

from provider.fit.reasons import Reason, ReasonCode
from provider.fit.workload_objects import WorkloadObjects
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.model.quantity import parse_amounts

_NODES = "nodes"


class ClusterLimits:
    """Counts each group of a Cluster at its target size, and each Node that is in no group."""

    def __init__(self, fleet: Fleet, objects: WorkloadObjects) -> None:
        self._flags = objects.flags
        ungrouped: Counter[str] = Counter()
        for node in objects.nodes:
            if not fleet.group_id_for_node(node.provider_id, node.name):
                ungrouped[_NODES] += 1
                with suppress(ValueError):
                    ungrouped.update(parse_amounts(node.capacity))
        self._totals: dict[tuple[str, str], Counter[str]] = defaultdict(ungrouped.copy)
        for group in fleet.groups.values():
            one_node = group.template.capacity | {_NODES: 1}
            self._totals[group.state.cluster_key].update({key: one_node[key] * group.target for key in one_node})

    def reached(self, group: NodeGroup) -> Iterator[Reason]:
        """The limits that one more node of the group would pass."""
        flags, totals, fix = self._flags, self._totals[group.state.cluster_key], "raise that flag of the autoscaler"
        if 0 < flags.max_nodes_total <= totals[_NODES]:
            message = f"the cluster has reached --max-nodes-total={flags.max_nodes_total}"
            yield Reason(ReasonCode.CLUSTER_LIMIT, message, f"its size is {totals[_NODES]}", fix)
        for flag, bounds, resource, unit in flags.resource_limits():
            total = totals[resource] + group.template.capacity.get(resource, 0)
            if total > bounds[1] * unit:
                message = f"another node would take the cluster past {flag}"
                yield Reason(ReasonCode.CLUSTER_LIMIT, message, f"the total would be {total / unit:.6g}", fix)
