"""An API server's address and our credentials for it, from kubeconfig files or the pod's service account.

The `kubernetes` package can read both, but not as kubectl does: it ignores `as`, and sends a token without TLS.
"""

import os
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from provider.kube.objects import Fields, without_nulls
from provider.kube.yaml_documents import load_documents
from provider.model.errors import InputError

T = TypeVar("T")
SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class _Extension(Fields, frozen=True):
    name: str
    extension: Any = None


class Cluster(Struct, frozen=True, rename="kebab", omit_defaults=True):
    server: str
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: tuple[_Extension, ...] = ()
    disable_compression: bool = False


class _Variable(Fields, frozen=True):
    name: str
    value: str = ""


class Exec(Fields, frozen=True):
    command: str
    api_version: str
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()
    provide_cluster_info: bool = False
    interactive_mode: str = ""
    install_hint: str = ""


class User(Struct, frozen=True, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    exec: Exec | None = None
    auth_provider: dict[str, Any] | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}


class Context(NamedTuple):
    cluster: Cluster
    user: User
    cluster_folder: Path = Path()
    user_folder: Path = Path()
    """A relative path starts at the file that holds it."""
    name: str = ""


class _Names(Fields, frozen=True):
    cluster: str
    user: str = ""


class _File(Struct, frozen=True, rename="kebab"):
    """An entry is decoded only when it is chosen, so that another cluster's mistake does no harm."""

    current_context: str = ""
    contexts: tuple[dict[str, Any], ...] = ()
    clusters: tuple[dict[str, Any], ...] = ()
    users: tuple[dict[str, Any], ...] = ()


def existing_files(kubeconfig: str) -> list[Path]:
    """`kubeconfig` is one file, whose name may hold a colon, or else a list as in KUBECONFIG."""
    for names in ([kubeconfig], kubeconfig.split(os.pathsep)):
        # Unlike Path's methods, these never raise, such as for a name that is too long.
        if found := list(filter(os.path.exists, map(os.path.expanduser, names))):
            return [Path(name).absolute() for name in found]
    return []


def has_current_context(kubeconfig: str) -> bool:
    """Also true for files that cannot be read, so that the caller goes on to report their mistake."""
    try:
        return any(file.current_context for _, file in _read_files(existing_files(kubeconfig)))
    except (ValueError, OSError, InputError):
        return True


def read_context(paths: list[Path], name: str | None, in_use: str = "") -> Context:
    """As for kubectl, the first file to set something wins. Raises ValueError, OSError and InputError.

    `in_use` takes the place of `current-context`, so that a running server never turns to another cluster.
    """
    files = _read_files(paths)

    def find(part: str, wanted: str, shape: type[T], default: T | None = None) -> tuple[T, Path]:
        for folder, file in files:
            if found := [entry.get(part, {}) for entry in getattr(file, f"{part}s") if entry.get("name") == wanted]:
                if any(entry != found[0] for entry in found):
                    raise ValueError(f"it has several different {part}s named {wanted!r}; remove all but one")
                try:
                    return msgspec.convert(found[0], shape), folder
                except msgspec.ValidationError as failure:
                    raise ValueError(f"{part} {wanted!r}: {failure}") from None
        if default is None:
            raise ValueError(f"it has no {part} {wanted!r}" if wanted else "it has no current-context")
        return default, Path()

    name = name or in_use or next((file.current_context for _, file in files if file.current_context), "")
    names, _ = find("context", name, _Names)
    cluster, cluster_folder = find("cluster", names.cluster, Cluster)
    user, user_folder = find("user", names.user, User, User())
    return Context(cluster, user, cluster_folder, user_folder, name)


def _read_files(paths: list[Path]) -> list[tuple[Path, _File]]:
    """Each file's folder and its first document, which is the only one that kubectl reads."""
    return [
        (path.parent, msgspec.convert(without_nulls(document), _File))
        for path in paths
        for document in load_documents(path.read_bytes(), str(path))[:1]
    ]


def in_cluster_context() -> Context:
    """Raises ValueError."""
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not (host and port):
        raise ValueError("KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return Context(Cluster(server, "ca.crt"), User(token_file="token"), SERVICE_ACCOUNT, SERVICE_ACCOUNT)
