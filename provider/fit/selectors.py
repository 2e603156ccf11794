"""Label requirements, node selector terms and tolerations, matched as the scheduler matches them."""

import re
from collections.abc import Mapping
from typing import Literal

from provider.kube.objects import Fields
from provider.model.labels import Taint, check_label
from provider.model.words import listed

NODE_NAME = ".metadata.name"
"""The key under which a node's name is kept with its labels. It is not a valid label key, so none collides with it."""
_INTEGER = re.compile(r"[0-9]{1,19}")


class Requirement(Fields, frozen=True, cache_hash=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"] = "In"
    values: tuple[str, ...] = ()

    def matches(self, value: str | None) -> bool:
        """`value` is None if the label is absent. Gt and Lt match nothing unless both sides are whole numbers."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or not (self.values and _is_integer(self.values[0]) and _is_integer(value)):
            return False
        return int(value) > int(self.values[0]) if self.operator == "Gt" else int(value) < int(self.values[0])

    @property
    def fault(self) -> str:
        """Why the scheduler cannot parse it. Its whole term then matches nothing."""
        if self.operator in ("Gt", "Lt") and not (len(self.values) == 1 and _is_integer(self.values[0])):
            return f"{self.key} {self.operator} takes one whole number"
        if bool(self.values) == (self.operator in ("Exists", "DoesNotExist")):
            return f"{self.key} {self.operator} takes {'no' if self.values else 'some'} values"
        if self.key == NODE_NAME:
            return ""
        try:
            for value in self.values or ("",):
                check_label(self.key, value)
        except ValueError as failure:
            return str(failure)
        return ""

    def __str__(self) -> str:
        values = listed(self.values, "or")
        return {
            "In": f"{self.key}={values}",
            "NotIn": f"{self.key} other than {values}",
            "Exists": f"a label {self.key}",
            "DoesNotExist": f"no label {self.key}",
            "Gt": f"{self.key} above {values}",
            "Lt": f"{self.key} below {values}",
        }[self.operator]


Terms = tuple[tuple[Requirement, ...], ...]
"""A node must meet every requirement of some term. So no terms match no node, and an empty term matches all."""
ANYWHERE: Terms = ((),)


def _is_integer(text: str) -> bool:
    return bool(_INTEGER.fullmatch(text)) and int(text) < 2**63


def unmet(terms: Terms, labels: Mapping[str, str]) -> list[Requirement]:
    """The requirements that the labels fail, in the term where they fail fewest. `terms` must not be empty."""
    misses = ([each for each in term if not each.matches(labels.get(each.key))] for term in terms)
    return min(misses, key=len, default=[])


def admits(terms: Terms, labels: Mapping[str, str]) -> bool:
    return bool(terms) and not unmet(terms, labels)


def equal_to(labels: Mapping[str, str]) -> tuple[Requirement, ...]:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))


class LabelSelector(Fields, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        return (*equal_to(self.match_labels), *self.match_expressions)


class _Term(Fields, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        return (*self.match_expressions, *(Requirement(NODE_NAME, f.operator, f.values) for f in self.match_fields))


class NodeSelector(Fields, frozen=True):
    node_selector_terms: tuple[_Term, ...] = ()

    @property
    def terms(self) -> Terms:
        """The terms, without the empty and the invalid ones, which match no node."""
        written = (term.requirements for term in self.node_selector_terms)
        return tuple(term for term in written if term and not any(each.fault for each in term))

    @property
    def fault(self) -> str:
        """Why it has no `terms`."""
        faults = (each.fault for term in self.node_selector_terms for each in term.requirements)
        return next(filter(None, faults), "its terms are empty")


class Toleration(Fields, frozen=True):
    key: str = ""
    operator: Literal["", "Equal", "Exists", "Gt", "Lt"] = ""
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""

    def tolerates(self, taint: Taint) -> bool:
        """Gt and Lt are behind a feature gate that is off by default, and then match nothing."""
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)
