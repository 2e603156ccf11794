"""Rules about a group's size. Reads apply them to the store and writes to live objects, so the two agree."""

from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

from provider.capi.annotations import MANAGED_BY, Bounds, BoundsError, bounds_keys, read_bounds
from provider.capi.clusters import Cluster
from provider.capi.machines import Machine
from provider.capi.scalables import PAUSED, POOL, Scalable
from provider.capi.state import NewerFormatError, Removals, read_removals
from provider.fleet.checks.left_out import bad_bounds, forgotten_max, managed_elsewhere
from provider.fleet.settings import Settings
from provider.model.findings import Finding

OUR_MARK = "capi-provider@"
"""The prefix of the value of a delete-machine mark that we set. The time follows it."""


class Hold(StrEnum):
    """Why a group may not shrink. The autoscaler drains a node before it asks, so it must be told first."""

    PAUSED = "paused"
    ROLLING_OUT = "rolling out"
    UNREADABLE = "unreadable"
    CLOUD_PICKS = "cloud picks victim"
    STRANGERS_MARK = "marked by another"
    DRY_RUN = "dry run"


def replicas(group: Scalable) -> int:
    """With no `replicas`, Cluster API starts a group at its min if it has both bounds, and otherwise at 1."""
    if group.written_replicas is not None:
        return group.written_replicas
    try:
        bounds = read_bounds(group.annotations, group.api_group)
    except ValueError:
        bounds = None
    return bounds.min if bounds and bounds_keys(group.api_group)[0] in group.annotations else 1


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
    """During a rollout, lowering `replicas` could shrink another set than the named Machine's.

    That includes an old set that still holds every replica, as under OnDelete or with no surge.
    """
    active = [each for each in sets if each.written_replicas or each.status_replicas]
    return len(active) > 1 or any(each.revision < other.revision for each in active for other in sets)


def has_strangers_mark(machine: Machine) -> bool:
    mark = machine.delete_mark
    return mark is not None and not mark.startswith(OUR_MARK) and not machine.terminating


def is_managed_elsewhere(group: Scalable) -> bool:
    return group.id.kind == POOL and group.annotations.get(MANAGED_BY, "false") != "false"


class LeftOut(NamedTuple):
    reason: str
    finding: Finding | None = None
    """Absent where being left out is plainly what the user wants."""
    mistakes: tuple[Finding, ...] = ()
    """Mistyped and misplaced annotations, which may be why it is left out."""

    @classmethod
    def because(cls, finding: Finding) -> "LeftOut":
        return cls(finding.message, finding)


def group_bounds(settings: Settings, group: Scalable) -> Bounds | LeftOut | None:
    """None for an object that the discovery flags do not select, and for a deployment's MachineSet."""
    if group.deployment or not settings.selects(group.id, group.cluster_name, group.labels):
        return None
    try:
        bounds = read_bounds(group.annotations, group.api_group)
    except BoundsError as failure:
        return LeftOut.because(bad_bounds(group, failure))
    if bounds is None:
        return LeftOut("not autoscaled: its max-size annotation is missing or 0", forgotten_max(group))
    if group.terminating:
        return LeftOut("it is being deleted")
    if is_managed_elsewhere(group):
        return LeftOut.because(managed_elsewhere())
    return bounds
