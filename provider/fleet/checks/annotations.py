"""Annotations that have no effect: users' that are mistyped or misplaced, and the server's that cannot be used."""

from collections.abc import Iterable, Iterator

from provider.capi.annotation_keys import CLUSTER_KEYS, group_keys, max_caution, meant_key, near_misses
from provider.capi.annotations import MANAGED_BY, OURS, RENDERED, SPREAD
from provider.capi.clusters import Cluster, TopologyEntry
from provider.capi.last_failure import LAST_FAILURE, Refusal, timestamp
from provider.capi.resources import Resource, resource_kind
from provider.capi.scalables import PAUSED, REMOVING, TOPOLOGY_NAME_LABELS, Scalable
from provider.capi.state import OBSERVED_NODE, NewerFormatError, removals_problem
from provider.capi.strays import Stray, strays
from provider.fleet.settings import Settings
from provider.kube.store import View
from provider.model.findings import Code, Finding, error, warning
from provider.model.places import Place, annotation_place

_GROUP = "its MachineDeployment or MachinePool"
TOPOLOGY_ENTRY = "an entry in spec.topology.workers"


def annotation_mistakes(view: View, settings: Settings, group: Scalable) -> Iterator[Finding]:
    """Runs for objects that are left out too, since such a mistake may be why they are."""
    api_group, annotations, namespace, template = group.api_group, group.annotations, group.id.namespace, group.template
    yield from near_misses(annotations, api_group)
    own = strays("metadata.annotations", annotations)
    for path, key, _ in (*own, *group.strays):
        if key == f"{api_group}/delete-machine":
            message = f"{key} picks no machine in {path}; remove it, or put it on the one Machine that should go first"
            yield warning(Code.MISPLACED_ANNOTATION, message, Place(f"{path}[{key}]"))
    of_machines = {key: value for key, value in template.labels.items() if key not in group.labels}
    labels = (*strays("metadata.labels", group.labels), *strays("spec.template.metadata.labels", of_machines))
    from_class = group.entry_name is not None
    # A command has tried to render a plain group of its files already, and reports why that failed.
    tried = settings.from_files and not (group.uid or from_class) and group.id.kind in TOPOLOGY_NAME_LABELS
    if SPREAD in annotations and RENDERED not in annotations and not tried:
        message = (
            f"annotation {SPREAD} has not been rendered, so the group has no members; apply the output of "
            "`capi-provider render` in place of its input"
        )
        yield warning(Code.SPREAD_NOT_RENDERED, message, annotation_place(SPREAD))
    owner = TOPOLOGY_ENTRY if from_class else f"the {group.id.kind} itself"
    yield from misplaced((*group.strays, *labels), annotations, api_group, owner)
    references = [template.infrastructure, template.bootstrap]
    if isinstance(cluster := view.get(settings.kinds.clusters, namespace, group.cluster_name), Cluster):
        yield from cluster_mistakes(cluster, annotations, api_group)
        references += (cluster.infrastructure, cluster.control_plane)
        yield from _meant_for_cluster((*own, *group.strays, *labels), cluster)
    for reference in filter(None, references):
        kind = resource_kind(reference)
        if settings.from_files:  # the server starts no watch just for this, and checks only the kinds that it has
            view.problem(kind, namespace)
        if isinstance(found := view.get(kind, namespace, reference.name), Resource):
            owner = TOPOLOGY_ENTRY if from_class else _GROUP
            yield from misplaced(found.strays, annotations, api_group, owner, found.kind, found.name)
            if isinstance(cluster, Cluster):
                yield from _meant_for_cluster(found.strays, cluster, found.kind, found.name)


def entry_mistakes(entry: TopologyEntry, api_group: str) -> Iterator[Finding]:
    """For a topology entry whose group is not at hand. Paths start at the entry."""
    annotations = entry.metadata.annotations
    yield from near_misses(annotations, api_group)
    yield from misplaced(strays("metadata.labels", entry.metadata.labels), annotations, api_group, "the entry")


def cluster_mistakes(cluster: Cluster, annotations: dict[str, str], api_group: str) -> Iterator[Finding]:
    owner = TOPOLOGY_ENTRY if cluster.topology else _GROUP
    yield from misplaced(cluster.strays, annotations, api_group, owner, "Cluster", cluster.name)
    for path, key, _ in cluster.strays:
        meant = meant_key(key, api_group)
        if key != meant and (meant in CLUSTER_KEYS or (key.startswith(OURS) and not meant)):
            fix = f"write {meant}" if meant else f"on a Cluster, only {' and '.join(CLUSTER_KEYS)} are read"
            message = f"annotation {key[:400]} of Cluster/{cluster.name} is unknown, so it has no effect; {fix}"
            yield warning(Code.UNKNOWN_ANNOTATION, message, Place(f"{path}[{key}]", "Cluster", cluster.name))


def _meant_for_cluster(found: Iterable[Stray], cluster: Cluster, kind: str = "", name: str = "") -> Iterator[Finding]:
    """A copy of the Cluster's own annotation is not reported."""
    for path, key, value in found:
        if key in CLUSTER_KEYS and Stray("metadata.annotations", key, value) not in cluster.strays:
            holder = f" of {kind}/{name}" if kind else ""
            message = f"{key} has no effect in {path}{holder}; move it to the annotations of Cluster/{cluster.name}"
            yield warning(Code.MISPLACED_ANNOTATION, message, Place(f"{path}[{key}]", kind, name))


def misplaced(
    found: Iterable[Stray], annotations: dict[str, str], api_group: str, owner: str, kind: str = "", name: str = ""
) -> Iterator[Finding]:
    """A copy of one of the group's `annotations` is not reported: topologies and kustomize make such copies."""
    for path, key, value in found:
        meant = meant_key(key, api_group)
        # On another object, `paused` is meant for that one.
        wanted = (*group_keys(api_group), MANAGED_BY, *(() if kind else (PAUSED,)))
        if meant and meant in wanted and value not in (annotations.get(key), annotations.get(meant)):
            holder = f" of {kind}/{name.partition('@')[0]}" if kind else ""  # a class's template, not a group's copy
            message = f"{key} has no effect on the group in {path}{holder}{max_caution(meant, api_group)}"
            message += f"; move it to metadata.annotations of {owner}"
            if meant != key:
                message += f", as {meant}"
            yield warning(Code.MISPLACED_ANNOTATION, message, Place(f"{path}[{key}]", kind, name))


def check_removing(group: Scalable) -> Iterator[Finding]:
    try:
        problem = removals_problem(group.annotations)
        outcome = "That is ignored, and the server or `finish` removes it"
    except NewerFormatError as failure:
        problem, outcome = str(failure), "The group keeps its size until that release has finished"
    if problem:
        yield error(Code.BAD_ANNOTATION, f"annotation {REMOVING}: {problem}. {outcome}", annotation_place(REMOVING))


def ignored_observed_node(failure: ValueError) -> Finding:
    fix = "" if isinstance(failure, NewerFormatError) else ". Remove it, or the group's next Node will replace it"
    message = f"annotation {OBSERVED_NODE} is ignored: {failure}{fix}"
    return warning(Code.BAD_ANNOTATION, message, annotation_place(OBSERVED_NODE))


def ignored_last_failure(why: object) -> Finding:
    return warning(Code.BAD_ANNOTATION, f"annotation {LAST_FAILURE} is ignored: {why}", annotation_place(LAST_FAILURE))


def premature_refusal(refusal: Refusal, *, is_stored: bool) -> Finding:
    when = timestamp(refusal.time)
    if is_stored:
        return ignored_last_failure(f"its time, {when}, is in the future; check the clocks, or remove it")
    message = (
        f"a launch was refused with {refusal.code} at {when}, which is in the future by our clock, so it caps no "
        "group; check the clocks of this host and of the management cluster"
    )
    return warning(Code.CLOCK_SKEW, message)
