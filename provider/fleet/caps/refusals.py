"""The cap after the cloud refused a launch: which refusals still count, and which groups each one covers."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from provider.capi.last_failure import NOT_JOINING, VERSION_SKEW, FailureClass, QuotaScope, Refusal, timestamp
from provider.fleet.caps.cap import Cap, Cause
from provider.fleet.launches import Launches, Offering
from provider.fleet.state import GroupState

CAP_SECONDS = 180
_CLOCK_SKEW_SECONDS = 300
"""A refusal is dated by the API server's clock. One that is up to this far ahead of ours still caps."""
_RETRY_SECONDS = 30
"""A provider retries fast at first. A later try of the same Machines is a new refusal only after this long."""


class LastFailure(NamedTuple):
    refusal: Refusal
    in_force: bool
    """It is recent, and no launch has succeeded there since."""
    applies: bool
    """The group still asks for what was refused."""

    @property
    def until(self) -> int:
        return self.refusal.time + CAP_SECONDS

    @property
    def affects_group(self) -> bool:
        return self.in_force and self.applies

    def __str__(self) -> str:
        if self.refusal.code == NOT_JOINING:
            return f"{self.refusal}; a Node has joined there since" if self.refusal.ended else str(self.refusal)
        if self.refusal.code == VERSION_SKEW:
            ending = f"; the cap holds until {timestamp(self.until)}, or until the group's version changes"
            return f"{self.refusal}{ending}" if self.affects_group else str(self.refusal)
        if self.refusal.failure_class is FailureClass.OTHER:
            return f"{self.refusal}; that is no lack of capacity, and caps no other group"
        if self.refusal.ended:
            return f"{self.refusal}; a launch has succeeded there since, which ended the cap"
        return f"{self.refusal}; the cap {'holds' if self.in_force else 'held'} until {timestamp(self.until)}"


class Refusals:
    """The refusals of all groups at one moment. The work is linear in the number of groups."""

    def __init__(self, states: Collection[GroupState], now: float) -> None:
        self.last: dict[Hashable, LastFailure] = {}
        self.premature: dict[Hashable, Refusal] = {}
        """The refusals that are dated too far in the future. Like `last`, it is keyed by group id."""
        self.expires = math.inf
        """When the result is out of date even if no object changes."""
        self._now = now
        self._in_force: dict[Hashable, LastFailure] = {}
        self._not_joining: dict[Hashable, LastFailure] = {}
        refused = [(each, refusal) for each in states if (refusal := self._latest(each))]
        launched: dict[Hashable, int] = defaultdict(int)
        joined: dict[Hashable, int] = defaultdict(int)
        if any(self._is_open(refusal) for _, refusal in refused):
            for each in states:
                if each.launches.newest_launched:
                    for key in _keys_of_group(each):
                        launched[key] = max(launched[key], each.launches.newest_launched)
                zone = _zone_key(each, each.launches.offering.zone)
                joined[zone] = max(joined[zone], each.launches.newest_joined)
        for each, refusal in refused:
            if refusal.code == NOT_JOINING:
                self._add_not_joining(each, refusal, joined)
            else:
                self._add(each, refusal, launched)

    def capping(self, state: GroupState) -> LastFailure | None:
        """The longest-lasting refusal that covers the group."""
        if not self._in_force:
            return None
        found = filter(None, map(self._in_force.get, _keys_of_group(state)))
        return max(found, key=lambda last: last.until, default=None)

    def not_joining(self, state: GroupState) -> LastFailure | None:
        """The Machine in the group's zone that was given up last, if that still counts."""
        return self._not_joining.get(_zone_key(state, state.launches.offering.zone)) if self._not_joining else None

    def _latest(self, state: GroupState) -> Refusal | None:
        stored = self._unless_premature(state, state.launches.stored)
        current = self._unless_premature(state, state.launches.current)
        if not (stored and current):
            return stored or current
        if stored.code == current.code and not set(stored.machines).isdisjoint(current.machines):
            return current if current.time - stored.time >= (1 if stored.ended else _RETRY_SECONDS) else stored
        return current if current.time >= stored.time else stored

    def _unless_premature(self, state: GroupState, refusal: Refusal | None) -> Refusal | None:
        """Ignores a refusal that is dated well in the future, since its cap would last that much longer."""
        if refusal and refusal.time - _CLOCK_SKEW_SECONDS > self._now:
            self.expires = min(self.expires, refusal.time - _CLOCK_SKEW_SECONDS)
            self.premature.setdefault(state.group.id, refusal)
            return None
        return refusal

    def _is_open(self, refusal: Refusal) -> bool:
        return not refusal.ended and self._now < refusal.time + CAP_SECONDS

    def _add(self, state: GroupState, refusal: Refusal, launched: dict[Hashable, int]) -> None:
        """Only a Machine created after the refusal ends it. An earlier one may have got its instance before."""
        keys = list(_keys_of_refusal(state, refusal)) if self._is_open(refusal) else []
        if keys and (_retry_succeeded(state.launches) or any(launched[key] > refusal.time for key in keys)):
            refusal = replace(refusal, ended=True)
        keys_to_cap = [] if refusal.failure_class is FailureClass.OTHER else keys
        self._record(state, refusal, self._in_force, keys_to_cap)

    def _add_not_joining(self, state: GroupState, refusal: Refusal, joined: dict[Hashable, int]) -> None:
        """Only a Node that joins ends this cap. A launch does not, since the given-up Machine had launched too."""
        key = _zone_key(state, refusal.zone)
        if self._is_open(refusal) and joined[key] > refusal.time:
            refusal = replace(refusal, ended=True)
        self._record(state, refusal, self._not_joining, [key])

    def _record(
        self, state: GroupState, refusal: Refusal, by_key: dict[Hashable, LastFailure], keys: list[Hashable]
    ) -> None:
        """Notes the group's last failure. If that is in force, it goes under each key that has no later one."""
        last = self.last[state.group.id] = LastFailure(refusal, self._is_open(refusal), _still_asks_for(state, refusal))
        if last.in_force:
            self.expires = min(self.expires, last.until)
            for key in keys:
                if key not in by_key or by_key[key].until < last.until:
                    by_key[key] = last


def refusal_cap(last: LastFailure | None, floor: int) -> Cap | None:
    return Cap(Cause.REFUSED, floor, str(last), last.until) if last else None


def _retry_succeeded(launches: Launches) -> bool:
    return launches.stored_has_launched and not launches.current


def _still_asks_for(state: GroupState, refusal: Refusal) -> bool:
    """A part that is not known, as happens without credentials, counts as unchanged."""
    if refusal.code == VERSION_SKEW:
        return refusal.kubernetes_version == state.group.template.version
    offering = state.launches.offering
    pairs = (offering.type, refusal.type), (offering.zone, refusal.zone), (offering.subnet, refusal.subnet)
    return offering.market is refusal.market and all(now == then or not (now and then) for now, then in pairs)


def _zone_key(state: GroupState, zone: str) -> Hashable:
    """A group whose zone is not known counts as a zone of its own."""
    return (state.cluster_key, zone) if zone else state.group.id


def _keys_of_group(state: GroupState) -> Iterator[Hashable]:
    """A refusal covers the groups that have one of its keys."""
    yield state.group.id
    cluster = state.cluster_key
    yield from ((cluster, name, key) for name, key in _scopes(state.launches.offering).items())


def _keys_of_refusal(state: GroupState, refusal: Refusal) -> Iterator[Hashable]:
    if _still_asks_for(state, refusal):
        yield state.group.id
    family = state.blueprint.cloud.failures.family_of(refusal.type)
    refused = Offering(refusal.market, refusal.type, refusal.zone, refusal.subnet, family)
    name = refusal.scope if refusal.failure_class is FailureClass.QUOTA else refusal.failure_class
    if name in (scopes := _scopes(refused)):
        yield state.cluster_key, name, scopes[name]


def _scopes(offering: Offering) -> dict[str, Hashable]:
    """The key of each kind of refusal. A key with an unknown part is left out, so that it matches no other group."""
    market, machine_type, zone, subnet, family = offering
    scopes: dict[str, tuple[str, ...]] = {
        FailureClass.STOCK: (market, machine_type, zone),
        FailureClass.SUBNET: (subnet,),
        QuotaScope.FAMILY: (market, family),
        QuotaScope.MARKET: (market,),
        QuotaScope.REGION: (),
    }
    return {name: key for name, key in scopes.items() if all(key)}
