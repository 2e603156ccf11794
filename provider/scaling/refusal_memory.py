"""Saves a refused launch in the `last-failure` annotation, so that it outlasts the Machine that shows it."""

import threading
from contextlib import suppress

import structlog

from provider.capi.last_failure import LAST_FAILURE, Refusal, write_last_failure
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.fleet.rules import Hold
from provider.kube.api import Api
from provider.model.errors import ProviderError
from provider.model.supervisor import UNTIL_WOKEN, Backoff
from provider.scaling.deadline import Deadline
from provider.scaling.live import ApiWriter, ConflictError
from provider.sync.cache import FleetCache

log = structlog.get_logger()
_SHARE_OF_DEADLINE = 0.25


class RefusalMemory:
    def __init__(self, api: Api, cache: FleetCache) -> None:
        self._api = api
        self._cache = cache
        self._wanted = threading.Event()
        self._backoff = Backoff(0.5, 30)
        self._backing_off = False
        self._pending: dict[str, NodeGroup] = {}
        """As each was last seen with an unsaved refusal: its Machine may be gone before a write gets through."""
        self._reported: dict[str, object] = {}
        """The last error, or in a dry run the last refusal, by group: neither is logged twice."""

    def start(self) -> None:
        self._cache.supervisor.repeat("refusals", self._save_pending, self._wanted)

    def on_change(self, fleet: Fleet | None) -> None:
        for group in fleet.groups.values() if fleet else ():
            if group.last_failure and _unsaved(group):
                self._pending[group.id] = group
                if not self._backing_off:  # a busy cluster would cut every pause short
                    self._wanted.set()

    def _save_pending(self) -> float:
        self._backing_off = False
        for group_id in list(self._pending):
            group = self._pending.pop(group_id)
            if not self._save(group):
                self._pending.setdefault(group_id, group)
                self._backing_off = True
        if self._backing_off:
            return self._backoff.pause()
        self._backoff.reset()
        return UNTIL_WOKEN

    def _save(self, group: NodeGroup) -> bool:
        """Whether it is done with."""
        if self._cache.settings.dry_run:
            if (refusal := _unsaved(group)) and self._reported.get(group.id) != refusal:
                patch = {"metadata": {"annotations": {LAST_FAILURE: write_last_failure(refusal)}}}
                log.info("dry run: would patch", object=group.id, patch=patch)
                self._reported[group.id] = refusal
            return True
        try:
            _save(ApiWriter(self._api, self._cache, Deadline()), group)
        except ConflictError:
            return False
        except ProviderError as failure:
            if self._reported.get(group.id) != str(failure):
                log.error("cannot save the refused launch", group=group.id, reason=str(failure))
            self._reported[group.id] = str(failure)
            return False
        self._reported.pop(group.id, None)
        return True


def save_before_removal(api: Api, cache: FleetCache, group: NodeGroup, deadline: Deadline) -> None:
    """The autoscaler deletes a failed Machine as soon as it hears of it. A failure here does not stop that."""
    if _unsaved(group) and not cache.settings.dry_run:
        with suppress(ProviderError):
            _save(ApiWriter(api, cache, Deadline(deadline.remaining() * _SHARE_OF_DEADLINE)), group)


def _unsaved(group: NodeGroup) -> Refusal | None:
    launches, last = group.state.launches, group.last_failure
    may_write = launches.may_write and group.state.hold is not Hold.PAUSED
    return last.refusal if last and may_write and last.refusal != launches.stored else None


def _save(live: ApiWriter, group: NodeGroup) -> None:
    """Leaves alone what another replica has written meanwhile. That reaches the Fleet, which decides again."""
    seen, refusal = group.state.group, _unsaved(group)
    read = live.group(seen.id)
    if not (refusal and read and read.group.uid == seen.uid):
        return
    if read.group.annotations.get(LAST_FAILURE) == seen.annotations.get(LAST_FAILURE) and not live.is_paused(
        read.group
    ):
        live.annotate(read, LAST_FAILURE, write_last_failure(refusal))
