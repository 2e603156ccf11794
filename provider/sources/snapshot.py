"""Builds one Fleet for a command, from files or from a cluster, with the server's own builder."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import msgspec

from provider.capi.annotations import SPREAD
from provider.capi.clusters import WITH_CONTROL_PLANE, WITH_TOPOLOGY, Cluster, control_plane_kind
from provider.capi.nodes import NODES
from provider.capi.references import Reference
from provider.capi.resources import Resource, resource_kind
from provider.capi.scalables import POOL
from provider.fleet.builder import FleetBuilder
from provider.fleet.checks.drift import check_drift
from provider.fleet.checks.report import Reported, report
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.fleet.settings import Selector, Settings
from provider.kube.errors import ApiError, NotServedError
from provider.kube.manifests import Location, Manifest, Manifests
from provider.kube.objects import Broken, Kind, Record, without_nulls
from provider.kube.store import ALL_NAMESPACES, Store, View
from provider.model.ec2 import PriceQuery, RegionQuery, SpotPriceQuery, SubnetQuery, TypeQuery, ZonesQuery
from provider.model.errors import ProviderError
from provider.model.facts import Fact, Query
from provider.model.findings import Code, Finding
from provider.model.labels import ZONE
from provider.model.places import Place
from provider.model.uncertain import Uncertain
from provider.model.words import listed
from provider.sync.aws import Aws, CloudError, NoCredentialsError, batches

if TYPE_CHECKING:  # importing it loads the kubernetes package, which files do not need
    from provider.kube.api import Api
    from provider.spread.render import Rendering
    from provider.topology.source import WithTopologies

T = TypeVar("T")
FindResource = Callable[[Reference, str], Resource | None]
_ZONE_ID = "topology.k8s.aws/zone-id"
_OFFLINE = "--offline is set"


class Source(Protocol):
    def records(self, kind: Kind[T], namespace: str) -> list[Record[T]]: ...

    def manifest(self, kind: Kind[Any], namespace: str, name: str) -> Manifest:
        """Returns the whole object, with the fields that records leave out."""


class LiveSource(NamedTuple):
    management: "Api"
    workload: "Api"

    def records(self, kind: Kind[T], namespace: str) -> list[Record[T]]:
        return (self.management if kind.namespaced else self.workload).list(kind, namespace)[0]

    def manifest(self, kind: Kind[Any], namespace: str, name: str) -> Manifest:
        reply = self.management.client.request("GET", self.management.path(kind, namespace, name))
        return dict(without_nulls(msgspec.json.decode(reply)))


class Snapshot(NamedTuple):
    source: Source
    settings: Settings
    fleet: Fleet
    topologies: list[Cluster | Broken]
    notes: list[str]
    """What could not be consulted."""
    uncertain: Mapping[str, Uncertain] = MappingProxyType({})
    """By group id: the values that a ClusterClass's files cannot tell for sure."""
    worked_out: "WithTopologies | None" = None
    bad_spreads: Sequence[Reported] = ()
    """Why some groups in the files could not be rendered. The fleet has those groups as they are written."""
    files: Manifests | None = None
    """The rendered files, without the objects that their topologies expand to. None for a live cluster."""

    @property
    def without_class(self) -> Sequence[Cluster | Broken]:
        """The Clusters in the files whose topology could not be worked out, so that their groups are missing."""
        return self.worked_out.not_worked_out if self.worked_out else ()

    def findings(self) -> list[Reported]:
        """On a live cluster this lists the MachineHealthChecks, if there is a spot group."""
        others = [*self.bad_spreads, *(Reported(*each) for each in check_drift(self.fleet))]
        if spot := [group for group in self.fleet.groups.values() if group.state.blueprint.launch.hardware.spot]:
            from provider.sources.health_checks import check_spot_groups

            others += check_spot_groups(spot, self.source.records, self.files, self.settings)
        if self.files and any(each.kind == ("apps", "DaemonSet") for each in self.files.objects):
            from provider.sources.nodes import daemon_set_findings_in

            others += daemon_set_findings_in(self.files, self.fleet)
        if self.worked_out:
            others = [*self.worked_out.findings, *others]
            return report(self.fleet, self.worked_out.not_worked_out, self.settings, others)
        return report(self.fleet, self.topologies, self.settings, others)

    def locate(self, group_id: str, finding: Finding) -> Location | None:
        """Where a finding is in the files. None on a live cluster, and for a finding about the whole fleet."""
        files = self.source if isinstance(self.source, Manifests) else self.worked_out
        if not (files and group_id):
            return None
        kind, namespace, name = group_id.split("/", 2)
        place = finding.place or Place("")
        found = files.locate(place.kind or kind, place.namespace or namespace, place.name or name, place.path)
        return found or files.locate(kind, namespace, name, "")


def take_snapshot(
    source: Source, settings: Settings, priced: Callable[[Fleet], Iterable[str]] = lambda _: ()
) -> Snapshot:
    """Files are rendered first. `priced` gives the ids of the groups whose prices are worth a slow look-up."""
    if not (isinstance(source, Manifests) and any(each.mentions(SPREAD) for each in source.objects)):
        return _take(source, settings, priced)
    files, problems, _ = render_files(source, settings, dumps=False)
    snapshot = _take(files, settings, priced)
    problems = [each for each in problems if {ALL_NAMESPACES, each.group.split("/")[1]} & {*settings.namespaces}]
    notes = [f"{each.group} is not rendered, so its members are missing; `render` says why" for each in problems]
    return snapshot._replace(bad_spreads=problems, notes=snapshot.notes + notes)


def render_files(files: Manifests, settings: Settings, *, dumps: bool) -> "Rendering":
    """The result depends on the files alone: on no cloud, and on no discovery flag."""
    from provider.spread.render import Renderer

    def build(objects: Manifests) -> tuple[Fleet, Callable[[Kind[Any], str, str], Manifest]]:
        snapshot = _take(objects, replace(settings, selectors=[Selector()], from_files=True, offline=True))
        return snapshot.fleet, snapshot.source.manifest

    return Renderer(files, settings.kinds, build, dumps=dumps).run()


def resource_finder(source: Source) -> FindResource:
    """Returns a function that finds an object by its reference and namespace, and lists each kind only once."""

    @cache
    def by_name(kind: Kind[Resource], namespace: str) -> dict[str, Resource]:
        try:
            records = source.records(kind, namespace)
        except ApiError:  # the groups have a finding that says so
            return {}
        return {record.name: record.value for record in records if isinstance(record.value, Resource)}

    return lambda reference, namespace: by_name(resource_kind(reference), namespace).get(reference.name)


def _take(source: Source, settings: Settings, priced: Callable[[Fleet], Iterable[str]] = lambda _: ()) -> Snapshot:
    store, files = Store(), source if isinstance(source, Manifests) else None
    lookups = _CloudLookups(store, offline=settings.offline)
    notes: list[str] = []
    _list(source, store, NODES, [ALL_NAMESPACES], required=True)
    for kind in settings.kinds.all:
        notes += _list(source, store, kind, settings.namespaces, required=kind.name != POOL)
    worked_out = None
    if isinstance(source, Manifests) and (clusters := View(store).find(settings.kinds.clusters, WITH_TOPOLOGY)):
        from provider.topology.source import WithTopologies

        source = worked_out = WithTopologies(source, settings, clusters)
        _list(source, store, settings.kinds.clusters, settings.namespaces, required=True)
        for kind in settings.kinds.scalables.values():
            _list(source, store, kind, settings.namespaces, required=True)
    for kind in _control_plane_kinds(View(store), settings):
        notes += _list(source, store, kind, settings.namespaces, required=False)
    builder = FleetBuilder(store, settings)
    done: set[object] = set()
    # Each round can ask for more. For example, a template names a cluster object, which names a region.
    while kinds := builder.sample_kinds() - done:
        for kind in kinds:
            _list(source, store, kind, settings.namespaces, required=False)
        done |= kinds
    while True:
        fleet = builder.build()
        kinds, queries = builder.wanted()
        kinds, queries = kinds - done, queries - done
        for kind in kinds:
            _list(source, store, kind, settings.namespaces, required=False)
        to_price = [fleet.groups[key] for key in priced(fleet) if key in fleet.groups]
        lookups.answer(queries, to_price)
        if not (kinds or queries):
            break
        done |= kinds | queries
    notes += lookups.notes(fleet, to_price, builder.queries_of, files)
    topologies = list(View(store).find(settings.kinds.clusters, WITH_TOPOLOGY))
    fleet, uncertain = worked_out.complete(fleet) if worked_out else (fleet, {})
    return Snapshot(source, settings, fleet, topologies, list(dict.fromkeys(notes)), uncertain, worked_out, files=files)


def _control_plane_kinds(view: View, settings: Settings) -> list[Kind[str]]:
    """The server does not watch these, so the builder does not ask for them."""
    clusters = (each for each in view.find(settings.kinds.clusters, WITH_CONTROL_PLANE) if isinstance(each, Cluster))
    references = (each.control_plane for each in clusters if settings.covers(each.namespace, each.name))
    return list(dict.fromkeys(map(control_plane_kind, filter(None, references))))


def _list(source: Source, store: Store, kind: Kind[Any], namespaces: list[str], *, required: bool) -> list[str]:
    """Puts the objects of a kind into the store, and returns a note for each list that failed."""
    problems = []
    for namespace in namespaces:
        try:
            store.replace(kind, namespace, source.records(kind, namespace))
        except ApiError as failure:
            problem = f"cannot read {kind.name} objects: {failure}"
            if required:
                raise ProviderError(problem) from None
            store.set_problem(kind, namespace, problem)
            if not isinstance(failure, NotServedError):
                problems.append(problem)
    return problems


class _CloudLookups:
    """Asks AWS, and says in notes whether it was asked and what is unknown without it."""

    def __init__(self, store: Store, *, offline: bool) -> None:
        self._store = store
        self._aws = None if offline else Aws()
        self._why_not_asked = _OFFLINE if offline else ""
        if offline:  # so that no group is built twice, before and after the answer
            store.default_fact = Fact(problem=_OFFLINE)
        self._asked_regions: set[str] = set()
        self._failures: dict[tuple[type, str], str] = {}

    def answer(self, queries: set[Query[Any]], priced: Collection[NodeGroup]) -> None:
        """Stores a fact for each query. Prices are slow to get, so only those of the `priced` groups are asked for."""
        types = {group.state.launches.offering.type for group in priced}
        unwanted = {q for q in queries if isinstance(q, PriceQuery | SpotPriceQuery) and q.instance_type not in types}
        for batch in batches(q for q in queries - unwanted if isinstance(q, RegionQuery)):
            for query, fact in zip(batch, self._facts(batch), strict=True):
                self._store.set_fact(query, fact)

    def _facts(self, batch: list[RegionQuery[Any]]) -> list[Fact[Any]]:
        """Once a look-up of a price has failed, the region's other prices are skipped, as each would wait as long."""
        call = type(batch[0]), batch[0].region
        given_up = call in self._failures and isinstance(batch[0], PriceQuery | SpotPriceQuery)
        if self._aws and not given_up:
            try:
                facts = [Fact(answer) for answer in self._aws.answer(batch)]
            except NoCredentialsError:
                self._aws, self._why_not_asked = None, "no AWS credentials found"
            except CloudError as failure:
                self._failures[call] = str(failure)
                self._asked_regions.add(batch[0].region)
            else:
                self._asked_regions.add(batch[0].region)
                return facts
        return [Fact(problem=self._failures.get(call, self._why_not_asked))] * len(batch)

    def notes(
        self,
        fleet: Fleet,
        priced: Collection[NodeGroup],
        queries_of: Callable[[NodeGroup], set[Query[Any]]],
        files: Manifests | None,
    ) -> Iterator[str]:
        """On files, the lack of credentials gets a note only if it leaves something unknown."""
        if files and self._asked_regions:
            regions = listed(sorted(self._asked_regions))
            yield f"AWS credentials are set, so AWS was asked about {regions}; --offline prevents that"
        yield from self._failures.values()
        if not self._why_not_asked:
            return
        gaps = defaultdict(list)
        priced_ids = {group.id for group in priced}
        needs_zone_id = bool(files and any(o.mentions(_ZONE_ID) for o in files.objects if o.kind[1] != "Node"))
        for group in fleet.groups.values():
            asks = set(map(type, queries_of(group)))
            lacking = {
                "size": TypeQuery in asks and group.state.blueprint.launch.hardware.uncatalogued,
                "zone": SubnetQuery in asks and _awaits_zone(group),
                "zone id": ZonesQuery in asks and needs_zone_id and not group.template.label(_ZONE_ID),
                "price": PriceQuery in asks and group.id in priced_ids and group.hourly is None,
            }
            for what, is_lacking in lacking.items():
                if is_lacking:
                    gaps[what].append(group.state.group.id.name)
        if gaps:
            unknown = ", or ".join(f"the {what} of {listed(names)}" for what, names in gaps.items())
            yield f"{self._why_not_asked}, so EC2 is not asked for {unknown}"
        elif not files and self._why_not_asked != _OFFLINE:
            yield str(NoCredentialsError())


def _awaits_zone(group: NodeGroup) -> bool:
    return not group.template.label(ZONE) and any(each.code is Code.ZONE_NOT_KNOWN_YET for each in group.findings)
