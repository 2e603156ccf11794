"""The third pass: the caps that come from other groups' sizes and refusals, and that change with time.

It predicts nothing, so a change to one member of a large set costs the others little.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from provider.capi.annotations import Bounds
from provider.capi.last_failure import Market, timestamp
from provider.fleet.caps.cap import Cap, Cause, binding, cap_findings
from provider.fleet.caps.refusals import LastFailure, Refusals
from provider.fleet.launches import ignored_last_failure
from provider.fleet.node_group import NodeGroup
from provider.fleet.sets import PLACE, GroupSet, SetId, form_sets
from provider.model.findings import Code, Finding, warning

_NAMED_REFUSALS = 3


class _Extra(NamedTuple):
    caps: tuple[Cap, ...]
    findings: tuple[Finding, ...]
    last_failure: LastFailure | None


class Restrictions:
    def __init__(self, spot_refusals: int) -> None:
        self.sets: dict[SetId, GroupSet] = {}
        self.expires = math.inf
        self._spot_refusals = spot_refusals
        self._results: dict[str, tuple[NodeGroup, _Extra, NodeGroup]] = {}

    def apply(self, groups: dict[str, NodeGroup], now: float) -> dict[str, NodeGroup]:
        """A group to which nothing new applies is the same object as before."""
        refusals = Refusals([group.state for group in groups.values()], now)
        self.sets, self.expires = form_sets(group.state.share for group in groups.values()), refusals.expires
        caps: dict[Hashable, list[Cap]] = defaultdict(list)
        findings: dict[Hashable, list[Finding]] = defaultdict(list)
        for group in groups.values() if refusals.last else ():
            if last := refusals.capping(group.state):
                caps[group.state.group.id].append(Cap(Cause.REFUSED, _floor(group), str(last), last.until))
        for key, refusal in refusals.premature.items():
            why = f"its time, {timestamp(refusal.time)}, is in the future; check the clocks, or remove it"
            findings[key].append(ignored_last_failure(why))
        for each in self.sets.values():
            members = [groups[str(share.group_id)] for share in each.members]
            for key, cap in (*self._spot_caps(each, members, refusals), *_shared_caps(each, members)):
                caps[key].append(cap)
            for key, finding in _check_set(each, members):
                findings[key].append(finding)

        results = {}
        for group in groups.values():
            key = group.state.group.id
            if key in caps or key in findings or key in refusals.last or group.state.share:
                extra = _Extra(binding(caps[key], group.own_max), tuple(findings[key]), refusals.last.get(key))
                known = self._results.get(group.id)
                fresh = not known or known[0] is not group or known[1] != extra
                results[group.id] = known if known and not fresh else (group, extra, _restricted(group, extra))
        self._results = results
        return groups | {key: result for key, (_, _, result) in results.items()}

    def _spot_caps(
        self, whole: GroupSet, members: list[NodeGroup], refusals: Refusals
    ) -> Iterator[tuple[Hashable, Cap]]:
        """Only while an on-demand group can take over: else the other spot groups are the pod's last chance."""
        spot = [group for group in members if _market(group) is Market.SPOT]
        # A set of values, since a copy of a group's manifest may bring the annotation along.
        found = {refusals.last.get(group.state.group.id) for group in spot}
        refused = sorted((last for last in found if last and last.in_force and last.applies), key=_newest_first)
        if not 0 < self._spot_refusals <= len(refused):
            return
        on_demand = (group for group in members if _market(group) is Market.ON_DEMAND)
        if not any(group.max_size > group.target and not refusals.capping(group.state) for group in on_demand):
            return
        until = refused[self._spot_refusals - 1].until
        reason = (
            f"{len(refused)} spot groups of the set {whole.id.name} were refused, so on-demand comes next: "
            f"{'; '.join(str(last.refusal) for last in refused[:_NAMED_REFUSALS])}; "
            f"the cap holds until {timestamp(until)}"
        )
        yield from ((group.state.group.id, Cap(Cause.SPOT_REFUSED, _floor(group), reason, until)) for group in spot)


def _shared_caps(whole: GroupSet, members: list[NodeGroup]) -> Iterator[tuple[Hashable, Cap]]:
    reason = str(whole)
    for group in members:
        yield group.state.group.id, Cap(Cause.SHARED_MAX, max(group.target + whole.room, _floor(group)), reason)


def _check_set(whole: GroupSet, members: list[NodeGroup]) -> Iterator[tuple[Hashable, Finding]]:
    lowest, highest = (pick(whole.members, key=lambda share: share.max) for pick in (min, max))
    least = sum(group.state.bounds.min for group in members)
    problems = []
    if lowest.max < highest.max:
        problems.append(
            f"the groups of the set {whole.id.name} disagree on its shared-max: {lowest.group_id} says {lowest.max} "
            f"and {highest.group_id} says {highest.max}. The lowest holds; give them all the same"
        )
    if least > whole.max:
        problems.append(
            f"the mins of the set {whole.id.name} add up to {least}, which is more than its shared-max of "
            f"{whole.max}, so they cannot all be reached; raise it, or lower them"
        )
    for problem in problems:
        finding = warning(Code.SHARED_MAX_CONFLICT, problem, PLACE)
        yield from ((share.group_id, finding) for share in whole.members)


def _restricted(group: NodeGroup, extra: _Extra) -> NodeGroup:
    """`limits` leaves out the shared one, which an increase takes from live reads."""
    max_size = min([group.max_size, *(cap.max for cap in extra.caps)])
    refused = [cap.max for cap in extra.caps if not cap.is_shared_limit]
    return replace(
        group,
        max_size=max(max_size, group.target) if group.state.share else max_size,
        limits=Bounds(group.limits.min, min([group.limits.max, *refused])),
        capped=group.capped or bool(refused) or any(cap.max <= group.target for cap in extra.caps),
        caps=binding((*group.caps, *extra.caps), group.own_max),
        findings=(*group.findings, *cap_findings(extra.caps, group.own_max), *extra.findings),
        last_failure=extra.last_failure,
    )


def _floor(group: NodeGroup) -> int:
    return max(group.target, group.min_size)


def _market(group: NodeGroup) -> Market:
    return group.state.launches.offering.market


def _newest_first(last: LastFailure) -> tuple[int, str]:
    return -last.until, str(last)
