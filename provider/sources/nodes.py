"""Reads what decides whether nodes are removed, from files or from the workload cluster."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from provider.capi.nodes import NODES
from provider.drain.utilization import daemon_set_findings
from provider.drain.workloads import ALL_PODS, BUDGETS, RESOURCE_SLICES, Workloads
from provider.fit.pods import DAEMON_SETS
from provider.fit.workload_objects import LIMIT_RANGES, WorkloadObjects
from provider.fleet.checks.report import WHOLE_FLEET, Reported
from provider.fleet.fleet import Fleet
from provider.kube.errors import NotServedError
from provider.kube.manifests import Manifests
from provider.kube.objects import Identity, Json, Kind, Record
from provider.model.errors import InputError, ProviderError
from provider.model.findings import Code, info
from provider.model.words import listed
from provider.sources.autoscaler import Autoscaler, autoscaler_in, flags_in_cluster, flags_in_files
from provider.sources.pods import PartialSource, add_file_status, add_live_status
from provider.sync.workloads import list_everywhere


class NodeInputs(NamedTuple):
    workloads: Workloads
    notes: list[str]
    """Which of the autoscaler's flags were used, and what could not be consulted."""


def nodes_in_files(files: Manifests, fleet: Fleet, autoscaler_args: Sequence[str]) -> NodeInputs:
    def records(kind: Kind[Any]) -> list[Record[Any]]:
        return files.records(kind, "")

    workloads = Workloads.from_records(records)
    workloads.add(records, RESOURCE_SLICES)
    objects = workloads.objects
    objects.from_files = True
    objects.flags, notes = flags_in_files(files, fleet, autoscaler_args)
    add_file_status(files, objects, fleet, notes)
    if not (fleet.node_keys or any(each.kind[1] == "Machine" for each in files.objects)):
        workloads.group_doubt = "no Machine is among the files"
    budgets = objects.objects[BUDGETS.name]
    if workloads.nodes and not (workloads.pods and budgets):
        absent = BUDGETS.name if workloads.pods else ALL_PODS.name
        notes.append(f"no {absent} is among the files, so the cluster is taken to have none")
    return NodeInputs(workloads, [*notes, *workloads.problems.values()])


def nodes_in_cluster(source: PartialSource, fleet: Fleet, autoscaler_args: Sequence[str]) -> NodeInputs:
    if NODES.name in source.forbidden:
        raise ProviderError(f"cannot list Node objects: {source.forbidden[NODES.name]}")
    autoscalers: list[Autoscaler] = []

    def decode_pod(raw: Json) -> tuple[Identity, Any]:
        """Looks for the autoscaler on the way, which saves a second list of all pods."""
        if found := autoscaler_in(raw):
            autoscalers.append(found)
        return ALL_PODS.decode(raw)

    def records(kind: Kind[Any]) -> list[Record[Any]]:
        if kind is NODES:
            return source.nodes
        try:
            return list_everywhere(source.live.workload, kind._replace(decode=decode_pod) if kind is ALL_PODS else kind)
        except NotServedError:
            return []  # a cluster without DRA has no ResourceSlices

    workloads = Workloads.from_records(records)
    workloads.add(records, RESOURCE_SLICES)
    objects = workloads.objects
    objects.unlisted_of_fleet = list(source.forbidden)
    if source.forbidden:
        workloads.group_doubt = f"{listed(list(source.forbidden))} objects cannot be listed"
    seen = None if ALL_PODS.name in workloads.problems else autoscalers
    objects.flags, notes = flags_in_cluster(source.live, fleet, autoscaler_args, seen)
    notes += (*source.notes(), *workloads.problems.values())
    add_live_status(source.live.workload, objects, fleet, notes, tells="cool-downs and the cluster's health")
    return NodeInputs(workloads, notes)


def daemon_set_findings_in(files: Manifests, fleet: Fleet) -> list[Reported]:
    objects = WorkloadObjects(from_files=True, flags=flags_in_files(files, fleet).flags)
    try:
        for kind in (DAEMON_SETS, LIMIT_RANGES):
            objects.add(kind, files.records(kind, ""))
    except InputError as failure:  # such as a base and its overlay, which must not fail the check of the groups
        message = f"whether DaemonSets keep the groups' nodes from being removed is not judged: {failure}"
        return [Reported(WHOLE_FLEET, info(Code.DAEMONSETS_PIN_NODE, message))]
    return [Reported(*each) for each in daemon_set_findings(fleet, objects)]
