"""Judges every Node of a cluster: whether the autoscaler would mark it as unneeded, and all that keeps it."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from provider.capi.annotations import bounds_keys
from provider.capi.autoscaler_flags import AutoscalerFlags
from provider.capi.nodes import Node
from provider.drain.eviction import is_long_terminating
from provider.drain.obstacles import Obstacle, ObstacleCode, not_judged
from provider.drain.simulation import Simulation, disabled, is_certain
from provider.drain.utilization import Utilization, gpu_resource, ignores_daemon_sets, utilization
from provider.drain.workloads import RESOURCE_SLICES, Workloads
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.fleet.rules import Hold
from provider.model.labels import CANDIDATE_TAINT, DELETION_TAINT
from provider.model.quantity import CPU, MEMORY, parse_amounts
from provider.model.words import duration, listed, seconds_since

_LONGEST_DRAIN = 3600
"""In seconds. The autoscaler's default limit is ten minutes, so a deletion taint that is older was left behind."""
_UNREADY_TAINTS = {f"node.kubernetes.io/{each}" for each in ("not-ready", "disk-pressure", "network-unavailable")}
_HOLDS = {
    Hold.PAUSED: ("is paused", "unpause the group or its Cluster"),
    Hold.ROLLING_OUT: ("is rolling out", "wait for the rollout to end"),
}


@dataclass
class NodeVerdict:
    node: Node
    group: NodeGroup | None
    obstacles: list[Obstacle]
    utilization: Utilization | None = None
    pods_to_move: int | None = None
    """How many of its pods would move. Set only if they all fit on other Nodes."""
    waits: list[Obstacle] = field(default_factory=list)
    """The pods that delay its removal once it is unneeded."""
    remarks: list[str] = field(default_factory=list)
    """What the autoscaler's status and taints tell."""
    move: str = ""
    """If its group asks for moves: how its move stands, or why it has none."""

    @property
    def removable(self) -> bool:
        return not self.obstacles

    @property
    def is_leaving(self) -> bool:
        return any(each.code is ObstacleCode.BEING_REMOVED for each in self.obstacles)

    @property
    def stays(self) -> bool:
        return is_certain(self.obstacles) and not self.is_leaving


def judge_nodes(
    workloads: Workloads, fleet: Fleet, flags: AutoscalerFlags, now: float, only: Collection[str] = ()
) -> list[NodeVerdict]:
    """Judges the Nodes in `only`, or else all, sorted by name. No verdict depends on which others are asked for."""
    judge = _Judge(Simulation(workloads, flags, now), fleet)
    return judge.verdicts(list(dict.fromkeys(only)) or sorted(workloads.nodes))


class _Judge:
    def __init__(self, simulation: Simulation, fleet: Fleet) -> None:
        self._simulation, self._fleet = simulation, fleet
        self._workloads, self._flags, self._now = simulation.workloads, simulation.flags, simulation.now
        self._status = self._workloads.objects.status
        self._with_devices = {each.spec.node_name for each in self._workloads.objects.all(RESOURCE_SLICES)}
        members = (member for group in fleet.groups.values() for member in group.state.members)
        self._leaving = {member.node.name for member in members if member.node and member.leaving}
        self._totals: Counter[str] = Counter()
        for node in self._workloads.nodes.values():
            if not self._being_removed(node):
                self._totals.update(parse_amounts(node.capacity))

    def verdicts(self, wanted: list[str]) -> list[NodeVerdict]:
        simulation = self._simulation
        found = {name: self._by_itself(node) for name, node in self._workloads.nodes.items()}
        may_have_group = bool(self._workloads.group_doubt)
        considered = [each for each in found.values() if (each.group or may_have_group) and not each.is_leaving]
        moving = {each.node.name: len(simulation.pods_to_move(each.node.name)) for each in considered}
        misfits = {name: simulation.misfits(name) for name in wanted if name in moving}

        # The autoscaler tries empty Nodes first, then those that it has marked. The rest of its order is arbitrary.
        candidates = [each.node for each in considered if each.group and not each.stays]
        candidates.sort(key=lambda n: (moving[n.name] > 0, not _has(n, CANDIDATE_TAINT), moving[n.name], n.name))
        staying = ~simulation.host_set([node.name for node in candidates])
        for node in candidates:
            in_turn = simulation.remove(node.name, preferred=staying)
            if not is_certain(in_turn):
                misfits[node.name] = in_turn
            elif not is_certain(misfits.get(node.name, [])):
                misfits[node.name] = [_others_first(in_turn)]

        for name, obstacles in misfits.items():
            found[name].obstacles = list(dict.fromkeys([*found[name].obstacles, *map(self._unless_unread, obstacles)]))
            found[name].pods_to_move = None if obstacles or simulation.unknown(name) else moving[name]
        unneeded = Counter(each.group.id for each in considered if each.group and each.removable)
        for name in wanted:
            if name in moving:
                found[name].remarks += self._remarks(found[name], unneeded)
        return [found[name] for name in wanted]

    def _unless_unread(self, obstacle: Obstacle) -> Obstacle:
        """The simulation puts no pod on a Node that it could not read, but the autoscaler might."""
        workloads = self._workloads
        unread = [*workloads.unread_nodes, *(name for name in workloads.unread_pods if name in workloads.nodes)]
        if obstacle.code is ObstacleCode.NO_PLACE and unread:
            return not_judged(f"the room on {listed(unread)}, which cannot be read. Otherwise {obstacle.message}")
        return obstacle

    def _by_itself(self, node: Node) -> NodeVerdict:
        """Applies the rules that do not depend on the room on other Nodes."""
        simulation, doubt = self._simulation, self._workloads.group_doubt
        group = self._fleet.groups.get(self._fleet.group_id_for_node(node.provider_id, node.name) or "")
        doubts = [not_judged(f"its group, since {doubt}")] if doubt else []
        if self._being_removed(node):
            how = "its Machine is being deleted" if node.name in self._leaving else "the autoscaler is draining it"
            return NodeVerdict(node, group, [Obstacle(ObstacleCode.BEING_REMOVED, how)])
        if group is None and not doubt:
            return NodeVerdict(node, None, [self._no_group(node)])
        verdict = NodeVerdict(node, group, list(_group_bounds(group)) if group else [])
        verdict.obstacles += (*disabled(node, self._flags), *self._cluster_state(node))
        if group:
            verdict.obstacles += self._readiness(node, group)
        if not simulation.unknown(node.name):
            verdict.obstacles += self._utilization(verdict)
        verdict.obstacles += (*simulation.blockers(node.name, with_waits=False), *doubts)
        verdict.waits = [wait for pod in simulation.pods_on(node.name) for wait in simulation.eviction(pod).waits]
        return verdict

    def _being_removed(self, node: Node) -> bool:
        is_draining = _has(node, DELETION_TAINT) and (self._age(node, DELETION_TAINT) or 0) < _LONGEST_DRAIN
        return node.name in self._leaving or is_draining

    def _age(self, node: Node, taint_key: str) -> float | None:
        """How many seconds ago the autoscaler set this taint, whose value is the time at which it did."""
        value = next((each.value for each in node.taints if each.key == taint_key), "")
        return max(0, self._now - int(value)) if value.isdecimal() and len(value) < 19 else None

    def _no_group(self, node: Node) -> Obstacle:
        message, owners = "it is in no node group", (node.owner_name, node.owner_name.rpartition("-")[0])
        left_out = [key for key in self._fleet.left_out if key.rpartition("/")[2] in owners]
        if len(left_out) == 1:
            message += f"; {left_out[0]} is left out: {self._fleet.left_out[left_out[0]].reason}"
        fix = "if it is a worker, annotate its group with a min and a max; `capi-provider groups` lists the groups"
        return Obstacle(ObstacleCode.NO_GROUP, message, fix)

    def _cluster_state(self, node: Node) -> Iterator[Obstacle]:
        if self._status and self._status.cluster.unhealthy:
            message = "the autoscaler removes nothing, as too many Nodes of the cluster are not ready"
            fix = "repair the Nodes that are not ready, or delete their Machines if their disks may be lost"
            yield Obstacle(ObstacleCode.UNHEALTHY, message, fix, "too many Nodes that are not ready")
        for flag, bounds, resource, unit in self._flags.resource_limits():
            if self._totals[resource] - parse_amounts(node.capacity).get(resource, 0) < bounds[0] * unit:
                message = f"without it the cluster would fall below the minimum of {flag}"
                yield Obstacle(ObstacleCode.CLUSTER_MINIMUM, message, "lower that minimum", f"the minimum of {flag}")

    def _why_unready(self, node: Node) -> str:
        """Empty if the autoscaler counts the Node as ready."""
        if not node.ready or any(taint.key in _UNREADY_TAINTS for taint in node.taints):
            return "it is not ready"
        if startup := [taint.key for taint in node.taints if self._flags.is_startup_taint(taint.key)]:
            return f"it has the startup taint {startup[0]}"
        allocatable = parse_amounts(node.allocatable)
        gpu = gpu_resource(node.labels, allocatable)
        return "it has a GPU label but no allocatable GPU" if gpu and not allocatable.get(gpu) else ""

    def _readiness(self, node: Node, group: NodeGroup) -> Iterator[Obstacle]:
        if not (why := self._why_unready(node)):
            return
        if not self._flags.scale_down_unready_enabled:
            flag = "--scale-down-unready-enabled=false"
            yield Obstacle(ObstacleCode.DISABLED, f"{why}, and the autoscaler runs with {flag}", "drop that flag", flag)
        if group.options and not self._flags.is_older_than(35):
            return  # the protocol cannot carry the start-up time, so it is zero for a group with options
        own_status = self._status and self._status.groups.get(group.id)
        if not (self._flags.is_older_than(36) or (own_status and own_status.scale_up.status == "InProgress")):
            return  # 1.36 spares a starting Node only while a scale-up of its own is under way in the group
        if (left := self._flags.max_node_startup_time - seconds_since(node.created, self._now)) > 0:
            message = f"{why}, so it counts as starting for up to {duration(left)} more"
            yield Obstacle(ObstacleCode.STARTING, message, cause="the time that a new Node gets to start")

    def _utilization(self, verdict: NodeVerdict) -> Iterator[Obstacle]:
        """Also sets `verdict.utilization`, if it can be worked out."""
        simulation, flags, node, group = self._simulation, self._flags, verdict.node, verdict.group
        options = group.options if group else None
        allocatable = parse_amounts(node.allocatable)
        if not gpu_resource(node.labels, allocatable):
            if node.name in self._with_devices:
                yield not_judged("its utilization, which the autoscaler takes from its DRA devices")
                return
            if not (allocatable.get(CPU) and allocatable.get(MEMORY)):
                message = "it reports no allocatable cpu or memory, so the autoscaler cannot tell how full it is"
                yield Obstacle(ObstacleCode.NO_SIZE, message, "repair its kubelet", "a kubelet that reports no size")
                return
        counted, ignored, daemons = [], [], []
        for position in simulation.pods_on(node.name):
            pod, requests = simulation.pods[position], simulation.needs[position].requests
            if (pod.daemon_set and ignores_daemon_sets(options, flags)) or (
                pod.is_static and flags.ignore_mirror_pods_utilization
            ):
                ignored.append(requests)
            elif not is_long_terminating(pod, self._now):
                counted.append(requests)
                if pod.daemon_set:
                    daemons.append(requests)
        found = verdict.utilization = utilization(node.labels, allocatable, counted, ignored, options, flags)
        if not found.keeps_node:
            return
        setting = found.threshold_flag or "the group's autoscaling-options annotation for it"
        relation = "above" if found.share > found.threshold else "not below"
        message = f"it is {found.percent} full of {found.resource} requests"
        message += f", {relation} the threshold of {found.threshold_percent}"
        alone = utilization(node.labels, allocatable, daemons, ignored, options, flags)
        if daemons and alone.keeps_node:
            message += f"; its DaemonSets alone request {alone.percent}"
            fix = "give the autoscaler --ignore-daemonsets-utilization, or use larger machines"
            cause = f"the DaemonSets' requests{f' in {_name(group)}' if group else ''}"
            yield Obstacle(ObstacleCode.DAEMON_SETS, message, fix, cause)
        else:
            yield Obstacle(ObstacleCode.UTILIZATION, message, f"lower its pods' requests, or raise {setting}")

    def _remarks(self, verdict: NodeVerdict, unneeded: Counter[str]) -> Iterator[str]:
        node, group, flags = verdict.node, verdict.group, self._flags
        is_marked, elapsed = _has(node, CANDIDATE_TAINT), self._age(node, CANDIDATE_TAINT)
        if since_drain := self._age(node, DELETION_TAINT):
            yield (
                f"the autoscaler began to drain it {duration(since_drain)} ago. Unless that drain still runs, the "
                f"taint {DELETION_TAINT} was left behind, and keeps pods off it; a restart of the autoscaler clears it"
            )
        if verdict.stays and is_marked:
            yield "the autoscaler has marked it as unneeded, though: it may have other flags, or this has just changed"
        if verdict.stays or group is None:
            return
        unready, options = self._why_unready(node), group.options
        own = options and (options.unready_time if unready else options.unneeded_time)
        default = flags.scale_down_unready_time if unready else flags.scale_down_unneeded_time
        needed = own / 1e9 if isinstance(own, int) else default
        wait = f"{duration(needed)}, since {unready}" if unready else duration(needed)
        if elapsed is None:
            yield f"it must stay unneeded for {wait}"
            if not is_marked and flags.max_bulk_soft_taint_count:
                recheck = duration(flags.unremovable_node_recheck_timeout)
                yield f"the autoscaler has not marked it yet; it looks again at a Node that it kept after {recheck}"
        elif elapsed < needed:
            yield f"the autoscaler marked it as unneeded {duration(elapsed)} ago, and waits for {wait}"
        else:
            yield (
                f"the autoscaler marked it as unneeded {duration(elapsed)} ago, so it is due: a cool-down or the "
                "drain of another Node may hold it up"
            )
        if scale_up := self._status and self._status.cluster.scale_up:
            since = seconds_since(str(scale_up.last_transition_time), self._now)
            cool_down = f"no Node goes for {duration(flags.scale_down_delay_after_add)} after"
            if scale_up.status == "InProgress":
                yield f"a scale-up is in progress, and {cool_down} one starts"
            elif 0 < since < flags.scale_down_delay_after_add:
                yield f"a scale-up ended, or the autoscaler started, {duration(since)} ago, and {cool_down} either"
        if (spare := group.target - group.min_size) < unneeded[group.id]:
            yield f"its group's min of {group.min_size} lets only {spare} of its {unneeded[group.id]} unneeded Nodes go"


def _has(node: Node, taint_key: str) -> bool:
    return any(each.key == taint_key for each in node.taints)


def _name(group: NodeGroup) -> str:
    return f"group {group.state.group.id.namespace}/{group.state.group.id.name}"


def _group_bounds(group: NodeGroup) -> Iterator[Obstacle]:
    state, see_check = group.state, "run `capi-provider check`"
    if group.target > group.min_size:
        return
    if state.hold:
        what, fix = _HOLDS.get(state.hold, (f"may not shrink ({state.hold})", see_check))
        yield Obstacle(ObstacleCode.HELD, f"its group {what}", fix, f"{_name(group)}, which {what}")
    if group.target <= state.bounds.min and not group.vacated:
        fix = f"lower the group's annotation {bounds_keys(state.group.api_group)[0]}"
        message = f"its group is at its min of {state.bounds.min}"
        yield Obstacle(ObstacleCode.AT_MIN, message, fix, f"the min of {_name(group)}")
    elif group.moving and not state.hold:
        message = f"its group's min is raised to {group.min_size} while it takes over another Node"
        yield Obstacle(ObstacleCode.AT_MIN, message, "wait for that move to end", f"a move to {_name(group)}")
    elif not state.hold:
        message = f"its group's min is raised to {group.min_size}"
        yield Obstacle(ObstacleCode.AT_MIN, message, f"{see_check} for the cause", f"the min of {_name(group)}")


def _others_first(in_turn: list[Obstacle]) -> Obstacle:
    """For a Node that could go alone, but not together with the unneeded Nodes that were tried before it."""
    for obstacle in in_turn:
        if obstacle.code is ObstacleCode.OTHERS_FIRST:
            return obstacle
    message = (
        "its pods fit elsewhere only while other unneeded Nodes stay. The autoscaler picks which of them go, "
        "and may pick this one"
    )
    return Obstacle(ObstacleCode.OTHERS_FIRST, message, cause="a lack of room once the unneeded nodes have gone")
