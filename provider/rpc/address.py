"""Where the server listens: on a port, or on a Unix socket."""

import fcntl
import os
import re
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from provider.model.errors import InputError, ProviderError

MAX_PATH_BYTES = 107
_OWNER_ONLY = 0o177


class Address(NamedTuple):
    """As Go programs take it: host:port, where no host means every interface."""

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


class SocketFile(NamedTuple):
    """Its permissions take the place of TLS."""

    path: Path

    @staticmethod
    def is_meant_by(text: str) -> bool:
        """Whether the text looks like a socket, even a misspelt one. `unix:8086` is a host and port."""
        return bool(re.match(r"unix(-abstract)?:(?![0-9]+\Z)|/", text))

    @classmethod
    def parse(cls, text: str, flag: str) -> "SocketFile":
        # Clients read the address as a URL, where these characters would lead to another file.
        match = re.fullmatch(r"unix:(?://)?(/(?!/)[^?#%]*[^?#%/])", text)
        if not match or not text.isprintable():
            raise InputError(f"{flag} {text!r} is not unix:///PATH, with a file's absolute path and no ?, # or %")
        if len(match[1].encode()) > MAX_PATH_BYTES:
            raise InputError(f"{flag} {text!r} is too long: a socket's path has at most {MAX_PATH_BYTES} bytes")
        return cls(Path(match[1]))

    @property
    def target(self) -> str:
        return f"unix://{self.path}"

    def unusable(self, flag: str, cause: str = "its folder is not writable") -> ProviderError:
        return ProviderError(f"cannot listen on {self.target}: {cause}; fix that, or choose another with {flag}")

    @contextmanager
    def binding(self, flag: str) -> Iterator[None]:
        """Bind inside this, before other threads create files: it changes the process's umask.

        gRPC replaces any socket at the path, a live one too, so that is ruled out first. The lock on the folder keeps
        two servers that start together from both finding the path free.
        """
        with ExitStack() as stack:
            try:
                folder = os.open(self.path.parent, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, folder)
                fcntl.flock(folder, fcntl.LOCK_EX)
                obstacle = self._obstacle()
            except OSError as failure:
                obstacle = f"{failure.filename or self.path}: {str(failure.strerror).lower()}"
            if obstacle:
                raise self.unusable(flag, obstacle)
            stack.callback(os.umask, os.umask(_OWNER_ONLY))
            yield

    def _obstacle(self) -> str:
        try:
            if not stat.S_ISSOCK(self.path.lstat().st_mode):
                return "something that is not a socket has that path"
            with socket.socket(socket.AF_UNIX) as probe:
                probe.setblocking(False)
                probe.connect(str(self.path))
        except (FileNotFoundError, ConnectionRefusedError):
            return ""
        except BlockingIOError:
            pass  # its queue is full
        return "the socket is in use by a running server"
