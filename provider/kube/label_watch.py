"""Watches only the objects with some values of a label, for as long as that label can be relied on.

Once an object is found that lacks the label, or whose label has changed, all objects of the kind are watched.
"""

import threading
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import structlog

from provider.kube.api import Api
from provider.kube.objects import Kind, Record
from provider.kube.store import Store
from provider.kube.watch import Watch
from provider.model.errors import ProviderError
from provider.model.supervisor import UNTIL_WOKEN, Supervisor

log = structlog.get_logger()

_CONFIRMATIONS_AT_ONCE = 25
_RETRY_SECONDS = 2.0


class LabelWatch(Watch):
    def __init__(
        self,
        api: Api,
        store: Store,
        kind: Kind[Any],
        scope: str,
        label: str,
        values: Collection[str],
        *,
        optional: bool = False,
    ) -> None:
        listed = ",".join(sorted(values))
        selector = f"{label}={listed}" if len(values) == 1 else f"{label} in ({listed})"
        super().__init__(api, store, kind, scope, optional=optional, selector=selector)
        self._label = label
        self._unselected = f"{label} notin ({listed})"
        self._unlabelled = _ReportingWatch(api, self, f"!{label}", self._watch_all)
        self._unconfirmed: list[Record[Any]] = []
        self._has_unconfirmed = threading.Event()

    def start(self, stop: threading.Event, supervisor: Supervisor | None = None) -> None:
        supervisor = supervisor or Supervisor(stop)
        super().start(stop, supervisor)
        self._unlabelled.start(stop, supervisor)
        supervisor.repeat(f"deletions {self.kind.name}", self._confirm_deletions, self._has_unconfirmed)

    def end(self) -> None:
        super().end()
        self._unlabelled.end()
        self._has_unconfirmed.set()

    def _list(self) -> str:
        # The second watch would find these too, but perhaps only after a Fleet without them has been served.
        if self.selector and (found := self._api.list(self.kind, self.scope, f"!{self._label}")[0]):
            self._watch_all(found[0])
        return super()._list()

    def _take(self, record: Record[Any], *, deleted: bool) -> None:
        """An object whose label changes is reported as deleted too, so a deletion counts only once it is confirmed.

        That takes a request, which another thread makes so that later events do not wait for it.
        """
        if deleted and self.selector:
            self._unconfirmed.append(record)
            self._has_unconfirmed.set()
        else:
            super()._take(record, deleted=deleted)

    def _confirm_deletions(self) -> float | None:
        if self._ended:
            return None
        if not (batch := self._unconfirmed[:_CONFIRMATIONS_AT_ONCE]):
            return UNTIL_WOKEN
        try:
            with ThreadPoolExecutor(len(batch)) as pool:
                relabelled = list(pool.map(self._is_relabelled, batch))
        except ProviderError:
            self._list_again()  # if the failure lasts, the list meets it too and reports it
            return _RETRY_SECONDS
        for record, still_exists in zip(batch, relabelled, strict=True):
            if still_exists:
                self._watch_all(record)
            else:
                super()._take(record, deleted=True)
        del self._unconfirmed[: len(batch)]
        return 0

    def _is_relabelled(self, record: Record[Any]) -> bool:
        """Asks with a list, since a GET would need another permission."""
        by_name = {"fieldSelector": f"metadata.name={record.name}"}
        return bool(self._api.list(self.kind, record.namespace, self._unselected, query=by_name)[0])

    def _watch_all(self, culprit: Record[Any]) -> None:
        if self.selector:
            self.selector = ""
            self._list_again()
            self._unlabelled.end()
            reason = f"the label {self._label} of {culprit.namespace}/{culprit.name} is absent or was changed"
            log.warning("watching other clusters' objects too", kind=self.kind.name, reason=reason)


class _ReportingWatch(Watch):
    """Stores nothing, and calls `report` for any object that it selects."""

    def __init__(self, api: Api, beside: Watch, selector: str, report: Callable[[Record[Any]], None]) -> None:
        super().__init__(api, Store(), beside.kind, beside.scope, optional=beside.optional, selector=selector)
        self._report = report

    def _list(self) -> str:
        records, version = self._api.list(self.kind, self.scope, self.selector)
        if records:
            self._report(records[0])
        return version

    def _take(self, record: Record[Any], *, deleted: bool) -> None:
        self._report(record)
