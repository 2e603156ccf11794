"""The nodes that pods could move to, and which of them each of the scheduler's rules allows.

A set of hosts is an integer with one bit for each, so that a rule is applied to thousands of Nodes in one operation.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from operator import and_, or_

from provider.drain.workloads import PodIndex, Workloads
from provider.fit.pods import Pod
from provider.fit.selectors import Requirement, Terms, Toleration, admits, equal_to
from provider.fit.specs import AffinityTerm, HostPort, Spread
from provider.fit.workload_objects import NAMESPACES
from provider.model.labels import Taint

HostSet = int
Selection = tuple[frozenset[str] | None, tuple[Requirement, ...]]
"""The namespaces, or None for all of them, and what a pod's labels must meet."""
_NO_PODS: Selection = (frozenset(), ())


@dataclass(eq=False)
class Host:
    """A Node, or the node that a group would add."""

    labels: dict[str, str]
    taints: tuple[Taint, ...]
    """Only the taints that keep pods off."""
    free: dict[str, int]
    ports: list[HostPort] = field(default_factory=list)
    attach_limits: dict[str, int] = field(default_factory=dict)
    """By CSI driver: how many volumes it can have attached."""
    volumes: list[tuple[str, str]] = field(default_factory=list)
    """The driver and the name of each volume, once for each pod that uses it."""
    pods: dict[int, None] = field(default_factory=dict)
    """An ordered set of the positions of its pods."""


def members(hosts: HostSet) -> Iterator[int]:
    while hosts:
        lowest = hosts & -hosts
        yield lowest.bit_length() - 1
        hosts ^= lowest


def union(sets: Iterable[HostSet]) -> HostSet:
    return reduce(or_, sets, 0)


class HostIndex:
    """Answers what depends only on labels and taints, which no move changes."""

    def __init__(self, hosts: Sequence[Host]) -> None:
        self.hosts = hosts
        self.all: HostSet = (1 << len(hosts)) - 1
        self._by_taints: dict[tuple[Taint, ...], HostSet] = defaultdict(int)
        for position, host in enumerate(hosts):
            self._by_taints[host.taints] |= 1 << position
        self.domains = cache(self._domains)
        self.labelled = cache(self._labelled)
        self.matching = cache(self._matching)
        self.tolerated = cache(self._tolerated)

    def _domains(self, key: str) -> dict[str | None, HostSet]:
        """The hosts by their value of a label. None stands for those that lack it."""
        domains: dict[str | None, HostSet] = defaultdict(int)
        for position, host in enumerate(self.hosts):
            domains[host.labels.get(key)] |= 1 << position
        return dict(domains)

    def _labelled(self, key: str) -> HostSet:
        return self.all & ~self.domains(key).get(None, 0)

    def _matching(self, terms: Terms) -> HostSet:
        return union(reduce(and_, map(self._meeting, term), self.all) for term in terms)

    def _meeting(self, requirement: Requirement) -> HostSet:
        domains = self.domains(requirement.key)
        if requirement.operator == "In":
            return union(domains.get(value, 0) for value in requirement.values)
        return union(hosts for value, hosts in domains.items() if requirement.matches(value))

    def _tolerated(self, tolerations: tuple[Toleration, ...]) -> HostSet:
        return union(
            hosts
            for taints, hosts in self._by_taints.items()
            if all(any(each.tolerates(taint) for each in tolerations) for taint in taints)
        )


class _Tally:
    """Counts some pods in each domain of a topology key, on the eligible hosts only."""

    def __init__(self, index: HostIndex, key: str, eligible: HostSet) -> None:
        self._index, self._key = index, key
        self.eligible = eligible & index.labelled(key)
        self._counts: Counter[str] = Counter()
        self.by_count: dict[int, HostSet] = {0: self.eligible}
        """The eligible hosts, by the count of their domain."""

    @property
    def occupied(self) -> HostSet:
        return self.eligible & ~self.by_count.get(0, 0)

    def add(self, host: int, change: int) -> None:
        if not self.eligible >> host & 1:
            return
        value = self._index.hosts[host].labels[self._key]
        domain, old = self._index.domains(self._key)[value] & self.eligible, self._counts[value]
        self._counts[value] += change
        if rest := self.by_count.pop(old) & ~domain:
            self.by_count[old] = rest
        self.by_count[old + change] = self.by_count.get(old + change, 0) | domain


class Neighbours:
    """The rules that depend on where other pods are: pod affinity, anti-affinity and topology spread.

    A pod is given by its position in `pods`. The caller keeps `host_of` up to date.
    """

    def __init__(
        self, pods: Sequence[Pod], host_of: list[int | None], index: HostIndex, by_label: PodIndex, workloads: Workloads
    ) -> None:
        self._pods, self._host_of, self._index = pods, host_of, index
        self._namespaces = workloads.objects.all(NAMESPACES)
        self._selected = cache(lambda selection: frozenset(by_label.select(*selection)))
        self._tallies: dict[Hashable, _Tally] = {}
        self._counted_in: dict[int, list[_Tally]] = defaultdict(list)
        self._repelled_by: dict[int, list[_Tally]] = defaultdict(list)
        holders: dict[tuple[Selection, str], list[int]] = defaultdict(list)
        for position, pod in enumerate(pods):
            for term in pod.spec.anti_affinity_terms:
                holders[self._selection(pod, term), term.topology_key].append(position)
        for (selection, key), positions in holders.items():
            tally = self._new_tally(positions, key, index.all)
            for position in self._selected(selection):
                self._repelled_by[position].append(tally)

    def count(self, position: int, host: int, change: int) -> None:
        """Records that the pod has come to the host (1), or has left it (-1)."""
        for tally in self._counted_in.get(position, ()):
            tally.add(host, change)

    def filters(self, position: int, selected: HostSet, present: HostSet, source: int) -> Iterator[tuple[str, HostSet]]:
        """Yields each rule's name, and the hosts that it allows.

        `selected` are the hosts that the pod's node selector and affinity allow. `present` are the hosts that exist.
        They include `source`, the Node being drained: the autoscaler taints it, but still counts its domain.
        """
        pod, index = self._pods[position], self._index
        for tally in self._repelled_by.get(position, ()):
            yield "another pod's anti-affinity", ~tally.occupied
        for term in pod.spec.anti_affinity_terms:
            yield "its pod anti-affinity", ~self._tally((self._selection(pod, term),), term.topology_key).occupied
        if terms := pod.spec.affinity_terms:
            selections = tuple(self._selection(pod, term) for term in terms)  # one pod must match all the terms
            tallies = [self._tally(selections, term.topology_key) for term in terms]
            is_first = not any(each.occupied for each in tallies)
            matches_itself = all(position in self._selected(each) for each in selections)
            for tally in tallies:
                yield "its pod affinity", tally.eligible if is_first and matches_itself else tally.occupied
        spreads = [each for each in pod.spec.topology_spread_constraints if each.when_unsatisfiable == "DoNotSchedule"]
        labelled = index.all
        for spread in spreads:
            labelled &= index.labelled(spread.topology_key)
        for spread in spreads:
            eligible = labelled if spread.node_affinity_policy == "Ignore" else labelled & selected
            counted = present
            if spread.node_taints_policy == "Honor":
                eligible, counted = eligible & index.tolerated(pod.spec.tolerations), present & ~(1 << source)
            name = f"its topology spread over {spread.topology_key}"
            yield name, self._within_skew(position, spread, eligible, counted)

    def _within_skew(self, position: int, spread: Spread, eligible: HostSet, present: HostSet) -> HostSet:
        metadata, selection = self._pods[position].metadata, _NO_PODS
        if spread.label_selector:
            own = equal_to({key: metadata.labels[key] for key in spread.match_label_keys if key in metadata.labels})
            if requirements := (*spread.label_selector.requirements, *own):  # an empty selector counts no pod
                selection = (frozenset({metadata.namespace}), requirements)
        tally = self._tally((selection,), spread.topology_key, eligible, with_terminating=False)
        lowest = min((count for count, hosts in tally.by_count.items() if hosts & present), default=0)
        if spread.min_domains > 1:
            domains = self._index.domains(spread.topology_key).values()
            if sum(bool(hosts & eligible & present) for hosts in domains) < spread.min_domains:
                lowest = 0
        most = lowest + spread.max_skew - (position in self._selected(selection))
        return union(hosts for count, hosts in tally.by_count.items() if count <= most)

    def _selection(self, pod: Pod, term: AffinityTerm) -> Selection:
        if term.label_selector is None:
            return _NO_PODS
        requirements, namespaces = term.label_selector.requirements, set(term.namespaces)
        if term.namespace_selector is None:
            return frozenset(namespaces or {pod.metadata.namespace}), requirements
        if not (wanted := term.namespace_selector.requirements):
            return None, requirements
        namespaces |= {each.metadata.name for each in self._namespaces if admits((wanted,), each.metadata.labels)}
        return frozenset(namespaces), requirements

    def _tally(
        self, selections: tuple[Selection, ...], key: str, eligible: HostSet = -1, *, with_terminating: bool = True
    ) -> _Tally:
        """The tally of the pods that are in all the selections. It is made on first use, and then kept up to date."""
        identity = (selections, key, eligible, with_terminating)
        if identity not in self._tallies:
            selected = frozenset.intersection(*map(self._selected, selections))
            positions = (each for each in selected if with_terminating or not self._pods[each].ended)
            self._tallies[identity] = self._new_tally(positions, key, eligible)
        return self._tallies[identity]

    def _new_tally(self, positions: Iterable[int], key: str, eligible: HostSet) -> _Tally:
        tally = _Tally(self._index, key, eligible)
        for position in positions:
            self._counted_in[position].append(tally)
            if (host := self._host_of[position]) is not None:
                tally.add(host, 1)
        return tally
