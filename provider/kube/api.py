"""Requests by kind: finds each kind's version and path by discovery, and decodes the replies."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import msgspec

from provider.kube.client import Client
from provider.kube.errors import ApiError, NotServedError
from provider.kube.objects import Fields, Identity, Kind, Record
from provider.model.errors import UnavailableError

T = TypeVar("T")
PAGE_SIZE = 500
FieldValues = Mapping[tuple[str, ...], object]
"""Values by their path in an object. None stands for an absent field."""


class _Version(Fields, frozen=True):
    version: str


class _Group(Fields, frozen=True):
    versions: tuple[_Version, ...]
    preferred_version: _Version


class _Resource(Fields, frozen=True):
    name: str
    kind: str


class _Resources(Fields, frozen=True):
    resources: tuple[_Resource, ...]


class _ListMetadata(Fields, frozen=True):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _Page(Fields, frozen=True):
    metadata: _ListMetadata
    items: list[msgspec.Raw] | None = None


class _AnyObject(Fields, frozen=True):
    metadata: Identity


class _Endpoint(NamedTuple):
    prefix: str
    plural: str


def parse_reply(raw: bytes | msgspec.Raw, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(raw, type=shape)
    except msgspec.DecodeError as failure:
        raise UnavailableError(f"the API server's reply cannot be decoded ({failure})") from None


def resource_version(raw: bytes | msgspec.Raw) -> str:
    return parse_reply(raw, _AnyObject).metadata.resource_version


def _pointer(field: tuple[str, ...]) -> str:
    return "".join(f"/{key.replace('~', '~0').replace('/', '~1')}" for key in field)


class Api:
    def __init__(self, client: Client, versions: Mapping[str, str] | None = None) -> None:
        """`versions` fixes the version of some API groups; the others use the first that serves the kind."""
        self.client = client
        self._versions = versions or {}
        self._endpoints: dict[tuple[str, str], _Endpoint] = {}

    def path(self, kind: Kind[Any], namespace: str, name: str = "") -> str:
        endpoint = self._endpoints.get((kind.group, kind.name))
        if endpoint is None:
            endpoint = self._endpoints[kind.group, kind.name] = self._discover(kind)
        parts = [*(("namespaces", namespace) if namespace else ()), endpoint.plural, name]
        return endpoint.prefix + "".join(f"/{quote(part, safe='')}" for part in parts if part)

    def rediscover(self, kind: Kind[Any]) -> None:
        self._endpoints.pop((kind.group, kind.name), None)

    def get(self, kind: Kind[T], namespace: str, name: str, timeout: float = 30) -> Record[T] | None:
        try:
            return kind.read(self.client.request("GET", self.path(kind, namespace, name), timeout=timeout))
        except ApiError as failure:
            # A 404 that does not name the object is about the path: the object itself may well exist.
            if failure.status == 404 and failure.object_name == name:
                return None
            raise

    def list(
        self,
        kind: Kind[T],
        namespace: str,
        selector: str = "",
        timeout: float = 60,
        *,
        query: Mapping[str, str] | None = None,
    ) -> tuple[list[Record[T]], str]:
        """The objects, and the version to watch from. `query` has further parameters, such as `fieldSelector`."""
        records: list[Record[T]] = []
        selected = {"labelSelector": selector} if selector else {}
        parameters = {**selected, **(query or {}), "limit": str(PAGE_SIZE)}
        while True:
            reply = self.client.request("GET", self.path(kind, namespace), query=parameters, timeout=timeout)
            page = parse_reply(reply, _Page)
            records += map(kind.read, page.items or ())
            if not page.metadata.next_page:
                return records, page.metadata.resource_version
            parameters["continue"] = page.metadata.next_page

    def patch(
        self, kind: Kind[T], record: Record[T], patch: dict[str, Any], timeout: float, *, resend: bool = True
    ) -> Record[T]:
        """Applies only if the object still has the version in `record`. Otherwise the API server answers 409."""
        metadata = patch.get("metadata", {}) | {"resourceVersion": record.version}
        path = self.path(kind, record.namespace, record.name)
        reply = self.client.request("PATCH", path, body=patch | {"metadata": metadata}, timeout=timeout, resend=resend)
        return kind.read(reply)

    def patch_scale(
        self, kind: Kind[T], record: Record[T], replicas: int, timeout: float, *, resend: bool = True
    ) -> str:
        """As `patch`, through /scale. Returns the object's new version."""
        body = {"metadata": {"resourceVersion": record.version}, "spec": {"replicas": replicas}}
        path = f"{self.path(kind, record.namespace, record.name)}/scale"
        reply = self.client.request("PATCH", path, body=body, timeout=timeout, resend=resend)
        return resource_version(reply)

    def patch_if(
        self, path: str, expected: FieldValues, changes: FieldValues, timeout: float, *, resend: bool = True
    ) -> bytes:
        """Applies only if the object has the expected values. Otherwise the answer is 422, as for an invalid object."""
        operations = [{"op": "test", "path": _pointer(field), "value": value} for field, value in expected.items()]
        for field, value in changes.items():
            change = {"op": "remove"} if value is None else {"op": "add", "value": value}
            operations.append({"path": _pointer(field), **change})
        return self.client.request("PATCH", path, body=operations, timeout=timeout, resend=resend)

    def _discover(self, kind: Kind[Any]) -> _Endpoint:
        if not kind.group:
            return _Endpoint("/api/v1", f"{kind.name.lower()}s")
        root = f"/apis/{quote(kind.group, safe='')}"
        for version in self._candidates(kind.group, root):
            listed = self._get_or_none(f"{root}/{quote(version, safe='')}", _Resources)
            for resource in listed.resources if listed else ():
                if resource.kind == kind.name and "/" not in resource.name:
                    return _Endpoint(f"{root}/{version}", resource.name)
        api = "/".join(filter(None, (kind.group, self._versions.get(kind.group))))
        raise NotServedError(
            404,
            f"the cluster at {self.client.host} does not serve {kind.name} in {api}; install Cluster API and "
            "its providers there, or point --kubeconfig at the management cluster",
        )

    def _candidates(self, group: str, root: str) -> tuple[str, ...]:
        if group in self._versions:
            return (self._versions[group],)
        served = self._get_or_none(root, _Group)
        versions = (served.preferred_version, *served.versions) if served else ()
        return tuple(dict.fromkeys(entry.version for entry in versions))

    def _get_or_none(self, path: str, shape: type[T]) -> T | None:
        try:
            return parse_reply(self.client.request("GET", path, timeout=10), shape)
        except ApiError as failure:
            if failure.status == 404:
                return None
            raise
