"""What one server costs in a small cluster, and how soon the commands answer, beside another checkout's."""

import compileall
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from benchmarks import objects
from benchmarks.fleet import Fleet
from benchmarks.measures import Figures, await_ec2, resident_mib
from benchmarks.replay import Replayer, idle_loop, occasional_calls
from provider.sandbox import certificates
from provider.sandbox.control_plane import PROVIDER, ControlPlane
from provider.sandbox.process import isolated_environment
from provider.sandbox.server import Server

_DISCOVERY = f"--node-group-auto-discovery=clusterapi:namespace={objects.NAMESPACE},clusterName={objects.CLUSTER}"
_COMMANDS = {"help_s": ("--help",), "check_s": ("check", "-f", "examples/aws.yaml")}


class Checkout(NamedTuple):
    folder: Path
    program: Path
    prefix: str
    """Of its figures' keys."""

    @classmethod
    def ours(cls) -> "Checkout":
        folder = Path(__file__).parent.parent
        compileall.compile_dir(folder / "provider", quiet=1)  # as the image has it
        return cls(folder, Path(sys.executable).with_name("capi-provider"), "")

    @classmethod
    def baseline(cls, folder: Path) -> "Checkout":
        return cls(folder, folder / ".venv/bin/capi-provider", "baseline_")

    def server(self, plane: ControlPlane, env: Mapping[str, str] | None = None, *, tls: bool = False) -> Server:
        """It listens on a Unix socket, unless it has TLS."""
        return Server(
            plane.kubeconfig(PROVIDER),
            plane.folder,
            certificates=certificates.issue(plane.folder / "grpc") if tls else None,
            flags=[_DISCOVERY],
            env=env,
            socket=None if tls else plane.folder / "grpc.sock",
            program=[self.program],
        )


def times(plane: ControlPlane, checkouts: list[Checkout], rounds: int) -> Figures:
    """Medians, with the checkouts taking turns. Without AWS credentials no start waits for EC2."""
    seconds = defaultdict(list)
    for checkout in checkouts * rounds:
        with closing(checkout.server(plane)) as server:
            began = time.perf_counter()
            server.start(wait=False)
            server.process.wait_until(server.ready, pause=0.02)
            seconds[f"{checkout.prefix}ready_s"].append(time.perf_counter() - began)
        for key, arguments in _COMMANDS.items():
            began = time.perf_counter()
            command = [str(checkout.program), *arguments]
            subprocess.run(command, cwd=checkout.folder, env=isolated_environment(), capture_output=True, check=True)
            seconds[checkout.prefix + key].append(time.perf_counter() - began)
    return {key: statistics.median(each) for key, each in seconds.items()}


def memory(
    plane: ControlPlane, fleet: Fleet, checkouts: list[Checkout], aws: Mapping[str, str], neighbours: int, loops: int
) -> Figures:
    """Each figure is of a new server, after `loops` loops. `aws` is the environment that leads to an EC2."""
    calls = idle_loop(fleet, fleet.members) + occasional_calls(fleet.members)

    def resident(checkout: Checkout, env: Mapping[str, str] | None = None, *, tls: bool = False) -> float:
        with checkout.server(plane, env, tls=tls) as server, Replayer(server.address, server.certificates) as replayer:
            if env is aws:
                await_ec2(server)
            replayer.send(calls * loops)
            return resident_mib(server)

    # Where there is a file to read, boto3 is loaded to look for credentials, as it is for an instance profile.
    empty = plane.folder / "aws-config"
    empty.touch()
    figures = {}
    for each in checkouts:
        figures[f"{each.prefix}plain_mib"] = resident(each)
        figures[f"{each.prefix}tls_mib"] = resident(each, tls=True)
        figures[f"{each.prefix}searched_mib"] = resident(each, {"AWS_CONFIG_FILE": str(empty)})
        figures[f"{each.prefix}aws_mib"] = resident(each, aws)
    with fleet.neighbours(neighbours):
        return (
            figures | {f"{each.prefix}crowded_mib": resident(each) for each in checkouts} | {"neighbours": neighbours}
        )
