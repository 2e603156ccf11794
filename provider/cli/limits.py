"""How `groups` and `explain` show shared limits, caps and refusals."""

from typing import Any

from provider.cli import text
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup


def print_sets(fleet: Fleet) -> None:
    """A set's Cluster is named only where there are several."""
    sets = fleet.sets.values()
    if not sets:
        return
    several = len({group.state.cluster_key for group in fleet.groups.values()}) > 1
    rows = [
        ["/".join(each.id) if several else each.id.name, *map(str, (len(each.members), each.size, each.max, each.room))]
        for each in sets
    ]
    text.line()
    text.table(["SET", "GROUPS", "SIZE", "MAX", "ROOM"], rows)


def set_as_json(fleet: Fleet, group: NodeGroup) -> dict[str, Any]:
    """The key that a group's row gains if the group is in a set."""
    whole = fleet.sets.get(group.state.share.set_id) if group.state.share else None
    return {"set": {"name": whole.id.name, "size": whole.size, "max": whole.max}} if whole else {}


def print_limits(group: NodeGroup) -> None:
    """Prints the shared limit and the last failure. Other caps are shown as findings."""
    for cap in group.caps:
        if cap.is_shared_limit:
            text.heading("Shared limit")
            text.paragraph(f"max is lowered from {group.own_max} to {cap.max}, since {cap.reason}", indent=2)
    if group.last_failure:
        text.heading("Last failure")
        text.paragraph(str(group.last_failure), indent=2)
