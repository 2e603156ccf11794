"""Every finding of a fleet: each group's own, and those about the fleet as a whole."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from provider.capi.annotations import bounds_keys
from provider.capi.clusters import Cluster, TopologyEntry
from provider.fleet.checks.accepted import with_accepted
from provider.fleet.checks.annotations import cluster_mistakes, entry_mistakes
from provider.fleet.checks.replicas import check_topology_entry
from provider.fleet.checks.taints import check_gpu_taint
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup, by_cluster
from provider.fleet.settings import Settings
from provider.fleet.state import topology_entry
from provider.kube.objects import Broken
from provider.model.findings import Code, Finding, error, info, warning
from provider.model.labels import DEPRECATED_TWIN, HOSTNAME, REGION, ZONE
from provider.model.places import Place
from provider.model.quantity import accelerators
from provider.predict.label_rules import names_a_place

WHOLE_FLEET = ""
_BALANCER_IGNORES = {HOSTNAME, ZONE, REGION, DEPRECATED_TWIN[ZONE], DEPRECATED_TWIN[REGION]}


class Reported(NamedTuple):
    group: str
    finding: Finding


def report(
    fleet: Fleet, topologies: Sequence[Cluster | Broken], settings: Settings, others: Sequence[Reported] = ()
) -> list[Reported]:
    """`topologies` are the Clusters with a ClusterClass whose groups have not been worked out."""
    found = [each for each in others if each.group not in fleet.groups]
    of_group = defaultdict(list)
    for key, finding in others:
        of_group[key].append(finding)
    with_plain_nodes = {g.state.cluster_key for g in fleet.groups.values() if not accelerators(g.template.allocatable)}
    for key, group in fleet.groups.items():
        if group.state.cluster_key in with_plain_nodes:
            of_group[key] += check_gpu_taint(group.template)
        accepted = with_accepted((*of_group[key], *group.findings), group.state.group.annotations)
        found += (Reported(key, finding) for finding in accepted)
    found += (Reported(key, left.finding) for key, left in fleet.left_out.items() if left.finding)
    found += (Reported(key, finding) for key, left in fleet.left_out.items() for finding in left.mistakes)
    if settings.from_files:
        found += _check_topologies(fleet, topologies, settings)
    found = _once_per_object(sorted(found, key=lambda reported: reported.group))
    if not (found or fleet.groups):
        low, high = bounds_keys(settings.kinds.group)
        message = f"no node group found; annotate a MachineDeployment with {low} and {high}, no lower than its size"
        found.append(Reported(WHOLE_FLEET, warning(Code.NO_GROUPS, message)))
    clusters = sorted({"/".join(group.state.cluster_key) for group in fleet.groups.values()})
    if len(clusters) > 1:
        message = (
            f"the groups belong to several Clusters ({', '.join(clusters)}), but one server serves one workload "
            "cluster; give each its own, with --node-group-auto-discovery=clusterapi:clusterName=NAME"
        )
        of_severity = info if settings.from_files else warning  # a repository of many clusters is normal
        found.append(Reported(WHOLE_FLEET, of_severity(Code.SEVERAL_CLUSTERS, message)))
    if keys := balancing_labels(list(fleet.groups.values())):
        flags = "".join(f"\n  --balancing-ignore-label={key}" for key in keys)
        message = f"for --balance-similar-node-groups to see the zones as alike, give the autoscaler:{flags}"
        found.append(Reported(WHOLE_FLEET, info(Code.BALANCING_LABELS, message)))
    return found


def _once_per_object(found: list[Reported]) -> list[Reported]:
    """Reports a wrong annotation on a Cluster or a shared template once, although each group finds it."""
    first: dict[object, Reported] = {}
    for position, reported in enumerate(found):
        group, finding = reported
        is_mistake = finding.code in (Code.MISPLACED_ANNOTATION, Code.UNKNOWN_ANNOTATION)
        shared = is_mistake and finding.place and finding.place.kind
        first.setdefault((group.split("/")[1], finding.message) if shared else position, reported)
    return list(first.values())


def _check_topologies(fleet: Fleet, topologies: Sequence[Cluster | Broken], settings: Settings) -> Iterator[Reported]:
    """Entries whose group is at hand have been checked as that group."""
    api_group = settings.kinds.group
    checked = {id(topology_entry(group.state)) for group in fleet.groups.values()}
    for cluster in topologies:
        if isinstance(cluster, Broken):
            yield Reported(
                f"Cluster/{cluster.metadata.namespace}/{cluster.metadata.name}",
                error(Code.BAD_OBJECT, cluster.problem, cluster.place),
            )
        elif settings.covers(cluster.namespace, cluster.name):
            cluster_id = f"Cluster/{cluster.namespace}/{cluster.name}"
            yield from (Reported(cluster_id, finding) for finding in cluster_mistakes(cluster, {}, api_group))
            for kind, entries in cluster.topology.items():
                for position, entry in enumerate(entries):
                    if id(entry) not in checked:
                        findings = _check_entry(entry, cluster.entry_place(kind, position), api_group)
                        yield from (Reported(cluster_id, finding) for finding in findings)


def _check_entry(entry: TopologyEntry, at: Place, api_group: str) -> Iterator[Finding]:
    findings = (*check_topology_entry(entry, api_group), *entry_mistakes(entry, api_group))
    for finding in with_accepted(findings, entry.metadata.annotations):
        place = at._replace(path=f"{at.path}.{finding.place.path}") if finding.place else at
        yield replace(finding, place=place)


def balancing_labels(groups: list[NodeGroup]) -> list[str]:
    """The labels that differ only by zone. One that a user set to tell groups apart is never among them."""
    return sorted({key for of_cluster in by_cluster(groups) for key in _zonal_keys(of_cluster)} - _BALANCER_IGNORES)


def _zonal_keys(groups: list[NodeGroup]) -> Iterator[str]:
    if len({(group.template.label(ZONE), group.state.group.template.failure_domains) for group in groups}) < 2:
        return
    alike: dict[str, list[NodeGroup]] = defaultdict(list)
    for group in groups:
        blueprint = group.state.blueprint
        yield from (*blueprint.launch.placement.zone_keys, *blueprint.launch.placement.varying_keys)
        if blueprint.revision:
            alike[blueprint.revision.fingerprint].append(group)
    for first, *others in alike.values():
        for other in others:
            if other.template.label(ZONE) != first.template.label(ZONE):
                for key in first.template.labels.keys() | other.template.labels.keys():
                    differs = first.template.label(key) != other.template.label(key)
                    if differs and _only_tells_the_zone(first, key) and _only_tells_the_zone(other, key):
                        yield key


def _only_tells_the_zone(group: NodeGroup, key: str) -> bool:
    state = group.state
    if group.template.label(key) in (None, group.template.label(ZONE)):
        return True
    set_by_user = (state.overrides.labels, state.blueprint.kubelet.labels, state.group.template.labels)
    return names_a_place(key) and not any(key in labels for labels in set_by_user)
