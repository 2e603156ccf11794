"""How a request to an API server fails."""

import msgspec

from provider.model.errors import ProviderError, RejectedError, UnavailableError

_LONGEST_RETRY_AFTER = 60


class _Details(msgspec.Struct):
    name: str = ""


class Status(msgspec.Struct):
    code: int = 500
    message: str = ""
    details: _Details | None = None


class ApiError(ProviderError):
    """The server answered, with an error."""

    retry_after = 0
    """The seconds that a busy server asks us to wait."""
    object_name = ""
    """The object that the answer is about, if it is about one."""

    def __init__(self, status: int, message: str) -> None:
        if status == 401:
            message = "the API server rejected the credentials; renew the kubeconfig's token or certificate"
        elif status == 403:
            message += "; grant that permission"
        super().__init__(message)
        self.status = status

    @classmethod
    def from_reply(cls, status: int, body: bytes, retry_after: str | None = None) -> "ApiError":
        try:
            reply = msgspec.json.decode(body, type=Status)
        except msgspec.DecodeError:
            reply = Status()
        error = cls(status, reply.message or f"the API server answered HTTP {status}")
        error.object_name = reply.details.name if reply.details else ""
        if status == 429:  # Kubernetes gives seconds, never a date
            seconds = int(retry_after[:9]) if retry_after and retry_after.isdecimal() else 1
            error.retry_after = min(seconds, _LONGEST_RETRY_AFTER)
        return error


class DryRunError(RejectedError):
    """The write was not sent."""


class TryAgainError(UnavailableError):
    """The API server answered a write with 429 or 401, and changed nothing. The caller may retry without waiting."""


class NotServedError(ApiError):
    """Discovery does not list the kind."""


class ConnectionLostError(UnavailableError):
    """No answer came. A write may or may not have been applied."""

    def __init__(self, message: str, *, silent: bool = False) -> None:
        super().__init__(message)
        self.silent = silent
