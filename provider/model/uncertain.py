"""The values of a predicted node that cannot be worked out for sure from files."""

from typing import NamedTuple

ANY_OTHER = "*"
"""In a set of keys, it means that the real node may also have keys that the prediction lacks."""


class Uncertain(NamedTuple):
    cause: str
    """What makes the values uncertain, in a few words such as `patch gpu`."""
    labels: frozenset[str]
    taints: frozenset[str]
    resources: frozenset[str]

    def __str__(self) -> str:
        listed = []
        for noun, keys in (("label", self.labels), ("taint", self.taints), ("resource", self.resources)):
            named = sorted(keys - {ANY_OTHER})
            if named:
                nouns = f"{noun}s" if len(named) > 1 else noun
                listed.append(f"the {nouns} {', '.join(named)}")
            if ANY_OTHER in keys:
                listed.append(f"any other {noun}" if named else f"any {noun}")
        return "; ".join(listed)
