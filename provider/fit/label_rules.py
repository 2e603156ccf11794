"""The rules that read a node's labels: selectors, affinity, spread, and where a volume is."""

from functools import lru_cache

from provider.capi.annotations import CAPACITY
from provider.fit.nodes import LABEL, NewNode, Part
from provider.fit.reasons import Reason, ReasonCode
from provider.fit.rules import FITS, LABEL_MISS, VOLUME_MISS, Rule
from provider.fit.selectors import NODE_NAME, Requirement, Terms, unmet
from provider.model.labels import DEPRECATED_TWIN, HOSTNAME, ZONE
from provider.model.words import listed


class NodeLabel(Rule, frozen=True):
    """One entry of a nodeSelector."""

    key: str
    value: str

    @property
    def reads(self) -> tuple[Part, ...]:
        return ((LABEL, self.key),)

    def distance(self, node: NewNode) -> float:
        passes = node.labels.get(self.key) == self.value or node.is_open(self.key)
        return FITS if passes else LABEL_MISS

    def reason(self, node: NewNode) -> Reason:
        message = f"nodeSelector needs {self.key}={self.value}, and {_what_it_has(self.key, node)}"
        return Reason(ReasonCode.NODE_SELECTOR, message)

    def fix(self, node: NewNode) -> str:
        return _fix(Requirement(self.key, "In", (self.value,)), node, "nodeSelector")


class Affinity(Rule, frozen=True):
    code: ReasonCode
    subject: str
    terms: Terms
    """There is at least one term."""

    @property
    def reads(self) -> tuple[Part, ...]:
        return tuple(sorted({(LABEL, each.key) for term in self.terms for each in term}))

    def distance(self, node: NewNode) -> float:
        return LABEL_MISS * len(self._unmet(node))

    def reason(self, node: NewNode) -> Reason:
        misses = "; ".join(f"needs {_in_words(each)}, and {_what_it_has(each.key, node)}" for each in self._unmet(node))
        others = f" (the nearest of {len(self.terms)} terms)" if len(self.terms) > 1 else ""
        return Reason(self.code, f"{self.subject} {misses}{others}")

    def fix(self, node: NewNode) -> str:
        return "; ".join(_fix(each, node, self.subject) for each in self._unmet(node))

    def _unmet(self, node: NewNode) -> list[Requirement]:
        terms = self.terms
        if node.open_labels:
            terms = tuple(tuple(each for each in term if not node.is_open(each.key)) for term in terms)
        return unmet(terms, node.labels)


class VolumePlace(Affinity, frozen=True):
    """Where a volume can be used. Its message reads "SUBJECT VERB ZONE", as in "volume data is in us-east-1a"."""

    verb: str = "is in"
    remedy: str = ""
    """The fix that changes the volume instead of the group."""

    def distance(self, node: NewNode) -> float:
        return VOLUME_MISS if self._unmet(node) else FITS

    def reason(self, node: NewNode) -> Reason:
        missed = self._unmet(node)[0]
        wanted, has = self._wanted(missed), node.labels.get(missed.key)
        if wanted and _is_zone(missed.key) and has:
            return Reason(self.code, f"{self.subject} {self.verb} {wanted}, and this group is in {has}")
        if wanted and missed.key == HOSTNAME:
            return Reason(self.code, f"{self.subject} is tied to Node {wanted}, and no new node can use it")
        return super().reason(node)

    def fix(self, node: NewNode) -> str:
        missed = self._unmet(node)[0]
        if missed.key == HOSTNAME:
            return "make room on that Node, or give the pod another volume"
        if missed.key in node.labels or missed.operator != "In":
            place = f"in {self._wanted(missed)}" if _is_zone(missed.key) and self._wanted(missed) else f"with {missed}"
            return f"add a group like this one {place}, or {self.remedy}"
        return _declare(missed)

    def _wanted(self, missed: Requirement) -> str:
        """The values of that key in all terms, since each zone often has a term of its own."""
        alike = (each for term in self.terms for each in term if each.key == missed.key and each.operator == "In")
        values = dict.fromkeys(value for each in alike for value in each.values)
        return listed(list(values), "or") if missed.operator == "In" else ""


def _is_zone(key: str) -> bool:
    return key.endswith("/zone")


@lru_cache(1024)
def _in_words(requirement: Requirement) -> str:
    return str(requirement).replace(NODE_NAME, "metadata.name", 1)


def _what_it_has(key: str, node: NewNode) -> str:
    if key in (HOSTNAME, NODE_NAME):
        return "a new node gets a new name"
    value = node.labels.get(key)
    return "this group has no such label" if value is None else f"this group has {value or 'it empty'}"


def _fix(missed: Requirement, node: NewNode, subject: str) -> str:
    drop = f"drop {missed.key.lstrip('.')} from the pod's {subject}"
    if missed.key in (HOSTNAME, NODE_NAME):
        return drop
    if missed.key not in node.labels:
        return f"{drop}, or {_declare(missed)}"
    if missed.operator == "DoesNotExist":
        return f"{drop}, or from the group's labels"
    return f"let the pod's {subject} accept {missed.key}={node.labels[missed.key]}, or add a group with {missed}"


def _declare(missed: Requirement) -> str:
    if missed.key in (ZONE, DEPRECATED_TWIN[ZONE]):
        return "tie the group to one zone: set its failureDomain, or run `capi-provider split`"
    label = f"{missed.key}={missed.values[0] if missed.operator == 'In' else 'VALUE'}"
    return f"give the group that label. If its nodes get it once they run, annotate it with {CAPACITY}labels: {label}"
