"""Findings on the `replicas` and bounds that a manifest sets."""

from collections.abc import Iterator

from provider.capi.annotations import BoundsError, bounds_keys, read_bounds, read_overrides
from provider.capi.clusters import TopologyEntry
from provider.fleet.state import GroupState, topology_entry
from provider.model.findings import Code, Finding, error, info, warning
from provider.model.places import Place, within

_FIGHT = "which undoes the autoscaler's changes each time it is applied; remove it"


def check_topology_entry(entry: TopologyEntry, api_group: str) -> Iterator[Finding]:
    """For a ClusterClass worker of which only the Cluster's file is at hand. Paths start at the entry."""
    annotations, (low, high) = entry.metadata.annotations, bounds_keys(api_group)
    try:
        read_bounds({high: "2147483647"} | annotations, api_group)  # the class may hold the max
    except BoundsError as failure:
        yield error(Code.BAD_ANNOTATION, f"topology entry {entry.name}: {failure}", failure.place)
    if low in annotations or high in annotations:
        yield from read_overrides(annotations, api_group).findings
        if entry.replicas is not None:
            yield warning(
                Code.REPLICAS_PINNED, f"topology entry {entry.name} sets replicas, {_FIGHT}", Place("replicas")
            )
    message = (
        f"topology entry {entry.name} gets its templates from a ClusterClass that is missing or unreadable; pass the "
        "class and its templates too, or check on a live cluster"
    )
    yield info(Code.NEEDS_LIVE_CLUSTER, message, Place("class"))


def check_replicas(state: GroupState, from_files: bool) -> Iterator[Finding]:
    group, entry = state.group, topology_entry(state)
    if state.cluster and entry and entry.replicas is not None:
        at = state.cluster.entry_place(group.id.kind, state.cluster.topology[group.id.kind].index(entry))
        yield warning(
            Code.REPLICAS_PINNED, f"topology entry {entry.name} sets replicas, {_FIGHT}", within(at, "replicas")
        )
    # Only the API server gives a uid, so a file that has one is a dump and not meant for Git.
    elif from_files and group.written_replicas is not None and not group.uid:
        yield warning(Code.REPLICAS_PINNED, f"the file sets spec.replicas, {_FIGHT}", Place("spec.replicas"))
