"""Reads the two sides of each comparison that `diff` makes."""

from collections.abc import Iterator
from functools import cache

from msgspec import structs

from provider.capi.references import Reference
from provider.capi.resources import Resource, resource_kind
from provider.capi.scalables import Scalable
from provider.cli import text
from provider.cli.source import SourceOptions, open_source, read_settings
from provider.compare.differences import Comparison
from provider.compare.in_tree import compare_with_in_tree
from provider.compare.written import Side, cluster_of, compare_written
from provider.kube.errors import ApiError
from provider.model.errors import InputError
from provider.sources.machine_inputs import read_machine_inputs
from provider.sources.proposals import FilesOverCluster, Proposal
from provider.sources.snapshot import Snapshot, take_snapshot


def of_files(base: SourceOptions, changed: SourceOptions) -> Comparison:
    settings = read_settings(changed)
    old, new = (take_snapshot(open_source(options, settings), settings) for options in (base, changed))
    _check_rendered(new)
    _print_notes(old, new)
    sides = (_side(each)._replace(machines=read_machine_inputs(each.source, each, each)) for each in (old, new))
    return compare_written(next(sides), next(sides), settings)


def with_cluster(options: SourceOptions, *, files_are_old: bool) -> Comparison:
    """The files are taken as they would be once applied. They speak only for the Clusters that they name."""
    settings = read_settings(options)
    kinds, live = settings.kinds, open_source(options._replace(files=()), settings)
    written = FilesOverCluster(options.files, options.namespace or "default", options.exclude, live)
    files = take_snapshot(written, settings)
    if not files_are_old:
        _check_rendered(files)
    named = {record[:2] for record in written.records(kinds.clusters, "")}
    named |= {(group.id.namespace, group.cluster_name) for group in _scalables(files)}
    if not (named or files.fleet.left_out):
        raise InputError("the files hold no Cluster and no group, so nothing says which live groups they change")
    running, applied = (take_snapshot(Proposal(source, live, kinds), settings) for source in (live, files.source))
    _print_notes(running, applied)
    as_applied = _side(files)._replace(
        fleet=structs.replace(applied.fleet, left_out=files.fleet.left_out),
        machines=read_machine_inputs(files.source, files, applied),
    )
    as_running = Side(running.fleet, machines=read_machine_inputs(live, None, running))
    old, new = (as_applied, as_running) if files_are_old else (as_running, as_applied)
    found, notes = compare_written(old, new, settings, only=named)
    if others := {"/".join(key) for key in map(cluster_of, running.fleet.groups.values()) if key not in named}:
        notes.append(f"the files do not name these Clusters, so they are not compared: {', '.join(sorted(others))}")
    return Comparison(found, notes)


def with_in_tree(snapshot: Snapshot) -> Comparison:
    @cache
    def templates(of_kind: Reference, namespace: str) -> dict[str, Resource]:
        try:
            records = snapshot.source.records(resource_kind(of_kind), namespace)
        except ApiError:  # the groups have a finding that says so
            return {}
        return {record.name: record.value for record in records if isinstance(record.value, Resource)}

    def template_of(group: Scalable) -> Resource | None:
        reference = group.template.infrastructure
        return templates(reference._replace(name=""), group.id.namespace).get(reference.name) if reference else None

    scalables = [(group, template_of(group)) for group in _scalables(snapshot)]
    found, notes = compare_with_in_tree(snapshot.fleet, scalables, snapshot.settings)
    side = _side(snapshot)
    notes += side.doubts
    if side.without_class:
        notes.append("a topology is compared only if it and its ClusterClass can be read; see `capi-provider check`")
    elif not scalables:
        notes.append("there is no MachineDeployment, MachineSet or MachinePool to compare")
    return Comparison(found, notes)


def _check_rendered(new: Snapshot) -> None:
    """Its members would show as removed. The old side only gets a note, so that the fix can still be reviewed."""
    for group_id, finding in new.bad_spreads:
        raise InputError(f"{group_id} cannot be rendered, so nothing is compared: {finding.message}")


def _print_notes(*snapshots: Snapshot) -> None:
    """These are about the run and not the change, so they stay out of a pull request's comment."""
    for note in dict.fromkeys(note for snapshot in snapshots for note in snapshot.notes):
        text.note(f"note: {note}")


def _side(snapshot: Snapshot) -> Side:
    if not (topologies := snapshot.worked_out):
        return Side(snapshot.fleet)
    return Side(snapshot.fleet, topologies.not_worked_out, snapshot.uncertain, topologies.findings)


def _scalables(snapshot: Snapshot) -> Iterator[Scalable]:
    """All that discovery selects, with bounds or without."""
    fleet, settings = snapshot.fleet, snapshot.settings
    yield from (group.state.group for group in fleet.groups.values())
    for kind, namespace in sorted({tuple(key.split("/")[:2]) for key in fleet.left_out}):
        for record in snapshot.source.records(settings.kinds.scalables[kind], namespace):
            if isinstance(record.value, Scalable) and str(record.value.id) in fleet.left_out:
                yield record.value
