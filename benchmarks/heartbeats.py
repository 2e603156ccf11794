"""Nodes reporting their status, from a process of their own so that they do not slow the measuring one."""

import itertools
import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

from benchmarks.objects import heartbeat
from provider.sandbox.api import Api
from provider.sandbox.control_plane import ADMIN, ControlPlane

PER_SECOND = 50
_LONGEST_SECONDS = 1800


@contextmanager
def heartbeats(plane: ControlPlane, nodes: list[str]) -> Iterator["Synchronized[int]"]:
    """Yields the count of reports so far."""
    context = multiprocessing.get_context("spawn")
    sent = context.Value("i", 0)
    arguments = (plane.url, plane.certificates.ca, plane.tokens[ADMIN], nodes, sent)
    process = context.Process(target=_report, args=arguments, daemon=True)
    process.start()
    try:
        while not sent.value and process.is_alive():
            time.sleep(0.05)
        yield sent
    finally:
        process.kill()
        process.join()


def _report(url: str, ca: Path, token: str, nodes: list[str], sent: "Synchronized[int]") -> None:
    api, began = Api(url, ca, token), time.monotonic()

    def report(name: str) -> None:
        api.request("PATCH", f"/api/v1/nodes/{name}/status", {"status": heartbeat()}, "application/merge-patch+json")
        with sent.get_lock():
            sent.value += 1

    with ThreadPoolExecutor(4) as pool:
        for number, name in zip(range(PER_SECOND * _LONGEST_SECONDS), itertools.cycle(nodes)):
            time.sleep(max(0, began + number / PER_SECOND - time.monotonic()))
            pool.submit(report, name)
