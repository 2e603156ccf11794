"""The unfinished removals that the store shows, whoever began them."""

from contextlib import suppress
from dataclasses import dataclass, field

from provider.capi.machines import Machine, possible_owners
from provider.capi.scalables import DEPLOYMENT, REMOVING, SET, GroupId, Scalable
from provider.capi.state import Removals, read_removals
from provider.fleet.settings import Settings
from provider.kube.objects import Broken, Metadata
from provider.kube.store import View


@dataclass
class Work:
    """The unfinished removals of one group. Any change to this starts another pass."""

    held: dict[str, Machine | Broken] = field(default_factory=dict)
    owners: list[object] = field(default_factory=list)
    entries: Removals = field(default_factory=dict)

    @property
    def machine_names(self) -> list[str]:
        return sorted({*self.held, *(entry.name for entry in self.entries.values())})


def find_work(view: View, settings: Settings) -> dict[GroupId, Work]:
    """Selects by namespace and cluster alone, since labels and bounds may have changed since a removal began."""
    kinds = settings.kinds
    work: dict[GroupId, Work] = {}

    for name, kind in kinds.scalables.items():
        for group in view.find(kind, REMOVING):
            key = (
                GroupId(name, group.metadata.namespace, group.metadata.name) if isinstance(group, Broken) else group.id
            )
            if is_covered(settings, group, key.namespace):
                work[key] = Work()
    for machine in view.find(kinds.machines, REMOVING):
        named = machine.metadata if isinstance(machine, Broken) else machine
        if is_covered(settings, machine, named.namespace):
            owners = possible_owners(named, kinds.group) if isinstance(named, Metadata) else named.possible_owners
            key = _outermost(view, settings, owners) or GroupId(SET, named.namespace, "")
            work.setdefault(key, Work()).held[named.name] = machine
    for group_id, each in work.items():
        found = view.get(kinds.scalables[group_id.kind], group_id.namespace, group_id.name)
        cluster = view.get(
            kinds.clusters, group_id.namespace, found.cluster_name if isinstance(found, Scalable) else ""
        )
        each.owners = [found, cluster, *view.find(kinds.sets, group_id)]
        with suppress(ValueError):  # the pass deals with it
            each.entries = read_removals(found.annotations) if isinstance(found, Scalable) else {}
    return work


def is_covered(settings: Settings, each: Scalable | Machine | Broken, namespace: str) -> bool:
    label = f"{settings.kinds.group}/cluster-name"
    cluster_name = each.metadata.labels.get(label) if isinstance(each, Broken) else each.cluster_name
    return any(selector.covers(namespace, cluster_name) for selector in settings.selectors)


def _outermost(view: View, settings: Settings, owners: tuple[GroupId, ...]) -> GroupId | None:
    """Chooses the group whose pass handles the Machine. The store may lack an owner, so that pass reads them all."""
    found = [view.get(settings.kinds.scalables[kind], namespace, name) for kind, namespace, name in owners]
    stored = [each for each in found if isinstance(each, Scalable)]
    for each in stored:
        if each.deployment:
            return GroupId(DEPLOYMENT, each.id.namespace, each.deployment.name)
    return stored[0].id if stored else next(iter(owners), None)
