"""Child processes that reach nothing beyond loopback and do not outlive us."""

import atexit
import os
import secrets
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

import urllib3

from provider.model.errors import ProviderError

LOOPBACK = "127.0.0.1"
_INHERITED_ACCESS = ("AWS_", "BOTO_", "CAPI_", "ETCD_", "KUBECONFIG", "KUBERNETES_")
_handed_out: set[int] = set()


def isolated_environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Our environment, less every way to a real cloud or cluster, plus `extra`."""
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith(_INHERITED_ACCESS)},
        "AWS_EC2_METADATA_DISABLED": "true",
        # Unset, each of these would fall back to a file in the home folder.
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
        "KUBECONFIG": os.devnull,
    }
    for name in ("NO_PROXY", "no_proxy"):
        environment[name] = ",".join(filter(None, [environment.get(name), LOOPBACK, "localhost"]))
    environment.update(extra or {})
    endpoint = urlsplit(environment.get("AWS_ENDPOINT_URL", "")).hostname
    if "AWS_ACCESS_KEY_ID" in environment and endpoint not in (LOOPBACK, "localhost"):
        raise ProviderError("In the sandbox, AWS credentials need an AWS_ENDPOINT_URL on loopback.")
    return environment


def free_port() -> int:
    """A port below the ephemeral range, so that no outgoing connection takes it during a restart."""
    while True:
        port = 15000 + secrets.randbelow(17000)
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def fetch(url: str) -> tuple[int, str]:
    """The status and body of a plain HTTP GET; status 0 if nothing answers."""
    try:
        response = urllib3.request("GET", url, retries=False, timeout=5, headers={"Connection": "close"})
    except urllib3.exceptions.HTTPError:
        return 0, ""
    return response.status, response.data.decode()


def _unwind_on_termination() -> None:
    """By default these signals end Python without running `finally` blocks or exit handlers."""

    def leave(number: int, _frame: object) -> None:
        raise KeyboardInterrupt(signal.Signals(number).name)

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, leave)


class Process:
    """A program that can be started again and again, with all its output appended to one file."""

    def __init__(
        self, name: str, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.name = name
        self.log = log
        self._command = command
        self._environment = isolated_environment(env)
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child else None

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def start(self) -> None:
        if self.running:
            raise ProviderError(f"{self.name} is already running.")
        _unwind_on_termination()
        atexit.register(self.kill)
        with self.log.open("ab") as log:
            try:
                # Its own session keeps Ctrl-C from it: we stop the children, in order.
                self._child = subprocess.Popen(
                    self._command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=self._environment,
                    start_new_session=True,
                )
            except OSError as error:
                raise ProviderError(f"Cannot run {self.name}: {error}.") from error

    def wait_until(self, ready: Callable[[], object], timeout: float = 120, pause: float = 0.05) -> None:
        """Waits for `ready`; the error quotes the log if the program exits or time runs out first."""
        deadline = time.monotonic() + timeout
        while not ready():
            if not self.running or time.monotonic() > deadline:
                what = f"was not ready in {timeout:g} s" if self.running else f"exited with {self.wait()}"
                last = " | ".join(self.output().splitlines()[-5:])
                raise ProviderError(f"{self.name} {what}. Its log ends: {last}")
            time.sleep(pause)

    def output(self) -> str:
        return self.log.read_text(errors="replace") if self.log.exists() else ""

    def wait(self, timeout: float = 30) -> int | None:
        """The exit status; None if it was never started."""
        return self._child.wait(timeout) if self._child else None

    def terminate(self, timeout: float = 30) -> int | None:
        """Sends SIGTERM and returns the exit status, which is -9 if SIGKILL had to follow."""
        try:
            if self._child:
                self._child.terminate()
            return self.wait(timeout)
        except subprocess.TimeoutExpired:
            return -signal.SIGKILL
        finally:
            self.kill()

    def kill(self) -> None:
        if self._child:
            self._child.kill()
            self._child.wait()
        atexit.unregister(self.kill)
