"""The third pass: the caps and findings that depend on other groups' sizes and refusals, or on the time.

It predicts nothing, so a change to one member of a large set costs the others little.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable
from typing import NamedTuple

from msgspec.structs import replace

from provider.fleet.caps.not_joining import find_suspect_groups
from provider.fleet.caps.refusals import LastFailure, Refusals
from provider.fleet.caps.shared_max import SharedRoom
from provider.fleet.caps.spot_refusals import SpotOutage, find_spot_outage
from provider.fleet.checks.accepted import with_accepted
from provider.fleet.checks.annotations import premature_refusal
from provider.fleet.checks.growth import check_overdue
from provider.fleet.checks.replicas import check_set
from provider.fleet.checks.zones import check_avoided_zones
from provider.fleet.members import Pending
from provider.fleet.node_group import NodeGroup, with_caps
from provider.fleet.rules import GroupSet, SetId, form_sets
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
    not_joining: LastFailure | None = None
    overdue: tuple[Pending, ...] = ()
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
        states = [group.state for group in groups.values()]
        refusals = Refusals(states, now)
        self.sets = form_sets(state.share for state in states)
        due = (each.due for state in states for each in state.pending if each.due > now)
        self.expires = min(refusals.expires, min(due, default=math.inf))
        of_sets = {key: self._of_set(each, groups, refusals) for key, each in self.sets.items()}
        findings = _findings(groups.values(), refusals)

        def additions_to(state: GroupState, not_joining: LastFailure | None = None) -> _Additions:
            return _Additions(
                of_sets[state.share.set_id] if state.share else _NOTHING.of_set,
                refusals.capping(state) if refusals.last else None,
                refusals.last.get(state.group.id),
                not_joining,
                tuple(each for each in state.pending if each.due <= now) if state.pending else (),
                findings.get(state.group.id, ()),
            )

        def can_grow(state: GroupState) -> bool:
            group = _with_additions(groups[str(state.group.id)], additions_to(state))
            return group.max_size > group.target and group.template.has_size

        suspect = find_suspect_groups(states, refusals, can_grow) if refusals.last else {}
        results = {}
        for group in groups.values():
            state, key = group.state, group.state.group.id
            if not (state.share or state.pending or refusals.last or key in findings):
                continue
            additions = additions_to(state, suspect.get(key))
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
        needed = self._spot_refusals
        outage = find_spot_outage(whole.id.name, members, refusals, needed, can_grow) if refusals.last else None
        return _OfSet(SharedRoom(whole.room, str(whole)), outage, tuple(check_set(whole, members)))


def _findings(groups: Collection[NodeGroup], refusals: Refusals) -> dict[Hashable, tuple[Finding, ...]]:
    """By group id. A finding on a Cluster's annotation goes to its first group, so that it is logged once."""
    findings: dict[Hashable, tuple[Finding, ...]] = defaultdict(tuple)
    with_avoided_zones = defaultdict(list)
    for group in groups:
        state = group.state
        if refusals.premature and (refusal := refusals.premature.get(state.group.id)):
            findings[state.group.id] += (premature_refusal(refusal, is_stored=refusal == state.launches.stored),)
        if state.cluster and state.cluster.avoided_zones:
            with_avoided_zones[state.cluster_key].append((state, group.template))
    for of_cluster in with_avoided_zones.values():
        first = of_cluster[0][0]
        if first.cluster and (found := tuple(check_avoided_zones(first.cluster, of_cluster))):
            findings[first.group.id] += found
    return findings


def _with_additions(group: NodeGroup, additions: _Additions) -> NodeGroup:
    of_set = additions.of_set
    inputs = group.cap_inputs._replace(
        last_failure=additions.last_failure,
        refusal=additions.refusal,
        not_joining=additions.not_joining,
        spot_outage=of_set.spot_outage,
        shared_room=of_set.room,
    )
    group = with_caps(group, inputs, own=group.caps)
    if not (additions.last_failure or additions.overdue or additions.findings or of_set.findings):
        return group
    findings = (*group.findings, *check_overdue(additions.overdue), *additions.findings, *of_set.findings)
    findings = with_accepted(findings, group.state.group.annotations)
    return replace(group, findings=findings, last_failure=additions.last_failure, overdue=additions.overdue)
