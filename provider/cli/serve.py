"""`capi-provider serve`."""

import os
import signal
import threading

import click

from provider.cli.source import DURATION, workload_api
from provider.model.defaults import (
    DEFAULT_JOIN_SECONDS,
    DEFAULT_MAX_REPLACEMENTS,
    DEFAULT_REPLACE_AFTER_SECONDS,
    DEFAULT_REPLACE_TIMEOUT_SECONDS,
    DEFAULT_SPOT_REFUSALS,
)
from provider.model.errors import InputError

_GRACE_SECONDS = 3.0
_FILE = click.Path()


class StopSignals:
    """Notes the first and the second SIGTERM or SIGINT. Only the main thread may create it, or wait on it."""

    def __init__(self) -> None:
        self.first = threading.Event()
        self.second = threading.Event()
        # Another thread may receive the signal, which would not wake a main thread that waits on a lock. A pipe does.
        self._wakeups, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: (self.second if self.first.is_set() else self.first).set())

    def wait_for_first(self) -> None:
        while not self.first.is_set():
            os.read(self._wakeups, 1)


@click.command(context_settings={"auto_envvar_prefix": "CAPI_PROVIDER"})
@click.option("--kubeconfig", metavar="FILE", help="The management cluster.  [default: in-cluster]")
@click.option("--workload-kubeconfig", metavar="FILE", help="Where the Nodes are.  [default: the same]")
@click.option("--workload-in-cluster", is_flag=True, help="The Nodes are in the cluster that runs this pod.")
@click.option(
    "--node-group-auto-discovery",
    metavar="SPEC",
    multiple=True,
    help="clusterapi:namespace=N,clusterName=C,label=value. Repeatable.  [default: every annotated group]",
)
@click.option("--address", metavar="HOST:PORT", default=":8086", show_default=True, help="For gRPC. Or unix:///PATH.")
@click.option("--http-address", metavar="HOST:PORT", default=":8087", show_default=True, help="For probes and metrics.")
@click.option("--tls-cert", type=_FILE, metavar="FILE", help="The server's certificate.")
@click.option("--tls-key", type=_FILE, metavar="FILE", help="Its private key.")
@click.option("--client-ca", type=_FILE, metavar="FILE", help="The CA of the autoscaler's certificate.")
@click.option("--insecure", is_flag=True, help="Serve without TLS, to anyone who can connect.")
@click.option("--dry-run", is_flag=True, help="Log each write instead of making it.")
@click.option(
    "--max-spot-refusals",
    type=click.IntRange(0),
    metavar="N",
    default=DEFAULT_SPOT_REFUSALS,
    show_default=True,
    help="Cap all spot groups of a set after N were refused. 0 tries them all.",
)
@click.option(
    "--join-timeout",
    type=DURATION,
    default=float(DEFAULT_JOIN_SECONDS),
    help="Warn of a Machine that has no Node after this long.  [default: 10m]",
)
@click.option(
    "--replace-after",
    type=DURATION,
    default=f"{DEFAULT_REPLACE_AFTER_SECONDS // 60}m",
    show_default=True,
    help="Move no younger Node for its price.",
)
@click.option(
    "--replace-timeout",
    type=DURATION,
    default=f"{DEFAULT_REPLACE_TIMEOUT_SECONDS // 60}m",
    show_default=True,
    help="Give a move up after this long.",
)
@click.option(
    "--max-replacements",
    type=click.IntRange(0),
    metavar="N",
    default=DEFAULT_MAX_REPLACEMENTS,
    show_default=True,
    help="Moves under way in one Cluster. 0 starts none.",
)
@click.option(
    "--autoscaler-arg",
    metavar="--FLAG=VALUE",
    multiple=True,
    help="A flag of the autoscaler, for the drain rules of a move. Repeatable.",
)
@click.option("--log-level", type=click.Choice(["info", "warning", "error"]), default="info", show_default=True)
@click.option(
    "--shutdown-timeout",
    type=DURATION,
    default="20s",
    show_default=True,
    help="How long to finish removals after SIGTERM.",
)
def serve(
    kubeconfig: str | None,
    workload_kubeconfig: str | None,
    node_group_auto_discovery: tuple[str, ...],
    address: str,
    http_address: str,
    tls_cert: str | None,
    tls_key: str | None,
    client_ca: str | None,
    insecure: bool,
    dry_run: bool,
    log_level: str,
    workload_in_cluster: bool = False,
    shutdown_timeout: float = 20,
    max_spot_refusals: int = DEFAULT_SPOT_REFUSALS,
    join_timeout: float = DEFAULT_JOIN_SECONDS,
    replace_after: float = DEFAULT_REPLACE_AFTER_SECONDS,
    replace_timeout: float = DEFAULT_REPLACE_TIMEOUT_SECONDS,
    max_replacements: int = DEFAULT_MAX_REPLACEMENTS,
    autoscaler_arg: tuple[str, ...] = (),
) -> None:
    """Run the gRPC server that cluster-autoscaler calls.

    Each flag is also read from the environment: --tls-cert from CAPI_PROVIDER_TLS_CERT, and so on.

    \b
    Example:
      capi-provider serve --address unix:///run/capi-provider/grpc.sock
      capi-provider serve --tls-cert tls.crt --tls-key tls.key \\
        --client-ca ca.crt --kubeconfig management.yaml
    """
    from provider.rpc.address import SocketFile

    if insecure and (tls_cert or tls_key or client_ca):
        raise InputError("--insecure contradicts --tls-cert, --tls-key and --client-ca; give one or the other")
    socket_file = SocketFile.parse(address, "--address") if SocketFile.is_meant_by(address) else None
    needs_tls = bool(tls_cert or tls_key or client_ca) or not (insecure or socket_file)
    if needs_tls and not (tls_cert and tls_key and client_ca):
        raise InputError(
            "whoever can call this server can delete machines, so it needs --tls-cert, --tls-key and "
            "--client-ca; to serve without TLS, give only --address unix:///PATH, or pass --insecure"
        )
    if not replace_timeout:
        raise InputError("--replace-timeout must be more than 0; to start no move, pass --max-replacements 0")
    if autoscaler_arg:
        from provider.capi.autoscaler_flags import check_arguments

        check_arguments(autoscaler_arg)
    signals = StopSignals()
    stopping, stop = signals.first, signals.second  # removals go on between the two
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its C core would write lines that are not JSON

    from dataclasses import replace
    from pathlib import Path

    from provider.cli.logs import configure_logs, log
    from provider.fleet.settings import Selector, Settings
    from provider.kube.api import Api
    from provider.kube.client import Client
    from provider.rpc.address import Address
    from provider.rpc.metrics import Metrics
    from provider.rpc.probes import Probes
    from provider.rpc.server import Server
    from provider.rpc.service import Service
    from provider.rpc.tls import Certificates
    from provider.scaling.writers import Writers
    from provider.sync.cache import FleetCache

    configure_logs(log_level)
    grpc_at = socket_file or Address.parse(address, "--address")
    http_at = Address.parse(http_address, "--http-address")
    selectors = [Selector.parse(spec) for spec in node_group_auto_discovery]
    settings = Settings.from_environment(
        os.environ, selectors, dry_run=dry_run, max_spot_refusals=max_spot_refusals, join_timeout=join_timeout
    )
    settings = replace(
        settings,
        replace_after=replace_after,
        replace_timeout=replace_timeout,
        max_replacements=max_replacements,
        autoscaler_args=autoscaler_arg,
    )
    files = [Path(each) for each in (tls_cert, tls_key, client_ca) if each]
    certificates = Certificates(*files) if files else None
    management = Api(Client(kubeconfig), settings.api_versions)
    workload = workload_api(workload_kubeconfig, workload_in_cluster) or management

    cache = FleetCache(management, workload, settings, stop)
    writers = Writers(management, cache, stop, workload)
    metrics = Metrics(cache, writers.journal, certificates)
    server = Server(Service(cache, writers.scaler), metrics.calls, grpc_at, certificates)
    probes = Probes(
        http_at, lambda: "stopping" if stopping.is_set() else cache.problem(), metrics.registry, cache.supervisor
    )
    where = {"socket": str(socket_file.path)} if socket_file else {"port": server.port}
    log.info("listening", **where, http_port=probes.port, tls=needs_tls, dry_run=dry_run)
    for part in (writers, cache, probes, server):
        part.start()

    signals.wait_for_first()
    log.info("stopping")
    server.stop(_GRACE_SECONDS)
    writers.scaler.set_called(called=False)
    for group_id, waits in writers.finisher.drain(shutdown_timeout).items():
        log.warning("removal is left to the next server", group=str(group_id), reasons=waits)
    stop.set()
    # A call stuck on the API server would hold up a normal exit. Stopping between any two writes is safe.
    backstop = threading.Timer(1, os._exit, [0])
    backstop.daemon = True
    backstop.start()
