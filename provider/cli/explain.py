"""`capi-provider explain`."""

from functools import partial

import click

from provider.cli import text
from provider.cli.source import SourceOptions, find_group, load_snapshot, with_source
from provider.model.findings import Code, Severity


@click.command()
@click.argument("group")
@click.option(
    "-o",
    "--output",
    type=click.Choice(["json", "annotations"]),
    help="The Node as JSON, or as the in-tree annotations.",
)
@with_source
def explain(options: SourceOptions, group: str, output: str | None) -> None:
    """Show the node that GROUP would make, and why.

    GROUP is an id such as MachineDeployment/default/workers-a, or a name that only one group has.

    \b
    Example:
      capi-provider explain workers-a -f examples/aws.yaml
    """
    from provider.cli.explanation import print_explanation
    from provider.kube.yaml_documents import dump_documents
    from provider.predict import export

    snapshot = load_snapshot(options, priced=group)
    found = find_group(snapshot, group)
    if output:  # these formats have no place for findings
        if uncertain := snapshot.uncertain.get(found.id):
            text.note(f"note: uncertain ({uncertain.cause}): {uncertain}")
        for finding in found.findings:
            if finding.severity is Severity.ERROR or finding.code is Code.MISSING_CLUSTER:
                text.note(f"{finding.severity}: {finding.message}")
    if output == "json":
        price = {"price": {"hourly": found.price.value, "source": found.price.source}}
        text.print_json({"node": export.as_node(found.template), "sources": export.sources(found.template) | price})
    elif output == "annotations":
        annotations, lost = export.as_annotations(found.template)
        click.echo(dump_documents([annotations]), nl=False)
        if lost:
            text.note(f"note: no annotation can express {', '.join(lost)}")
        if not found.template.has_size:
            text.note("note: the size is not known; add the cpu and memory annotations")
    else:
        print_explanation(found, snapshot.settings, partial(snapshot.locate, found.id))
