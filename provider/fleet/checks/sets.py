"""Findings on a set of groups that share a max. Each member gets them."""

from collections.abc import Iterable, Iterator

from provider.fleet.rules import SHARED_MAX_PLACE, GroupSet
from provider.fleet.state import GroupState
from provider.model.findings import Code, Finding, warning


def check_set(whole: GroupSet, members: Iterable[GroupState]) -> Iterator[Finding]:
    lowest = min(whole.members, key=lambda share: share.max)
    highest = max(whole.members, key=lambda share: share.max)
    if lowest.max < highest.max:
        message = (
            f"the groups of the set {whole.id.name} disagree on its shared-max: {lowest.group_id} says {lowest.max} "
            f"and {highest.group_id} says {highest.max}. The lowest holds; give them all the same"
        )
        yield warning(Code.SHARED_MAX_CONFLICT, message, SHARED_MAX_PLACE)
    if (least := sum(each.bounds.min for each in members)) > whole.max:
        message = (
            f"the mins of the set {whole.id.name} add up to {least}, which is more than its shared-max of "
            f"{whole.max}, so they cannot all be reached; raise it, or lower them"
        )
        yield warning(Code.SHARED_MAX_CONFLICT, message, SHARED_MAX_PLACE)
