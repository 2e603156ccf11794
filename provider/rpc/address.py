"""A listening address as Go programs take it: host:port, where no host means every interface."""

import re
from typing import NamedTuple

from provider.model.errors import InputError, ProviderError


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, flag: str) -> "Address":
        match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]*)):([0-9]{1,5})", text)
        if not match or int(match[3]) > 65535:
            raise InputError(f"{flag} {text!r} is not host:port or :port")
        return cls(match[1] or match[2], int(match[3]))

    @property
    def target(self) -> str:
        host = self.host or "::"
        return f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"

    def unusable(self, flag: str, cause: str = "the port is in use, or the host is not this machine") -> ProviderError:
        return ProviderError(f"cannot listen on {self.target}: {cause}; free it, or choose another with {flag}")
