"""Writes to Cluster API's objects. Each lands only if the object is still as it was read."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import structlog
from msgspec import structs

from provider.capi.annotations import MANAGED_BY, SHARED_MAX, bounds_keys
from provider.capi.scalables import PAUSED, REMOVING, GroupId, Scalable
from provider.capi.state import Removals, write_removals
from provider.kube.api import FieldValues
from provider.kube.errors import ApiError, ConnectionLostError, DryRunError
from provider.kube.objects import Kind, Record
from provider.model.errors import UnavailableError
from provider.scaling.decisions import Size
from provider.scaling.live_reads import ApiReader, decoded_value
from provider.scaling.live_reads import LiveGroup as LiveGroup
from provider.scaling.live_reads import LiveMachine as LiveMachine

T = TypeVar("T")
log = structlog.get_logger()
BUSY_AFTER_CONFLICTS = 2
"""After this many conflicts, a write becomes a JSON Patch of the object. One conflict is not enough, because that
patch fails while Cluster API's webhooks are down, and a write to /scale does not."""
UID = ("metadata", "uid")
REPLICAS = ("spec", "replicas")
ANNOTATIONS = ("metadata", "annotations")


class ConflictError(UnavailableError):
    """The object changed since it was read, and the write did nothing."""


class UnknownOutcomeError(UnavailableError):
    """The write may or may not have landed."""


class ApiWriter(ApiReader):
    """No write is sent twice. One that is throttled raises TryAgainError, and the caller decides it afresh."""

    def resize(self, live: LiveGroup, size: Size, *, busy: bool = False) -> bool:
        """One patch, so that entries and replicas can only change together. Returns whether it went to /scale,
        which Cluster API's webhooks do not guard.

        `busy` is for a group whose version moves faster than it can be read and written.
        """
        group, kind = live.group, self._kind_of(live)
        resized = size.replicas != live.size.replicas
        annotated = size.removals != live.size.removals or not resized
        if busy:
            changes: dict[tuple[str, ...], object] = {REPLICAS: size.replicas} if resized else {}
            if annotated:
                changes[*ANNOTATIONS, REMOVING] = write_removals(with_tokens(live.size.removals, size.removals))
            self.cache.store.apply_reply(kind, kind.read(self._patch_if(live, "", basis(group), changes)))
            return False
        if not annotated:
            try:
                self._scale(live, size.replicas)
                return True
            except DryRunError:
                pass  # it is logged as the patch below
            except ApiError as failure:
                if failure.status != 403:  # the role of an older chart lacks /scale, so the object is patched instead
                    raise
        patch: dict[str, Any] = {"spec": {"replicas": size.replicas}} if resized else {}
        if annotated:
            patch["metadata"] = {"annotations": {REMOVING: write_removals(size.removals)}}
        self.patch_group(group.id, live.record, patch)
        return False

    def restate_replicas(self, live: LiveGroup) -> None:
        """Writes the current `replicas` to /scale again, which is how Rancher learns of it."""
        replicas = live.size.replicas
        try:
            self._scale(live, replicas)
        except ConflictError:  # a Scale has no generation, and leaves out a zero
            self._patch_if(live, "/scale", {UID: live.group.uid, REPLICAS: replicas or None}, {REPLICAS: replicas})

    def read_unchanged(self, live: LiveGroup) -> LiveGroup | None:
        """Reads the group again. Returns None if anything has changed that a new size is decided from."""
        fresh = self.group(live.group.id)
        return fresh if fresh and basis(fresh.group) == basis(live.group) else None

    def resize_and_annotate(self, live: LiveGroup, replicas: int, key: str, value: str | None) -> None:
        """One patch, conditional on that annotation and on all that a new size is decided from."""
        group, kind = live.group, self._kind_of(live)
        changes: dict[tuple[str, ...], object] = {REPLICAS: replicas} if replicas != live.size.replicas else {}
        expected = {**basis(group), (*ANNOTATIONS, key): group.annotations.get(key)}
        reply = self._patch_if(live, "", expected, {**changes, (*ANNOTATIONS, key): value})
        self.cache.store.apply_reply(kind, kind.read(reply))

    def annotate(self, live: LiveGroup, key: str, value: str | None) -> None:
        """Conditional on that annotation and on the pause alone, so that it lands on a busy group too."""
        group, kind = live.group, self._kind_of(live)
        annotations: FieldValues = {(*ANNOTATIONS, each): group.annotations.get(each) for each in (key, PAUSED)}
        reply = self._patch_if(live, "", {UID: group.uid, **annotations}, {(*ANNOTATIONS, key): value})
        self.cache.store.apply_reply(kind, kind.read(reply))

    def patch_group(self, group_id: GroupId, record: Record[Scalable], patch: dict[str, Any]) -> None:
        self._patch(self._kinds.scalables[group_id.kind], record, patch)

    def patch_machine(self, live: LiveMachine, metadata: dict[str, Any]) -> LiveMachine:
        record = self._patch(self._kinds.machines, live.record, {"metadata": metadata})
        return LiveMachine(record, decoded_value(record))

    def delete_machine(self, live: LiveMachine, *, only_unchanged: bool) -> None:
        kind, record = self._kinds.machines, live.record
        conditions = {"uid": live.machine.uid} | ({"resourceVersion": record.version} if only_unchanged else {})
        path, timeout = self._api.path(kind, record.namespace, record.name), self.deadline.remaining()
        with _outcome(kind, record):
            reply = self._api.client.request(
                "DELETE", path, body={"preconditions": conditions}, timeout=timeout, resend=False
            )
        if (deleted := kind.read(reply)).name == record.name:
            self.cache.store.apply_reply(kind, deleted)

    def _patch(self, kind: Kind[T], record: Record[T], patch: dict[str, Any]) -> Record[T]:
        timeout = self.deadline.remaining()
        try:
            with _outcome(kind, record):
                reply = self._api.patch(kind, record, patch, timeout, resend=False)
        except DryRunError:
            log.info("dry run: would patch", object=f"{kind.name}/{record.namespace}/{record.name}", patch=patch)
            return record
        self.cache.store.apply_reply(kind, reply)
        return reply

    def _scale(self, live: LiveGroup, replicas: int) -> None:
        kind, record, timeout = self._kind_of(live), live.record, self.deadline.remaining()
        with _outcome(kind, record):
            version = self._api.patch_scale(kind, record, replicas, timeout, resend=False)
        if replicas != live.size.replicas:  # the reply is only a Scale, but nothing else can have changed
            generation = live.group.generation + 1
            group = structs.replace(live.group, written_replicas=replicas, generation=generation, observed=False)
            self.cache.store.apply_reply(kind, record._replace(version=version, value=group))

    def _patch_if(self, live: LiveGroup, subresource: str, expected: FieldValues, changes: FieldValues) -> bytes:
        kind, record, timeout = self._kind_of(live), live.record, self.deadline.remaining()
        path = self._api.path(kind, record.namespace, record.name) + subresource
        try:
            with _outcome(kind, record):
                return self._api.patch_if(path, expected, changes, timeout, resend=False)
        except ApiError as failure:
            # A failed test and an invalid object both get a 422. Reading the object again tells them apart.
            if failure.status == 422 and not self._is_as_read(live, expected):
                raise _conflict(kind, record) from None
            raise

    def _is_as_read(self, live: LiveGroup, expected: FieldValues) -> bool:
        fresh = self.read_unchanged(live)
        annotations = {field[-1]: value for field, value in expected.items() if field[:-1] == ANNOTATIONS}
        return fresh is not None and all(fresh.group.annotations.get(key) == was for key, was in annotations.items())

    def _kind_of(self, live: LiveGroup) -> Kind[Scalable]:
        return self._kinds.scalables[live.group.id.kind]


@contextmanager
def _outcome(kind: Kind[T], record: Record[T]) -> Iterator[None]:
    """Tells a write that surely did nothing from one that may have landed."""
    try:
        yield
    except (ApiError, ConnectionLostError) as failure:
        if not isinstance(failure, ApiError) or failure.status >= 500:
            what = f"{kind.name} {record.namespace}/{record.name}"
            raise UnknownOutcomeError(f"a write to {what} may or may not have landed: {failure}") from None
        if failure.status in (404, 409):
            raise _conflict(kind, record) from None
        raise


def _conflict(kind: Kind[T], record: Record[T]) -> ConflictError:
    return ConflictError(f"{kind.name} {record.namespace}/{record.name} changed while it was being written")


def basis(group: Scalable) -> FieldValues:
    """The fields that a new size is decided from. `generation` covers `replicas`, but not the annotations."""
    keys = (REMOVING, PAUSED, MANAGED_BY, SHARED_MAX, *bounds_keys(group.api_group))
    annotations: FieldValues = {(*ANNOTATIONS, key): group.annotations.get(key) for key in keys}
    return {UID: group.uid, ("metadata", "generation"): group.generation, **annotations}


def with_tokens(before: Removals, after: Removals) -> Removals:
    """Gives each new entry a token, which is put on its Machine before that is deleted.

    `basis` cannot see that an entry for the same Machine came and went, so a new one may land on a Machine that is
    already deleted and about to be released. That Machine lacks the token, and `replicas` is not lowered against it.
    """
    token = secrets.token_hex(4)
    return {key: entry if key in before else structs.replace(entry, token=token) for key, entry in after.items()}
