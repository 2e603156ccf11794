"""Each measure of docs/performance.md, at one fleet size."""

import itertools
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import msgspec
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import floor, objects
from benchmarks.fleet import NODES_PER_GROUP, Fleet, group_id
from benchmarks.heartbeats import heartbeats
from benchmarks.replay import Replayer, idle_loop, occasional_calls
from provider.capi.state import OBSERVED_NODE
from provider.kube.api import Api
from provider.kube.client import Client
from provider.kube.objects import Identity, Kind
from provider.sandbox.client import RpcError
from provider.sandbox.control_plane import ControlPlane
from provider.sandbox.process import Process
from provider.sandbox.server import Server

Figures = dict[str, float]

_LISTED = (
    "Node",
    "Machine",
    "MachineSet",
    "MachineDeployment",
    "Cluster",
    "AWSCluster",
    "AWSMachineTemplate",
    "KubeadmConfigTemplate",
)
_IMPORTS = "import boto3, provider.cli.main, provider.cli.logs, provider.rpc.server, provider.scaling.writers"
_SOAK_GROUPS = 2


def start(plane: ControlPlane, server: Server) -> Figures:
    """Leaves the server running, with all that it learns saved."""
    client = Client(str(plane.kubeconfig()))
    api, began = Api(client), time.perf_counter()
    for kind in _LISTED:
        api.list(Kind(plane.api.api_version(kind).rpartition("/")[0], kind, _skip), "")
    downloaded = time.perf_counter()
    subprocess.run([sys.executable, "-c", _IMPORTS], check=True)
    imported = time.perf_counter()
    server.start()
    figures = {
        "download_s": downloaded - began,
        "imports_s": imported - downloaded,
        "start_s": time.perf_counter() - imported,
    }
    settle(plane, server)
    return figures


def settle(plane: ControlPlane, server: Server) -> None:
    """Until the server has nothing left to ask or to save."""
    await_ec2(server)
    # Being there is not enough: a server that takes over from the baseline rewrites what that one saved.
    before = None
    while (learned := _learned(plane)) != before or not all(learned):
        before = learned
        time.sleep(2)


@contextmanager
def floor_server(plane: ControlPlane, fleet: Fleet, server: Server) -> Iterator[str]:
    """Yields the address of a server that repeats what ours answered."""
    calls = list(dict.fromkeys(idle_loop(fleet, fleet.members) + occasional_calls(fleet.members)))
    replies: floor.Replies = {"Cleanup": {}}
    with Replayer(server.address) as replayer:
        for (rpc, request), reply in zip(calls, replayer.send(calls), strict=True):
            replies.setdefault(rpc, {})[floor.key(rpc, request)] = reply
    recording, address = plane.folder / "replies.msgpack", f"unix://{plane.folder / 'floor.sock'}"
    recording.write_bytes(msgspec.msgpack.encode(replies))
    process = Process("floor", [sys.executable, floor.__file__, recording, address], plane.folder / "floor.log")
    process.start()
    try:
        yield address
    finally:
        process.kill()


def replayed_loops(plane: ControlPlane, fleet: Fleet, server: Server, floor_address: str, wanted: int) -> Figures:
    """The two servers take turns, in slices of a loop, so that the machine's moods hit both alike.

    A short loop is repeated until there are 3,000 calls, or half as many if only one loop is `wanted`.
    """
    calls = idle_loop(fleet, fleet.members)
    loops = max(1, min(wanted, 2) * 1500 // len(calls))
    slices = [calls[first : first + 500] for first in range(0, len(calls), 500)]

    def mean_loops() -> tuple[float, float]:
        pairs = [(ours.seconds(each), theirs.seconds(each)) for _ in range(loops) for each in slices]
        return sum(pair[0] for pair in pairs) / loops, sum(pair[1] for pair in pairs) / loops

    with Replayer(server.address) as ours, Replayer(floor_address) as theirs:
        theirs.send(calls[:500])
        before = len(plane.requests())
        idle, idle_floor = mean_loops()
        requests = [f"{verb} {uri}" for verb, uri in plane.requests()[before:] if verb != "watch"]
        if requests:
            print("The server was not idle:", *requests[:5], sep="\n  ", file=sys.stderr)
        with heartbeats(
            plane, [node["metadata"]["name"] for nodes in fleet.members.values() for node in nodes]
        ) as sent:
            first, began = sent.value, time.perf_counter()
            busy, busy_floor = mean_loops()
            rate = (sent.value - first) / (time.perf_counter() - began)
    return {
        "loop_s": idle,
        "floor_s": idle_floor,
        "api_requests": len(requests),
        "busy_loop_s": busy,
        "busy_floor_s": busy_floor,
        "reports_per_s": rate,
    }


def deletes(fleet: Fleet, server: Server, trials: int) -> Figures:
    """Until the last call is answered."""

    def timed(name: str, count: int) -> float:
        nodes = fleet.members[name][:count]
        server.client.refresh()
        began = time.perf_counter()
        list(pool.map(lambda node: server.client.delete_nodes(group_id(name), [node]), nodes))
        seconds = time.perf_counter() - began
        fleet.finish_removal(name, nodes)
        time.sleep(1)
        return seconds

    names = itertools.cycle(fleet.members)
    with ThreadPoolExecutor(NODES_PER_GROUP) as pool:
        pairs = [(timed(next(names), 1), timed(next(names), NODES_PER_GROUP)) for _ in range(trials)]
    one, ten = map(statistics.median, zip(*pairs, strict=True))
    return {"one_delete_s": one, "ten_deletes_s": ten}


def soak(fleet: Fleet, server: Server, loops: int) -> Figures:
    """Each loop replaces a machine, and makes the calls for the next two groups."""
    names, resident = itertools.cycle(fleet.members), []
    with Replayer(server.address) as replayer:
        for loop in range(loops):
            groups = list(itertools.islice(names, _SOAK_GROUPS))
            fleet.replace_member(groups[0])
            replayer.send(idle_loop(fleet, groups) + occasional_calls(groups))
            if loop in (loops // 10, loops // 2, loops - 1):
                resident.append(resident_mib(server))
    return {
        "soak_early_mib": resident[0],
        "soak_halfway_mib": resident[len(resident) // 2],
        "soak_end_mib": resident[-1],
    }


def await_ec2(server: Server) -> None:
    """Until the server has its AWS client, and every group the answers that its template waits for."""

    def has_answers() -> bool:
        server.client.refresh()
        groups = server.client.node_groups()
        with suppress(RpcError):
            return all(server.client.template_node_info(group.id) for group in groups)
        return False

    server.process.wait_until(lambda: totals(server)["capi_provider_cloud_data_age_seconds"] and has_answers(), pause=1)


def totals(server: Server) -> defaultdict[str, float]:
    """Each metric's sum, and under a call's name how many were answered."""
    sums: defaultdict[str, float] = defaultdict(float)
    for family in text_string_to_metric_families(server.http("/metrics")[1]):
        for sample in family.samples:
            sums[sample.name] += sample.value
            if sample.name == "capi_provider_rpc_requests_total":
                sums[sample.labels["rpc"]] = sample.value
    return sums


def resident_mib(server: Server) -> float:
    """Scrapes the metrics first, as Prometheus would."""
    totals(server)
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(server.process.pid)])) / 1024


def _skip(_: object) -> tuple[Identity, None]:
    return Identity(), None


def _learned(plane: ControlPlane) -> list[str | None]:
    deployments = plane.api.list("MachineDeployment", objects.NAMESPACE)
    return [each["metadata"]["annotations"].get(OBSERVED_NODE) for each in deployments]
