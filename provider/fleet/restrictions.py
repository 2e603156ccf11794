"""The third pass: the caps and findings that depend on other groups' sizes and refusals, or on the time.

It predicts nothing, so a change to one member of a large set costs the others little.
"""

import math
from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from msgspec.structs import replace

from provider.fleet.caps.refusals import LastFailure, Refusals
from provider.fleet.caps.shared_max import SharedRoom
from provider.fleet.caps.spot_refusals import SpotOutage, find_spot_outage
from provider.fleet.checks.sets import check_set
from provider.fleet.checks.stored import premature_refusal
from provider.fleet.node_group import NodeGroup, with_caps
from provider.fleet.sets import GroupSet, SetId, form_sets
from provider.fleet.state import GroupState
from provider.model.findings import Finding


class _OfSet(NamedTuple):
    """What a set adds to each of its members."""

    room: SharedRoom | None = None
    spot_outage: SpotOutage | None = None
    findings: tuple[Finding, ...] = ()


class _Additions(NamedTuple):
    """All that this pass adds to one group. The result is reused for as long as this stays equal."""

    of_set: _OfSet = _OfSet()
    refusal: LastFailure | None = None
    last_failure: LastFailure | None = None
    findings: tuple[Finding, ...] = ()


_NOTHING = _Additions()


class Restrictions:
    def __init__(self, spot_refusals: int) -> None:
        self.sets: dict[SetId, GroupSet] = {}
        self.expires = math.inf
        self._spot_refusals = spot_refusals
        self._results: dict[str, tuple[NodeGroup, _Additions, NodeGroup]] = {}

    def apply(self, groups: dict[str, NodeGroup], now: float) -> dict[str, NodeGroup]:
        """A group to which nothing new applies is the same object as before."""
        refusals = Refusals([group.state for group in groups.values()], now)
        self.sets, self.expires = form_sets(group.state.share for group in groups.values()), refusals.expires
        of_sets = {key: self._of_set(each, groups, refusals) for key, each in self.sets.items()}
        findings: dict[Hashable, tuple[Finding, ...]] = defaultdict(tuple)
        for key, refusal in refusals.premature.items():
            findings[key] += (premature_refusal(refusal),)

        results = {}
        for group in groups.values():
            state, key = group.state, group.state.group.id
            if not (state.share or refusals.last or key in findings):
                continue
            additions = _Additions(
                of_sets[state.share.set_id] if state.share else _NOTHING.of_set,
                refusals.capping(state),
                refusals.last.get(key),
                findings.get(key, ()),
            )
            earlier = self._results.get(group.id)
            if earlier and earlier[0] is group and earlier[1] == additions:
                results[group.id] = earlier
            elif additions != _NOTHING:
                results[group.id] = (group, additions, _with_additions(group, additions))
        self._results = results
        return groups | {key: result for key, (_, _, result) in results.items()}

    def _of_set(self, whole: GroupSet, groups: dict[str, NodeGroup], refusals: Refusals) -> _OfSet:
        def can_grow(state: GroupState) -> bool:
            return groups[str(state.group.id)].max_size > state.target and not refusals.capping(state)

        members = [groups[str(share.group_id)].state for share in whole.members]
        outage = find_spot_outage(whole.id.name, members, refusals, self._spot_refusals, can_grow)
        return _OfSet(SharedRoom(whole.room, str(whole)), outage, tuple(check_set(whole, members)))


def _with_additions(group: NodeGroup, additions: _Additions) -> NodeGroup:
    of_set = additions.of_set
    inputs = group.cap_inputs._replace(
        refusal=additions.refusal, spot_outage=of_set.spot_outage, shared_room=of_set.room
    )
    group = with_caps(group, inputs)
    findings = (*group.findings, *additions.findings, *of_set.findings)
    return replace(group, findings=findings, last_failure=additions.last_failure)
