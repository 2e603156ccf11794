"""Rules about the size of a group and of a set. Reads apply them to the store and writes to live objects."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from enum import StrEnum
from typing import NamedTuple

from provider.capi.annotations import (
    MANAGED_BY,
    SHARED_MAX,
    Bounds,
    BoundsError,
    SharedMax,
    bounds_keys,
    read_bounds,
    read_shared_max,
)
from provider.capi.clusters import Cluster
from provider.capi.machines import Machine
from provider.capi.scalables import PAUSED, POOL, GroupId, Scalable
from provider.capi.state import NewerFormatError, Removals, read_removals
from provider.fleet.checks.left_out import bad_bounds, forgotten_max, managed_elsewhere
from provider.fleet.settings import Settings
from provider.model.findings import Code, Finding, error
from provider.model.places import annotation_place

OUR_MARK = "capi-provider@"
"""The prefix of the value of a delete-machine mark that we set. The time follows it."""
SHARED_MAX_PLACE = annotation_place(SHARED_MAX)


class Hold(StrEnum):
    """Why a group may not shrink. The autoscaler must know in advance, since it drains before it deletes."""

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
    """None if the user clearly wants the object left out."""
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


class SetId(NamedTuple):
    namespace: str
    cluster_name: str
    name: str


class Share(NamedTuple):
    """One group's place in a set."""

    set_id: SetId
    group_id: GroupId
    max: int
    """The limit that this group states."""
    target: int


class GroupSet(NamedTuple):
    id: SetId
    max: int
    """The lowest limit that any member states."""
    size: int
    members: list[Share]

    @property
    def room(self) -> int:
        return max(0, self.max - self.size)

    def __str__(self) -> str:
        return f"the groups with shared-max {SharedMax(self.id.name, self.max)} have {self.size} of {self.max} nodes"


def read_share(group: Scalable, target: int, findings: list[Finding]) -> Share | None:
    try:
        shared = read_shared_max(group.annotations)
    except ValueError as failure:
        message = f"annotation {SHARED_MAX}: {failure}. Until it is fixed, only the group's own max limits it"
        findings.append(error(Code.BAD_ANNOTATION, message, SHARED_MAX_PLACE))
        return None
    return shared and Share(SetId(group.id.namespace, group.cluster_name, shared.name), group.id, shared.max, target)


def form_sets(shares: Iterable[Share | None]) -> dict[SetId, GroupSet]:
    members = defaultdict(list)
    for share in filter(None, shares):
        members[share.set_id].append(share)
    return {
        key: GroupSet(key, min(each.max for each in alike), sum(each.target for each in alike), alike)
        for key, alike in sorted(members.items())
    }
