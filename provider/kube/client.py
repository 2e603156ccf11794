"""Requests to one cluster's API server, over raw bytes. Every write leaves the process here."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from urllib.parse import urlencode

import msgspec
import urllib3

from provider.kube.credentials import Access, Credentials
from provider.kube.errors import ApiError, ConnectionLostError, DryRunError, TryAgainError
from provider.kube.kubeconfig import has_current_context
from provider.model.supervisor import note_progress

CONNECT_SECONDS = 3.0
_MIN_RETRY_SECONDS = 0.1  # the shortest pause after a 429, and the least time that another try needs


class Client:
    def __init__(self, kubeconfig: str | None, context: str | None = None, flag: str = "--kubeconfig") -> None:
        """With no kubeconfig, uses the pod's service account."""
        self.dry_run = False
        """While it is set, anything but a GET raises DryRunError."""
        self._credentials = Credentials(kubeconfig, context, flag)

    @classmethod
    def like_kubectl(cls, kubeconfig: str | None, context: str | None) -> "Client":
        """Takes the flag's file, else those of KUBECONFIG, else ~/.kube/config, else the pod's service account."""
        files = kubeconfig or os.environ.get("KUBECONFIG") or str(Path("~/.kube/config").expanduser())
        in_pod = "KUBERNETES_SERVICE_HOST" in os.environ and not (kubeconfig or context or has_current_context(files))
        return cls(None if in_pod else files, context)

    @property
    def host(self) -> str:
        return self._credentials.access.host

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: object = None,
        timeout: float = 30,
        resend: bool = True,
    ) -> bytes:
        """Never resends a request that may have been applied. A PATCH is a merge patch, or a JSON patch for a list.

        Without `resend`, it raises TryAgainError where it would send again, so that the caller can decide afresh.
        """
        if self.dry_run and method != "GET":
            raise DryRunError(f"this is a dry run, so {method} {path} was not sent")
        with self._open(method, path, query, body, timeout, resend=resend) as response:
            return response.read()

    def lines(
        self,
        path: str,
        query: Mapping[str, str],
        silence: float,
        on_open: Callable[[Callable[[], None]], None] = lambda _: None,
    ) -> Iterator[bytes]:
        """Streams a GET. Yields an empty line once it is open, and fails after `silence` quiet seconds.

        `on_open` is given a function with which another thread can hang up.
        """
        with self._open("GET", path, query, None, silence, stream=True) as response:

            def hang_up() -> None:
                with contextlib.suppress(ValueError, RuntimeError, OSError):  # it has ended already
                    response.shutdown()

            on_open(hang_up)
            yield b""
            unfinished = b""
            while chunk := response.read1(1 << 16):
                note_progress()
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                yield from lines

    @contextlib.contextmanager
    def _open(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None,
        body: object,
        timeout: float,
        *,
        stream: bool = False,
        resend: bool = True,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """Tries again, within `timeout`, after a 401 or a 429, which both mean that nothing was changed."""
        target = f"{path}?{urlencode(query)}" if query else path
        deadline = time.monotonic() + timeout
        response, may_renew, left = None, True, timeout
        try:
            while True:
                access = self._credentials.current()
                response = _send(access, method, target, body, timeout if stream else left)
                if response.status < 300:
                    break
                error = ApiError.from_reply(response.status, response.read(), response.headers.get("Retry-After"))
                if access.why_anonymous and error.status in (400, 401, 403):  # 400 is a TLS port's answer to http://
                    error.args = (f"{error}. {access.why_anonymous}",)
                spare = deadline - time.monotonic() - _MIN_RETRY_SECONDS
                if error.status == 429 and (pause := max(error.retry_after, _MIN_RETRY_SECONDS)) <= spare:
                    time.sleep(pause)
                elif error.status == 401 and may_renew and self._has_newer(access, spare):
                    may_renew = False
                else:
                    raise error
                if (left := deadline - time.monotonic()) <= 0:
                    raise error
                if not resend:
                    raise TryAgainError(str(error))
            yield response
        except (urllib3.exceptions.HTTPError, OSError) as failure:
            if isinstance(failure, urllib3.exceptions.SSLError):
                self._credentials.renew()  # a certificate may have been rotated
            route = " through its proxy" if isinstance(failure, urllib3.exceptions.ProxyError) else ""
            raise ConnectionLostError(
                f"cannot reach the API server at {self.host}{route} ({_cause(failure)}); "
                "check the kubeconfig's address and the network",
                silent=isinstance(failure, urllib3.exceptions.ReadTimeoutError),
            ) from None
        finally:
            if response is not None:
                response.close()
                response.release_conn()

    def _has_newer(self, rejected: Access, wait: float) -> bool:
        if self._credentials.access is rejected:
            self._credentials.renew(wait)
        return self._credentials.access is not rejected


def _send(access: Access, method: str, target: str, body: object, timeout: float) -> urllib3.BaseHTTPResponse:
    note_progress()
    headers = access.headers | {"Accept": "application/json", "User-Agent": "capi-provider"}
    if body is not None:
        patch = "json-patch+" if isinstance(body, list) else "merge-patch+"
        headers["Content-Type"] = f"application/{patch if method == 'PATCH' else ''}json"
    return access.pool.request(
        method,
        access.host + target,
        body=None if body is None else msgspec.json.encode(body),
        headers=headers,
        timeout=urllib3.Timeout(connect=min(CONNECT_SECONDS, timeout), read=timeout),
        retries=False,
        preload_content=False,
    )


def _cause(failure: BaseException) -> str:
    """The innermost reason, without urllib3's object addresses, so that the same fault always has the same text."""
    while inner := failure.__cause__ or failure.__context__:
        failure = inner
    return getattr(failure, "strerror", None) or str(failure) or type(failure).__name__
