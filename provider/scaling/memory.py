"""Saves what real Nodes have taught in the `observed-node` annotation, so that it outlasts them."""

import threading

import structlog

from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.fleet.rules import Hold
from provider.kube.api import Api
from provider.kube.store import View
from provider.model.errors import ProviderError
from provider.model.supervisor import UNTIL_WOKEN, Backoff, note_progress
from provider.scaling.deadline import Deadline
from provider.scaling.live import ApiWriter, ConflictError
from provider.sync.cache import FleetCache

log = structlog.get_logger()
_PAUSE_SECONDS = 0.05  # between writes: a first start has one for every group


class Memory:
    def __init__(self, api: Api, cache: FleetCache, stop: threading.Event) -> None:
        self._api = api
        self._cache = cache
        self._stop = stop
        self._wanted = threading.Event()
        self._backoff = Backoff(1, 30)
        self._reported: dict[str, object] = {}
        """The last failure, or in a dry run the last patch, by group: neither is logged twice."""

    def start(self) -> None:
        self._cache.supervisor.repeat("memory", self._save_all, self._wanted)

    def on_change(self, fleet: Fleet | None) -> None:
        if fleet and _unsaved(fleet):
            self._wanted.set()

    def _save_all(self) -> float:
        if self._cache.problem():
            return self._backoff.pause()
        unsaved = _unsaved(self._cache.latest())
        self._reported = {key: value for key, value in self._reported.items() if key in unsaved}
        failures = [group_id for group_id in unsaved if not self._save(group_id)]
        if not failures:
            self._backoff.reset()
        if unsaved:
            self._stop.wait(self._backoff.pause())  # here, where no change to the Fleet cuts it short
        return 0 if failures else UNTIL_WOKEN

    def _save(self, group_id: str) -> bool:
        note_progress()
        cache = self._cache
        if self._stop.is_set() or cache.problem():
            return False
        with cache.store.lock:  # so that the patch and the version that it is conditional on belong together
            group = cache.latest().groups.get(group_id)
            if group is None or not (annotations := _to_save(group)) or self._reported.get(group_id) == annotations:
                return True
            kind, namespace, name = key = group.state.group.id
            record = View(cache.store).record(cache.settings.kinds.scalables[kind], namespace, name)
        try:
            if record:
                ApiWriter(self._api, cache, Deadline()).patch_group(
                    key, record, {"metadata": {"annotations": annotations}}
                )
        except ConflictError:
            return False
        except ProviderError as failure:
            if self._reported.get(group_id) != str(failure):
                log.error("cannot save the observed node", group=group_id, reason=str(failure))
            self._reported[group_id] = str(failure)
            return False
        finally:
            self._stop.wait(_PAUSE_SECONDS)
        if cache.settings.dry_run:
            self._reported[group_id] = annotations
        elif observed_node := group.state.observed_nodes.live or group.state.observed_nodes.remembered:
            log.info("observed node saved", group=group_id, node=observed_node.observation.node)
        return True


def _to_save(group: NodeGroup) -> dict[str, str | None] | None:
    return None if group.state.hold is Hold.PAUSED else group.state.observed_nodes.to_save


def _unsaved(fleet: Fleet) -> list[str]:
    return [group.id for group in fleet.groups.values() if _to_save(group)]
