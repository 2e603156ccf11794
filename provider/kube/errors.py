"""How a request to an API server fails."""

import msgspec

from provider.model.errors import ProviderError, UnavailableError


class Status(msgspec.Struct):
    code: int = 500
    message: str = ""


class ApiError(ProviderError):
    """The server answered, with an error."""

    def __init__(self, status: int, message: str) -> None:
        if status == 401:
            message = "the API server rejected the credentials; renew the kubeconfig's token or certificate"
        elif status == 403:
            message += "; grant that permission"
        super().__init__(message)
        self.status = status

    @classmethod
    def from_reply(cls, status: int, body: bytes) -> "ApiError":
        try:
            message = msgspec.json.decode(body, type=Status).message
        except msgspec.DecodeError:
            message = ""
        return cls(status, message or f"the API server answered HTTP {status}")


class NotServedError(ApiError):
    """Discovery does not list the kind."""


class ConnectionLostError(UnavailableError):
    """No answer came. A write may or may not have landed."""

    def __init__(self, message: str, *, silent: bool = False) -> None:
        super().__init__(message)
        self.silent = silent
