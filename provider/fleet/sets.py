"""Sets of groups under one limit. Reads form them from the store and writes from live objects, so the two agree."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from provider.capi.annotations import SHARED_MAX, SharedMax, read_shared_max
from provider.capi.scalables import GroupId, Scalable
from provider.model.findings import Code, Finding, error
from provider.model.places import annotation_place

PLACE = annotation_place(SHARED_MAX)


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
        findings.append(error(Code.BAD_ANNOTATION, message, PLACE))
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
