"""Manifest files, folders and standard input, as -f and --exclude select them, as a source of objects."""

import copy
import io
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice
from pathlib import Path, PurePath
from typing import Any, NamedTuple, Self, TypeVar

import msgspec

from provider.kube.documents import Document, keys_of, line_of
from provider.kube.objects import Kind, Record, without_nulls
from provider.kube.yaml_documents import read_documents
from provider.model.errors import STANDARD_INPUT, FileError, InputError

T = TypeVar("T")
Manifest = dict[str, Any]
MAX_FILE_BYTES = 64 * 2**20
_SUFFIXES = (".yaml", ".yml", ".json")
_TEMPLATE_ACTION = re.compile(rb"""^(?:[^#"'\n]*[ \t\[,])?\{\{|\{\{-""", re.MULTILINE)
# Mistakes for which libyaml's own message does not name the cause.
_COMMON_MISTAKES = {
    re.compile(rb"^ *\t"): "it is indented with a tab; use spaces",
    re.compile(rb"^```"): "it is the fence of a Markdown block; remove it",
    re.compile(rb"(^ *|[:-])\xc2\xa0"): "it holds a no-break space; use a plain one",
}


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


def read_files(paths: Sequence[str], exclude: Sequence[str]) -> Iterator[tuple[str, Document]]:
    for given in paths:
        try:
            if given == "-":
                yield from _documents(STANDARD_INPUT, sys.stdin.buffer.read(MAX_FILE_BYTES + 1), None)
                continue
            for path, relative in _files(Path(given), exclude):
                with path.open("rb") as file:
                    yield from _documents(str(path), file.read(MAX_FILE_BYTES + 1), relative)
        except OSError as failure:
            raise InputError(f"{failure.filename or given}: {failure.strerror}") from None


def _files(path: Path, exclude: Sequence[str]) -> list[tuple[Path, PurePath]]:
    """The manifest files at a path, each with the relative name that --exclude is matched against."""
    if not path.is_dir():
        return [] if _excluded(path, exclude) else [(path, path)]
    found = ((file, file.relative_to(path)) for file in sorted(path.rglob("*")))
    files: list[tuple[Path, PurePath]] = [
        (file, relative)
        for file, relative in found
        if file.suffix.lower() in _SUFFIXES
        and not any(part.startswith(".") for part in relative.parts)
        and not _excluded(relative, exclude)
        and file.is_file()
    ]
    if not files:
        after_exclude = " that --exclude leaves" if exclude else ""
        raise InputError(f"{path}: holds no {', '.join(_SUFFIXES)} file{after_exclude}")
    return files


def _excluded(relative: PurePath, globs: Sequence[str]) -> bool:
    """A glob that matches a folder excludes all in it. `*` matches `/` too, and `**/` also matches nothing."""
    patterns = {str(PurePath(form)) for glob in globs for form in (glob, glob.replace("**/", ""))}
    patterns |= {pattern.replace("**/", "", 1) for pattern in map(str, map(PurePath, globs))}
    names = [str(each) for each in (relative, *relative.parents) if each.name]
    return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)


def _documents(origin: str, content: bytes, relative: PurePath | None) -> Iterator[tuple[str, Document]]:
    if len(content) > MAX_FILE_BYTES:
        raise FileError(origin, None, f"larger than the limit of {MAX_FILE_BYTES >> 20} MiB; split it")
    try:
        return ((origin, document) for document in read_documents(content, origin))
    except FileError as failure:
        raise _with_advice(failure, content, relative) from None


def _with_advice(failure: FileError, content: bytes, relative: PurePath | None) -> FileError:
    """Adds the fix to a parser's error. A Helm template is not skipped, or its groups would go unchecked."""
    action = _TEMPLATE_ACTION.search(content)
    line = content.count(b"\n", 0, action.start()) + 1 if action else 0
    if not action or line > (failure.line or 0):
        line, problem = _cause(failure, content)
        if relative:
            problem += f". If the file holds no manifests, skip it with --exclude {shlex.quote(str(relative))}"
        return FileError(failure.file, line, problem)
    advice = "it holds {{ }}, as a Helm template does, so it is not YAML yet. Render it (helm template CHART | "
    advice += "capi-provider check -f -)"
    if relative:
        folder = next((parent for parent in relative.parents if parent.name == "templates"), relative)
        advice += f", or skip it with --exclude {shlex.quote(str(folder))}"
    return FileError(failure.file, line, advice)


def _cause(failure: FileError, content: bytes) -> tuple[int, str]:
    """The line and cause of the mistake. The parser may report it one line late, so the line before is checked too."""
    last = failure.line or 0
    if content.lstrip().startswith((b"{", b"[")):  # the common mistakes are those of YAML, not of JSON
        return last, failure.problem
    for number, text in islice(enumerate(io.BytesIO(content), 1), max(last - 2, 0), last):
        for pattern, cause in _COMMON_MISTAKES.items():
            if pattern.search(text):
                return number, cause
    return last, failure.problem
