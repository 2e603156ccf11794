"""How our groups and template nodes differ from those of the in-tree provider of cluster-autoscaler 1.36.

Its parsers are stricter and looser than ours in different places, so none of ours is used for an annotation.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from provider.capi.annotation_values import parse_integer
from provider.capi.annotations import CAPACITY, RESOURCE_ANNOTATIONS, Bounds, bounds_keys
from provider.capi.resources import Resource
from provider.capi.scalables import PAUSED, Scalable
from provider.compare.differences import Comparison, Outline, differences, outline_of
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.fleet.settings import Settings
from provider.model.findings import Code
from provider.model.labels import ARCH, DEPRECATED_TWIN, HOSTNAME, INSTANCE_TYPE, OS, REGION, ZONE, Taint, check_label
from provider.model.quantity import CPU, MEMORY, PODS, parse_amount

_FROM_A_NODE = (ARCH, OS, INSTANCE_TYPE, REGION, *(DEPRECATED_TWIN[key] for key in (INSTANCE_TYPE, REGION, ZONE)))
_DEFAULT_PODS = 110
_WORTH_A_NOTE = (Code.ANNOTATION_NOT_CARRIED, Code.OPTIONS_SIDE_EFFECT, Code.CANNOT_SHRINK, Code.KIND_UNREADABLE)


class Objects(NamedTuple):
    """All that the in-tree provider reads for one group."""

    group: Scalable
    machine_template: Resource | None
    node_labels: Mapping[str, str]
    """Of the Node of the group's first machine."""


def in_tree_outlines(groups: Iterable[Objects], default_arch: str) -> tuple[dict[str, Outline], list[str]]:
    """Returns the outlines by group id, and notes on what they cannot show."""
    outlines, notes = {}, []
    for objects in groups:
        group_id = str(objects.group.id)
        try:
            if outline := _outline(objects, default_arch):
                outlines[group_id] = outline
        except ValueError:
            notes.append(
                f"the in-tree provider serves no group at all while the min or max of {group_id} is invalid; "
                "the others are compared as if it were fixed"
            )
    return outlines, notes


def _outline(objects: Objects, default_arch: str) -> Outline | None:
    group = objects.group
    bounds = Bounds(*(parse_integer(group.annotations.get(key, "0")) for key in bounds_keys(group.api_group)))
    if not 0 <= bounds.min <= bounds.max:
        raise ValueError(bounds)
    status = objects.machine_template.status(dict[str, Any]) if objects.machine_template else None
    capacity = _capacity(group.annotations, status)
    if not bounds.max or PAUSED in group.annotations or (group.written_replicas == 0 and not capacity):
        return None
    if not capacity:
        return Outline(str(group.id), bounds)
    return Outline(str(group.id), bounds, _labels(objects, status, default_arch), _taints(group), capacity)


def _capacity(annotations: Mapping[str, str], status: Mapping[str, Any] | None) -> dict[str, int]:
    """Empty if the in-tree provider has no template: it lacks cpu or memory, or cannot parse an annotation."""

    def written(name: str) -> str:
        return annotations.get(CAPACITY + name) or "0"

    try:
        amounts = {resource: parse_amount(resource, written(name)) for resource, name in RESOURCE_ANNOTATIONS.items()}
        amounts[annotations.get(CAPACITY + "gpu-type", "")] = parse_integer(written("gpu-count"))
        amounts[PODS] = parse_integer(written("maxPods")) or _DEFAULT_PODS
    except ValueError:
        return {}
    capacity = {}
    for resource, quantity in _strings(status, "capacity").items():
        with suppress(ValueError):
            capacity[resource] = parse_amount(resource, quantity)
    capacity |= {resource: amount for resource, amount in amounts.items() if resource and amount}
    return capacity if CPU in capacity and MEMORY in capacity else {}


def _labels(objects: Objects, status: Mapping[str, Any] | None, default_arch: str) -> dict[str, str]:
    """The labels that Cluster API syncs are absent. The in-tree provider looks for them in a field no group has."""
    labels = {ARCH: default_arch, OS: "linux"}
    if status is not None:
        node_info = _strings(status, "nodeInfo")
        labels = {ARCH: node_info.get("architecture", ""), OS: node_info.get("operatingSystem", "")}
    items = (item.partition("=") for item in objects.group.annotations.get(CAPACITY + "labels", "").split(","))
    labels |= {key: value for key, equals, value in items if equals and key != HOSTNAME}
    labels |= {key: value for key in _FROM_A_NODE if (value := objects.node_labels.get(key))}
    # The autoscaler itself adds these to any provider's template.
    return labels | {DEPRECATED_TWIN[key]: labels[key] for key in (INSTANCE_TYPE, REGION, ZONE) if key in labels}


def _taints(group: Scalable) -> tuple[Taint, ...]:
    taints = {(taint.key, taint.effect): taint for taint in group.template.taints}
    for item in group.annotations.get(CAPACITY + "taints", "").split(","):
        pair, colon, effect = item.partition(":")
        key, _, value = pair.partition("=") if colon else (pair, "", "")
        with suppress(ValueError):
            check_label(key, value)
            if ":" not in effect:
                taints[key, effect] = Taint(key, value, effect)
    return tuple(taints.values())


def _strings(status: Mapping[str, Any] | None, field: str) -> dict[str, str]:
    """One value that is no string discards the whole map."""
    found = (status or {}).get(field)
    return found if isinstance(found, dict) and all(isinstance(value, str) for value in found.values()) else {}


def compare_with_in_tree(
    fleet: Fleet, scalables: Sequence[tuple[Scalable, Resource | None]], settings: Settings
) -> Comparison:
    """`scalables` holds each object that discovery selects, a group of ours or not, with its machine template."""
    objects = [Objects(each, template, _first_node(fleet.groups.get(str(each.id)))) for each, template in scalables]
    before, notes = in_tree_outlines(objects, settings.default_arch.value)
    after = {group.id: outline for group in fleet.groups.values() if (outline := _as_served(group))}
    notes += (
        f"{key} is left out: {left.reason}" for key, left in fleet.left_out.items() if left.finding or key in before
    )
    for group in fleet.groups.values():
        notes += _notes(group)
    unsized = [key for key in after if key not in before or not before[key].allocatable]
    if unsized and settings.from_files:
        notes.append(
            f"from these files the in-tree provider knows no size for {len(unsized)} of the groups. It may get one "
            "from a machine template's status, which only the live cluster has: compare there too"
        )
    return Comparison(differences(before, after), notes)


def _first_node(group: NodeGroup | None) -> Mapping[str, str]:
    members = group.state.members if group else []
    return next((member.node.labels for member in members if member.node), {})


def _as_served(group: NodeGroup) -> Outline | None:
    bounds = Bounds(group.min_size, group.max_size)
    if group.template.has_size:
        return outline_of(group.id, bounds, group.template)
    return Outline(group.id, bounds) if group.target or group.instances else None


def _notes(group: NodeGroup) -> Iterator[str]:
    if (group.min_size, group.max_size) != group.state.bounds and group.status:
        yield f"the bounds of {group.id} are those of its present state: {', '.join(group.status)}"
    if not group.template.has_size:
        yield f"the size of {group.id} is not known, so it has no template; `capi-provider check` gives the fix"
    yield from (f"{group.id}: {finding.message}" for finding in group.findings if finding.code in _WORTH_A_NOTE)
