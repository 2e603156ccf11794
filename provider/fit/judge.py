"""Judges pods against all groups at once. Each rule is evaluated once for all groups that look the same to it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from operator import add
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from provider.fit.candidates import Candidate
from provider.fit.demands import Demands
from provider.fit.nodes import NewNode, Part
from provider.fit.reasons import Reason, ReasonCode
from provider.fit.rules import DOUBT, NEAR_MISS, Everywhere, Rule

T = TypeVar("T")

_KEPT_COLUMNS = 4096
# A group that fits but cannot grow ranks nearer than one that does not fit, unless its size is simply unknown.
_BLOCKED, _SIZELESS = 0.25, 1.125


class _Kinds(NamedTuple):
    """The groups, divided into kinds whose nodes are equal in all that a rule reads."""

    examples: list[NewNode]
    """One node of each kind."""
    of_group: list[int]
    """For each group, the index of its kind in `examples`."""

    def per_group(self, of_kind: Sequence[T]) -> list[T]:
        """Turns a list with one value for each kind into a list with one for each group."""
        return [of_kind[kind] for kind in self.of_group]


@dataclass(frozen=True, eq=False)
class Column:
    """One rule's distances: `of_kind` has one for each kind of node, and `distances` one for each group."""

    rule: Rule
    kinds: _Kinds
    of_kind: list[float]
    distances: list[float]

    def reasons(self, convert: Callable[[Reason], T]) -> list[tuple[T, ...]]:
        answers = zip(self.kinds.examples, self.of_kind, strict=True)
        of_kind = [(convert(self.rule.reason(node)),) if distance else () for node, distance in answers]
        return self.kinds.per_group(of_kind)

    def mismatches(self) -> list[int]:
        """A number for each group. Groups with the same mismatch get the same number, and those that pass get 0."""
        numbers = [number if distance >= NEAR_MISS else 0 for number, distance in enumerate(self.of_kind, 1)]
        return self.kinds.per_group(numbers)


@dataclass(frozen=True)
class Verdict:
    """The answers for one pod. A group is identified by its position in `groups`."""

    groups: Sequence[Candidate]
    columns: list[Column]
    """Only the rules that some group fails or leaves in doubt."""
    distances: list[float]
    ignored: tuple[Reason, ...]
    growth_penalties: list[float]
    """How far each group is from growing; 0 if it can."""

    def fits(self) -> list[bool]:
        return [distance < NEAR_MISS for distance in self.distances]

    def can_grow(self) -> list[bool]:
        return [not (penalty or self.ignored) for penalty in self.growth_penalties]

    def waking(self) -> list[int]:
        both = enumerate(zip(self.distances, self.growth_penalties, strict=True))
        return [] if self.ignored else [at for at, (distance, cost) in both if distance < NEAR_MISS and not cost]

    def is_certain(self, group: int) -> bool:
        """Whether nothing was left unjudged, for a group that fits."""
        return self.distances[group] < DOUBT and not self.groups[group].doubts

    def everywhere(self) -> list[Reason]:
        """What stops the pod whatever the group."""
        answers = (each.rule.answer for each in self.columns if isinstance(each.rule, Everywhere))
        return [*self.ignored, *(each for each in answers if each.code is not ReasonCode.NOT_JUDGED)]

    def reasons(self, group: int, *, with_fixes: bool = False) -> list[Reason]:
        """The mismatches, then what keeps the group from growing, then what was not judged."""
        node, own, doubts = self.groups[group].node, self.groups[group].own_reasons, self.groups[group].doubts
        answers = [(each.rule, each.rule.reason(node)) for each in self.columns if each.distances[group]]
        mismatches = [
            replace(reason, fix=rule.fix(node)) if with_fixes else reason
            for rule, reason in answers
            if reason.code is not ReasonCode.NOT_JUDGED
        ]
        return [*mismatches, *own, *(each for _, each in answers if each.code is ReasonCode.NOT_JUDGED), *doubts]

    def nearest_first(self) -> list[list[int]]:
        """All groups, nearest first. Groups that are stopped for the same reasons share an inner list."""
        total = list(map(add, self.distances, self.growth_penalties))
        mismatches = list(zip(*(each.mismatches() for each in self.columns), total, strict=True))
        alike: dict[Hashable, list[int]] = {}
        for at in sorted(range(len(total)), key=total.__getitem__):
            key = mismatches[at][:-1] if self.distances[at] >= NEAR_MISS else self.groups[at].blocks
            alike.setdefault(key, []).append(at)
        return list(alike.values())


def _growth_penalty(group: Candidate) -> float:
    if not group.blocks:
        return 0.0
    return _BLOCKED if group.node.has_size else _SIZELESS


class Judge:
    def __init__(self, groups: Sequence[Candidate]) -> None:
        self.groups = groups
        self._growth_penalties = [_growth_penalty(group) for group in groups]
        self._kinds = cache(self._sort_groups)
        self._column = lru_cache(_KEPT_COLUMNS)(self._evaluate)

    def verdict(self, demands: Demands) -> Verdict:
        columns = [column for column in map(self._column, demands.rules) if any(column.of_kind)]
        distances = [0.0] * len(self.groups)
        for column in columns:
            distances = list(map(add, distances, column.distances))
        return Verdict(self.groups, columns, distances, demands.ignored, self._growth_penalties)

    def _evaluate(self, rule: Rule) -> Column:
        kinds = self._kinds(rule.reads)
        of_kind = list(map(rule.distance, kinds.examples))
        return Column(rule, kinds, of_kind, kinds.per_group(of_kind))

    def _sort_groups(self, parts: tuple[Part, ...]) -> _Kinds:
        numbers: dict[Hashable, int] = {}
        kinds = _Kinds([], [])
        for group in self.groups:
            number = numbers.setdefault(tuple(map(group.node.view, parts)), len(numbers))
            if number == len(kinds.examples):
                kinds.examples.append(group.node)
            kinds.of_group.append(number)
        return kinds
