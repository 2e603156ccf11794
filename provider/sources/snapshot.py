"""Builds one Fleet for a command, from files or from a cluster, with the server's own builder."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import msgspec

from provider.capi.annotations import SPREAD
from provider.capi.clusters import WITH_CONTROL_PLANE, WITH_TOPOLOGY, Cluster, control_plane_kind
from provider.capi.nodes import NODES
from provider.capi.scalables import POOL
from provider.fleet.builder import FleetBuilder
from provider.fleet.checks.drift import check_drift
from provider.fleet.checks.report import Reported, report
from provider.fleet.fleet import Fleet
from provider.fleet.settings import Selector, Settings
from provider.kube.errors import ApiError, NotServedError
from provider.kube.manifests import Location, Manifest, Manifests
from provider.kube.objects import Broken, Kind, Record, without_nulls
from provider.kube.store import ALL_NAMESPACES, Store, View
from provider.model.errors import ProviderError
from provider.model.findings import Finding
from provider.model.places import Place
from provider.model.uncertain import Uncertain
from provider.sources.lookups import CloudLookups

if TYPE_CHECKING:  # importing it loads the kubernetes package, which files do not need
    from provider.kube.api import Api
    from provider.spread.render import Rendering
    from provider.topology.source import WithTopologies

T = TypeVar("T")


class Source(Protocol):
    def records(self, kind: Kind[T], namespace: str) -> list[Record[T]]: ...

    def manifest(self, kind: Kind[Any], namespace: str, name: str) -> Manifest:
        """The whole object."""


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
    """Why groups in the files could not be rendered. The fleet has those as they are written."""
    files: Manifests | None = None
    """The rendered files, without what their topologies become. None for a live cluster."""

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
        """None on a live cluster, and for a finding about no one object."""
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
        snapshot = _take(
            objects, replace(settings, selectors=[Selector()], from_files=True, offline=True), lambda _: ()
        )
        return snapshot.fleet, snapshot.source.manifest

    return Renderer(files, settings.kinds, build, dumps=dumps).run()


def _take(source: Source, settings: Settings, priced: Callable[[Fleet], Iterable[str]]) -> Snapshot:
    store, files = Store(), source if isinstance(source, Manifests) else None
    lookups = CloudLookups(store, offline=settings.offline)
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
    # Each round can reveal more: a template names a cluster object, which names a region.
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
            notes += lookups.notes(fleet, to_price, builder.queries_of, files)
            topologies = list(View(store).find(settings.kinds.clusters, WITH_TOPOLOGY))
            fleet, uncertain = worked_out.complete(fleet) if worked_out else (fleet, {})
            notes = list(dict.fromkeys(notes))
            return Snapshot(source, settings, fleet, topologies, notes, uncertain, worked_out, files=files)
        done |= kinds | queries


def _control_plane_kinds(view: View, settings: Settings) -> list[Kind[str]]:
    """The server does not watch these, so the builder does not ask for them."""
    clusters = (each for each in view.find(settings.kinds.clusters, WITH_CONTROL_PLANE) if isinstance(each, Cluster))
    references = (each.control_plane for each in clusters if settings.covers(each.namespace, each.name))
    return list(dict.fromkeys(map(control_plane_kind, filter(None, references))))


def _list(source: Source, store: Store, kind: Kind[Any], namespaces: list[str], *, required: bool) -> list[str]:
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
