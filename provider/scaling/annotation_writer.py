"""Saves on each group, in the background, what must outlast the Nodes and Machines that showed it.

That is `last-failure` and `observed-node`. Another annotation needs one row in `_ANNOTATIONS`.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import structlog

from provider.capi.last_failure import LAST_FAILURE, write_last_failure
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup, given_up_failure
from provider.fleet.rules import Hold
from provider.kube.api import Api
from provider.kube.store import View
from provider.model.errors import ProviderError
from provider.model.supervisor import UNTIL_WOKEN, Backoff
from provider.scaling.deadline import Deadline
from provider.scaling.decisions import Size
from provider.scaling.live import ApiWriter, ConflictError
from provider.sync.cache import FleetCache

log = structlog.get_logger()
Patch = dict[str, str | None]
_PAUSE_SECONDS = 0.05
"""Between two writes, since a server's first start makes one for every group."""
_SHARE_OF_DEADLINE = 0.25


class _Annotation(NamedTuple):
    what: str
    """For the log."""
    unsaved: Callable[[NodeGroup], Patch | None]
    save: Callable[[ApiWriter, FleetCache, NodeGroup], None]


@dataclass
class _Attempts:
    """Of one annotation on one group."""

    backoff: Backoff = field(default_factory=lambda: Backoff(0.5, 30))
    not_before: float = 0.0
    logged: object = None
    """The last error, or in a dry run the last patch, so that neither is logged twice."""


class AnnotationWriter:
    def __init__(self, api: Api, cache: FleetCache, stop: threading.Event | None = None) -> None:
        self._api = api
        self._cache = cache
        self._stop = stop or threading.Event()
        self._wanted = threading.Event()
        self._pending: dict[_Annotation, dict[str, NodeGroup]] = {each: {} for each in _ANNOTATIONS}
        """Each group as it was last seen unsaved, since a failed Machine may be gone before a write gets through."""
        self._attempts: dict[tuple[_Annotation, str], _Attempts] = {}

    def start(self) -> None:
        self._cache.supervisor.repeat("annotations", self._save_next, self._wanted)

    def on_change(self, fleet: Fleet | None) -> None:
        for group in fleet.groups.values() if fleet else ():
            for annotation, pending in self._pending.items():
                if group.state.hold is not Hold.PAUSED and annotation.unsaved(group):
                    pending[group.id] = group
                    self._wanted.set()

    def _save_next(self) -> float:
        """One write in each step, so that a refusal never waits behind a long queue of observed Nodes."""
        now, pause = time.monotonic(), UNTIL_WOKEN
        for annotation, pending in self._pending.items():
            for group_id in list(pending):
                attempts = self._attempts.setdefault((annotation, group_id), _Attempts())
                if attempts.not_before > now:
                    pause = min(pause, attempts.not_before - now)
                    continue
                group = pending.pop(group_id)
                try:
                    self._save(annotation, group, attempts)
                    attempts.backoff.reset()
                except ProviderError as failure:
                    pending.setdefault(group_id, group)
                    if not isinstance(failure, ConflictError) and attempts.logged != str(failure):
                        log.error(f"cannot save the {annotation.what}", group=group_id, reason=str(failure))
                        attempts.logged = str(failure)
                attempts.not_before = time.monotonic() + attempts.backoff.pause()
                self._stop.wait(_PAUSE_SECONDS)
                return 0
        if self._attempts:
            groups = self._cache.latest().groups
            self._attempts = {key: each for key, each in self._attempts.items() if key[1] in groups}
        return pause

    def _save(self, annotation: _Annotation, group: NodeGroup, attempts: _Attempts) -> None:
        if not self._cache.settings.dry_run:
            annotation.save(ApiWriter(self._api, self._cache, Deadline()), self._cache, group)
            attempts.logged = None
        elif attempts.logged != (patch := annotation.unsaved(group)):
            log.info("dry run: would patch", object=group.id, patch={"metadata": {"annotations": patch}})
            attempts.logged = patch


def save_before_removal(api: Api, cache: FleetCache, group: NodeGroup, deadline: Deadline) -> None:
    """Saves a refusal at once, since the autoscaler is about to delete the failed Machine. It never fails the call."""
    if _unsaved_refusal(group) and group.state.hold is not Hold.PAUSED and not cache.settings.dry_run:
        with suppress(ProviderError):
            _save_refusal(ApiWriter(api, cache, Deadline(deadline.remaining() * _SHARE_OF_DEADLINE)), cache, group)


def save_given_up(live: ApiWriter, group: NodeGroup, before: Size, after: Size) -> None:
    """Saves a failure that the autoscaler has just given up on, so that it does not try the same at once.

    `group` is from before the removal. The removal has been written, so nothing here fails the call.
    """
    failure = given_up_failure(
        group,
        [entry.name for key, entry in after.removals.items() if key not in before.removals],
        took_unfilled=after.replicas < before.replicas,
        now=int(time.time()),
    )
    if not (failure and group.state.launches.may_write) or live.cache.settings.dry_run:
        return
    deadline = live.deadline
    try:
        live.deadline = Deadline(deadline.remaining() * 2 * _SHARE_OF_DEADLINE)
        if (read := live.group(group.state.group.id)) and read.group.uid == group.state.group.uid:
            live.annotate(read, LAST_FAILURE, write_last_failure(failure))
    except ProviderError as problem:
        log.error("cannot save the failure, so no cap follows it", group=group.id, reason=str(problem))
    finally:
        live.deadline = deadline


def _unsaved_refusal(group: NodeGroup) -> Patch | None:
    launches, last = group.state.launches, group.last_failure
    is_new = last and launches.may_write and last.refusal != launches.stored
    return {LAST_FAILURE: write_last_failure(last.refusal)} if last and is_new else None


def _save_refusal(live: ApiWriter, _: FleetCache, group: NodeGroup) -> None:
    """Leaves alone what another replica has written meanwhile. That reaches the Fleet, which decides again."""
    seen, read = group.state.group, live.group(group.state.group.id)
    if not (group.last_failure and read and read.group.uid == seen.uid):
        return
    is_unchanged = read.group.annotations.get(LAST_FAILURE) == seen.annotations.get(LAST_FAILURE)
    if is_unchanged and not live.is_paused(read.group):
        live.annotate(read, LAST_FAILURE, write_last_failure(group.last_failure.refusal))


def _unsaved_node(group: NodeGroup) -> Patch | None:
    return group.state.observed_nodes.to_save


def _save_node(live: ApiWriter, cache: FleetCache, seen: NodeGroup) -> None:
    """Writes what the store shows now. The patch is conditional on that version, so it needs no live read."""
    cache.require_current()
    with cache.store.lock:
        group = cache.latest().groups.get(seen.id)
        if group is None or group.state.hold is Hold.PAUSED or not (annotations := _unsaved_node(group)):
            return
        kind, namespace, name = key = group.state.group.id
        record = View(cache.store).record(cache.settings.kinds.scalables[kind], namespace, name)
    if record:
        live.patch_group(key, record, {"metadata": {"annotations": annotations}})
        if observed := group.state.observed_nodes.live or group.state.observed_nodes.remembered:
            log.info("observed node saved", group=group.id, node=observed.observation.node)


_ANNOTATIONS = (
    _Annotation("refused launch", _unsaved_refusal, _save_refusal),
    _Annotation("observed node", _unsaved_node, _save_node),
)
"""The most urgent comes first."""
