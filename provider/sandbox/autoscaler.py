"""Runs a real cluster-autoscaler, which the user supplies, against the sandbox."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from prometheus_client.parser import text_string_to_metric_families

from provider.sandbox.control_plane import AUTOSCALER, ControlPlane
from provider.sandbox.process import LOOPBACK, Process, fetch, free_port
from provider.sandbox.server import Server


class Autoscaler:
    """A context manager; the first loop has ended on entry.

    It calls `server`, or a bare address, over externalgrpc; with none it uses its in-tree clusterapi provider.
    `flags` come last, so they override those set here.
    """

    def __init__(
        self, binary: Path, plane: ControlPlane, server: Server | str | None = None, flags: Sequence[str] = ()
    ) -> None:
        port = free_port()
        self.address = f"{LOOPBACK}:{port}"
        provider = ["--cloud-provider=clusterapi"]
        if server:
            settings = {"address": server if isinstance(server, str) else server.address}
            if isinstance(server, Server) and (files := server.certificates):
                settings |= {
                    "cert": str(files.client_cert),
                    "key": str(files.client_key),
                    "cacert": str(files.ca),
                }
            config = plane.folder / f"autoscaler-{port}.yaml"
            config.write_text(json.dumps(settings))
            provider = ["--cloud-provider=externalgrpc", f"--cloud-config={config}"]
        command = [
            str(binary),
            *provider,
            f"--kubeconfig={plane.kubeconfig(AUTOSCALER)}",
            f"--address={self.address}",
            "--leader-elect=false",
            "--scan-interval=1s",
            "--v=4",
            *flags,
        ]
        self.process = Process("cluster-autoscaler", command, plane.folder / f"autoscaler-{port}.log")

    def __enter__(self) -> Self:
        try:
            self.process.start()
            self.wait_loops(1, pause=0.5)
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()

    def metrics(self) -> str:
        """The Prometheus text; empty until it listens."""
        return fetch(f"http://{self.address}/metrics")[1]

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples with this name and these labels."""
        lines = "".join(line for line in self.metrics().splitlines(keepends=True) if line.startswith(name))
        return sum(
            sample.value
            for family in text_string_to_metric_families(lines)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def loops(self) -> int:
        """How many loops have ended."""
        return int(self.metric("cluster_autoscaler_function_duration_seconds_count", function="main"))

    def wait_loops(self, count: int, pause: float = 0.05) -> None:
        """Each look at the metrics takes time from the loop, so a benchmark gives a long `pause`."""
        goal = self.loops() + count
        self.process.wait_until(lambda: self.loops() >= goal, timeout=900, pause=pause)
