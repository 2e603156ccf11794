"""`make bench`."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import click

from benchmarks import footprint, measures, report
from benchmarks.fleet import NODES_PER_GROUP, Fleet
from benchmarks.footprint import Checkout
from benchmarks.real_loops import real_loop
from benchmarks.rebuilds import rebuilds
from provider.sandbox import crds
from provider.sandbox.control_plane import ControlPlane
from provider.sandbox.process import LOOPBACK, Process, fetch, free_port
from provider.sandbox.server import Server

_OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.option(
    "--groups",
    "sizes",
    type=click.IntRange(2),
    multiple=True,
    default=(12, 200),
    help="Fleet sizes, at ten nodes a group. Repeatable.",
)
@click.option("--loops", type=click.IntRange(1), default=10, help="Autoscaler loops, starts and commands to time.")
@click.option("--soak", type=click.IntRange(0), default=300, help="Loops with churn, at the largest size.")
@click.option(
    "--neighbours",
    type=click.IntRange(0),
    help="Other clusters' Machines.  [default: 25 for each of the smallest fleet's]",
)
@click.option(
    "--baseline",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A checkout of ae482d9 or later, with its .venv, to compare with.",
)
@click.option(
    "--autoscaler",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="A cluster-autoscaler binary, to time too.",
)
@click.option("--json", "json_file", type=_OUTPUT, help="Write the figures here.")
@click.option("--chart", type=_OUTPUT, help="Write an SVG of the autoscaler's loop here.")
def main(
    sizes: tuple[int, ...],
    loops: int,
    soak: int,
    neighbours: int | None,
    baseline: Path | None,
    autoscaler: Path | None,
    json_file: Path | None,
    chart: Path | None,
) -> None:
    """Measures capi-provider against a do-nothing server, on a real API server on loopback."""
    if chart and not autoscaler:
        raise click.UsageError("--chart needs --autoscaler")
    checkouts = [Checkout.ours(), *([Checkout.baseline(baseline)] if baseline else [])]
    if missing := [each.program for each in checkouts if not each.program.exists()]:
        raise click.UsageError(f"{missing[0]} does not exist; run `make .venv/.dev` in that checkout")
    began = time.monotonic()

    def say(what: str) -> None:
        click.echo(f"{time.monotonic() - began:5.0f} s  {what}", err=True)

    results: list[measures.Figures] = []
    with ControlPlane() as plane, _moto(plane) as environment:
        crds.install(plane.api)
        fleet = Fleet(plane.api)
        for size in sorted(set(sizes)):
            say(f"{size} groups, {size * NODES_PER_GROUP} nodes")
            fleet.grow(size, lambda done: None if done % 50 else say(f"  {done} groups are in place"))
            figures: measures.Figures = {"groups": size, "nodes": size * NODES_PER_GROUP}
            if size == min(sizes):
                say("  starts and commands")
                figures |= footprint.times(plane, checkouts, loops)
                say("  memory")
                others = 25 * size * NODES_PER_GROUP if neighbours is None else neighbours
                figures |= footprint.memory(plane, fleet, checkouts, environment, others, min(loops, 3))
            if baseline:
                say("  the baseline's loops")
                with checkouts[1].server(plane, environment) as server:
                    figures |= _measure_baseline(plane, fleet, server, loops, autoscaler)
            with closing(checkouts[0].server(plane, environment)) as server:
                figures |= _measure(plane, fleet, server, loops, autoscaler, say)
                if soak and size == max(sizes):
                    say(f"  so far:\n{report.table([*results, figures])}")
                    say(f"  {soak} loops with machines coming and going")
                    figures |= measures.soak(fleet, server, soak)
            results.append(figures)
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
    autoscaler: Path | None,
    say: Callable[[str], None],
) -> measures.Figures:
    say("  start to ready")
    figures = measures.start(plane, server)
    with measures.floor_server(plane, fleet, server) as floor:
        say("  replayed loops")
        figures |= measures.replayed_loops(plane, fleet, server, floor, loops)
        for key, provider in (("real_loop", server), ("real_floor", floor), ("real_in_tree", None)):
            if autoscaler:
                say(f"  the autoscaler's loop ({key})")
                figures |= real_loop(autoscaler, plane, provider, loops, key)
                say(f"    {figures[f'{key}_s']:.2f} s")
    figures["resident_mib"] = measures.resident_mib(server)
    say("  rebuilds and deletes")
    return figures | rebuilds(plane, fleet) | measures.deletes(fleet, server, 2 * min(loops, 2) + 1)


def _measure_baseline(
    plane: ControlPlane, fleet: Fleet, server: Server, loops: int, autoscaler: Path | None
) -> measures.Figures:
    """The machine's speed drifts between runs, so the ratios to the floor compare better than the times."""
    measures.settle(plane, server)
    with measures.floor_server(plane, fleet, server) as floor:
        replayed = measures.replayed_loops(plane, fleet, server, floor, loops)
    figures = {f"baseline_{key}": value for key, value in replayed.items()}
    return figures | (real_loop(autoscaler, plane, server, loops, "real_baseline") if autoscaler else {})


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
