"""Finishes removals without a server: the same Finisher, fed by lists in place of watches."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from provider.capi.nodes import NODES
from provider.capi.scalables import POOL, GroupId
from provider.fleet.settings import Settings
from provider.kube.api import Api
from provider.kube.errors import NotServedError
from provider.kube.objects import Kind, Record
from provider.kube.store import ALL_NAMESPACES, Store, View
from provider.model.errors import ProviderError
from provider.model.supervisor import Supervisor
from provider.scaling.finisher import Finisher, Unfinished, Work, find_work, is_covered
from provider.scaling.live_reads import any_has_node, stored_machines

_ROUND_SECONDS = 5.0
"""Between two lists, while something is left."""


class Lists:
    """Cluster API's objects as last listed, and the Nodes where a removal depends on them."""

    def __init__(self, management: Api, workload: Api, settings: Settings) -> None:
        self.store = Store()
        self.settings = settings
        self.stop = threading.Event()
        self.supervisor = Supervisor(self.stop)
        self.nodes_are_current = False
        self.covers_something = False
        """Whether the namespaces and cluster names have matched any group or Machine."""
        self._management = management
        self._workload = workload

    def read(self) -> dict[GroupId, Work]:
        """Groups come first: an entry that goes meanwhile leaves a finalizer for the list of Machines to find."""
        kinds: list[Kind[Any]] = [*self.settings.kinds.scalables.values(), self.settings.kinds.machines]
        for kind in kinds:
            for namespace in self.settings.namespaces:
                try:
                    records = self._list(self._management, kind, namespace)
                    self.covers_something |= any(is_covered(self.settings, r.value, r.namespace) for r in records)
                except ProviderError as failure:
                    if not (kind.name == POOL and isinstance(failure, NotServedError)):
                        raise ProviderError(f"cannot read {kind.name} objects: {failure}") from None
        with self.store.lock:
            work = find_work(View(self.store), self.settings)
        current = False
        if any(entry.only_without_node for each in work.values() for entry in each.entries.values()):
            with suppress(ProviderError):  # that removal then waits, and says why
                self._list(self._workload, NODES, ALL_NAMESPACES)
                current = self._workload is not self._management or self._manages_itself()
        self.nodes_are_current = current
        return work

    def _manages_itself(self) -> bool:
        """With no workload cluster given, the management cluster's Nodes count only if some Machine is among them."""
        with self.store.lock:
            view = View(self.store)
            return any_has_node(view, stored_machines(view, self.settings))

    def _list(self, api: Api, kind: Kind[Any], namespace: str) -> list[Record[Any]]:
        self.store.begin_list(kind, namespace)
        records, version = api.list(kind, namespace)
        self.store.replace(kind, namespace, records, version)
        return records


def finish_removals(management: Api, lists: Lists, seconds: float, on_found: Callable[[GroupId], None]) -> Unfinished:
    """Returns what is left after `seconds`. The result is empty only if a final list showed no removal."""
    stop, end = lists.stop, time.monotonic() + seconds
    finisher, work = Finisher(management, lists, stop), lists.read()
    left: Unfinished = {}
    try:
        while work and time.monotonic() < end:
            for group_id in work.keys() - left.keys():
                on_found(group_id)
            left = finisher.drain(min(_ROUND_SECONDS, end - time.monotonic()))
            try:
                work = lists.read()
            except ProviderError as failure:
                left = {group_id: {"": str(failure)} for group_id in work} | left
                stop.wait(1)
    finally:
        stop.set()
    return {key: left.get(key) or dict.fromkeys(work[key].machine_names or [""], "it is under way") for key in work}
