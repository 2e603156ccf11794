"""The credentials for one API server. They are renewed in the background, while requests use the old ones."""

import base64
import functools
import ipaddress
import math
import socket
import ssl
import tempfile
import threading
import time
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import structlog
import urllib3

from provider.kube import login_plugins
from provider.kube.kubeconfig import Context, existing_files, in_cluster_context, read_context
from provider.kube.login_plugins import LOGIN_SECONDS, Issued
from provider.model.errors import InputError, ProviderError

log = structlog.get_logger()

_CONNECTIONS = 64
_RETRY_SECONDS = 1.0
_REREAD_SECONDS = 60.0
_BEFORE_EXPIRY_SECONDS = 300.0
# A load balancer drops an idle connection in silence, and a write that is sent on it then has no known outcome.
_SOCKET_OPTIONS = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *(
        (socket.IPPROTO_TCP, getattr(socket, name), 30)
        for name in ("TCP_KEEPIDLE", "TCP_KEEPINTVL")
        if name in dir(socket)
    ),
]


class Access(NamedTuple):
    host: str
    headers: dict[str, str]
    pool: urllib3.PoolManager
    renew_at: float


class Credentials:
    def __init__(self, kubeconfig: str | None, context: str | None, flag: str) -> None:
        """With no kubeconfig, uses the pod's service account."""
        self._kubeconfig = kubeconfig
        self._context = context
        self._context_in_use = ""
        self._flag = flag
        self._lock = threading.Lock()
        self._renewal: threading.Thread | None = None
        self._next_renewal = 0.0
        self._problem = ""
        self.access = self._load(interactive=login_plugins.at_terminal())

    def current(self) -> Access:
        """Never waits. An expired token is sent too: only the API server knows whether it still counts."""
        if time.monotonic() >= self.access.renew_at:
            self.renew()
        return self.access

    def renew(self, wait: float = 0) -> None:
        """Starts a renewal, unless one is running within its time limit or has just ended, and waits `wait` seconds."""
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
        try:
            context = read_context(paths, self._context, self._context_in_use) if paths else in_cluster_context()
            self._context_in_use = context.name
            return _access(context, interactive=interactive)
        except (ValueError, OSError, InputError) as failure:
            if paths:
                raise InputError(f"kubeconfig {self._kubeconfig} cannot be used: {failure}") from None
            raise InputError(f"not running in a cluster ({failure}); name one with {self._flag}") from None


def _access(context: Context, *, interactive: bool) -> Access:
    cluster, user, cluster_folder, user_folder, _ = context
    authority = _content(cluster.certificate_authority_data, cluster_folder, cluster.certificate_authority)
    issued, lasts = Issued(token=user.token), math.inf
    if user.auth_provider and (provided := login_plugins.ask_auth_provider(user.auth_provider)).token:
        issued, lasts = provided, _REREAD_SECONDS
    elif user.token_file and not user.token:
        issued, lasts = Issued(token=(user_folder / user.token_file).read_text()), _REREAD_SECONDS
    elif user.exec and not user.token:
        issued = login_plugins.run_exec(user.exec, context, authority, interactive=interactive)
        if issued.expiration_timestamp:
            left = issued.expiration_timestamp.timestamp() - time.time()
            lasts = max(left - _BEFORE_EXPIRY_SECONDS, left / 2)
    headers = urllib3.make_headers(basic_auth=f"{user.username}:{user.password}" if user.username else None)
    if token := issued.token.strip():
        if not (token.isascii() and token.isprintable()):
            raise ValueError("its token is not one line of ASCII")
        headers = {"authorization": f"Bearer {token}"}
    identity = (
        issued.client_certificate_data.encode()
        or _content(user.client_certificate_data, user_folder, user.client_certificate),
        issued.client_key_data.encode() or _content(user.client_key_data, user_folder, user.client_key),
    )
    host = cluster.server.rstrip("/")
    trusted = None if cluster.insecure_skip_tls_verify else authority
    pool = _pool(trusted, b"\n".join(identity).strip(), cluster.tls_server_name, _proxy(host, cluster.proxy_url))
    return Access(host, headers, pool, time.monotonic() + lasts)


def _content(data: str, folder: Path, file: str) -> bytes:
    return base64.b64decode(data) if data or not file else (folder / file).read_bytes()


def _proxy(host: str, from_kubeconfig: str) -> str:
    """NO_PROXY may hold networks, as it may for Go programs."""
    url = urllib3.util.parse_url(host)
    for entry in urllib.request.getproxies().get("no", "").split(","):
        with suppress(ValueError):
            if ipaddress.ip_address((url.host or "").strip("[]")) in ipaddress.ip_network(entry.strip(), strict=False):
                return ""
    if urllib.request.proxy_bypass(url.netloc or ""):
        return ""
    proxies = urllib.request.getproxies()
    return from_kubeconfig or proxies.get(url.scheme or "") or proxies.get("all", "")


@functools.lru_cache(maxsize=4)  # a new token keeps the connections
def _pool(authority: bytes | None, identity: bytes, server_name: str, proxy: str) -> urllib3.PoolManager:
    """An empty `authority` stands for the system's, and None for trusting any server."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as for kubectl, a cluster's CA may be an intermediate one
    if authority is None:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    elif authority:
        tls.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
    else:
        tls.load_default_certs()
    if identity:
        with tempfile.NamedTemporaryFile(buffering=0) as file:  # ssl reads a key only from a file
            file.write(identity)
            tls.load_cert_chain(file.name, password="")
    manager = functools.partial(urllib3.ProxyManager, proxy) if proxy else urllib3.PoolManager
    return manager(
        ssl_context=tls,
        cert_reqs=tls.verify_mode,
        server_hostname=server_name or None,
        maxsize=_CONNECTIONS,
        socket_options=_SOCKET_OPTIONS,
    )
