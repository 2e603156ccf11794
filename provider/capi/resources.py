"""Providers' templates and cluster objects. Only the provider's own module knows their fields."""

import hashlib
import re
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from provider.capi.references import Reference
from provider.capi.strays import Stray, strays
from provider.kube.objects import (
    Broken,
    DecodeError,
    Fields,
    Identity,
    Json,
    Kind,
    decode,
    decode_filled,
    without_nulls,
)
from provider.kube.store import View
from provider.model.findings import Code, Finding, error, warning
from provider.model.places import Place, field_source

T = TypeVar("T")
_EMPTY = Raw(b"{}")
# Controllers keep a pool's instances and its join token in the spec. Their writes are not a user's edit.
_CONTROLLERS_FIELDS = re.compile(rb'"f:(providerIDList|token)"')


class Resource(Struct, frozen=True):
    kind: str
    name: str
    spec_path: str
    """The path of `spec` in the object. In a template it is spec.template.spec."""
    spec_json: bytes
    status_json: bytes
    edited: str
    """When a user last changed the spec in place; empty if never."""
    strays: tuple[Stray, ...] = ()

    def spec(self, shape: type[T], *, host_variables: bool = False) -> T:
        return self._read(self.spec_json, self.spec_path, shape, host_variables)

    def status(self, shape: type[T]) -> T:
        return self._read(self.status_json, "status", shape, host_variables=False)

    def source(self, field: str) -> str:
        """Names a field. The path is relative to `spec`, unless it starts with `status.`."""
        path = field if field.startswith("status.") else f"{self.spec_path}.{field}"
        return field_source(self.kind, self.name, path)

    def digests(self, set_aside: tuple[str, ...], ignored: tuple[str, ...] = ()) -> tuple[str, str]:
        """Hashes of the spec without the `set_aside` fields, and of those fields alone.

        An `ignored` field is in neither. It may be one level down, as `outer.inner`.
        """
        spec = without_nulls(self.spec(dict[str, Any], host_variables=True))
        aside = {key: spec.pop(key) for key in set_aside if key in spec}
        for path in ignored:
            outer, _, key = path.rpartition(".")
            if isinstance(holder := spec.get(outer) if outer else spec, dict):
                holder.pop(key, None)
        return digest(spec), digest(aside)

    def _read(self, raw: bytes, path: str, shape: type[T], host_variables: bool) -> T:
        try:
            return decode(raw, shape) if host_variables else decode_filled(raw, shape)
        except DecodeError as failure:
            place = Place(f"{path}.{failure.place.path}" if failure.place else path, self.kind, self.name)
            raise DecodeError(f"{self.kind} {self.name}: {path}.{failure}", place) from None


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def find_resource(
    view: View, namespace: str, reference: Reference, findings: list[Finding], if_absent: Finding | None = None
) -> Resource | None:
    """Adds a finding if the object cannot be read. `if_absent` is added only once a list has shown it is missing."""
    kind = resource_kind(reference)
    problem = view.problem(kind, namespace)
    view.waiting |= problem is None
    if problem:
        # The chart's roles may leave these out on purpose, since they hold credentials.
        withheld = reference.kind in ("KubeadmConfig", "TalosConfig")
        hint = ". In the chart, rbac.kubeadmConfigs=true grants it" if withheld else ""
        findings.append(warning(Code.KIND_UNREADABLE, problem + hint))
    found = view.get(kind, namespace, reference.name)
    if if_absent and found is None and problem == "":
        findings.append(if_absent)
    if isinstance(found, Broken):
        findings.append(error(Code.BAD_OBJECT, found.problem, found.place))
        return None
    return found


def resource_kind(reference: Reference) -> Kind[Resource]:
    return Kind(reference.group, reference.kind, _decode_resource)


class _FieldSet(Fields, frozen=True):
    spec: Raw = msgspec.field(default=Raw(), name="f:spec")


class _Manager(Fields, frozen=True):
    time: str = ""
    fields_v1: _FieldSet = _FieldSet()


class _Metadata(Identity, frozen=True):
    generation: int = 0
    annotations: dict[str, Any] = {}
    managed_fields: tuple[_Manager, ...] = ()


class _Document(Fields, frozen=True):
    kind: str
    metadata: _Metadata
    spec: Raw = _EMPTY
    status: Raw = _EMPTY


class _Inner(Fields, frozen=True):
    metadata: _Metadata = _Metadata()
    spec: Raw = _EMPTY


class _TemplateSpec(Fields, frozen=True):
    template: _Inner = _Inner()


def _decode_resource(raw: Json) -> tuple[Identity, Resource]:
    document = decode(raw, _Document)
    metadata = document.metadata
    is_template = document.kind.endswith("Template")
    inner = decode(_object(document.spec), _TemplateSpec).template if is_template else _Inner(spec=document.spec)
    edits = [
        m.time for m in metadata.managed_fields if m.fields_v1.spec and not _CONTROLLERS_FIELDS.search(m.fields_v1.spec)
    ]
    return metadata, Resource(
        kind=document.kind,
        name=metadata.name,
        spec_path="spec.template.spec" if is_template else "spec",
        spec_json=_object(inner.spec),
        status_json=_object(document.status),
        edited=max(edits, default="") if metadata.generation > 1 else "",
        strays=strays("metadata.annotations", metadata.annotations)
        + strays("spec.template.metadata.annotations", inner.metadata.annotations),
    )


def _object(raw: Raw) -> bytes:
    """Copies the bytes, so that the page of the list that held them can be freed. Null becomes an empty object."""
    text = bytes(raw)
    return b"{}" if text == b"null" else text
