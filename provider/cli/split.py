"""`capi-provider split`."""

from typing import TYPE_CHECKING

import click

from provider.cli import text
from provider.cli.source import find_group, matching_ids, with_snapshot
from provider.model.labels import comma_separated

if TYPE_CHECKING:
    from provider.sync.once import Snapshot


@click.command()
@click.argument("group")
@click.option("--zones", metavar="A,B", default="", help="Failure domains.  [default: all that the cluster can use]")
@with_snapshot
def split(snapshot: "Snapshot", group: str, zones: str) -> None:
    """Print one MachineDeployment per zone in place of GROUP.

    Changes nothing: apply the output yourself.

    \b
    Example:
      capi-provider split workers > workers-by-zone.yaml
    """
    from provider.fleet.split import split_entry, split_group
    from provider.kube.yaml_documents import dump_documents

    source, kinds, wanted = snapshot.source, snapshot.settings.kinds, comma_separated(zones)
    result = None
    if not matching_ids(snapshot.fleet, group):
        result = split_entry(snapshot.topologies, group, wanted, kinds, source.manifest)
    if result is None:
        result = split_group(snapshot.fleet, find_group(snapshot, group), wanted, kinds, source.manifest)
    click.echo(dump_documents(result.documents), nl=False)
    for step in result.advice:
        text.note(step)
