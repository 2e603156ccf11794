"""Starts `capi-provider` by forking a process that has already imported it, since imports are most of a run's time.

The child is a process like any other, with its own arguments, environment, folder, streams and exit status.
Run as a program, this module is the parent: it answers each request with the child's pid, and later its status.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import select
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

COMMAND = (sys.executable, "-m", "provider")
_idle: list[subprocess.Popen] = []


class Fork:
    """Behaves as the part of `subprocess.Popen` that the tests use. The streams are paths; output is appended."""

    def __init__(self, arguments, env, stdin, stdout, stderr):
        self._parent = _take_parent()
        request = [[*map(str, arguments)], dict(env), *map(str, (Path.cwd(), stdin, stdout, stderr))]
        self._parent.stdin.write(json.dumps(request).encode() + b"\n")
        self.pid = int(self._parent.stdout.readline())
        self.returncode = None
        self._lock = threading.Lock()

    def poll(self):
        with self._lock:  # a test may kill the child from one thread while another waits for it
            if self.returncode is None and select.select([self._parent.stdout], [], [], 0)[0]:
                self.returncode = int(self._parent.stdout.readline())
                _idle.append(self._parent)
        return self.returncode

    def wait(self, timeout=120):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(COMMAND, timeout)
            select.select([self._parent.stdout], [], [], 0.05)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def start(arguments, env, stdin, stdout, stderr):
    """A fresh interpreter runs where `env` sets a variable that Python reads only when it starts."""
    if all(env[name] == os.environ.get(name) for name in env if name.startswith(("PYTHON", "LC_", "LANG", "TZ"))):
        return Fork(arguments, env, stdin, stdout, stderr)
    with stdin.open() as source, stdout.open("a") as out, stderr.open("a") as err:
        return subprocess.Popen([*COMMAND, *map(str, arguments)], stdin=source, stdout=out, stderr=err, env=env)


def _take_parent():
    try:
        return _idle.pop()
    except IndexError:
        command = [sys.executable, "-P", __file__]
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, start_new_session=True
        )


def end_parents():
    """A parent ends when its input is closed."""
    while _idle:
        _idle.pop().communicate()


def _serve_requests():
    """Returns only in a child."""
    import provider

    for module in pkgutil.walk_packages(provider.__path__, "provider."):
        if module.name.split(".")[1] not in ("__main__", "sandbox"):
            importlib.import_module(module.name)
    gc.freeze()
    with os.fdopen(os.dup(0)) as requests:
        for line in requests:
            if not (pid := os.fork()):
                return json.loads(line)
            os.write(1, b"%d\n" % pid)
            os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def _run_program():
    """Waits for its threads and exit handlers as usual, but skips freeing the modules, which is slow."""
    status = 1

    def leave():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)

    atexit.register(leave)
    try:
        importlib.import_module("provider.cli.main").main()
    except SystemExit as end:
        status = end.code or 0
        raise


if __name__ == "__main__":
    sys.argv[1:], env, folder, *streams = _serve_requests()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT if number else os.O_RDONLY), number)
    _run_program()
