"""The autoscaler's three writes. Each is decided from a live read, and lands whole or not at all."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from weakref import WeakValueDictionary

from provider.capi.scalables import GroupId
from provider.fleet.node_group import NodeGroup
from provider.kube.api import Api
from provider.kube.errors import TryAgainError
from provider.model.errors import DeadlineError, InputError, ProviderError, RejectedError, UnavailableError
from provider.model.supervisor import Backoff
from provider.scaling import decisions
from provider.scaling.annotation_writer import save_before_removal, save_given_up
from provider.scaling.deadline import Deadline
from provider.scaling.decisions import Size
from provider.scaling.journal import Journal
from provider.scaling.lane import Deletion, Lane
from provider.scaling.live import BUSY_AFTER_CONFLICTS, ApiWriter, ConflictError, LiveGroup, UnknownOutcomeError
from provider.scaling.rancher import FollowUp, check_is_no_echo
from provider.scaling.reservation import NamedNode, Reservation
from provider.scaling.writable import check_can_shrink, check_caps, check_shared_max, read_writable
from provider.sync.cache import FleetCache

_CALLED_SECONDS = 30.0
"""Three of the autoscaler's default loops."""
_UNANSWERED_WRITES = 3
"""After this many, a delete gives up, so that its caller hears the cause, such as a webhook that is down."""


class Scaler:
    def __init__(
        self, api: Api, cache: FleetCache, journal: Journal, follow_up: Callable[[GroupId], None] = lambda _: None
    ) -> None:
        """`follow_up` takes over a group whose size Rancher may not have heard."""
        self._follow_up = follow_up
        self._api = api
        self._cache = cache
        self._journal = journal
        self._lanes: WeakValueDictionary[Hashable, Lane] = WeakValueDictionary()
        """By group, and for increases also by set."""
        self._lanes_lock = threading.Lock()
        self._called_until = 0.0

    @property
    def is_called(self) -> bool:
        """Whether an autoscaler is running its loops against this server, and not against another replica."""
        return time.monotonic() < self._called_until

    def set_called(self, *, called: bool) -> None:
        self._called_until = time.monotonic() + _CALLED_SECONDS if called else 0.0

    @contextmanager
    def turn(self, group: NodeGroup, deadline: Deadline) -> Iterator[None]:
        """For an increase that is not the autoscaler's. It waits for the calls of the group and of its set."""
        share = group.state.share
        with self._lane(share.set_id).turn(deadline) if share else nullcontext(), self._lane(group.id).turn(deadline):
            yield

    def increase(self, group_id: str, delta: int, deadline: Deadline) -> None:
        def decide(live: ApiWriter, cached: NodeGroup) -> tuple[LiveGroup, Size]:
            read, bounds = read_writable(live, cached)
            check_caps(cached, read, delta)
            size = decisions.increase(read.group, read.size, bounds, delta)
            check_shared_max(live, self._cache.latest(), read, delta)
            return read, size

        with self._operation("increase", group_id) as cached:
            if delta <= 0:
                raise InputError(f"an increase of {group_id} needs a positive delta, not {delta}")
            share = cached.state.share
            with self._lane(share.set_id).turn(deadline) if share else nullcontext():
                before, after = self._resize_once(cached, deadline, decide)
            self._journal.scaled(cached, "increase", f"Raised the target size from {before} to {after}")

    def decrease(self, group_id: str, delta: int, deadline: Deadline) -> None:
        def decide(live: ApiWriter, cached: NodeGroup) -> tuple[LiveGroup, Size]:
            read, bounds = read_writable(live, cached)
            sets = live.sets(read.group)
            machines = live.machines(read.group, sets)
            check_can_shrink(cached, sets, lambda: machines)
            now = int(time.time())
            return read, decisions.decrease(read.group, read.size, bounds, -delta, machines, live.has_node, now)

        with self._operation("decrease", group_id) as cached:
            if delta >= 0:
                raise InputError(f"a decrease of {group_id} needs a negative delta, not {delta}")
            self._cache.require_current()
            save_before_removal(self._api, self._cache, cached, deadline)
            before, after = self._resize_once(cached, deadline, decide)
            message = f"Lowered the target size from {before} to {after}, by replicas that had no Node"
            self._journal.scaled(cached, "decrease", message)

    def delete(self, group_id: str, nodes: Sequence[NamedNode], deadline: Deadline) -> None:
        """Calls arrive ten at a time, so whoever gets the turn decides all that are waiting, in one write."""
        with self._operation("delete", group_id) as cached:
            if not all(node.provider_id or node.name for node in nodes):
                raise InputError(f"a node to delete from {group_id} has neither a provider id nor a name")
            self._cache.require_current()
            lane, mine = self._lane(group_id), Deletion(nodes, deadline)
            lane.delete(mine, lambda: self._reserve(cached.id, lane))
            if mine.error:
                raise mine.error

    @contextmanager
    def _operation(self, operation: str, group_id: str) -> Iterator[NodeGroup]:
        self._cache.current().group(group_id)
        cached = self._cache.latest().group(group_id)
        try:
            yield cached
        except ProviderError as failure:
            self._journal.rejected(cached, operation, failure)
            raise
        finally:
            self._cache.show_write(group_id)

    def _lane(self, key: Hashable) -> Lane:
        with self._lanes_lock:
            return self._lanes.setdefault(key, Lane())

    def _resize_once(
        self,
        cached: NodeGroup,
        deadline: Deadline,
        decide: Callable[[ApiWriter, NodeGroup], tuple[LiveGroup, Size]],
    ) -> tuple[int, int]:
        """For a change by a count, which would double if it were decided again after it had landed."""
        live, backoff, conflicts = ApiWriter(self._api, self._cache, deadline), _conflict_backoff(), 0
        tried: set[int] = set()
        with self._lane(cached.id).turn(deadline):
            while True:
                read, size = decide(live, cached)
                check_is_no_echo(read, tried)
                tried |= {size.replicas} - {read.size.replicas}
                busy = conflicts >= BUSY_AFTER_CONFLICTS
                try:
                    self._write(live, read, size, busy=busy)
                except ConflictError:
                    conflicts += 1
                    time.sleep(backoff.pause())
                    continue
                except TryAgainError:
                    continue
                except UnknownOutcomeError as unknown:
                    self._resend(live, read, size, unknown)
                save_given_up(live, cached, read.size, size)
                return read.size.target, size.target

    def _resend(self, live: ApiWriter, read: LiveGroup, size: Size, unknown: UnknownOutcomeError) -> None:
        """Sends the same change to the same generation, where it can land at most once.

        If the group has changed, the first write may be the cause, so the outcome stays unknown. Reading the group
        makes the next TargetSize show what happened.
        """
        for busy in (False, True):
            with suppress(ProviderError):
                if not (fresh := live.read_unchanged(read)):
                    break
                return self._write(live, fresh, size, busy=busy)
        else:
            with suppress(ProviderError):
                live.group(read.group.id)
        raise UnavailableError(f"{unknown}. Read the target size before asking again") from None

    def _write(self, live: ApiWriter, read: LiveGroup, size: Size, *, busy: bool) -> None:
        """Writes the size and then tells Rancher. If only the second fails, the finisher tries it again."""
        group_id = read.group.id
        owed = read.group.of_rancher and size.replicas != read.size.replicas
        try:
            if live.resize(read, size, busy=busy) or not owed:
                return
        except UnknownOutcomeError:
            if owed:
                self._follow_up(group_id)
            raise
        with suppress(ProviderError):
            if (fresh := live.group(group_id)) and not FollowUp().restate(live, fresh):
                return
        self._follow_up(group_id)

    def _reserve(self, group_id: str, lane: Lane) -> None:
        """Entries name their Machines, so deciding again is safe even after a write that may have landed."""
        batch = lane.take_deletions()
        live, backoff, conflicts = ApiWriter(self._api, self._cache, _longest(batch)), _conflict_backoff(), 0
        unanswered: list[UnknownOutcomeError] = []
        in_doubt: list[Deletion] = []
        message = ""
        after_write: Callable[[], None] | None = None
        try:
            while True:
                cached = self._cache.latest().group(group_id)
                save_before_removal(self._api, self._cache, cached, live.deadline)
                reservation = Reservation(live, self._cache, cached)
                batch += lane.take_deletions()  # those that came during the read
                live.deadline = _longest(batch)
                size = _decide(reservation, batch)
                if size == reservation.read.size:
                    if after_write and unanswered and not any(call.error for call in batch):  # it did land
                        self._journal.scaled(cached, "delete", message)
                        after_write()
                    return
                if len(unanswered) == _UNANSWERED_WRITES:
                    raise unanswered[-1]
                message = _describe(reservation.read.size, size)
                after_write = partial(save_given_up, live, cached, reservation.read.size, size)
                try:
                    self._write(live, reservation.read, size, busy=conflicts >= BUSY_AFTER_CONFLICTS)
                except ConflictError:
                    conflicts += 1
                except TryAgainError:
                    pass  # a caller may have left during the wait, so the batch is decided again
                except UnknownOutcomeError as unknown:
                    unanswered.append(unknown)
                    in_doubt += [call for call in batch if not call.error]
                else:
                    self._journal.scaled(cached, "delete", message)
                    after_write()
                    return
                time.sleep(backoff.pause())
        except Exception as failure:  # the other callers must not take silence for success
            for call in batch:
                call.error = failure
        finally:
            for call in in_doubt:  # any other error would say that nothing was changed
                if isinstance(call.error, ProviderError) and not isinstance(call.error, UnknownOutcomeError):
                    call.error = UnknownOutcomeError(f"{unanswered[-1]}. After that: {call.error}")
            for call in batch:
                call.decided = True


def _decide(reservation: Reservation, batch: list[Deletion]) -> Size:
    """A rejected call does not affect the others. A call whose caller has left by the end is left out."""
    reservation.read_machines(node for call in batch for node in call.nodes)
    while True:
        size = reservation.read.size
        for call in batch:
            try:
                call.deadline.remaining()
                size, call.error = reservation.add(size, call.nodes), None
            except (InputError, RejectedError, DeadlineError) as failure:
                call.error = failure
        if not any(call.deadline.passed and not call.error for call in batch):
            return size


def _longest(batch: list[Deletion]) -> Deadline:
    """The work goes on for as long as any of its callers waits."""
    return Deadline(max(call.deadline.at for call in batch) - time.monotonic())


def _describe(before: Size, after: Size) -> str:
    names = ", ".join(entry.name for key, entry in after.removals.items() if key not in before.removals)
    what = names or "replicas that had no Machine"
    return f"Lowered the target size from {before.target} to {after.target}, removing {what}"


def _conflict_backoff() -> Backoff:
    return Backoff(0.01, 0.3)
