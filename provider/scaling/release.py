"""Step 4 of a removal: whether a Machine that we hold may go.

Only the live objects decide. Bounds, discovery and `replicas-managed-by` play no part: a group that is no longer
ours to scale still has a MachineSet controller that may be behind.
"""

from typing import NamedTuple

from provider.capi.machines import Machine
from provider.capi.scalables import DEPLOYMENT, GroupId, Scalable
from provider.fleet import rules
from provider.scaling.live import ApiWriter, LiveGroup
from provider.scaling.rancher import FollowUp


class Wait(NamedTuple):
    reason: str
    ends: bool = True
    """Whether the wait is given up after ten minutes."""


class Owners:
    """The objects that may count a held Machine among their replicas. Each is read once.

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
