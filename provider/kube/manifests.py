"""Manifest files, folders and standard input, as a source of objects."""

import copy
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self, TypeVar

import msgspec

from provider.kube.documents import Document, keys_of, line_of
from provider.kube.file_search import MAX_FILE_BYTES as MAX_FILE_BYTES
from provider.kube.file_search import read_files
from provider.kube.objects import Kind, Record, without_nulls
from provider.model.errors import FileError

T = TypeVar("T")
Manifest = dict[str, Any]


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class FileObject(NamedTuple):
    file: str
    document: Document
    kind: tuple[str, str]
    """Its API group and kind."""
    origin: Callable[[str], Location] | None = None
    """Set for a generated object. It takes a path, and returns where the user can change that value."""

    @classmethod
    def generated(cls, manifest: Manifest, origin: Callable[[str], Location] | None = None) -> "FileObject":
        document = Document(msgspec.Raw(msgspec.json.encode(manifest)), msgspec.Raw(b"1"))
        kind = (manifest["apiVersion"].rpartition("/")[0], manifest["kind"])
        return cls("", document, kind, origin or (lambda _: Location("", 1)))

    def mentions(self, text: str) -> bool:
        """Whether some key or value is exactly this text. It is much faster than decoding the object."""
        return msgspec.json.encode(text) in bytes(self.document.json)

    def manifest(self) -> Manifest:
        return dict(without_nulls(msgspec.json.decode(self.document.json)))

    def location(self, path: str) -> Location:
        if self.origin:
            return self.origin(path)
        value, lines = _decoded(*map(bytes, self.document))
        return Location(self.file, line_of(keys_of(path, value), value, lines))


@lru_cache(maxsize=8)
def _decoded(json: bytes, lines: bytes) -> tuple[Any, Any]:
    """Cached, since one Cluster may have a finding on each of hundreds of topology entries."""
    return msgspec.json.decode(json), msgspec.json.decode(lines)


class _Head(msgspec.Struct, rename="camel"):
    api_version: Any = None
    kind: Any = None
    metadata: Any = None


class Manifests:
    """Only kinds that are asked for are checked, so unrelated ones cannot fail a run."""

    def __init__(self, paths: Sequence[str], default_namespace: str, exclude: Sequence[str] = ()) -> None:
        self.default_namespace = default_namespace
        found = [each for file, document in read_files(paths, exclude) for each in _objects(file, document)]
        self.other_documents = [each for each in found if not each.kind[1]]
        """Mappings that lack an apiVersion or a kind."""
        self._hold(each for each in found if each.kind[1])

    def _hold(self, objects: Iterable[FileObject]) -> None:
        self.objects = list(objects)
        """In the order of the files."""
        self._by_kind: dict[tuple[str, str], list[FileObject]] = {}
        self._asked: dict[tuple[str, str], dict[tuple[str, str], FileObject]] = {}
        for each in self.objects:
            self._by_kind.setdefault(each.kind, []).append(each)

    def with_objects(self, objects: Iterable[FileObject]) -> Self:
        """A copy that holds these objects in place of its own."""
        other = copy.copy(self)
        other._hold(objects)
        return other

    def with_default_namespace(self, namespace: str) -> "Manifests":
        """The same objects, with another namespace for those that name none."""
        return Manifests((), namespace).with_objects(self.objects)

    def records(self, kind: Kind[T], namespace: str) -> list[Record[T]]:
        return [
            read_record(kind, name[0], entry.manifest())
            for name, entry in self._named(kind).items()
            if namespace in ("", name[0])
        ]

    def manifest(self, kind: Kind[Any], namespace: str, name: str) -> Manifest:
        return self._named(kind)[namespace, name].manifest()

    def find(self, kind: Kind[Any], namespace: str, name: str) -> Manifest | None:
        entry = self._named(kind).get((namespace, name))
        return entry.manifest() if entry else None

    def unread_kinds_with(self, key: str) -> list[str]:
        """The kinds that nobody has asked for, and of which some object has a list under this key, at any depth."""
        pattern = re.compile(rb'"%b"\s*:\s*\[' % re.escape(key).encode())
        unread = ((kind[1], objects) for kind, objects in self._by_kind.items() if kind not in self._asked)
        return sorted({name for name, objects in unread if any(pattern.search(o.document.json) for o in objects)})

    def unread_with(self, keys: Sequence[str]) -> Iterator[Manifest]:
        """The objects of kinds that nobody has asked for, in which one of these keys occurs at any depth.

        Each gets a name and a namespace, and an object that is in the files twice comes once.
        """
        pattern = re.compile(rb'"(%b)"\s*:' % "|".join(map(re.escape, keys)).encode())
        for kind, objects in self._by_kind.items():
            unique = {bytes(each.document.json): each for each in objects if kind not in self._asked}
            for manifest in (written.manifest() for json, written in unique.items() if pattern.search(json)):
                metadata = manifest["metadata"] if isinstance(manifest.get("metadata"), dict) else {}
                name = metadata.get("name") or metadata.get("generateName") or "unnamed"
                identity = {"name": str(name), "namespace": str(metadata.get("namespace") or self.default_namespace)}
                yield manifest | {"metadata": metadata | identity}

    def locate(self, kind: str, namespace: str, name: str, path: str) -> Location | None:
        """The file and line of a key, or of its nearest parent, in an object that was read. No path means its name."""
        for (_, kind_name), named in self._asked.items():
            if kind_name == kind and (entry := named.get((namespace, name)) or named.get(("", name))):
                return entry.location(path or "metadata.name")
        return None

    def _named(self, kind: Kind[Any]) -> dict[tuple[str, str], FileObject]:
        if (key := (kind.group, kind.name)) in self._asked:
            return self._asked[key]
        found: dict[tuple[str, str], FileObject] = {}
        for entry in self._by_kind.get(key, ()):
            metadata = msgspec.json.decode(entry.document.json, type=_Head).metadata
            if not isinstance(metadata, dict) or not (own_name := _name(kind, metadata, len(found))):
                raise FileError(*entry.location("metadata"), f"a {kind.name} has no metadata.name")
            namespace = metadata.get("namespace") or self.default_namespace
            name = (str(namespace) if kind.namespaced else "", str(own_name))
            first = found.setdefault(name, entry)
            if first is not entry and first.manifest() != entry.manifest():
                raise FileError(
                    *entry.location("metadata.name"),
                    f"{kind.name} {'/'.join(name)} is defined twice, differently: here and in "
                    f"{first.location('metadata.name')}. Pass only the one that is applied, or skip the other "
                    "with --exclude. For overlays, pass the output of kustomize build",
                )
        self._asked[key] = found
        return found


def _name(kind: Kind[Any], metadata: Manifest, position: int) -> object:
    """Nothing refers to a Pod or a Job, so it may leave its name to the API server."""
    prefix = metadata.get("generateName") if kind.name in ("Pod", "Job") else None
    return metadata.get("name") or (prefix and f"{prefix}#{position}")


def read_record(kind: Kind[T], namespace: str, manifest: Manifest) -> Record[T]:
    return kind.read(msgspec.json.encode(manifest | {"metadata": manifest["metadata"] | {"namespace": namespace}}))


def _objects(file: str, document: Document) -> Iterator[FileObject]:
    """The mappings in a document. Sequences and kinds such as List are unpacked, and scalars are skipped."""
    if document.starts_with(b"["):
        for item in document.members():
            yield from _objects(file, item)
    elif document.starts_with(b"{"):
        head = msgspec.json.decode(document.json, type=_Head)
        items = document.fields().get("items") if str(head.kind).endswith("List") else None
        if items and items.starts_with(b"["):
            yield from _objects(file, items)
        else:
            kind = (str(head.api_version).rpartition("/")[0], str(head.kind))
            yield FileObject(file, document, kind if head.kind and head.api_version else ("", ""))
