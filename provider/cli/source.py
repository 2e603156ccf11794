"""The SOURCE flags that the commands share, and their GROUP argument."""

import functools
import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from provider.cli import text
from provider.model.defaults import DEFAULT_JOIN_SECONDS, DEFAULT_SPOT_REFUSALS
from provider.model.errors import InputError, ProviderError

if TYPE_CHECKING:
    from provider.fleet.fleet import Fleet
    from provider.fleet.node_group import NodeGroup
    from provider.fleet.settings import Settings
    from provider.kube.api import Api
    from provider.sources.snapshot import LiveSource, Snapshot, Source

CLASS_HINT = (
    "A topology entry gives a group only if its ClusterClass is among the files, and `check` finds both readable."
)


class _Duration(click.ParamType[float]):
    name = "duration"

    def convert(self, value: str | float, param: click.Parameter | None, ctx: click.Context | None) -> float:
        import durationpy

        with suppress(ValueError, OverflowError):
            seconds: float = durationpy.from_str(value).total_seconds() if isinstance(value, str) else value
            if seconds >= 0:
                return seconds
        raise click.BadParameter(f"{value!r} is not a duration such as 90s or 2m", ctx, param)


DURATION = _Duration()
_OPTIONS = (
    click.option(
        "-f",
        "--filename",
        "files",
        metavar="FILE|DIR|-",
        multiple=True,
        help="Manifests, in place of a cluster. Repeatable.",
    ),
    click.option("--exclude", metavar="GLOB", multiple=True, help="Skip these files of a folder. Repeatable."),
    click.option("-n", "--namespace", metavar="NAME", default="", help="Only this namespace.  [default: all]"),
    click.option("--kubeconfig", metavar="FILE", help="The management cluster.  [default: as kubectl]"),
    click.option("--context", metavar="NAME", help="A context of that kubeconfig."),
    click.option("--workload-kubeconfig", metavar="FILE", help="Where the Nodes are.  [default: the same]"),
    click.option("--node-group-auto-discovery", "specs", metavar="SPEC", multiple=True, help="As for serve."),
    click.option("--workload-in-cluster", is_flag=True, help="The Nodes are in the cluster that runs this pod."),
    click.option(
        "--max-spot-refusals",
        type=click.IntRange(0),
        metavar="N",
        default=DEFAULT_SPOT_REFUSALS,
        show_default=True,
        envvar="CAPI_PROVIDER_MAX_SPOT_REFUSALS",
        help="As for serve.",
    ),
    click.option(
        "--join-timeout",
        type=DURATION,
        default=float(DEFAULT_JOIN_SECONDS),
        envvar="CAPI_PROVIDER_JOIN_TIMEOUT",
        help="As for serve.  [default: 10m]",
    ),
    click.option(
        "--offline", is_flag=True, envvar="CAPI_PROVIDER_OFFLINE", help="Never ask AWS, even with credentials."
    ),
)


class SourceOptions(NamedTuple):
    """The SOURCE flags, as given."""

    files: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    namespace: str = ""
    kubeconfig: str | None = None
    context: str | None = None
    workload_kubeconfig: str | None = None
    specs: tuple[str, ...] = ()
    workload_in_cluster: bool = False
    max_spot_refusals: int = DEFAULT_SPOT_REFUSALS
    join_timeout: float = DEFAULT_JOIN_SECONDS
    offline: bool = False


def with_source(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags, and calls the command with their SourceOptions."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        command(SourceOptions(*map(arguments.pop, SourceOptions._fields)), **arguments)

    for option in reversed(_OPTIONS):
        run = option(run)
    return run


def with_snapshot(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags, and calls the command with the Snapshot that they lead to."""

    @functools.wraps(command)
    def run(options: SourceOptions, **arguments: Any) -> None:
        command(load_snapshot(options), **arguments)

    return with_source(run)


def load_snapshot(options: SourceOptions, priced: str = "") -> "Snapshot":
    """Prints a note for each thing that could not be consulted. `priced` is a GROUP whose price will be shown."""
    from provider.sources.snapshot import take_snapshot

    settings = read_settings(options)
    snapshot = take_snapshot(
        open_source(options, settings), settings, lambda fleet: matching_ids(fleet, priced) if priced else ()
    )
    text.notes(snapshot.notes)
    return snapshot


def read_settings(options: SourceOptions) -> "Settings":
    from provider.fleet.settings import Selector, Settings

    selectors = [Selector.parse(spec) for spec in options.specs] or [Selector()]
    if namespace := options.namespace:
        selectors = [each._replace(namespace=namespace) for each in selectors if each.namespace in ("", namespace)]
    if not selectors:
        raise InputError(f"-n {namespace} contradicts the namespaces of --node-group-auto-discovery")
    return Settings.from_environment(
        os.environ,
        selectors,
        from_files=bool(options.files),
        max_spot_refusals=options.max_spot_refusals,
        join_timeout=options.join_timeout,
        offline=options.offline,
    )


def open_source(options: SourceOptions, settings: "Settings") -> "Source":
    from provider.cli.logs import configure_logs

    configure_logs("error")
    if not options.files:
        return open_cluster(options, settings)
    if options.kubeconfig or options.context or options.workload_kubeconfig or options.workload_in_cluster:
        raise InputError(
            "-f reads files, so it cannot go with --kubeconfig, --context, --workload-kubeconfig "
            "or --workload-in-cluster"
        )
    from provider.kube.manifests import Manifests

    return Manifests(options.files, options.namespace or "default", options.exclude)


def open_cluster(options: SourceOptions, settings: "Settings") -> "LiveSource":
    from provider.kube.api import Api
    from provider.kube.client import Client
    from provider.sources.snapshot import LiveSource

    management = Api(Client.like_kubectl(options.kubeconfig, options.context), settings.api_versions)
    return LiveSource(management, workload_api(options.workload_kubeconfig, options.workload_in_cluster) or management)


def workload_api(kubeconfig: str | None, in_cluster: bool) -> "Api | None":
    """None if the Nodes are in the management cluster."""
    from provider.kube.api import Api
    from provider.kube.client import Client

    if kubeconfig and in_cluster:
        raise InputError("--workload-in-cluster contradicts --workload-kubeconfig; give one or the other")
    return Api(Client(kubeconfig, flag="--workload-kubeconfig")) if kubeconfig or in_cluster else None


def matching_ids(fleet: "Fleet", wanted: str) -> list[str]:
    """Finds groups by whole id, by namespace/name or by name, and failing those by a topology entry's name."""
    from provider.fleet.state import topology_entry

    ids = [key for key in (*fleet.groups, *fleet.left_out) if f"/{key}".endswith(f"/{wanted}")]
    if ids:
        return ids
    for key, group in fleet.groups.items():
        entry = topology_entry(group.state)
        if entry and wanted in (entry.name, f"{group.state.group.cluster_name}-{entry.name}"):
            ids.append(key)
    return ids


def find_group(snapshot: "Snapshot", wanted: str) -> "NodeGroup":
    fleet = snapshot.fleet
    ids = matching_ids(fleet, wanted)
    ids = [key for key in ids if key in fleet.groups] or ids
    if len(ids) > 1:
        raise InputError(f"{wanted!r} could be {' or '.join(ids)}; give the whole id")
    if not ids:
        hint = f". {CLASS_HINT}" if snapshot.without_class else ""
        raise InputError(f"there is no group {wanted!r}; `capi-provider groups` lists them{hint}")
    if ids[0] in fleet.left_out:
        raise ProviderError(f"{ids[0]} is not a node group: {fleet.left_out[ids[0]].reason}")
    return fleet.groups[ids[0]]
