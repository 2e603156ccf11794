"""`make bench`."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import click

from benchmarks import measures, report
from benchmarks.fleet import NODES_PER_GROUP, Fleet
from provider.sandbox import crds
from provider.sandbox.control_plane import PROVIDER, ControlPlane
from provider.sandbox.process import LOOPBACK, Process, fetch, free_port
from provider.sandbox.server import Server

_OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.option(
    "--groups",
    "sizes",
    type=click.IntRange(2),
    multiple=True,
    default=(12, 50, 500),
    help="Fleet sizes, at ten nodes a group. Repeatable.",
)
@click.option(
    "--loops", type=click.IntRange(1), default=2, help="Autoscaler loops to time. Other measures scale with it."
)
@click.option("--soak", type=click.IntRange(0), default=1000, help="Loops with churn, at the largest size.")
@click.option(
    "--autoscaler",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="A cluster-autoscaler binary, to time too.",
)
@click.option("--json", "json_file", type=_OUTPUT, help="Write the figures here.")
@click.option("--chart", type=_OUTPUT, help="Write an SVG of the autoscaler's loop here.")
def main(
    sizes: tuple[int, ...], loops: int, soak: int, autoscaler: Path | None, json_file: Path | None, chart: Path | None
) -> None:
    """Measures capi-provider against a do-nothing server, on a real API server on loopback."""
    if chart and not autoscaler:
        raise click.UsageError("--chart needs --autoscaler")
    began = time.monotonic()

    def say(what: str) -> None:
        click.echo(f"{time.monotonic() - began:5.0f} s  {what}", err=True)

    results = []
    with ControlPlane() as plane, _moto(plane) as environment:
        crds.install(plane.api)
        fleet = Fleet(plane.api)
        for size in sorted(set(sizes)):
            say(f"{size} groups, {size * NODES_PER_GROUP} nodes")
            fleet.grow(size, lambda done: None if done % 50 else say(f"  {done} groups are in place"))
            with closing(Server(plane.kubeconfig(PROVIDER), plane.folder, env=environment)) as server:
                soak_loops = soak if size == max(sizes) else 0
                results.append(_measure(plane, fleet, server, loops, soak_loops, autoscaler, say))
    print(report.table(results))
    if json_file:
        json_file.write_text(json.dumps(results, indent=2) + "\n")
    if chart:
        chart.write_text(report.chart(results))


def _measure(
    plane: ControlPlane,
    fleet: Fleet,
    server: Server,
    loops: int,
    soak: int,
    autoscaler: Path | None,
    say: Callable[[str], None],
) -> measures.Figures:
    figures: measures.Figures = {"groups": len(fleet.members), "nodes": len(fleet.members) * NODES_PER_GROUP}
    say("  start to ready")
    figures |= measures.start(plane, server)
    with measures.floor_server(plane, fleet, server) as floor:
        say("  replayed loops")
        figures |= measures.replayed_loops(plane, fleet, server, floor, loops * 1500)
        for key, address in (("real_loop_s", server.address), ("real_floor_s", floor), ("real_in_tree_s", None)):
            if autoscaler:
                say(f"  the autoscaler's loop ({key})")
                figures[key] = measures.real_loop(autoscaler, plane, address, loops)
                say(f"    {figures[key]:.2f} s")
    figures["resident_mib"] = measures.resident_mib(server)
    say("  rebuilds and deletes")
    figures |= measures.rebuilds(plane, fleet) | measures.deletes(fleet, server, 2 * loops + 1)
    if soak:
        say(f"  so far:\n{report.table([figures])}")
        say(f"  {soak} loops with machines coming and going")
        figures |= measures.soak(fleet, server, soak)
    return figures


@contextmanager
def _moto(plane: ControlPlane) -> Iterator[dict[str, str]]:
    """A stand-in for EC2, so that the server loads its AWS client. Yields the environment that points at it."""
    port = free_port()
    url = f"http://{LOOPBACK}:{port}"
    command = [sys.executable, "-m", "moto.server", "-H", LOOPBACK, "-p", str(port)]
    process = Process("moto", command, plane.folder / "moto.log")
    process.start()
    try:
        process.wait_until(lambda: fetch(f"{url}/moto-api/")[0])
        yield {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}
    finally:
        process.kill()


if __name__ == "__main__":
    main()
