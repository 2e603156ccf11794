"""Rules about a group's size. Reads apply them to the store and writes to live objects, so the two agree."""

from collections.abc import Collection
from enum import StrEnum

from provider.capi.annotations import MANAGED_BY, read_bounds
from provider.capi.clusters import Cluster
from provider.capi.machines import Machine
from provider.capi.scalables import PAUSED, POOL, Scalable
from provider.capi.state import NewerFormatError, Removals, read_removals

OUR_MARK = "capi-provider@"
"""Starts the value of a delete-machine mark that we set; the time follows."""


class Hold(StrEnum):
    """Why a group may not shrink. The autoscaler drains a node before it asks, so it must be told first."""

    PAUSED = "paused"
    ROLLING_OUT = "rolling out"
    UNREADABLE = "unreadable"
    CLOUD_PICKS = "cloud picks victim"
    STRANGERS_MARK = "marked by another"
    DRY_RUN = "dry run"


def replicas(group: Scalable) -> int:
    """With no `replicas`, Cluster API starts an autoscaled group at its min."""
    if group.written_replicas is not None:
        return group.written_replicas
    try:
        bounds = read_bounds(group.annotations, group.api_group)
    except ValueError:
        bounds = None
    return bounds.min if bounds else 1


def removals_of(group: Scalable) -> Removals:
    """A damaged annotation counts as empty, which can only lose a shrink. Raises NewerFormatError."""
    try:
        return read_removals(group.annotations)
    except NewerFormatError:
        raise
    except ValueError:
        return {}


def target_size(replica_count: int, removals: Removals) -> int:
    return max(0, replica_count - sum(not removal.subtracted for removal in removals.values()))


def is_paused(group: Scalable, cluster: Cluster | None) -> bool:
    return PAUSED in group.annotations or (cluster is not None and cluster.paused)


def is_rolling_out(sets: Collection[Scalable]) -> bool:
    """Then a decrement could land on another set than the named Machine's.

    That includes an old set that still holds every replica, as under OnDelete or with no surge.
    """
    active = [each for each in sets if each.written_replicas or each.status_replicas]
    return len(active) > 1 or any(each.revision < other.revision for each in active for other in sets)


def has_strangers_mark(machine: Machine) -> bool:
    mark = machine.delete_mark
    return mark is not None and not mark.startswith(OUR_MARK) and not machine.terminating


def is_managed_elsewhere(group: Scalable) -> bool:
    return group.id.kind == POOL and group.annotations.get(MANAGED_BY, "false") != "false"
