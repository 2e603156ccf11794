"""`capi-provider diff`."""

import sys
from typing import TYPE_CHECKING

import click

from provider.cli import text
from provider.cli.source import SourceOptions, load_snapshot, with_source
from provider.model.errors import InputError

if TYPE_CHECKING:
    from provider.compare.differences import Comparison


@click.command()
@click.option("--base", metavar="FILE|DIR|-", multiple=True, help="The old manifests. Repeatable.  [default: live]")
@click.option("--in-tree", is_flag=True, help="Compare with the in-tree provider.")
@click.option("-o", "--output", type=click.Choice(["json", "markdown"]), help="Print JSON, or a comment.")
@with_source
def diff(options: SourceOptions, base: tuple[str, ...], in_tree: bool, output: str | None) -> None:
    """Show which Machines a change replaces, what the nodes lose, and the cost.

    Exits 1 if there are differences.

    \b
    Examples:
      capi-provider diff --base main/clusters -f clusters
      capi-provider diff -f clusters/prod
      capi-provider diff --in-tree
    """
    from provider.cli import diff_output
    from provider.compare.differences import TotalCost

    found, notes = _compare(options, base, in_tree)
    total = "".join(note for note in notes if isinstance(note, TotalCost))
    notes = [note for note in notes if not isinstance(note, TotalCost)]
    if output == "json":
        diff_output.print_json(found)
    elif output == "markdown":
        diff_output.print_markdown(found, notes, total)
    else:
        diff_output.print_text(found, total)
    if output != "markdown":
        text.notes(notes)
    sys.exit(1 if found else 0)


def _compare(options: SourceOptions, base: tuple[str, ...], in_tree: bool) -> "Comparison":
    if in_tree and base:
        raise InputError("--in-tree and --base each say what to compare with; give one or the other")
    if not (in_tree or base or options.files):
        raise InputError("there is nothing to compare: give the new manifests with -f, or ask for --in-tree")
    if "-" in base and "-" in options.files:
        raise InputError("standard input can be read for --base or for -f, but not for both")
    from provider.cli import comparisons

    if in_tree:
        return comparisons.with_in_tree(load_snapshot(options))
    if base and options.files:
        return comparisons.of_files(options._replace(files=base), options)
    return comparisons.with_cluster(options._replace(files=base or options.files), files_are_old=bool(base))
