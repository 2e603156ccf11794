"""Finds the spot groups that no MachineHealthCheck covers. Only `check` reads that kind; the server never does."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from provider.capi.scalables import DEPLOYMENT, POOL, Scalable
from provider.fit.selectors import LabelSelector
from provider.fleet.checks.report import WHOLE_FLEET, Reported
from provider.fleet.node_group import NodeGroup
from provider.fleet.settings import Settings
from provider.kube.documents import dig
from provider.kube.errors import ApiError, NotServedError
from provider.kube.manifests import Manifests, read_record
from provider.kube.objects import Broken, Fields, Identity, Kind, Record, plain_kind
from provider.model.errors import InputError
from provider.model.findings import Code, info
from provider.topology.classes import ClassCluster, ClusterClass, kind_of

Records = Callable[[Kind[Any], str], list[Record[Any]]]
_SWITCHES = {"healthCheck": "enabled", "machineHealthCheck": "enable"}
"""The key of a worker's health check in v1beta2 and in v1beta1, each with the key that turns it off."""


class _Spec(Fields, frozen=True):
    cluster_name: str = ""
    selector: LabelSelector = LabelSelector()


class _HealthCheck(Fields, frozen=True):
    metadata: Identity
    spec: _Spec = _Spec()


def check_spot_groups(
    groups: list[NodeGroup], records: Records, files: Manifests | None, settings: Settings
) -> Iterator[Reported]:
    """`groups` are those that use spot. A MachinePool needs no health check, since its cloud replaces the machines."""
    spot = [group.state.group for group in groups if group.state.group.id.kind != POOL]
    try:
        selectors = _selectors(records, settings, {group.id.namespace for group in spot})
    except (ApiError, InputError) as failure:
        message = f"it is not known whether the spot groups have a MachineHealthCheck: {failure}"
        yield Reported(WHOLE_FLEET, info(Code.KIND_UNREADABLE, message))
        return
    checked_entries = cache(_checked_entries)
    for group in spot:
        cluster, labels = (group.id.namespace, group.cluster_name), _machine_labels(group)
        if any(all(each.matches(labels.get(each.key)) for each in one.requirements) for one in selectors[cluster]):
            continue
        if entry := group.entry_name:
            if files and checked_entries(files, settings.kinds.group, *cluster).get(entry, True):
                continue
            fix = "give its topology entry or its worker class a healthCheck (in v1beta1, machineHealthCheck)"
        else:
            fix = "add one, or pass its file too" if files else "add one"
        message = (
            "it uses spot, and no MachineHealthCheck selects its Machines, so Cluster API does not replace one that "
            f"the cloud takes back; {fix}"
        )
        yield Reported(str(group.id), info(Code.NO_HEALTH_CHECK, message))


def _selectors(
    records: Records, settings: Settings, namespaces: set[str]
) -> dict[tuple[str, str], list[LabelSelector]]:
    """The selectors of the MachineHealthChecks, by the namespace and name of their Cluster."""
    kind, found = plain_kind(settings.kinds.group, "MachineHealthCheck", _HealthCheck), defaultdict(list)
    for namespace in sorted(namespaces):
        try:
            listed = records(kind, namespace)
        except NotServedError:
            break
        for check in (record.value for record in listed):
            if isinstance(check, Broken):
                raise InputError(check.problem)
            found[namespace, check.spec.cluster_name].append(check.spec.selector)
    return found


def _machine_labels(group: Scalable) -> dict[str, str]:
    """The labels of the template, and those that Cluster API adds."""
    owner = "deployment-name" if group.id.kind == DEPLOYMENT else "set-name"
    added = {"cluster-name": group.cluster_name, owner: group.id.name}
    return group.template.labels | {f"{group.api_group}/{key}": value for key, value in added.items()}


def _checked_entries(files: Manifests, api_group: str, namespace: str, name: str) -> dict[str, bool]:
    """Whether Cluster API will make a health check for each entry. It is empty unless the class is in the files."""
    clusters, classes = kind_of(ClassCluster, api_group, "Cluster"), kind_of(ClusterClass, api_group, "ClusterClass")
    cluster = files.find(clusters, namespace, name)
    typed = read_record(clusters, namespace, cluster).value if cluster else None
    if not (isinstance(typed, ClassCluster) and (cluster_class := files.find(classes, *typed.class_key))):
        return {}
    workers = ("workers", "machineDeployments")
    listed = dig(cluster_class, ("spec", *workers))
    defining = [dig(each, ("class",)) for each in (listed if isinstance(listed, list) else ()) if _defines_check(each)]
    return {
        dig(entry, ("name",)): (_defines_check(entry) or dig(entry, ("class",)) in defining)
        and not any(dig(entry, (key, switch)) is False for key, switch in _SWITCHES.items())
        for entry in dig(cluster, ("spec", "topology", *workers)) or ()
    }


def _defines_check(worker: object) -> bool:
    checks = ((dig(worker, (key,)), switch) for key, switch in _SWITCHES.items())
    return any(isinstance(check, dict) and check.keys() - {switch} for check, switch in checks)
