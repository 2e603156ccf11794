"""What a controller sees, which may be out of date, and its writes, which it sees only in a later step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from provider.sandbox.api import Api, ApiError, Json, kind_of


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


class Cache:
    """Lists each kind once per step, when it is first asked for. A frozen kind keeps its old list."""

    def __init__(self, api: Api, namespace: str | None) -> None:
        self.api = api
        self.changed = False
        self._namespace = namespace
        self._lists: dict[str, dict[tuple[str | None, str], Json]] = {}
        self._frozen: set[str] = set()
        self._written: dict[str, Json] = {}  # uid -> its metadata after our last write

    def begin_step(self) -> None:
        self.changed = False
        self._lists = {kind: self._lists[kind] for kind in self._frozen}

    def freeze(self, kind: str) -> None:
        if kind not in self._frozen:
            self._lists[kind] = self._list(kind)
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
        metadata = reply["metadata"]
        uid = metadata.get("uid")
        # A frozen view repeats its writes; those must not keep `settle` going. The resourceVersion alone
        # cannot tell: the patch that ends an object is answered with the old one.
        self.changed |= uid is None or self._written.get(uid) != metadata
        self._written[uid] = metadata
        return reply

    def _objects(self, kind: str) -> dict[tuple[str | None, str], Json]:
        if kind not in self._lists:
            self._lists[kind] = self._list(kind)
        return self._lists[kind]

    def _list(self, kind: str) -> dict[tuple[str | None, str], Json]:
        items = self.api.list(kind, self._namespace)
        return {(item["metadata"].get("namespace"), item["metadata"]["name"]): item for item in items}
