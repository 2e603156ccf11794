"""Reads the two sides of each comparison that `diff` makes."""

from collections.abc import Iterator

from msgspec import structs

from provider.capi.scalables import Scalable
from provider.cli import text
from provider.cli.source import SourceOptions, open_source, read_settings
from provider.compare.differences import Comparison
from provider.compare.in_tree import compare_with_in_tree
from provider.compare.written import Side, cluster_of, compare_written
from provider.model.errors import InputError
from provider.sources.machine_inputs import read_machine_inputs
from provider.sources.proposals import FilesOverCluster, Proposal
from provider.sources.snapshot import Snapshot, resource_finder, take_snapshot


def of_files(base: SourceOptions, changed: SourceOptions) -> Comparison:
    settings = read_settings(changed)
    old, new = (take_snapshot(open_source(options, settings), settings) for options in (base, changed))
    _check_rendered(new)
    text.notes(dict.fromkeys(old.notes + new.notes))  # about the run, so they stay out of a pull request's comment
    before, after = (_side(each)._replace(machines=read_machine_inputs(each.source, each, each)) for each in (old, new))
    return compare_written(before, after, settings)


def with_cluster(options: SourceOptions, *, files_are_old: bool) -> Comparison:
    """Compares the files, as they would be once applied, with the live groups of the Clusters that they name."""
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
    text.notes(dict.fromkeys(running.notes + applied.notes))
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
    find = resource_finder(snapshot.source)
    scalables = []
    for group in _scalables(snapshot):
        reference = group.template.infrastructure
        scalables.append((group, find(reference, group.id.namespace) if reference else None))
    found, notes = compare_with_in_tree(snapshot.fleet, scalables, snapshot.settings)
    notes += _side(snapshot).doubts
    if snapshot.without_class:
        notes.append("a topology is compared only if it and its ClusterClass can be read; see `capi-provider check`")
    elif not scalables:
        notes.append("there is no MachineDeployment, MachineSet or MachinePool to compare")
    return Comparison(found, notes)


def _check_rendered(new: Snapshot) -> None:
    """The members of a group that cannot be rendered would show as removed.

    On the old side such a group only gets a note, so that its fix can still be reviewed.
    """
    if new.bad_spreads:
        group_id, finding = new.bad_spreads[0]
        raise InputError(f"{group_id} cannot be rendered, so nothing is compared: {finding.message}")


def _side(snapshot: Snapshot) -> Side:
    of_clusters = snapshot.worked_out.findings if snapshot.worked_out else ()
    return Side(snapshot.fleet, snapshot.without_class, snapshot.uncertain, of_clusters)


def _scalables(snapshot: Snapshot) -> Iterator[Scalable]:
    """Every object that discovery selects, whether it is a node group or was left out."""
    fleet, settings = snapshot.fleet, snapshot.settings
    yield from (group.state.group for group in fleet.groups.values())
    for kind, namespace in sorted({tuple(key.split("/")[:2]) for key in fleet.left_out}):
        for record in snapshot.source.records(settings.kinds.scalables[kind], namespace):
            if isinstance(record.value, Scalable) and str(record.value.id) in fleet.left_out:
                yield record.value
