"""An object that the topology controller would make, with where each part of it was written, and what is in doubt."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from provider.kube.documents import Keys, dig, keys_of
from provider.kube.manifests import Manifest
from provider.model.findings import Finding
from provider.model.places import Place, within

INNER_SPEC = ("spec", "template", "spec")


class Doubt(NamedTuple):
    cause: str
    """A few words, such as `patch gpu`."""
    finding: Finding
    only_a_name: bool = False
    """The value is known, except that it holds a generated name."""


class Write(NamedTuple):
    keys: Keys
    origin: Place
    """Where the value that was written to `keys` is found in the user's files."""
    doubt: Doubt | None = None
    shift: int = 0
    """1 if the write inserted an item into a list, and -1 if it removed one."""
    inputs: tuple[tuple[Any, Place], ...] = ()
    """For the result of a template: the variables' values that it may have copied."""


def children(value: Any) -> Iterable[tuple[str | int, Any]]:
    """The items of a map or a list, each with its key or position. Any other value has none."""
    if isinstance(value, dict):
        return value.items()
    return enumerate(value) if isinstance(value, list) else ()


class ExpandedObject:
    def __init__(self, content: Manifest, origin: Place, *, unwrapped: bool = False) -> None:
        """With `unwrapped`, `content` is a template, and the object is made from its `spec.template`."""
        self.content = content
        self.writes = [Write((), origin)]
        self.unwrapped = unwrapped
        self.shapes_read: set[Any] = set()
        """The structs that its spec has been decoded to. Recorded only if the object has a doubt."""

    @property
    def kind(self) -> str:
        kind = str(self.content["kind"])
        return kind.removesuffix("Template") if self.unwrapped else kind

    @property
    def group(self) -> str:
        return str(self.content["apiVersion"]).partition("/")[0]

    @property
    def name(self) -> str:
        return str(self.content["metadata"]["name"])

    @property
    def manifest(self) -> Manifest:
        if not self.unwrapped:
            return self.content
        return self.content | {"kind": self.kind, "spec": dig(self.content, INNER_SPEC) or {}}

    def keys(self, path: str) -> Keys:
        """Converts a path in `manifest` to the keys of the same value in `content`."""
        keys = keys_of(path, self.manifest)
        return (*INNER_SPEC, *keys[1:]) if self.unwrapped and keys[:1] == ("spec",) else keys

    def origin(self, path: str) -> Place:
        """What the user must edit to change the value at this path."""
        keys = self.keys(path)
        write, rest = next((w, rest) for w, rest in self._history(keys) if rest is not None and not w.doubt)
        value = dig(self.content, keys)
        return next((place for copied, place in write.inputs if copied == value), within(write.origin, *rest))

    def doubts(self, keys: Keys) -> list[Doubt]:
        """The doubts about the value at these keys, or about a part of it."""
        found = []
        for write, rest in self._history(keys):
            if write.doubt:
                found.append(write.doubt)
            elif rest is not None:
                break
        return found

    def _history(self, keys: Keys) -> Iterator[tuple[Write, Keys | None]]:
        """The writes that affect the value at these keys, latest first.

        Each comes with the value's keys within what was written, or with None if it wrote only a part of the value.
        """
        for write in reversed(self.writes):
            depth = len(write.keys)
            if keys[:depth] == write.keys and write.shift >= 0:
                yield write, keys[depth:]
            elif len(keys) < depth:
                if write.keys[: len(keys)] == keys:
                    yield write, None
            elif write.shift and keys[: depth - 1] == write.keys[:-1]:
                position, changed = keys[depth - 1], write.keys[-1]
                if isinstance(position, int) and isinstance(changed, int) and position >= changed:
                    keys = (*write.keys[:-1], position - write.shift, *keys[depth:])
