"""Drains Nodes in memory, as the autoscaler does before it marks one as unneeded."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import NamedTuple

from provider.capi.autoscaler_flags import AutoscalerFlags
from provider.capi.nodes import SCALE_DOWN_DISABLED, Node
from provider.drain.eviction import Eviction, eviction_of
from provider.drain.hosts import Host, HostIndex, HostSet, Neighbours, members, union
from provider.drain.obstacles import Obstacle, ObstacleCode, not_judged
from provider.drain.workloads import BUDGETS, CSI_NODES, Budget, PodIndex, Workloads
from provider.fit.candidates import candidates
from provider.fit.label_rules import Affinity
from provider.fit.nodes import NewNode
from provider.fit.pods import DAEMON_SETS, PODS, Pod, pod_id
from provider.fit.reasons import ReasonCode
from provider.fit.rules import Everywhere
from provider.fit.selectors import NODE_NAME, equal_to
from provider.fit.specs import HostPort
from provider.fit.volumes import ATTACH_LIMIT, bound_volumes, volume_rules
from provider.fit.workload_objects import NAMESPACES
from provider.fleet.fleet import Fleet
from provider.model.quantity import CPU, MEMORY, parse_amounts
from provider.model.words import counted

_MOST_EXAMINED = 50
"""Up to this many full hosts, a message says what each lacks. More would take too long in a large cluster."""
_MAKE_ROOM = "make room for it on another Node, or relax the rule that excludes those Nodes"


class Needs(NamedTuple):
    """What a pod takes of its host."""

    requests: dict[str, int]
    ports: tuple[HostPort, ...]
    volumes: tuple[tuple[str, str], ...]


class Simulation:
    """Only `remove` changes the state. Where a method returns no obstacle, the Node can surely be drained.

    A pod is given by its position in `pods`. `fleet` is needed only for `misfits_on_new`.
    """

    def __init__(self, workloads: Workloads, flags: AutoscalerFlags, now: float, fleet: Fleet | None = None) -> None:
        self.workloads, self.flags, self.now = workloads, flags, now
        nodes = workloads.nodes
        self._position = {name: position for position, name in enumerate(nodes)}
        groups = candidates(fleet, replace(workloads.objects, flags=flags), {}) if fleet else []
        self._new_nodes = {each.id: each.node for each in groups}
        self._new_position = {group: position for position, group in enumerate(self._new_nodes, len(nodes))}
        self._hosts = [*map(_host_of_node, nodes.values()), *map(_host_of_new_node, self._new_nodes.values())]
        for each in workloads.objects.all(CSI_NODES):
            if each.metadata.name in nodes:
                limits = {d.name: d.allocatable.count for d in each.spec.drivers if d.allocatable.count is not None}
                self._hosts[self._position[each.metadata.name]].attach_limits = limits
        self._index = HostIndex(self._hosts)
        self._present: HostSet = (1 << len(nodes)) - 1
        self._closed = self.host_set([*(name for name in nodes if nodes[name].unschedulable), *workloads.unread_pods])
        self._too_full: dict[tuple[tuple[str, int], ...], HostSet] = defaultdict(int)
        """By a pod's requests: the hosts that are known to lack room for it. It only saves time."""

        self.pods = [
            pod for pod in workloads.pods if _node_of(pod) in nodes and not flags.is_expendable(pod.spec.priority)
        ]
        self.needs = [self._needs(pod) for pod in self.pods]
        self._host_of: list[int | None] = [None] * len(self.pods)
        by_label = PodIndex(self.pods)
        self._neighbours = Neighbours(self.pods, self._host_of, self._index, by_label, workloads)
        for position, pod in enumerate(self.pods):
            self._move(position, self._position[_node_of(pod)])
        self._budgets: dict[int, list[Budget]] = defaultdict(list)
        for budget in workloads.objects.all(BUDGETS):
            if budget.spec.selector:
                for position in by_label.select([budget.metadata.namespace], budget.spec.selector.requirements):
                    self._budgets[position].append(budget)
        self._disrupted: Counter[str] = Counter()
        self.eviction = cache(self._eviction)

    def pods_on(self, node: str) -> list[int]:
        return list(self._hosts[self._position[node]].pods)

    def pods_to_move(self, node: str) -> list[Pod]:
        return [self.pods[each] for each in self.pods_on(node) if self.eviction(each).moves]

    def host_set(self, nodes: Collection[str]) -> HostSet:
        return union(1 << self._position[name] for name in nodes if name in self._position)

    def blockers(self, node: str, *, with_waits: bool = True) -> list[Obstacle]:
        """What forbids the drain, wherever the pods would go. `with_waits` adds what only delays or stalls it."""
        if unknown := self.unknown(node):
            return unknown
        found = list(disabled(self.workloads.nodes[node], self.flags))
        for eviction in map(self.eviction, self.pods_on(node)):
            found += eviction.blocks + eviction.waits if with_waits else eviction.blocks
        return list(dict.fromkeys(found))

    def misfits(self, node: str, without: Collection[str] = ()) -> list[Obstacle]:
        """The Node's pods that fit on no other Node. The Nodes in `without` take no pods."""
        return self.unknown(node) or self._drain(node, [self._present & ~self.host_set(without)])

    def misfits_on_new(
        self, node: str, group_id: str, *, others: bool = False, without: Collection[str] = ()
    ) -> list[Obstacle]:
        """The Node's pods that do not fit on one new node of the group or, with `others`, on the other Nodes."""
        new_node, new = self._new_nodes[group_id], 1 << self._new_position[group_id]
        if not new_node.has_size:
            return [not_judged(f"whether the pods fit a new node of {group_id}, whose size is not known")]
        if DAEMON_SETS.name in self.workloads.problems:
            return [not_judged("the room on a new node, since DaemonSet objects cannot be listed")]
        destinations = [self._present & ~self.host_set(without) if others else 0, new]
        return self.unknown(node) or self._drain(node, destinations, added=new)

    def remove(self, node: str, preferred: HostSet) -> list[Obstacle]:
        """Takes the Node out, unless something prevents it. Its pods then use up room and disruption budget.

        They go to the `preferred` hosts if they can.
        """
        moving = [each for each in self.pods_on(node) if self.eviction(each).moves]
        asked = (budget for each in moving if self.eviction(each).needs_budget for budget in self._budgets[each])
        if spent := [each.id for each in asked if each.status and self._disrupted[each.id] >= each.allowed]:
            message = f"budget {spent[0]} allows no more disruptions until other unneeded Nodes have gone"
            cause = f"budget {spent[0]}, until other nodes have gone"
            return [Obstacle(ObstacleCode.OTHERS_FIRST, message, cause=cause)]
        found = self._drain(node, [self._present & preferred, self._present & ~preferred], commit=True)
        if not is_certain(found):
            self._disrupted.update(budget.id for each in moving for budget in self._budgets[each])
        return found

    def unknown(self, node: str) -> list[Obstacle]:
        """Why nothing can be said of the pods on a Node. It is empty if they were all read."""
        if node not in self._position:
            return [not_judged(f"Node {node}, which was not among the Nodes that could be listed")]
        if PODS.name in self.workloads.problems:
            return [not_judged("its utilization and its pods, since not all Pod objects can be read")]
        return [not_judged(self.workloads.unread_pods[node])] if node in self.workloads.unread_pods else []

    def _eviction(self, position: int) -> Eviction:
        return eviction_of(self.pods[position], self._budgets.get(position, ()), self.workloads, self.flags, self.now)

    def _needs(self, pod: Pod) -> Needs:
        volumes = ((each.spec.csi.driver, each.metadata.name) for each in bound_volumes(pod, self.workloads.objects))
        return Needs(dict(pod.spec.requests()), pod.spec.host_ports(), tuple(volumes))

    def _move(self, position: int, destination: int | None) -> None:
        needs = self.needs[position]
        for at, change in ((self._host_of[position], -1), (destination, 1)):
            if at is None:
                continue
            host = self._hosts[at]
            for resource, amount in needs.requests.items():
                host.free[resource] = host.free.get(resource, 0) - change * amount
            if change > 0:
                host.pods[position] = None
                host.ports += needs.ports
                host.volumes += needs.volumes
            else:
                del host.pods[position]
                for port in needs.ports:
                    host.ports.remove(port)
                for volume in needs.volumes:
                    host.volumes.remove(volume)
            self._neighbours.count(position, at, change)
        self._host_of[position] = destination

    def _drain(
        self, node: str, destinations: list[HostSet], *, added: HostSet = 0, commit: bool = False
    ) -> list[Obstacle]:
        """Places the largest pods first. Each goes to the first set of `destinations` that has room for it.

        `added` is a new node, if one is tried. The pods are put back, unless `commit` is set and the drain succeeds.
        """
        source, residents = self._position[node], self.pods_on(node)
        destinations = [each & ~self._closed & ~(1 << source) for each in destinations]
        moving = [each for each in residents if self.eviction(each).moves]
        moving.sort(key=lambda each: [-self.needs[each].requests.get(resource, 0) for resource in (CPU, MEMORY)])
        for position in residents:
            self._move(position, None)
        found: list[Obstacle] = []
        filled: HostSet = 0
        for position in moving:
            filters = list(self._filters(position, source, self._present | added, found))
            allowed = self._index.all
            for _, hosts in filters:
                allowed &= hosts
            rooms = (self._first_with_room(position, allowed & each, source, filled) for each in destinations)
            if (host := next((each for each in rooms if each is not None), None)) is None:
                found.append(self._no_place(position, filters, union(destinations), filled, is_new=bool(added)))
            else:
                self._move(position, host)
                filled |= 1 << host
        if commit and not is_certain(found):
            self._present &= ~(1 << source)
        else:
            for position in residents:
                self._move(position, source)
        return list(dict.fromkeys(found))

    def _filters(
        self, position: int, source: int, present: HostSet, doubts: list[Obstacle]
    ) -> Iterator[tuple[str, HostSet]]:
        """Yields each rule's name, and the hosts that it allows. What cannot be judged is appended to `doubts`."""
        pod, index, problems = self.pods[position], self._index, self.workloads.problems
        spec = pod.spec
        selected = index.matching((equal_to(spec.node_selector),))
        yield "its nodeSelector", selected
        if affinity := spec.affinity.node_affinity.required:
            selected &= index.matching(affinity.terms)
            yield "its node affinity", selected
        yield "a taint that it does not tolerate", index.tolerated(spec.tolerations)
        for rule in volume_rules(pod, self.workloads.objects):
            if isinstance(rule, Affinity):
                yield f"the location of {rule.subject}", index.matching(rule.terms)
            elif isinstance(rule, Everywhere) and rule.answer.code is not ReasonCode.NOT_JUDGED:
                yield f"a volume ({rule.answer.message})", 0
            elif isinstance(rule, Everywhere) and (rule != ATTACH_LIMIT or CSI_NODES.name in problems):
                doubts.append(not_judged(f"for pod {pod_id(pod)}, {rule.answer.message}"))
        yield from self._neighbours.filters(position, selected, present, source)
        if spec.resource_claims:
            doubts.append(not_judged(f"whether another Node has the DRA devices that pod {pod_id(pod)} claims"))
        if NAMESPACES.name in problems:
            doubts.append(not_judged("pod affinity with a namespaceSelector, since Namespace objects cannot be listed"))

    def _first_with_room(self, position: int, hosts: HostSet, start: int, filled: HostSet) -> int | None:
        """Searches from `start` and wraps around, so that the drains of different Nodes fill different hosts.

        `filled` are the hosts that took a pod in this drain. The drain may be undone, so they are not noted as full.
        """
        needs = self.needs[position]
        key = tuple(needs.requests.items())
        hosts &= ~self._too_full[key]
        later = hosts >> start << start  # the hosts from `start` on
        for at in chain(members(later), members(hosts ^ later)):
            host = self._hosts[at]
            if _lacking(host, needs):
                self._too_full[key] |= (1 << at) & ~filled
            elif not _clash(host, needs):
                return at
        return None

    def _no_place(
        self, position: int, filters: list[tuple[str, HostSet]], hosts: HostSet, filled: HostSet, *, is_new: bool
    ) -> Obstacle:
        """Counts each host under the first rule that excludes it, as the scheduler's own message does."""
        pod, needs = self.pods[position], self.needs[position]
        excluded: Counter[str] = Counter()
        for name, allowed in filters:
            excluded[name] += (hosts & ~allowed).bit_count()
            hosts &= allowed
        if hosts.bit_count() > _MOST_EXAMINED:
            excluded["a lack of room"] += hosts.bit_count()
        else:
            for at in members(hosts):
                name = _clash(self._hosts[at], needs) or f"too little free {_lacking(self._hosts[at], needs)}"
                excluded[f"{name} (after other pods of this Node)" if filled >> at & 1 else name] += 1
        parts = [f"{name} rules out {counted(count, 'node')}" for name, count in excluded.items() if count]
        where = "does not fit" if is_new else "fits on no other Node"
        message = f"pod {pod_id(pod)} {where}: {'; '.join(parts) or 'there is none that takes pods'}"
        cause = f"{self.workloads.name_of(pod)}, which fits nowhere else"
        return Obstacle(ObstacleCode.NO_PLACE, message, _MAKE_ROOM, cause)


def is_certain(obstacles: list[Obstacle]) -> bool:
    """Whether one of them surely keeps the Node."""
    return any(each.code is not ObstacleCode.NOT_JUDGED for each in obstacles)


def disabled(node: Node, flags: AutoscalerFlags) -> Iterator[Obstacle]:
    if not flags.scale_down_enabled:
        flag = "--scale-down-enabled=false"
        yield Obstacle(ObstacleCode.DISABLED, f"the autoscaler runs with {flag}", "drop that flag", flag)
    if node.scale_down_disabled:
        message = f'it has the annotation {SCALE_DOWN_DISABLED}: "true"'
        fix = f"kubectl annotate node {node.name} {SCALE_DOWN_DISABLED}-"
        yield Obstacle(ObstacleCode.DISABLED, message, fix, "the annotation scale-down-disabled")


def _node_of(pod: Pod) -> str:
    """The autoscaler counts a pod that is preempting others on the Node that it is nominated for."""
    return pod.spec.node_name or ("" if pod.ended else pod.status.nominated_node_name)


def _host_of_node(node: Node) -> Host:
    taints = tuple(each for each in node.taints if each.effect in ("NoSchedule", "NoExecute"))
    return Host(node.labels | {NODE_NAME: node.name}, taints, parse_amounts(node.allocatable))


def _host_of_new_node(node: NewNode) -> Host:
    free = {resource: room.left for resource, room in node.real.rooms.items()}
    return Host(node.labels, tuple(taint for taint, _ in node.taints), free, [port for port, _ in node.real.ports])


def _lacking(host: Host, needs: Needs) -> str:
    """The first resource of which the host has too little."""
    for resource, amount in needs.requests.items():
        if amount > host.free.get(resource, 0):
            return resource
    return ""


def _clash(host: Host, needs: Needs) -> str:
    for port in needs.ports:
        if any(map(port.collides, host.ports)):
            return f"host port {port}"
    for driver, _ in needs.volumes:
        attached = {each for each in (*host.volumes, *needs.volumes) if each[0] == driver}
        if len(attached) > host.attach_limits.get(driver, len(attached)):
            return f"the limit on attached volumes of {driver}"
    return ""
