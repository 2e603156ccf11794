"""`capi-provider split`."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from provider.cli import text
from provider.cli.source import find_group, matching_ids, with_snapshot
from provider.model.errors import InputError, ProviderError
from provider.model.labels import comma_separated

if TYPE_CHECKING:
    from provider.fleet.fleet import Fleet
    from provider.fleet.node_group import NodeGroup
    from provider.kube.manifests import Manifest
    from provider.sources.snapshot import Snapshot


@click.command()
@click.argument("group")
@click.option("--zones", metavar="A,B", default="", help="Failure domains.  [default: all that the cluster can use]")
@click.option("--instance-types", metavar="X,Y", help="A group for each of these in each zone.")
@click.option("--spot", is_flag=True, help="Make the groups spot.")
@click.option("--on-demand-fallback", is_flag=True, help="Add an on-demand group a zone, of the first type.")
@click.option("--shared-max", metavar="N", type=click.IntRange(1, 2**31 - 1), help="One limit for all the groups.")
@with_snapshot
def split(
    snapshot: "Snapshot",
    group: str,
    zones: str,
    instance_types: str | None = None,
    spot: bool = False,
    on_demand_fallback: bool = False,
    shared_max: int | None = None,
) -> None:
    """Print a group per zone, or a spot pool, in place of GROUP.

    Changes nothing: apply the output yourself.

    \b
    Examples:
      capi-provider split workers > workers-by-zone.yaml
      capi-provider split workers --instance-types m6i.xlarge,m5.xlarge \\
        --spot --on-demand-fallback --shared-max 30 > pool.yaml
    """
    from provider.kube.yaml_documents import dump_documents
    from provider.spread.pool_plan import SplitOptions
    from provider.spread.split import Request, split_entry, split_group

    options = SplitOptions(comma_separated(instance_types or ""), spot, on_demand_fallback, shared_max)
    if instance_types is not None and not options.instance_types:
        raise InputError("--instance-types names no type")
    source, kinds, wanted = snapshot.source, snapshot.settings.kinds, comma_separated(zones)
    request = Request(options, snapshot.settings.from_files)
    result = None
    if not matching_ids(snapshot.fleet, group):
        result = split_entry(snapshot.topologies, group, wanted, kinds, source.manifest, request)
    if result is None:
        found = find_group(snapshot, group)
        request = request._replace(preview=partial(_preview, snapshot, found))
        result = split_group(snapshot.fleet, found, wanted, kinds, source.manifest, request)
        if options.need_templates:
            _check_no_overwrite(snapshot, found, result.documents)
    click.echo(dump_documents(result.documents), nl=False)
    for step in result.advice:
        text.note(step)


def _preview(snapshot: "Snapshot", original: "NodeGroup", manifests: Sequence["Manifest"]) -> "Fleet":
    """Builds the groups that these manifests would make, with whatever else they need from the snapshot's source."""
    from dataclasses import replace

    from provider.fleet.settings import Selector
    from provider.kube.manifests import FileObject
    from provider.sources.proposals import Drafts, FilesOverCluster, Proposal
    from provider.sources.snapshot import take_snapshot

    namespace = original.state.group.id.namespace
    settings = replace(snapshot.settings, selectors=[Selector(namespace)], from_files=True)
    if manifests[0]["kind"] == "Cluster":  # it comes with its ClusterClass, whose templates the source has
        files = FilesOverCluster((), namespace, (), snapshot.source).with_objects(map(FileObject.generated, manifests))
        return take_snapshot(files, settings).fleet
    return take_snapshot(Proposal(Drafts(manifests, namespace), snapshot.source, settings.kinds), settings).fleet


def _check_no_overwrite(snapshot: "Snapshot", original: "NodeGroup", manifests: Sequence["Manifest"]) -> None:
    """Other groups may use a machine template that happens to have one of the new names."""
    from provider.capi.resources import resource_kind

    group = original.state.group
    are_objects = manifests and isinstance(manifests[0], dict)  # topology entries come as one list
    if are_objects and (reference := group.template.infrastructure):
        existing = {record.name for record in snapshot.source.records(resource_kind(reference), group.id.namespace)}
        for each in manifests:
            if each["kind"] == reference.kind and (name := each["metadata"]["name"]) in existing:
                raise ProviderError(f"{reference.kind}/{name} exists already, and applying the output would change it")
