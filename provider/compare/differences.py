"""The differences between two sets of outlines, losses first."""

from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple, TypeVar

from provider.capi.annotations import Bounds, SharedMax
from provider.compare.cost import Monthly
from provider.model.labels import HOSTNAME, INSTANCE_TYPE, ZONE, Taint
from provider.model.machine import plain
from provider.predict.template import Template

T = TypeVar("T")
Value = str | int | None


class Outline(NamedTuple):
    """The values of a group that `diff` compares."""

    id: str
    bounds: Bounds
    labels: Mapping[str, str] = {}
    taints: tuple[Taint, ...] = ()
    allocatable: Mapping[str, int] = {}
    shared_max: SharedMax | None = None
    spot: bool = False
    monthly: Monthly | None = None
    """None where costs are not compared."""

    @property
    def summary(self) -> str:
        named = filter(None, map(self.labels.get, (INSTANCE_TYPE, ZONE)))
        return ", ".join([*named, f"min {self.bounds.min}", f"max {self.bounds.max}"])


def outline_of(group_id: str, bounds: Bounds, template: Template) -> Outline:
    labels = {key: value for key, value in plain(template.labels).items() if key != HOSTNAME}
    return Outline(group_id, bounds, labels, tuple(taint.value for taint in template.taints), template.allocatable)


class Part(StrEnum):
    GROUP = "group"
    BOUNDS = "bounds"
    LABEL = "label"
    TAINT = "taint"
    RESOURCE = "resource"
    MACHINES = "machines"
    TEMPLATE = "template"
    """An edit of a template in place, which replaces no Machine."""
    COST = "cost"


_ORDER = {Part.GROUP: 0, Part.COST: 2}


class Effect(StrEnum):
    """What a change does to the Machines. `diff` reports them in this order, before all else."""

    REMOVED = "removed"
    REPLACED = "replaced"
    VACATED = "vacated"
    REPLACED_ON_DELETE = "replaced-on-delete"
    PROVIDER_DECIDES = "provider-decides"
    UNKNOWN = "unknown"
    REJECTED = "rejected"
    NEW_MACHINES_ONLY = "new-machines-only"
    SPOT_ADDED = "spot-added"


class Difference(NamedTuple):
    group: str
    part: Part
    key: str | None
    before: Value
    after: Value
    loss: bool
    """The group may no longer be able to have some pod or node that it could have before."""
    effect: Effect | None = None


class TotalCost(str):
    """The note on what all groups cost before and after. It is printed with the result, not beside it."""


class Comparison(NamedTuple):
    differences: list[Difference]
    notes: list[str]
    """What the differences cannot show, or cannot be trusted for."""


def differences(before: Mapping[str, Outline], after: Mapping[str, Outline]) -> list[Difference]:
    """Outlines with the same key are one group's, even if their ids differ."""
    found = [each for _, old, new in _changed(before, after) for each in _of_group(old, new)]
    return sorted(found, key=lambda each: (not each.loss, _ORDER.get(each.part, 1), each.group))


def money(amount: float | None) -> str:
    return "unknown" if amount is None else f"{amount:.2f}"


def _of_group(old: Outline | None, new: Outline | None) -> Iterator[Difference]:
    sides = [each for each in (old, new) if each]
    if all(each.monthly for each in sides):
        for key in ("min", "max"):
            cost_before, cost_after = (each and money(getattr(each.monthly, key)) for each in (old, new))
            if cost_before != cost_after and {cost_before, cost_after} != {None, money(0)}:
                yield Difference(sides[-1].id, Part.COST, key, cost_before, cost_after, False)
    if not (old and new):  # the group is added or removed
        effect = Effect.SPOT_ADDED if new and new.spot else None
        yield Difference(sides[0].id, Part.GROUP, None, old and old.summary, new and new.summary, new is None, effect)
        return
    for key, was, now in zip(old.bounds._fields, old.bounds, new.bounds, strict=True):
        if was != now:
            yield Difference(new.id, Part.BOUNDS, key, was, now, now < was)
    old_limit, limit = old.shared_max, new.shared_max
    if old_limit != limit:
        tighter = limit is not None and (old_limit is None or old_limit.name != limit.name or limit.max < old_limit.max)
        yield Difference(new.id, Part.BOUNDS, "shared-max", old_limit and str(old_limit), limit and str(limit), tighter)
    for key, old_label, new_label in _changed(old.labels, new.labels):
        # The in-tree provider leaves arch and os empty where it does not know them. No pod asks for that.
        yield Difference(new.id, Part.LABEL, key, old_label, new_label, bool(old_label) or new_label is None)
    for key, old_taints, new_taints in _changed(_taints_by_key(old), _taints_by_key(new)):
        added = new_taints is not None and not set(new_taints.split(",")) <= set((old_taints or "").split(","))
        yield Difference(new.id, Part.TAINT, key, old_taints, new_taints, added)
    for key, had, has in _changed(old.allocatable, new.allocatable):
        yield Difference(new.id, Part.RESOURCE, key, had, has, (has or 0) < (had or 0))


def _changed(old: Mapping[str, T], new: Mapping[str, T]) -> Iterator[tuple[str, T | None, T | None]]:
    return ((key, old.get(key), new.get(key)) for key in sorted({*old, *new}) if old.get(key) != new.get(key))


def _taints_by_key(outline: Outline) -> dict[str, str]:
    """One key can have a taint of each effect."""
    by_key: dict[str, list[str]] = {}
    for taint in sorted(outline.taints, key=str):
        by_key.setdefault(taint.key, []).append(str(taint))
    return {key: ",".join(taints) for key, taints in by_key.items()}
