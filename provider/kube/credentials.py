"""The credentials for one API server. They are renewed in the background, while requests use the old ones."""

import base64
import math
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import SplitResult, quote

import structlog
import urllib3

from provider.kube import login_plugins
from provider.kube.connections import choose_proxy, connection_pool, parse_address, password_in, without_password
from provider.kube.kubeconfig import Context, User, existing_files, in_cluster_context, read_context
from provider.kube.login_plugins import LOGIN_SECONDS, Issued
from provider.model.errors import InputError, ProviderError

log = structlog.get_logger()

_RETRY_SECONDS = 1.0
_RECHECK_SECONDS = 10.0
_REREAD_SECONDS = 60.0
_BEFORE_EXPIRY_SECONDS = 300.0


class Access(NamedTuple):
    host: str
    headers: urllib3.HTTPHeaderDict
    pool: urllib3.PoolManager
    renew_at: float
    why_anonymous: str = ""
    """Why requests carry no credentials. Empty if they carry some."""


class Credentials:
    def __init__(self, kubeconfig: str | None, context: str | None, flag: str) -> None:
        """With no kubeconfig, uses the pod's service account."""
        self._kubeconfig = kubeconfig
        self._context = context
        self._in_use: Context | None = None
        self._flag = flag
        self._lock = threading.Lock()
        self._renewal: threading.Thread | None = None
        self._next_renewal = 0.0
        self._problem = ""
        self.access = self._load(interactive=login_plugins.at_terminal())

    def current(self) -> Access:
        """Never waits. An expired token is sent too: only the API server knows whether it is still valid."""
        if time.monotonic() >= self.access.renew_at:
            self.renew()
        return self.access

    def renew(self, wait: float = 0) -> None:
        """Starts a renewal, unless one is running and not overdue, or has just ended. Waits up to `wait` seconds."""
        with self._lock:
            if time.monotonic() >= self._next_renewal:
                self._next_renewal = time.monotonic() + LOGIN_SECONDS + _RETRY_SECONDS
                self._renewal = threading.Thread(target=self._renew, name="credentials", daemon=True)
                self._renewal.start()
            renewal = self._renewal
        if renewal:
            renewal.join(min(wait, LOGIN_SECONDS))

    def _renew(self) -> None:
        try:
            self.access, self._problem = self._load(interactive=False), ""
        except ProviderError as failure:
            if self._problem != str(failure):
                log.warning("keeping the old credentials", reason=str(failure))
            self._problem = str(failure)
        except Exception:
            log.exception("cannot renew the credentials")
        self._next_renewal = time.monotonic() + _RETRY_SECONDS

    def _load(self, *, interactive: bool) -> Access:
        paths = existing_files(self._kubeconfig or "")
        if self._kubeconfig and not paths:
            raise InputError(f"kubeconfig {self._kubeconfig} does not exist; name one with {self._flag}")
        old = self._in_use
        try:
            context = read_context(paths, self._context, old.name if old else "") if paths else in_cluster_context()
            if old and (host := without_password(_server(context))) != self.access.host:
                raise ValueError(
                    f"its context {old.name!r} now leads to {host}, which may be another cluster than "
                    f"{self.access.host}; to move there, restart"
                )
            access = _access(context, interactive=interactive)
            if old and access.why_anonymous and not self.access.why_anonymous:
                raise ValueError(f"its context {old.name!r} no longer has credentials")
        except (ValueError, OSError, InputError) as failure:
            if paths:
                raise InputError(f"kubeconfig {self._kubeconfig} cannot be used: {failure}") from None
            raise InputError(f"not running in a cluster ({failure}); name one with {self._flag}") from None
        self._in_use = context
        # Read the file again soon, in case it was half written. That would cause a 403, and only a 401 renews.
        if access.why_anonymous or (old and old != context):
            return access._replace(renew_at=min(access.renew_at, time.monotonic() + _RECHECK_SECONDS))
        return access


def _server(context: Context) -> SplitResult:
    return parse_address(context.cluster.server, "its server", ("https", "http"))


def _access(context: Context, *, interactive: bool) -> Access:
    cluster, user, server = context.cluster, context.user, _server(context)
    host, proxy, headers = without_password(server), choose_proxy(server, cluster.proxy_url), _impersonation(user)
    if server.scheme == "http":
        why = f"No credentials were sent, since {host} is not an https:// address"
        return Access(host, headers, connection_pool(None, b"", "", proxy), math.inf, why)
    authority = _content(cluster.certificate_authority_data, context.cluster_folder, cluster.certificate_authority)
    password = password_in(server) or (f"{user.username}:{user.password}" if user.username else None)
    issued, lasts = _log_in(context, authority, has_password=bool(password), interactive=interactive)
    if token := issued.token.strip():
        if not (token.isascii() and token.isprintable()):
            raise ValueError("its token is not one line of ASCII")
        headers["Authorization"] = f"Bearer {token}"
    elif password:
        headers["Authorization"] = f"Basic {base64.b64encode(password.encode()).decode()}"
    identity = f"{issued.client_certificate_data}\n{issued.client_key_data}".strip().encode()
    pool = connection_pool(
        None if cluster.insecure_skip_tls_verify else authority, identity, cluster.tls_server_name, proxy
    )
    why = "" if token or password or identity else f"The kubeconfig's context {context.name!r} has no credentials"
    return Access(host, headers, pool, time.monotonic() + lasts, why)


def _log_in(context: Context, authority: bytes, *, has_password: bool, interactive: bool) -> tuple[Issued, float]:
    """The user's token and certificate, and the seconds until they should be fetched again.

    The order is kubectl's: `tokenFile`, `token`, a password, `auth-provider`. `exec` runs only if there is none of
    these and no certificate.
    """
    user, folder = context.user, context.user_folder
    token = _token(user, folder)
    certificate = _content(user.client_certificate_data, folder, user.client_certificate).decode("ascii", "ignore")
    key = _content(user.client_key_data, folder, user.client_key).decode("ascii", "ignore") if certificate else ""
    if certificate and "PRIVATE KEY" not in certificate + key:
        raise ValueError("its user has a client certificate, but no client key in PEM form")
    lasts = _REREAD_SECONDS if user.token_file or user.client_certificate or user.auth_provider else math.inf
    if user.auth_provider and not (token or has_password):
        token = login_plugins.ask_auth_provider(user.auth_provider).token
    if not (token or has_password or certificate):
        if user.exec:
            issued = login_plugins.run_exec(user.exec, context, authority, interactive=interactive)
            left = issued.expiration_timestamp.timestamp() - time.time() if issued.expiration_timestamp else math.inf
            return issued, max(left - _BEFORE_EXPIRY_SECONDS, left / 2)
        if user.auth_provider:
            raise ValueError(f"its auth-provider {user.auth_provider.get('name')} gave no token; use an exec plugin")
        if user.client_key or user.client_key_data:
            raise ValueError("its user has a client key, but no client certificate")
    return Issued(token, certificate, key), lasts


def _token(user: User, folder: Path) -> str:
    """`token` is used only while there is no `tokenFile` with a token in it."""
    if not user.token_file:
        return user.token
    file = folder / user.token_file
    if user.token:
        with suppress(OSError):
            return file.read_text().strip() or user.token
        return user.token
    if token := file.read_text().strip():
        return token
    raise ValueError(f"the token file {file} is empty")


def _impersonation(user: User) -> urllib3.HTTPHeaderDict:
    pairs = [("User", user.as_user), ("Uid", user.as_uid)]
    pairs = [pair for pair in pairs if pair[1]] + [("Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        pairs += [("Extra-" + quote(key, safe="!#$&'*+^`|"), value) for value in values]
    if pairs and not user.as_user:
        raise ValueError("its user has as-groups, as-uid or as-user-extra, which need `as` too")
    if not all(value.isprintable() for _, value in pairs):
        raise ValueError("a name that its user impersonates is not one line of text")
    # http.client writes a header as Latin-1, and the API server reads it as UTF-8.
    return urllib3.HTTPHeaderDict([(f"Impersonate-{name}", value.encode().decode("latin-1")) for name, value in pairs])


def _content(data: str, folder: Path, file: str) -> bytes:
    return base64.b64decode(data) if data or not file else (folder / file).read_bytes()
