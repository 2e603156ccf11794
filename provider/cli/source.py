"""The SOURCE flags that groups, explain, check and split share, and their GROUP argument."""

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from provider.cli import text
from provider.model.errors import InputError, ProviderError

if TYPE_CHECKING:
    from provider.fleet.fleet import Fleet
    from provider.fleet.group import NodeGroup
    from provider.sync.once import Snapshot, Source

_OPTIONS = (
    click.option(
        "-f",
        "--filename",
        "files",
        metavar="FILE|DIR|-",
        multiple=True,
        help="Manifests, in place of a cluster. Repeatable.",
    ),
    click.option("-n", "--namespace", metavar="NAME", default="", help="Only this namespace.  [default: all]"),
    click.option("--kubeconfig", metavar="FILE", help="The management cluster.  [default: as kubectl]"),
    click.option("--context", metavar="NAME", help="A context of that kubeconfig."),
    click.option("--workload-kubeconfig", metavar="FILE", help="Where the Nodes are.  [default: the same]"),
    click.option("--node-group-auto-discovery", "specs", metavar="SPEC", multiple=True, help="As for serve."),
)


def with_snapshot(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags, and calls the command with the Snapshot that they lead to."""

    @functools.wraps(command)
    def run(
        files: tuple[str, ...],
        namespace: str,
        kubeconfig: str | None,
        context: str | None,
        workload_kubeconfig: str | None,
        specs: tuple[str, ...],
        **arguments: Any,
    ) -> None:
        if files and (kubeconfig or context or workload_kubeconfig):
            raise InputError("-f reads files, so it cannot go with --kubeconfig, --context or --workload-kubeconfig")
        from provider.cli.logs import configure_logs
        from provider.fleet.settings import Selector, Settings
        from provider.sync.once import take_snapshot

        configure_logs("error")
        selectors = [Selector.parse(spec) for spec in specs] or [Selector()]
        if namespace:
            selectors = [each._replace(namespace=namespace) for each in selectors if each.namespace in ("", namespace)]
        if not selectors:
            raise InputError(f"-n {namespace} contradicts the namespaces of --node-group-auto-discovery")
        settings = Settings.from_environment(os.environ, selectors, from_files=bool(files))
        source: Source
        if files:
            from provider.kube.manifests import Manifests

            source = Manifests(files, namespace or "default")
        else:
            from provider.kube.api import Api
            from provider.kube.client import Client
            from provider.sync.once import LiveSource

            management = workload = Api(Client.like_kubectl(kubeconfig, context), settings.api_versions)
            if workload_kubeconfig:
                workload = Api(Client(workload_kubeconfig, flag="--workload-kubeconfig"))
            source = LiveSource(management, workload)
        snapshot = take_snapshot(source, settings)
        for each in snapshot.notes:
            text.note(f"note: {each}")
        command(snapshot, **arguments)

    for option in reversed(_OPTIONS):
        run = option(run)
    return run


def matching_ids(fleet: "Fleet", wanted: str) -> list[str]:
    """By the whole id, or by its last parts: the name, or namespace/name."""
    return [key for key in (*fleet.groups, *fleet.left_out) if f"/{key}".endswith(f"/{wanted}")]


def find_group(snapshot: "Snapshot", wanted: str) -> "NodeGroup":
    fleet = snapshot.fleet
    ids = matching_ids(fleet, wanted)
    ids = [key for key in ids if key in fleet.groups] or ids
    if len(ids) > 1:
        raise InputError(f"{wanted!r} could be {' or '.join(ids)}; give the whole id")
    if not ids:
        hint = "; a ClusterClass's groups exist only on a live cluster" if snapshot.topologies else ""
        raise InputError(f"there is no group {wanted!r}; `capi-provider groups` lists them{hint}")
    if ids[0] in fleet.left_out:
        raise ProviderError(f"{ids[0]} is not a node group: {fleet.left_out[ids[0]].reason}")
    return fleet.groups[ids[0]]
