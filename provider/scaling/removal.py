"""Steps 2 to 4 of a removal, for one group: delete, commit, release.

Any replica may run any step at any time, or die between two: each write is conditional on what it was
decided from. A removal that has begun ends by these rules, whether or not its object is still a node group.
"""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import NamedTuple

import structlog

from provider.capi.machines import Machine, provider_key
from provider.capi.scalables import DEPLOYMENT, POOL, REMOVING, GroupId, Scalable, owns
from provider.capi.state import Removal, removals_problem
from provider.fleet import rules
from provider.model.errors import ProviderError
from provider.scaling import decisions
from provider.scaling.live import BUSY_AFTER_CONFLICTS, ApiWriter, ConflictError, LiveGroup, LiveMachine
from provider.scaling.rancher import FollowUp
from provider.scaling.reservation import PATIENCE_SECONDS

log = structlog.get_logger()


class Wait(NamedTuple):
    reason: str
    ends: bool = True
    """Whether the wait is given up after ten minutes."""


class Owners:
    """The objects that may count a held Machine among their replicas, and so decide step 4. Each is read once.

    Only the live objects decide. Bounds, discovery and `replicas-managed-by` play no part: a group that is no longer
    ours to scale still has a MachineSet controller that may be behind.

    Create it after reading the Machines, so that it sees the entry of every Machine that was seen to be deleted.
    """

    def __init__(self, live: ApiWriter, follow_up: FollowUp, unpaused: GroupId) -> None:
        """The caller has just checked one of them, `unpaused`, for a pause."""
        self._unpaused = unpaused
        self._live = live
        self._follow_up = follow_up
        self._read: dict[GroupId, LiveGroup | None] = {}
        self._waits: dict[GroupId, Wait | None] = {}

    def wait_for(self, machine: Machine) -> Wait | None:
        """What the Machine must still wait for, or None if it may be released."""
        owners = self._of(machine)
        for owner in owners:
            if machine.uid in owner.size.removals:
                return Wait(f"it has an entry in {owner.group.id}", ends=False)
        if not machine.terminating:
            return None
        for owner in owners:
            if owner.group.id not in self._waits:
                self._waits[owner.group.id] = self._wait_for_owner(owner)
            if wait := self._waits[owner.group.id]:
                return wait
        return None

    def _of(self, machine: Machine) -> list[LiveGroup]:
        """Leaves out an owner that is gone or terminating, since its deletion would hang on the Machine."""
        ids, owners = list(machine.possible_owners), []
        for group_id in ids:
            if group_id not in self._read:
                self._read[group_id] = self._live.group(group_id)
            if (owner := self._read[group_id]) and not owner.group.terminating:
                owners.append(owner)
                if owner.group.deployment:
                    ids.append(GroupId(DEPLOYMENT, group_id.namespace, owner.group.deployment.name))
        return owners

    def _wait_for_owner(self, owner: LiveGroup) -> Wait | None:
        group = owner.group
        if not group.deployment:
            if group.id != self._unpaused and self._live.is_paused(group):
                return Wait(paused_reason(group), ends=False)
            if owed := self._follow_up.restate(self._live, owner):
                return Wait(owed)
        for each in (group, *self._live.sets(group, orphans=True)):
            if not each.terminating and (not each.observed or rules.replicas(each) > owner.size.replicas):
                return Wait(f"Cluster API has not shown that {each.id} saw the lower replicas")
        return None


def paused_reason(group: Scalable) -> str:
    return f"{group.id} is paused, by its annotation or its Cluster's"


_UNACKNOWLEDGED = Wait("Cluster API has not set its phase to Deleting")


class _Step(Enum):
    COMMIT = auto()


_Outcome = _Step | Wait | str
"""A string is the reason to drop the entry without lowering."""


class GroupRemovals:
    def __init__(self, group_id: GroupId, clock: Callable[[], float] = time.monotonic) -> None:
        self.waits: dict[str, str] = {}
        """What the last pass left unfinished and why, by Machine. The empty name stands for the group."""
        self._id = group_id
        self._clock = clock
        self._log = log.bind(group=str(group_id))
        self._waiting_since: dict[tuple[str, str], float] = {}
        """The ten minutes of a wait run only while this server can watch Cluster API work. Counted from the request,
        they would be over after an outage or a pause, just when Cluster API is furthest behind."""
        self._waits: dict[str, str] = {}
        self._failures: list[ProviderError] = []
        self._follow_up = FollowUp()
        self._conflicts = 0

    def advance(self, live: ApiWriter, held: Collection[str]) -> bool:
        """One pass. `held` names Machines seen with our finalizer. Returns whether all is finished.

        A failure on one Machine is raised only after the others have had their turn.
        """
        names, self._waits, self._failures = {*held, *self.waits} - {""}, {}, []
        try:
            self._pass(live, names)
        except Exception as failure:
            if not isinstance(failure, ConflictError):
                self._waiting_since.clear()
            self.waits = self.waits | self._waits | {"": str(failure)}
            raise
        self.waits = self._waits
        if self._failures:
            raise min(self._failures, key=lambda failure: isinstance(failure, ConflictError))
        return not self.waits

    def _pass(self, live: ApiWriter, held: set[str]) -> None:
        read = live.group(self._id) if self._id.name else None
        group = read.group if read else None
        if group and not group.terminating and live.is_paused(group):
            self._waiting_since.clear()
            if held or REMOVING in group.annotations:
                self._waits[""] = paused_reason(group)
            return
        if read and REMOVING in read.group.annotations:
            self._advance_entries(live, read)
            if self._id.kind != POOL:
                held |= {entry.name for entry in read.size.removals.values() if not entry.subtracted}
        self._release(live, held - self._waits.keys(), group)  # those still have their entries
        if group and group.of_rancher and (fresh := live.group(self._id)):
            owed = self._follow_up.restate(live, fresh)
            if owed and not self._out_of_patience("restate", ""):
                self._waits[""] = owed

    @contextmanager
    def _one_machine(self, name: str) -> Iterator[None]:
        try:
            yield
        except ProviderError as failure:
            self._failures.append(failure)
            self._waits[name] = str(failure)

    def _advance_entries(self, live: ApiWriter, read: LiveGroup) -> None:
        group, entries = read.group, read.size.removals
        sets = [] if group.terminating else live.sets(group)
        machines = live.machines_named(
            self._id.namespace, [e.name for e in entries.values() if not e.subtracted], group
        )
        listed = set(map(provider_key, group.provider_ids))
        steps: dict[str, _Outcome] = {}
        for key, entry in entries.items():
            if group.terminating:
                steps[key] = "the group is being deleted"
            elif entry.subtracted:
                steps[key] = _await_instance(read, entry) if key in listed else "the instance is gone"
            elif rules.is_rolling_out(sets):
                steps[key] = "a rollout has begun"
            else:
                with self._one_machine(entry.name):
                    steps[key] = self._advance_machine(live, group, sets, key, entry, machines.find(entry.name))
        for key, step in steps.items():
            if isinstance(step, Wait):
                self._waits["" if entries[key].subtracted else entries[key].name] = step.reason
        self._commit(live, read, sets, steps)

    def _commit(self, live: ApiWriter, read: LiveGroup, sets: list[Scalable], steps: dict[str, _Outcome]) -> None:
        entries, damage = read.size.removals, removals_problem(read.group.annotations)
        done = [key for key, step in steps.items() if step is _Step.COMMIT]
        dropped = {key: step for key, step in steps.items() if isinstance(step, str)}
        if entries and not (done or dropped or damage):
            return
        machines = live.machines(read.group, sets) if done and self._id.kind != POOL else None
        size = decisions.commit(read.size, done, list(dropped), machines)
        try:
            live.resize(read, size, busy=self._conflicts >= BUSY_AFTER_CONFLICTS)
        except ConflictError:
            self._conflicts += 1
            raise
        self._conflicts = 0
        if done:
            names = [entries[key].name for key in done]
            self._log.info("removal committed", machines=names, before=read.size.replicas, replicas=size.replicas)
        for key, reason in dropped.items():
            self._log.info("removal entry dropped", machine=entries[key].name, reason=reason)
        if damage:
            self._log.warning("unusable removal entries dropped", reason=damage)

    def _advance_machine(
        self,
        live: ApiWriter,
        group: Scalable,
        sets: list[Scalable],
        uid: str,
        entry: Removal,
        found: LiveMachine | None,
    ) -> _Outcome:
        if found is None or found.machine.uid != uid:
            return "the Machine is gone"
        machine = found.machine
        if not any(owns(owner, machine.owner) for owner in sets):
            return "the Machine has left the group"
        has_token = entry.token in ("", machine.removal_token)
        if machine.terminating:
            if not (machine.held and has_token):
                return "something else deleted the Machine"
            if machine.acknowledged:
                return _Step.COMMIT
            return "Cluster API never acknowledged it" if self._out_of_patience("commit", uid) else _UNACKNOWLEDGED
        mark = f"{rules.OUR_MARK}{entry.time}"
        if self._id.kind == POOL and machine.delete_mark == mark:
            return _Step.COMMIT  # without its decrement, this Machine would go in place of the next one named
        if _is_old(entry):
            return "the request is too old to act on"
        if entry.only_without_node:
            if machine.provider_id and not machine.node_name and not live.sees_nodes_of(machine):
                return Wait(
                    f"it may have a Node by now, and the Nodes of Cluster/{machine.cluster_name} are needed to tell; "
                    "point --workload-kubeconfig at that cluster"
                )
            if live.has_node(machine):
                return "the Machine has a Node now"
        if self._id.kind == POOL:
            live.patch_machine(found, {"annotations": {f"{group.api_group}/delete-machine": mark}})
            return _Step.COMMIT
        if not (machine.held and has_token):
            token = {} if has_token else {"annotations": {REMOVING: entry.token}}
            finalizers = list(dict.fromkeys([*machine.finalizers, REMOVING]))
            found = live.patch_machine(found, {"finalizers": finalizers, **token})
        live.delete_machine(found, only_unchanged=entry.only_without_node)
        self._log.info("machine deleted", machine=machine.name, node=machine.node_name or None)
        return _UNACKNOWLEDGED

    def _release(self, live: ApiWriter, names: set[str], group: Scalable | None) -> None:
        machines = live.machines_named(self._id.namespace, names, group)
        owners = Owners(live, self._follow_up, unpaused=self._id)
        for name in sorted(machines):
            with self._one_machine(name):
                if (found := machines.find(name)) and found.machine.held:
                    self._release_machine(live, found, owners)

    def _release_machine(self, live: ApiWriter, found: LiveMachine, owners: Owners) -> None:
        machine = found.machine
        since = self._waiting_since.pop(("release", machine.uid), self._clock())  # lost if the owners cannot be read
        wait = owners.wait_for(machine)
        if wait and wait.ends:
            self._waiting_since["release", machine.uid] = since
        if wait and not (wait.ends and self._out_of_patience("release", machine.uid)):
            self._waits.setdefault(machine.name, wait.reason)
            return
        token = {"annotations": {REMOVING: None}} if machine.removal_token else {}
        live.patch_machine(found, {"finalizers": [name for name in machine.finalizers if name != REMOVING], **token})
        if wait:
            self._log.warning("machine released", machine=machine.name, reason=wait.reason)
        else:
            self._log.info("machine released", machine=machine.name)

    def _out_of_patience(self, step: str, uid: str) -> bool:
        return self._clock() - self._waiting_since.setdefault((step, uid), self._clock()) > PATIENCE_SECONDS


def _is_old(entry: Removal) -> bool:
    """An entry dated far in the future counts as old too, or it would never expire."""
    return abs(time.time() - entry.time) > PATIENCE_SECONDS


def _await_instance(read: LiveGroup, entry: Removal) -> _Outcome:
    """The entry stays for as long as a repeated call could lower the pool a second time."""
    if _is_old(entry) and len(read.group.provider_ids) <= read.size.replicas:
        return "the cloud removed another instance"
    return Wait(f"the pool still lists the instance of {entry.name}")
