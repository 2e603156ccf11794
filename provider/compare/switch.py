"""What the autoscaler would see differently after the switch from the in-tree provider."""

from collections.abc import Iterator, Mapping, Sequence

from provider.capi.annotations import Bounds
from provider.capi.resources import Resource
from provider.capi.scalables import Scalable
from provider.compare.differences import Comparison, Outline, differences, outline_of
from provider.compare.in_tree import Objects, in_tree_outlines
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.fleet.settings import Settings
from provider.model.findings import Code

_WORTH_A_NOTE = (Code.ANNOTATION_NOT_CARRIED, Code.OPTIONS_SIDE_EFFECT, Code.CANNOT_SHRINK, Code.KIND_UNREADABLE)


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
