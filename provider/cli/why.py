"""`capi-provider why`."""

import re
import sys
from typing import TYPE_CHECKING, cast

import click

from provider.cli import text
from provider.cli.source import CLASS_HINT, SourceOptions, open_source, read_settings, with_source
from provider.model.errors import InputError
from provider.model.findings import Severity
from provider.model.words import counted, listed

if TYPE_CHECKING:
    from provider.kube.manifests import Manifests
    from provider.sources.pods import PartialSource, PodInputs
    from provider.sources.snapshot import Snapshot

_MOST_PINNING = 10


@click.command()
@click.argument("names", metavar="[POD]", nargs=-1)
@click.option("--node", "nodes", metavar="NAME...", multiple=True, help="Say why these Nodes are not removed.")
@click.option("--nodes", "all_nodes", is_flag=True, help="Say what keeps the Nodes, the most expensive cause first.")
@click.option(
    "--autoscaler-arg",
    "autoscaler_args",
    metavar="--FLAG=VALUE",
    multiple=True,
    help="A flag of the autoscaler, over those read from its pod. Repeatable.",
)
@click.option("-o", "--output", type=click.Choice(["json"]), help="The whole answer for every pod or Node, as JSON.")
@with_source
def why(
    options: SourceOptions,
    names: tuple[str, ...],
    nodes: tuple[str, ...],
    all_nodes: bool,
    autoscaler_args: tuple[str, ...],
    output: str | None,
) -> None:
    """Say which groups a pending pod would wake, or why a Node stays.

    POD is a name or NAMESPACE/NAME. Without it, every unschedulable pod is judged; with -f, every Pod and workload in
    the files. For pods, -n is their namespace, and narrows nothing else.

    Exits 1 if some pod would wake no group, if none of the files' workloads can be judged, or if a Node given with
    --node stays.

    \b
    Examples:
      capi-provider why api-7d9f -n shop
      capi-provider why -f examples/aws.yaml -f examples/workloads
      capi-provider why --node ip-10-0-3-17
      capi-provider why --nodes --autoscaler-arg=--skip-nodes-with-local-storage=false
    """
    from provider.capi.autoscaler_flags import check_arguments

    check_arguments(autoscaler_args)
    if all_nodes and (nodes or names):
        raise click.UsageError("--nodes judges every Node, so it takes no name; use --node NAME")
    if all_nodes or nodes:
        wanted = [each.removeprefix("node/") for each in (*nodes, *names)]
        sys.exit(1 if _why_nodes(options, wanted, autoscaler_args, as_json=bool(output)) else 0)
    if len(names) > 1:
        raise click.UsageError("give one pod, or none to judge them all")
    sys.exit(1 if _why_pods(options, "".join(names), autoscaler_args, as_json=bool(output)) else 0)


def _load(options: SourceOptions) -> tuple["PartialSource | Manifests", "Snapshot"]:
    from provider.sources.pods import PartialSource
    from provider.sources.snapshot import LiveSource, take_snapshot

    settings = read_settings(options)
    opened = open_source(options, settings)
    source = PartialSource(opened) if isinstance(opened, LiveSource) else cast("Manifests", opened)
    return source, take_snapshot(source, settings)


def _why_nodes(options: SourceOptions, wanted: list[str], autoscaler_args: tuple[str, ...], *, as_json: bool) -> bool:
    """Returns whether one of the wanted Nodes stays. With none wanted, it judges them all."""
    import difflib

    from provider.cli import node_verdicts
    from provider.cli.moves import explain_moves
    from provider.drain.verdicts import judge_nodes
    from provider.sources.nodes import nodes_in_cluster, nodes_in_files
    from provider.sources.pods import PartialSource

    source, snapshot = _load(options)
    fleet = snapshot.fleet
    if isinstance(source, PartialSource):
        workloads, notes = nodes_in_cluster(source, fleet, autoscaler_args)
        where = f"in the cluster at {source.live.workload.client.host}"
    else:
        workloads, notes = nodes_in_files(source, fleet, autoscaler_args)
        where = "among the files"
    for name in wanted:
        if name not in workloads.nodes:
            close = difflib.get_close_matches(name, workloads.nodes, 1, 0.5)
            hint = f"; is it {close[0]}?" if close else ""
            raise InputError(workloads.problems.get(f"Node {name}", f"there is no Node {name!r} {where}{hint}"))
    text.notes(map(text.printable, snapshot.notes + notes))

    verdicts = judge_nodes(workloads, fleet, workloads.objects.flags, workloads.objects.read_at, wanted)
    moves = explain_moves(snapshot, workloads)
    for verdict in verdicts:
        verdict.move = moves.get(verdict.node.name, "")
    if as_json:
        node_verdicts.print_json(verdicts)
    elif wanted:
        node_verdicts.print_each(verdicts, text.short_names_by_id(fleet.groups))
    else:
        node_verdicts.print_summary(verdicts)
    if not verdicts:
        text.note(f"There is no Node {where}.")
    elif fleet.left_out and not any(each.group for each in verdicts):
        text.note("note: some groups are left out; `capi-provider groups` says why")
    if options.namespace and not all(each.group for each in verdicts):
        text.note(text.printable(f"note: because of -n, only the groups in namespace {options.namespace} were read"))
    return bool(wanted) and any(each.stays for each in verdicts)


def _why_pods(options: SourceOptions, pod: str, autoscaler_args: tuple[str, ...], *, as_json: bool) -> bool:
    """Returns whether some pod would wake no group, or there are workloads and none was judged."""
    from provider.capi.nodes import NODES
    from provider.cli.verdicts import print_rows, print_verdicts
    from provider.fit.candidates import candidates
    from provider.fit.judge import Judge
    from provider.sources.pods import NoSuchPodError, PartialSource, ask_cluster, ask_files

    if pod.startswith("node/"):
        raise InputError(f"{pod} names a Node; run `capi-provider why --node {pod.removeprefix('node/')}`")
    namespace, name = _parse_pod(pod, options.namespace)
    source, snapshot = _load(options._replace(namespace=""))
    try:
        if isinstance(source, PartialSource):
            inputs = ask_cluster(source, snapshot.fleet, namespace, name, autoscaler_args)
        else:
            inputs = ask_files(source, snapshot.fleet, namespace, name, autoscaler_args)
    except NoSuchPodError:
        nodes = source.nodes if isinstance(source, PartialSource) else source.records(NODES, "")
        if any(each.name == name for each in nodes):
            raise InputError(f"{name} is a Node, not a pod; run `capi-provider why --node {name}`") from None
        raise
    text.notes(map(text.printable, snapshot.notes + inputs.notes))

    groups = candidates(snapshot.fleet, inputs.objects, snapshot.uncertain)
    print_answers = print_rows if as_json else print_verdicts
    stuck = print_answers(inputs.pods, inputs.objects, Judge(groups))
    if options.files:
        _print_pinning(inputs, as_notes=as_json)
    where = f" in namespace {namespace}" if namespace else ""
    if not inputs.pods and inputs.has_unjudged:
        text.note("Nothing was judged. To get an answer, add a Pod that requests what these objects' pods will.")
        return True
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
        names = text.short_names(snapshot.fleet.left_out)
        text.note(f"note: not judged as node groups: {listed(names)}; `capi-provider groups` says why")
    for cluster, finding in snapshot.worked_out.findings if snapshot.worked_out else ():
        if finding.severity is Severity.ERROR:
            text.note(text.printable(f"note: the groups of {cluster} may never be created: {finding.message}"))
    if stuck and snapshot.without_class:
        text.note(f"note: {CLASS_HINT}")
    return stuck


def _print_pinning(inputs: "PodInputs", *, as_notes: bool) -> None:
    """Names the workloads whose pods would keep a node from being removed. That does not change the exit status."""
    from msgspec.structs import replace

    from provider.drain.eviction import pins_node
    from provider.drain.obstacles import ObstacleCode
    from provider.drain.workloads import BUDGETS
    from provider.fit.pods import Pod

    pods = (replace(each, spec=inputs.objects.admitted(each)) for each in inputs.pods if isinstance(each, Pod))
    flags, budgets = inputs.objects.flags, inputs.objects.all(BUDGETS)
    found = list({each.cause: each for pod in pods for each in pins_node(pod, flags, budgets)}.values())
    if uncontrolled := [each for each in found if each.code is ObstacleCode.NO_CONTROLLER]:
        more = f" The same goes for {counted(len(uncontrolled) - 1, 'more pod')}." if len(uncontrolled) > 1 else ""
        text.note(f"note: {text.printable(uncontrolled[0].message)}, and its node will not be removed.{more}")
    pinning = [each for each in found if each.code is not ObstacleCode.NO_CONTROLLER]
    for each in pinning[:_MOST_PINNING]:
        message = text.printable(f"{each.message}, so its node will never be removed while it runs")
        if as_notes:
            text.note(f"note: {message}; {text.printable(each.fix)}")
        else:
            text.line()
            text.paragraph(message, hanging=4)
            text.paragraph(text.printable(f"fix: {each.fix}"), 2, 4)
    if rest := pinning[_MOST_PINNING:]:
        text.note(f"note: {len(rest)} more such cases keep a node; name a workload to see its own")


def _parse_pod(argument: str, flag: str) -> tuple[str, str]:
    """Returns the namespace and the name; either may be empty. It accepts `pod/NAME`, which kubectl prints."""
    namespace, _, name = argument.removeprefix("pod/").rpartition("/")
    if namespace and flag not in ("", namespace):
        raise InputError(f"-n {flag} contradicts the namespace of {argument}")
    if argument and not re.fullmatch(r"[\w.-]+", name):
        raise InputError(f"{argument!r} is not the name of a pod")
    return namespace or flag, name
