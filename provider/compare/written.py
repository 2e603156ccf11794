"""What a change to the manifests does. Both sides leave out what was learned from Nodes, and temporary states."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from provider.capi.annotations import Bounds, SharedMax, bounds_keys, read_overrides
from provider.capi.clusters import Cluster, TopologyEntry
from provider.capi.scalables import GroupId
from provider.compare.cost import monthly, total
from provider.compare.differences import Comparison, Effect, Outline, TotalCost, differences, money, outline_of
from provider.compare.machines import MachineInputs, machine_differences
from provider.fleet.caps.cap import Cap, Cause
from provider.fleet.checks.report import Reported
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import UNBOUNDED, NodeGroup
from provider.fleet.settings import Settings
from provider.kube.objects import Broken
from provider.model.findings import Severity
from provider.model.labels import ZONE
from provider.model.machine import plain
from provider.model.quantity import CPU
from provider.model.uncertain import Uncertain
from provider.model.words import counted
from provider.predict.template import Evidence, predict

ClusterId = tuple[str, str]


class Side(NamedTuple):
    fleet: Fleet
    without_class: Sequence[Cluster | Broken] = ()
    """Clusters whose topology entries could not be worked out."""
    uncertain: Mapping[str, Uncertain] = {}
    of_clusters: Sequence[Reported] = ()
    """The findings about topologies."""
    machines: Mapping[str, MachineInputs] = {}

    @property
    def doubts(self) -> list[str]:
        return [f"{key} has uncertain values ({each.cause}): {each}" for key, each in self.uncertain.items()]


def compare_written(old: Side, new: Side, settings: Settings, only: Collection[ClusterId] | None = None) -> Comparison:
    """With `only`, the groups of other Clusters are left out."""
    before, after = (_outlines(side.fleet, settings, only) for side in (old, new))
    notes = []
    for key in before.keys() & after.keys():
        was, now = before[key], after[key]
        if CPU in was.allocatable and CPU not in now.allocatable:
            notes.append(f"the size of {now.id} is not known after the change, so its resources show as lost")
        if _can_launch(old, was.id) != (can_launch := _can_launch(new, now.id)):
            held = before if can_launch else after
            held[key] = held[key]._replace(bounds=Bounds(held[key].bounds.min, held[key].bounds.min))
    for side, own, other in ((old, before, dict(after)), (new, after, dict(before))):
        notes += _add_bare_entries(side, own, other, settings)
    notes += old.doubts + new.doubts
    for key, left in new.fleet.left_out.items():
        if left.finding or key in old.fleet.groups:
            notes.append(f"{key} is no node group after the change: {left.reason}")
    of_groups = ((group.id, finding) for group in new.fleet.groups.values() for finding in group.findings)
    for key, finding in (*new.of_clusters, *of_groups):
        if finding.severity is Severity.ERROR:
            notes.append(f"{key} has the error {finding.code}; `capi-provider check` gives the fix")
    found = differences(before, after)
    # An entry whose class is missing may be a group too, since the class may hold its bounds.
    bare = {(c.namespace, c.name) for side in (old, new) for c in side.without_class if isinstance(c, Cluster)}
    bare = {cluster for cluster in bare if settings.covers(*cluster)}
    entries = (key for key, each in old.machines.items() if each.topology and tuple(key.split("/")[1:3]) in bare)
    compared = {*before, *after, *entries}
    notes += _outside_node_groups(old, new, compared, whole=only is None)
    for key in sorted(compared & old.machines.keys()):
        if key in new.machines or key not in after:
            found += machine_differences(old.machines[key], new.machines.get(key))
    found.sort(key=lambda each: [*Effect, None].index(each.effect))
    return Comparison(found, sorted(set(notes)) + ([_total_cost(old, new, only)] if found else []))


def _groups(fleet: Fleet, only: Collection[ClusterId] | None) -> list[NodeGroup]:
    return [group for group in fleet.groups.values() if only is None or cluster_of(group) in only]


def _total_cost(old: Side, new: Side, only: Collection[ClusterId] | None) -> TotalCost:
    before, after = (total(map(_settled, _groups(side.fleet, only))) for side in (old, new))
    sentence = (
        f"All groups cost {money(before.monthly.min)} -> {money(after.monthly.min)} a month at min, and "
        f"{money(before.monthly.max)} -> {money(after.monthly.max)} at max, within their shared limits. "
        "These are US dollars at list prices, and a spot discount is an estimate."
    )
    missing = len({*before.unpriced, *after.unpriced})
    if missing:
        sentence += f" Not counted, since the price is unknown: {counted(missing, 'group')}."
    if old.without_class or new.without_class:
        sentence += " The groups of a Cluster whose ClusterClass is missing are not counted."
    return TotalCost(sentence)


def _settled(group: NodeGroup) -> NodeGroup:
    """Caps follow a group's size, which files do not tell. So they are left out, and a vacated group is emptied."""
    return structs.replace(group, caps=(Cap(Cause.AVOIDED, group.limits.min, ""),) if group.vacated else ())


def _outside_node_groups(old: Side, new: Side, compared: Collection[str], *, whole: bool) -> Iterator[str]:
    """Notes on the Machines of what is not autoscaled. With `whole`, both sides cover the same Clusters."""
    for key, was in old.machines.items():
        now = new.machines.get(key)
        is_selected = now.id in new.fleet.left_out if now else whole and was.id in old.fleet.left_out
        if is_selected and key not in compared:
            effects = {each.effect for each in machine_differences(was, now)}
            if effect := next((each for each in (Effect.REMOVED, Effect.REPLACED) if each in effects), None):
                yield f"{was.id} is no node group, so it is not listed, but Machines of it are {effect}"


def cluster_of(group: NodeGroup) -> ClusterId:
    return group.state.cluster_key


def _outlines(fleet: Fleet, settings: Settings, only: Collection[ClusterId] | None) -> dict[str, Outline]:
    outlines = {}
    for group in _groups(fleet, only):
        state, scalable, pool = group.state, group.state.group, group.state.blueprint.launch
        high = min(state.bounds.max, pool.max_size.value if pool.max_size else UNBOUNDED)
        low = min(max(state.bounds.min, pool.min_size.value if pool.min_size else 0), high)
        template = predict(scalable, state.overrides, state.blueprint, Evidence(), settings.default_arch)
        key = entry_key(scalable.id.kind, cluster_of(group), scalable.entry_name) if scalable.entry_name else group.id
        shared_max = state.share and SharedMax(state.share.set_id.name, state.share.max)
        outline = outline_of(group.id, Bounds(low, high), template)
        outlines[key] = outline._replace(
            shared_max=shared_max, spot=pool.hardware.spot, monthly=monthly(_settled(group))
        )
    return outlines


def _can_launch(side: Side, group_id: str) -> bool:
    """The server stops a group that cannot launch from growing. An uncertain group may only seem unable to."""
    return group_id in side.uncertain or not side.fleet.groups[group_id].state.blueprint.launch.placement.cannot_launch


def entry_key(kind: str, cluster: ClusterId, entry: str) -> str:
    """A ClusterClass's group has a random name once it is live, so it is known by its topology entry."""
    return "/".join((kind, *cluster, entry))


def _add_bare_entries(
    side: Side, own: dict[str, Outline], other: Mapping[str, Outline], settings: Settings
) -> Iterator[str]:
    """Adds to `own` an outline for each topology entry whose ClusterClass is missing, and yields notes on them.

    If the other side has the whole group, all but the entry's bounds are taken to be the same as there.
    """
    for cluster in side.without_class:
        if isinstance(cluster, Broken):
            yield f"the groups of Cluster/{cluster.metadata.name} cannot be worked out: {cluster.problem}"
        elif settings.covers(cluster.namespace, cluster.name):
            for kind, entry in ((kind, entry) for kind, entries in cluster.topology.items() for entry in entries):
                key = entry_key(kind, (cluster.namespace, cluster.name), entry.name)
                if key in own:
                    continue
                group_id = GroupId(kind, cluster.namespace, f"{cluster.name}-{entry.name}")
                base = other.get(key) or _as_stated(group_id, entry, settings)
                texts = (entry.metadata.annotations.get(name, "") for name in bounds_keys(settings.kinds.group))
                bounds = Bounds(*map(_count_or, texts, base.bounds))
                if bounds.max:
                    own[key] = base._replace(bounds=bounds)
                compared = "bounds" if key in other else "the annotations and zones of entries with a max-size"
                yield f"Cluster/{cluster.name} has no readable ClusterClass: only {compared} are compared"


def _as_stated(group: GroupId, entry: TopologyEntry, settings: Settings) -> Outline:
    stated = read_overrides(entry.metadata.annotations, settings.kinds.group)
    labels = ({ZONE: str(zone)} if (zone := entry.sole_failure_domain) else {}) | plain(stated.labels)
    taints = tuple(taint.value for taint in stated.taints)
    return Outline(str(group), Bounds(0, 0), labels, taints, plain(stated.resources))


def _count_or(text: str, otherwise: int) -> int:
    return int(text) if text.isdecimal() and len(text) < 19 else otherwise
