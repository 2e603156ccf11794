"""What a controller sees, which may be out of date, and its writes, which it sees only in a later step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from provider.sandbox.api import Api, ApiError, Json, kind_of

_Objects = dict[tuple[str | None, str], Json]  # by namespace and name


@contextmanager
def retried_later() -> Iterator[None]:
    """Ends one object's reconcile at a write that was decided from an outdated view."""
    try:
        yield
    except ApiError as error:
        if error.status not in (404, 409):
            raise


def _holds(current: Any, patch: Any) -> bool:
    """Whether the merge patch would change nothing."""
    if isinstance(patch, dict):
        fields = current if isinstance(current, dict) else {}
        return all(_holds(fields.get(key), value) for key, value in patch.items())
    return bool(current == patch)


class SharedLists:
    """Lists a kind again only if it may have changed. Several caches can share one.

    The sandbox has one etcd, which numbers all writes in one sequence, and a resourceVersion is such a number.
    So a list is still right if every write since is known to have gone to another kind.
    """

    def __init__(self, api: Api, namespace: str | None) -> None:
        self._api = api
        self._namespace = namespace
        self._lists: dict[str, tuple[_Objects, int]] = {}  # kind -> its objects, and the version of that list
        self._written_kinds: dict[int, str] = {}  # by version
        self._latest: int | None = None

    def expire(self) -> None:
        """The next read asks the API server, and so learns the latest version."""
        self._latest = None

    def note_write(self, reply: Json) -> None:
        if version := reply["metadata"].get("resourceVersion"):
            self._written_kinds[int(version)] = reply["kind"]

    def read(self, kind: str) -> _Objects:
        if self._may_have_changed(kind):
            items, self._latest = self._api.list_with_version(kind, self._namespace)
            objects = {(item["metadata"].get("namespace"), item["metadata"]["name"]): item for item in items}
            self._lists[kind] = objects, self._latest
        return self._lists[kind][0]

    def _may_have_changed(self, kind: str) -> bool:
        if self._latest is None or kind not in self._lists:
            return True
        since = range(self._lists[kind][1] + 1, self._latest + 1)
        return any(self._written_kinds.get(version) in (None, kind.partition(".")[0]) for version in since)


class Cache:
    """Reads each kind once per step, when it is first asked for. A frozen kind keeps its old list."""

    def __init__(self, api: Api, namespace: str | None, source: SharedLists | None = None) -> None:
        self.api = api
        self.changed = False
        self._source = source or SharedLists(api, namespace)
        self._lists: dict[str, _Objects] = {}
        self._frozen: set[str] = set()
        self._written: dict[str, Json] = {}  # uid -> its metadata after our last write

    def begin_step(self) -> None:
        self.changed = False
        self._source.expire()
        self._lists = {kind: self._lists[kind] for kind in self._frozen}

    def freeze(self, kind: str) -> None:
        if kind not in self._frozen:
            self._source.expire()
            self._lists[kind] = self._source.read(kind)
            self._frozen.add(kind)

    def thaw(self) -> None:
        self._frozen.clear()

    def all(self, kind: str) -> list[Json]:
        return list(self._objects(kind).values())

    def get(self, kind: str, name: str, namespace: str | None = None) -> Json | None:
        return self._objects(kind).get((namespace, name))

    def follow(self, source: Json, reference: Json | None) -> Json | None:
        """The object that a reference in `source` names."""
        if not reference or not self.api.serves(kind_of(reference)):
            return None
        return self.get(kind_of(reference), reference["name"], source["metadata"]["namespace"])

    def create(self, manifest: Json) -> Json:
        return self._write(lambda: self.api.create(manifest))

    def delete(self, target: Json) -> None:
        if "deletionTimestamp" not in target["metadata"]:
            self._write(lambda: self.api.delete(target))

    def patch(self, target: Json, changes: Json, *, locked: bool = False) -> bool:
        """Returns whether there was anything to write. If `locked`, the object must still be as it was seen."""
        if _holds(target, changes):
            return False
        if locked:
            version = {"resourceVersion": target["metadata"]["resourceVersion"]}
            changes = changes | {"metadata": changes.get("metadata", {}) | version}
        self._write(lambda: self.api.patch(target, changes))
        return True

    def patch_status(self, target: Json, status: Json) -> None:
        if not _holds(target.get("status"), status):
            self._write(lambda: self.api.patch_status(target, status))

    def release(self, target: Json, finalizer: str) -> None:
        finalizers = target["metadata"].get("finalizers", [])
        if finalizer in finalizers:
            others = [name for name in finalizers if name != finalizer]
            self.patch(target, {"metadata": {"finalizers": others}}, locked=True)

    def _write(self, send: Callable[[], Json]) -> Json:
        reply = send()
        self._source.note_write(reply)
        metadata = reply["metadata"]
        uid = metadata.get("uid")
        # A frozen view repeats its writes; those must not keep `settle` going. The resourceVersion alone
        # cannot tell: the patch that ends an object is answered with the old one.
        self.changed |= uid is None or self._written.get(uid) != metadata
        self._written[uid] = metadata
        return reply

    def _objects(self, kind: str) -> _Objects:
        if kind not in self._lists:
            self._lists[kind] = self._source.read(kind)
        return self._lists[kind]
