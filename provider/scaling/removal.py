"""Steps 2 to 4 of a removal, for one group: delete, commit, release.

Any replica may run any step at any time, or die between two: each write is conditional on what it was
decided from.
"""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from enum import Enum, auto

import structlog

from provider.capi.machines import provider_key
from provider.capi.scalables import POOL, REMOVING, GroupId, Scalable, owns
from provider.capi.state import Removal
from provider.fleet import rules
from provider.model.errors import ProviderError
from provider.scaling import decisions
from provider.scaling.live import ConflictError, Live, LiveGroup, LiveMachine
from provider.scaling.reservation import PATIENCE_SECONDS
from provider.scaling.standing import managed_bounds

log = structlog.get_logger()


class _Step(Enum):
    WAIT = auto()
    COMMIT = auto()


class GroupRemovals:
    def __init__(self, group_id: GroupId, clock: Callable[[], float] = time.monotonic) -> None:
        self._id = group_id
        self._clock = clock
        self._log = log.bind(group=str(group_id))
        self._waiting_since: dict[tuple[str, str], float] = {}
        """Patience runs only while this server is trying. Counted from the request, it would already be spent
        after an outage or a pause, just when Cluster API is furthest behind."""
        self._failures: list[ProviderError] = []

    def advance(self, live: Live, held: Collection[str]) -> bool:
        """One pass. `held` names Machines seen with our finalizer. Returns whether all is finished.

        A failure on one Machine is raised only after the others have had their turn.
        """
        self._failures = []
        read = live.group(self._id) if self._id.name else None
        if read and read.group.deployment:
            return True  # its deployment is the group, and has a pass of its own
        entries = read.size.removals if read else {}
        if read and not read.group.terminating and live.is_paused(read.group):
            self._waiting_since.clear()
            return False
        remaining = self._advance_entries(live, read) if read and entries else False
        names = {*held, *(entry.name for entry in entries.values())} if self._id.kind != POOL else set(held)
        released = self._release(live, sorted(names))
        if self._failures:
            raise min(self._failures, key=lambda failure: isinstance(failure, ConflictError))
        return released and not remaining

    @contextmanager
    def _one_machine(self) -> Iterator[None]:
        try:
            yield
        except ProviderError as failure:
            self._failures.append(failure)

    def _advance_entries(self, live: Live, read: LiveGroup) -> bool:
        group, entries = read.group, read.size.removals
        managed = managed_bounds(group) is not None
        sets = live.sets(group) if managed else []
        steps: dict[str, _Step | str] = {}  # a text is the reason to drop the entry without lowering
        for key, entry in entries.items():
            if not managed:
                steps[key] = "the group is no longer managed"
            elif entry.subtracted:
                steps[key] = _await_instance(read, key, entry)
            elif rules.is_rolling_out(sets):
                steps[key] = "a rollout has begun"
            else:
                steps[key] = _Step.WAIT
                with self._one_machine():
                    steps[key] = self._advance_machine(live, group, sets, key, entry)
        done = [key for key, step in steps.items() if step is _Step.COMMIT]
        dropped = {key: step for key, step in steps.items() if isinstance(step, str)}
        if done or dropped:
            machines = live.machines(group, sets) if done and self._id.kind != POOL else None
            size = decisions.commit(read.size, done, list(dropped), machines)
            live.resize(read, size)
            if done:
                names = [entries[key].name for key in done]
                self._log.info("removal committed", machines=names, before=read.size.replicas, replicas=size.replicas)
            for key, reason in dropped.items():
                self._log.info("removal entry dropped", machine=entries[key].name, reason=reason)
        return _Step.WAIT in steps.values()

    def _advance_machine(
        self, live: Live, group: Scalable, sets: list[Scalable], uid: str, entry: Removal
    ) -> _Step | str:
        found = live.machine(self._id.namespace, entry.name)
        if found is None or found.machine.uid != uid:
            return "the Machine is gone"
        machine = found.machine
        if not any(owns(owner, machine.owner) for owner in sets):
            return "the Machine has left the group"
        if machine.terminating:
            if not machine.held:
                return "something else deleted the Machine"
            if machine.acknowledged:
                return _Step.COMMIT
            return "Cluster API never acknowledged it" if self._out_of_patience("commit", uid) else _Step.WAIT
        mark = f"{rules.OUR_MARK}{entry.time}"
        if self._id.kind == POOL and machine.delete_mark == mark:
            return _Step.COMMIT  # left without its decrement, the mark would take the next one named
        if time.time() - entry.time > PATIENCE_SECONDS:
            return "the request is too old to act on"
        if entry.only_without_node and live.has_node(machine):
            return "the Machine has a Node now"
        if self._id.kind == POOL:
            live.patch_machine(found, {"annotations": {f"{group.api_group}/delete-machine": mark}})
            return _Step.COMMIT
        if not machine.held:
            found = live.patch_machine(found, {"finalizers": [*machine.finalizers, REMOVING]})
        live.delete_machine(found, only_unchanged=entry.only_without_node)
        self._log.info("machine deleted", machine=machine.name, node=machine.node_name or None)
        return _Step.WAIT

    def _release(self, live: Live, names: list[str]) -> bool:
        """Reads the Machines first: an entry added after that read could not have had its Machine deleted yet."""
        held = []
        for name in names:
            with self._one_machine():
                if (found := live.machine(self._id.namespace, name)) and found.machine.held:
                    held.append(found)
        if not held:
            return True
        read = live.group(self._id) if self._id.name else None
        managed = read if read and managed_bounds(read.group) else None
        free = [found for found in held if not managed or found.machine.uid not in managed.size.removals]
        seen = not (managed and free) or _has_seen_replicas(managed, live.sets(managed.group))
        released = 0
        for found in free:
            machine = found.machine
            if seen or not machine.terminating or self._out_of_patience("release", machine.uid):
                with self._one_machine():
                    self._remove_finalizer(live, found, waited=seen or not machine.terminating)
                    released += 1
        return released == len(held)

    def _remove_finalizer(self, live: Live, found: LiveMachine, *, waited: bool) -> None:
        live.patch_machine(found, {"finalizers": [name for name in found.machine.finalizers if name != REMOVING]})
        if waited:
            self._log.info("machine released", machine=found.machine.name)
        else:
            reason = "Cluster API has not shown that it saw the lower replicas"
            self._log.warning("machine released", machine=found.machine.name, reason=reason)

    def _out_of_patience(self, step: str, uid: str) -> bool:
        return self._clock() - self._waiting_since.setdefault((step, uid), self._clock()) > PATIENCE_SECONDS


def _has_seen_replicas(read: LiveGroup, sets: list[Scalable]) -> bool:
    return read.group.observed and all(each.observed and rules.replicas(each) <= read.size.replicas for each in sets)


def _await_instance(read: LiveGroup, key: str, entry: Removal) -> _Step | str:
    """The entry stays for as long as a repeated call could lower the pool a second time."""
    provider_ids = read.group.provider_ids
    if key not in map(provider_key, provider_ids):
        return "the instance is gone"
    if time.time() - entry.time > PATIENCE_SECONDS and len(provider_ids) <= read.size.replicas:
        return "the cloud removed another instance"
    return _Step.WAIT
