"""Decodes JSON into typed objects. An object that does not decode becomes `Broken`, and affects no other."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from provider.model.places import Place

T = TypeVar("T")
Json = bytes | msgspec.Raw

_VARIABLE = re.compile(r"\$\{[^}]*\}")


class DecodeError(Exception):
    """Names the field and what is wrong with it."""

    def __init__(self, message: str = "", place: Place | None = None) -> None:
        super().__init__(message)
        self.place = place


class Fields(Struct, rename="camel", frozen=True, gc=False):
    """Base of the structs that name the fields we read. All others are skipped while decoding."""


class Owner(Fields, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""


class Identity(Fields, frozen=True):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""


class Metadata(Identity, frozen=True):
    uid: str = ""
    generation: int = 0
    creation_timestamp: str = ""
    deletion_timestamp: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()
    finalizers: tuple[str, ...] = ()


class Broken(Struct, frozen=True):
    """Stands in for an object that did not decode."""

    metadata: Metadata
    problem: str
    place: Place | None = None


class Kind(NamedTuple, Generic[T]):
    group: str
    name: str
    decode: Callable[[Json], tuple[Identity, T]]
    index_keys: Callable[[T | Broken], Iterable[Hashable]] = lambda _: ()
    namespaced: bool = True

    def read(self, raw: Json) -> "Record[T]":
        value: T | Broken
        try:
            identity, value = self.decode(raw)
        except DecodeError as failure:
            identity = metadata = _salvage_metadata(raw)
            place = Place(failure.place.path if failure.place else "", self.name, metadata.name, metadata.namespace)
            value = Broken(metadata, f"{self.name} {metadata.name}: {failure}", place)
        return Record(identity.namespace, identity.name, identity.resource_version, value)


class Record(NamedTuple, Generic[T]):
    """An object and its version. They are kept apart, so that a change to fields we skip leaves the value equal."""

    namespace: str
    name: str
    version: str
    value: T | Broken


def decode(raw: Json, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(raw, type=shape)
    except msgspec.ValidationError:
        # Kubernetes reads null as absent. It is rare, so only this second try pays for it.
        document = without_nulls(msgspec.json.decode(raw))
    try:
        return msgspec.convert(document, shape)
    except msgspec.ValidationError as failure:
        path, problem = _explain(document, str(failure))
        raise DecodeError(f"{path or 'the object'} {problem}", Place(path)) from None


def decode_filled(raw: Json, shape: type[T]) -> T:
    """Like `decode`, for objects that people write: a ${VARIABLE} in a field that we read is an error."""
    value = decode(raw, shape)
    if b"${" in bytes(raw):
        for path, text in _texts(value, ""):
            if problem := unfilled_variable(text):
                raise DecodeError(f"{path} {problem}", Place(path))
    return value


def unfilled_variable(text: object) -> str:
    match = _VARIABLE.search(text) if isinstance(text, str) else None
    return f"holds the unfilled variable {match[0]}; substitute it first" if match else ""


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value if item is not None]
    return value


def _texts(value: object, path: str) -> Iterator[tuple[str, str]]:
    """Every string with its path. Maps are skipped: their readers check each entry, so that a bad one fails alone."""
    if isinstance(value, str):
        yield path.lstrip("."), value
    elif isinstance(value, tuple | list):
        for position, item in enumerate(value):
            yield from _texts(item, f"{path}[{position}]")
    elif isinstance(value, Struct):
        for field in msgspec.structs.fields(value):
            yield from _texts(getattr(value, field.name), f"{path}.{field.encode_name}")


def _explain(document: Any, message: str) -> tuple[str, str]:
    """The path, and what is wrong there."""
    complaint, _, location = message.partition(" - at `$")
    path = location.rstrip("`").lstrip(".")
    value = document
    for key, position in re.findall(r"([\w-]+)|\[(\d+)\]", path.partition("[...]")[0]):
        value = value[int(position)] if position else value.get(key)
    if path.endswith("[...]") and isinstance(value, dict):
        for key, item in value.items():
            if isinstance(item, int | float):
                return f"{path[:-5]}[{key}]", _needs_quotes(item)
    if "`str`" in complaint.partition("got")[0] and isinstance(value, int | float):
        return path, _needs_quotes(value)
    return path, unfilled_variable(value) or f"is wrong: {complaint}"


def _needs_quotes(value: float) -> str:
    what = "boolean" if isinstance(value, bool) else "number"
    return f'is an unquoted {what}; write "{str(value).lower()}"'


def _salvage_metadata(raw: Json) -> Metadata:
    """The parts of a broken object's metadata that do decode, so that it can still be matched to its group."""
    metadata = without_nulls(msgspec.json.decode(raw)).get("metadata", {})
    usable = {}
    for key, value in metadata.items():
        if key in ("labels", "annotations") and isinstance(value, dict):
            value = {name: str(item) for name, item in value.items()}
        try:
            msgspec.convert({key: value}, Metadata)
        except msgspec.ValidationError:
            continue
        usable[key] = value
    return msgspec.convert(usable, Metadata)


def plain_kind(group: str, name: str, shape: type[Any], *, namespaced: bool = True) -> Kind[Any]:
    """A kind whose decoded struct is used directly, with no conversion."""

    def decode_whole(raw: Json) -> tuple[Identity, Any]:
        value = decode(raw, shape)
        return value.metadata, value

    return Kind(group, name, decode_whole, namespaced=namespaced)
