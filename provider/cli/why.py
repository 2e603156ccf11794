"""`capi-provider why`."""

import re
import sys
from typing import cast

import click

from provider.cli import text
from provider.cli.source import CLASS_HINT, SourceOptions, open_source, read_settings, with_source
from provider.model.errors import InputError


@click.command()
@click.argument("pod", default="")
@click.option("-o", "--output", type=click.Choice(["json"]), help="Every group's answer for every pod, as JSON.")
@with_source
def why(options: SourceOptions, pod: str, output: str | None) -> None:
    """Say which groups a pending pod would wake, or why none.

    POD is a name or NAMESPACE/NAME. Without it, every unschedulable pod is judged; with -f, every Pod, Deployment,
    StatefulSet, Job and CronJob in the files. Here -n is the pods' namespace, and narrows nothing else.

    Exits 1 if some pod would wake no group.

    \b
    Examples:
      capi-provider why api-7d9f -n shop
      capi-provider why -f examples/aws.yaml -f examples/workloads
    """
    from provider.cli.verdicts import print_verdicts
    from provider.cli.verdicts_json import print_rows
    from provider.fit.candidates import candidates
    from provider.fit.judge import Judge
    from provider.fit.words import listed
    from provider.kube.manifests import Manifests
    from provider.sources.pods import PartialSource, ask_cluster, ask_files
    from provider.sources.snapshot import LiveSource, take_snapshot

    namespace, name = _parse_pod(pod, options.namespace)
    options = options._replace(namespace="")
    settings = read_settings(options)
    source = open_source(options, settings)
    if isinstance(source, LiveSource):
        partial = PartialSource(source)
        snapshot = take_snapshot(partial, settings)
        inputs = ask_cluster(partial, snapshot.fleet, namespace, name)
    else:
        snapshot = take_snapshot(source, settings)
        inputs = ask_files(cast(Manifests, source), snapshot.fleet, namespace, name)
    for each in (*snapshot.notes, *inputs.notes):
        text.note(f"note: {text.printable(each)}")

    groups = candidates(snapshot.fleet, inputs.objects, snapshot.uncertain)
    stuck = (print_rows if output else print_verdicts)(inputs.pods, inputs.objects, Judge(groups))
    where = f" in namespace {namespace}" if namespace else ""
    if not inputs.pods:
        text.note(
            f"No pod or workload{where} is in the files." if options.files else f"No pod{where} is unschedulable."
        )
    elif len({group.cluster for group in groups}) > 1:
        text.note(
            "note: the groups are of several Clusters, and a pod goes to one; "
            "choose it with --node-group-auto-discovery=clusterapi:clusterName=NAME"
        )
    if stuck and snapshot.fleet.left_out:
        names = text.short_names(list(snapshot.fleet.left_out))
        text.note(f"note: not judged as node groups: {listed(names)}; `capi-provider groups` says why")
    if stuck and snapshot.worked_out and snapshot.worked_out.not_worked_out:
        text.note(f"note: {CLASS_HINT}")
    sys.exit(1 if stuck else 0)


def _parse_pod(argument: str, flag: str) -> tuple[str, str]:
    """Returns the namespace and the name; either may be empty. It accepts `pod/NAME`, which kubectl prints."""
    namespace, _, name = argument.removeprefix("pod/").rpartition("/")
    if namespace and flag not in ("", namespace):
        raise InputError(f"-n {flag} contradicts the namespace of {argument}")
    if argument and not re.fullmatch(r"[\w.-]+", name):
        raise InputError(f"{argument!r} is not the name of a pod")
    return namespace or flag, name
