"""Fixtures. Each control plane starts when a test first needs it, once per worker."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from provider.sandbox import certificates as certificate_files
from provider.sandbox import crds
from provider.sandbox.api import Api
from provider.sandbox.certificates import Certificates
from provider.sandbox.control_plane import PROVIDER, ControlPlane
from provider.sandbox.controllers.simulation import Simulation
from provider.sandbox.process import Process, isolated_environment
from provider.sandbox.server import Server
from tests.support import forks, programs, real_capi
from tests.support.builders import Builder
from tests.support.predictions import Predictor
from tests.support.proxy import FaultProxy
from tests.support.real_capi import RealControllers
from tests.support.server_logs import ServerLogs
from tests.support.world import World

settings.register_profile(
    "quick", derandomize=True, max_examples=50, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("quick")


def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    """`make quick` leaves out the tests with this mark. A test that starts an API server by itself sets it too."""
    for item in items:
        if "planes" in item.fixturenames:
            item.add_marker(pytest.mark.api_server)
    # The slow files go first, so that no worker begins one while the others have nothing left.
    first, slow = ({item.path for item in items if item.get_closest_marker(mark)} for mark in ("first", "api_server"))
    items.sort(key=lambda item: (item.path not in first, item.path not in slow))


def pytest_collection_finish() -> None:
    # A shell's background job ignores SIGINT, and so would its children. A handler is not inherited.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # What is imported stays for good, so the garbage collector need not look at it again.
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_sessionfinish() -> None:
    forks.end_parents()


@pytest.fixture(scope="session", autouse=True)
def _isolated() -> Iterator[None]:
    # The API servers and etcd take half of the suite's CPU time. They take less if Go collects garbage rarely.
    with mock.patch.dict(os.environ, isolated_environment({"GOGC": "400"}), clear=True):
        yield


@pytest.fixture(scope="session", autouse=True)
def server_logs() -> Iterator[ServerLogs]:
    logs, start = ServerLogs(), Process.start

    def start_and_follow(process: Process) -> None:
        program, arguments = tuple(process._command[:3]), process._command[3:]
        if program == forks.COMMAND and not process.running:
            process.log.touch()
            process._child = forks.start(arguments, process._environment, Path(os.devnull), process.log, process.log)
            atexit.register(process.kill)
        else:
            start(process)
        logs.follow(process)

    with mock.patch.object(Process, "start", start_and_follow):
        yield logs


@pytest.fixture(autouse=True)
def _no_unexpected_exception(server_logs: ServerLogs) -> Iterator[None]:
    yield
    if exceptions := server_logs.take_exceptions():
        pytest.fail("\n".join(["A server logged an exception:", *exceptions]), pytrace=False)


@pytest.fixture(scope="session")
def planes() -> Iterator[Callable[[str], ControlPlane]]:
    started: dict[str, ControlPlane] = {}

    def plane_for(flavour: str) -> ControlPlane:
        if flavour not in started:
            if flavour == "real":
                programs.supplied("CAPI_MANAGER_BIN")
                folder = programs.supplied("CAPI_CRDS")
            plane = stack.enter_context(ControlPlane())
            if flavour == "real":
                real_capi.install(plane.api, folder)
            else:
                crds.install(plane.api, flavour)
            started[flavour] = plane
        return started[flavour]

    with ExitStack() as stack:
        yield plane_for


@pytest.fixture
def flavour() -> str:
    """Override it with `@pytest.mark.parametrize("flavour", ["v1beta2", "v1beta1", "real"])`.

    "real" is v1beta2 with Cluster API's own CRDs and controllers, and is skipped unless they are supplied.
    """
    return "v1beta2"


@pytest.fixture
def plane(planes: Callable[[str], ControlPlane], flavour: str) -> ControlPlane:
    return planes(flavour)


@pytest.fixture
def world(plane: ControlPlane) -> Iterator[World]:
    with World(plane) as world:
        yield world
        for server in world.servers:
            # pytest shows this only for a test that failed.
            sys.stderr.write(server.process.output())


@pytest.fixture
def api(world: World) -> Api:
    return world.api


@pytest.fixture
def namespace(world: World) -> str:
    return world.namespace


@pytest.fixture
def build(world: World) -> Builder:
    return world.build


@pytest.fixture
def serve(world: World) -> Callable[..., Server]:
    return world.serve


@pytest.fixture(scope="module")
def module_environment() -> dict[str, str]:
    """Of `module_server`. A module may override it."""
    return {}


@pytest.fixture(scope="module")
def module_server(planes: Callable[[str], ControlPlane], module_environment: dict[str, str]) -> Iterator[Server]:
    """One server for all namespaces, for modules whose tests only differ in their objects."""
    plane = planes("v1beta2")
    with Server(plane.kubeconfig(PROVIDER), plane.folder, env=module_environment) as server:
        yield server


@pytest.fixture
def predict(world: World, module_server: Server) -> Predictor:
    return Predictor(world, module_server)


@pytest.fixture
def proxy(world: World) -> FaultProxy:
    return world.proxy()


@pytest.fixture
def controllers(world: World, flavour: str) -> Simulation | RealControllers:
    """At rest until the test calls `step`, `settle` or `start`; the real manager itself never is."""
    if flavour == "real":
        loop = RealControllers(programs.supplied("CAPI_MANAGER_BIN"), world).running(world)
    else:
        loop = Simulation(world.api, world.namespace)
    world.callback(loop.stop)
    return loop


@pytest.fixture
def certificates(tmp_path: Path) -> Certificates:
    return certificate_files.issue(tmp_path / "tls")


@pytest.fixture
def autoscaler_binary() -> Path:
    return programs.supplied("CLUSTER_AUTOSCALER_BIN")
