"""The sandbox's own Kubernetes client. It shares no code with `kube`, so it can check that package."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3

from provider.model.errors import ProviderError

Json = dict[str, Any]

_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_MERGE_PATCH = "application/merge-patch+json"


class ApiError(ProviderError):
    """A request failed. `status` is the HTTP status, or 0 if there was no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def dig(value: Any, *path: str) -> Any:
    """The value at `path`, or None where the path ends early."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def kind_of(reference: Json) -> str:
    """`Kind.group` of an object, or of a reference in either Cluster API version."""
    group = reference.get("apiGroup") or reference.get("apiVersion", "").rpartition("/")[0]
    return f"{reference['kind']}.{group}"


@dataclass(frozen=True)
class _Resource:
    api_version: str
    plural: str
    namespaced: bool


class Api:
    """Objects are dicts. A kind is `Kind`, or `Kind.group` where two groups share the name."""

    def __init__(self, url: str, ca: Path, token: str) -> None:
        self.created_kinds: set[str] = set()
        self._token = token
        self._pool = urllib3.connection_from_url(url, ca_certs=str(ca), maxsize=16, retries=False, timeout=60)
        self._resources: dict[str, _Resource] = {}

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = "application/json",
        accept: str = "application/json",
    ) -> Any:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": content_type, "Accept": accept}
        data = None if body is None else json.dumps(body)
        try:
            response = self._pool.urlopen(method, path, body=data, headers=headers)
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"{method} {path} got no answer: {error}") from error
        is_json = response.headers.get("Content-Type", "").startswith("application/json")
        answer = response.json() if is_json else response.data.decode()
        if response.status >= 400:
            cause = dig(answer, "message") or answer
            raise ApiError(response.status, f"{method} {path} got {response.status}: {cause}")
        return answer

    def create(self, manifest: Json) -> Json:
        """Creates the object and writes its `status`, if given. A field unknown to the schema is an error."""
        path = self._path_of(manifest, named=False) + "?fieldValidation=Strict"
        return self._with_status(self.request("POST", path, manifest), manifest)

    def apply(self, manifest: Json) -> Json:
        """As `create`, by server-side apply, so the object may exist."""
        path = self._path_of(manifest) + "?fieldManager=sandbox&force=true"
        reply = self.request("PATCH", path, manifest, "application/apply-patch+yaml")
        return self._with_status(reply, manifest)

    def get(self, kind: str, name: str, namespace: str | None = None) -> Json:
        found: Json = self.request("GET", self.path(kind, namespace, name))
        return found

    def find(self, kind: str, name: str, namespace: str | None = None) -> Json | None:
        try:
            return self.get(kind, name, namespace)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def list_with_version(self, kind: str, namespace: str | None, labels: str = "") -> tuple[list[Json], int]:
        reply = self.request("GET", f"{self.path(kind, namespace)}?{urlencode({'labelSelector': labels})}")
        # Items of built-in kinds come without their type.
        header = {"apiVersion": reply["apiVersion"], "kind": kind.partition(".")[0]}
        return [header | item for item in reply["items"]], int(reply["metadata"]["resourceVersion"])

    def list(self, kind: str, namespace: str | None = None, labels: str = "") -> list[Json]:
        return self.list_with_version(kind, namespace, labels)[0]

    def patch(self, target: Json, changes: Json) -> Json:
        """A merge patch, conditional only if `changes` has a resourceVersion."""
        reply: Json = self.request("PATCH", self._path_of(target), changes, _MERGE_PATCH)
        return reply

    def patch_status(self, target: Json, status: Json) -> Json:
        path = self._path_of(target) + "/status"
        reply: Json = self.request("PATCH", path, {"status": status}, _MERGE_PATCH)
        return reply

    def delete(self, target: Json) -> Json:
        reply: Json = self.request("DELETE", self._path_of(target), {"gracePeriodSeconds": 0})
        return reply

    def token(self, service_account: str, namespace: str) -> str:
        """A token for an existing ServiceAccount."""
        path = self.path("ServiceAccount", namespace, service_account) + "/token"
        return str(self.request("POST", path, {"spec": {}})["status"]["token"])

    def serves(self, kind: str) -> bool:
        if kind not in self._resources:
            self._discover()
        return kind in self._resources

    def api_version(self, kind: str) -> str:
        """The version that the API server prefers for this kind."""
        return self._resource(kind).api_version

    def path(
        self, kind: str, namespace: str | None = None, name: str | None = None, api_version: str | None = None
    ) -> str:
        resource = self._resource(kind)
        version = api_version or resource.api_version
        scope = f"/namespaces/{namespace}" if namespace and resource.namespaced else ""
        collection = f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{resource.plural}"
        return f"{collection}/{name}" if name else collection

    def _path_of(self, target: Json, *, named: bool = True) -> str:
        metadata = target["metadata"]
        name = metadata["name"] if named else None
        return self.path(kind_of(target), metadata.get("namespace", "default"), name, target["apiVersion"])

    def _with_status(self, stored: Json, manifest: Json) -> Json:
        self.created_kinds.add(kind_of(manifest))
        status = manifest.get("status")
        return self.patch_status(stored, status) if status and stored.get("status") != status else stored

    def _resource(self, kind: str) -> _Resource:
        # Discovery shows a new CRD a moment after it is created.
        deadline = time.monotonic() + 30
        while not self.serves(kind):
            if time.monotonic() > deadline:
                raise ApiError(404, f"The sandbox's API server has no kind {kind}.")
            time.sleep(0.1)
        return self._resources[kind]

    def _discover(self) -> None:
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, accept=_DISCOVERY)["items"]:
                name = group["metadata"].get("name", "")
                for version in group["versions"]:
                    api_version = f"{name}/{version['version']}".lstrip("/")
                    for entry in version.get("resources", []):
                        kind = dig(entry, "responseKind", "kind")
                        resource = _Resource(api_version, entry["resource"], entry["scope"] == "Namespaced")
                        self._resources.setdefault(f"{kind}.{name}", resource)
                        self._resources.setdefault(kind, resource)
