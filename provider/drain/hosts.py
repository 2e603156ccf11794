"""The nodes that pods could move to, and sets of them.

A set of hosts is an integer with one bit for each, so that a rule is applied to thousands of Nodes in one operation.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from operator import and_, or_

from provider.fit.selectors import Requirement, Terms, Toleration
from provider.fit.specs import HostPort
from provider.model.labels import Taint

HostSet = int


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
