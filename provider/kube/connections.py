"""Connection pools to an API server, with the TLS settings and the proxy that kubectl would use."""

import functools
import ipaddress
import os
import socket
import ssl
import tempfile
from contextlib import suppress
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import urllib3

_CONNECTIONS = 64
# A load balancer drops an idle connection in silence, and a write that is sent on it then has no known outcome.
_SOCKET_OPTIONS = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *(
        (socket.IPPROTO_TCP, getattr(socket, name), 30)
        for name in ("TCP_KEEPIDLE", "TCP_KEEPINTVL")
        if hasattr(socket, name)
    ),
]


def parse_address(text: str, what: str, schemes: tuple[str, ...]) -> SplitResult:
    """An address with no scheme means http://. The ValueError does not repeat it, since it may hold a password."""
    with suppress(ValueError):
        url = urlsplit(text if "://" in text else f"http://{text}")
        if url.scheme in schemes and url.hostname and url.port != 0:
            return url
    raise ValueError(f"{what} is not an address such as {schemes[0]}://host:port, with one of {', '.join(schemes)}")


def without_password(url: SplitResult) -> str:
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"


def password_in(url: SplitResult) -> str | None:
    """The address's `user:password`, if it has one."""
    return None if url.username is None else f"{unquote(url.username)}:{unquote(url.password or '')}"


def choose_proxy(server: SplitResult, proxy_url: str) -> SplitResult | None:
    """The kubeconfig's `proxy-url` always applies. Without one, the environment is read by Go's rules."""
    what = "proxy-url"
    if not proxy_url and not _is_exempt(server):
        what = f"{server.scheme.upper()}_PROXY"
        proxy_url = _variable(what)
    return parse_address(proxy_url, what, ("http", "https", "socks5", "socks5h")) if proxy_url else None


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _is_exempt(server: SplitResult) -> bool:
    """Whether the server is on loopback or matches NO_PROXY. An entry that names a port matches only that port."""
    host, port = server.hostname or "", server.port or (443 if server.scheme == "https" else 80)
    address = None
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    for entry in map(str.strip, _variable("NO_PROXY").lower().split(",")):
        if entry == "*":
            return True
        if address:
            if entry == (f"[{host}]:{port}" if ":" in host else f"{host}:{port}"):
                return True
            with suppress(ValueError):
                if address in ipaddress.ip_network(entry, strict=False):
                    return True
            continue
        # "example.com" covers that name and those under it. ".example.com" and "*.example.com" cover only the latter.
        domain = entry.removesuffix(f":{port}")
        if domain and (host == domain or host.endswith("." + domain.removeprefix("*.").removeprefix("."))):
            return True
    return False


@functools.lru_cache(maxsize=4)  # so that a new token keeps the connections
def connection_pool(
    authority: bytes | None, identity: bytes, server_name: str, proxy: SplitResult | None
) -> urllib3.PoolManager:
    """With an empty `authority`, the system's CAs are trusted. With None, any server is."""
    tls = _tls_context(authority, identity)
    options: dict[str, Any] = {
        "ssl_context": tls,
        "cert_reqs": tls.verify_mode,
        "server_hostname": server_name or None,
        "maxsize": _CONNECTIONS,
        "socket_options": _SOCKET_OPTIONS,
    }
    if proxy is None:
        return urllib3.PoolManager(**options)
    if proxy.scheme.startswith("socks5"):
        from urllib3.contrib.socks import SOCKSProxyManager

        # kubectl always lets the proxy resolve the server's name, which urllib3 does only for socks5h.
        return SOCKSProxyManager(proxy._replace(scheme="socks5h").geturl(), **options)
    if proxy.scheme == "https":
        options["proxy_ssl_context"] = _tls_context(authority, identity)
        options["proxy_ssl_context"].load_default_certs()
    login = urllib3.make_headers(proxy_basic_auth=password_in(proxy), proxy_basic_auth_encoding="utf-8")
    return urllib3.ProxyManager(without_password(proxy), proxy_headers=login, **options)


def _tls_context(authority: bytes | None, identity: bytes) -> ssl.SSLContext:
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
    return tls
