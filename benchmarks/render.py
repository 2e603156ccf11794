"""Times `capi-provider render` on 500 members: python -m benchmarks.render"""

import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import click
import yaml

from provider.capi.annotations import SPREAD
from provider.sandbox.api import Json
from provider.sandbox.process import isolated_environment

_EXAMPLES = Path(__file__).parents[1] / "examples" / "pool"
_FAMILIES = ("m5", "m5a", "m5n", "m5d", "m6i", "m6a", "m6id", "m6in", "m7i", "m7a")
_SIZES = ("large", "xlarge", "2xlarge", "4xlarge", "8xlarge", "12xlarge", "16xlarge", "24xlarge")
_TYPES = [f"{family}.{size}" for family in _FAMILIES for size in _SIZES]


def sources(example: str, pools: int, members: int) -> Iterator[Json]:
    """The example, with that many pools. Each has two zones, and so two on-demand members among its others."""
    types = _TYPES[: members // pools // 2 - 1]
    for each in yaml.safe_load_all((_EXAMPLES / f"{example}.yaml").read_text()):
        workers = each.get("spec", {}).get("topology", {}).get("workers")
        if workers:
            workers["machineDeployments"] = [_pool(workers["machineDeployments"][0], n, types) for n in range(pools)]
        if each["kind"] == "MachineDeployment":
            yield from (_pool(each, number, types) for number in range(pools))
        else:
            yield each


def _pool(model: Json, number: int, types: list[str]) -> Json:
    group: Json = yaml.safe_load(yaml.safe_dump(model))
    annotations = group["metadata"]["annotations"]
    annotations[SPREAD] = yaml.safe_dump(yaml.safe_load(annotations[SPREAD]) | {"types": types})
    (group if "class" in group else group["metadata"])["name"] = f"pool-{number}"
    return group


def measure(what: str, content: bytes, runs: int) -> None:
    command, cpu, wall = [sys.executable, "-m", "provider", "render", "-f", "-"], [], []
    for _ in range(runs):
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        done = subprocess.run(command, input=content, capture_output=True, env=isolated_environment(), check=False)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        wall.append(time.monotonic() - start)
        cpu.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
        if done.returncode:
            raise click.ClickException(done.stderr.decode())
    members = done.stdout.count(b"shared-max: ")
    print(f"{what:28} {members:4} members  CPU {statistics.median(cpu):4.2f} s  wall {statistics.median(wall):4.2f} s")


@click.command()
@click.option("--members", default=500, show_default=True)
@click.option("--runs", default=5, show_default=True, help="The median of so many is printed.")
def main(members: int, runs: int) -> None:
    for example in ("plain", "class"):
        for pools in (5, 50):
            content = yaml.safe_dump_all(sources(example, pools, members)).encode()
            measure(f"{example}, {pools} pools", content, runs)


if __name__ == "__main__":
    main()
