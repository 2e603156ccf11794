"""`capi-provider check`."""

import sys
from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from typing import TYPE_CHECKING

import click

from provider.cli import text
from provider.cli.source import with_snapshot
from provider.model.findings import Finding, Severity

if TYPE_CHECKING:
    from provider.sync.once import Snapshot

_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.INFO: "cyan"}


@click.command()
@click.option("-o", "--output", type=click.Choice(["json"]), help="Print JSON instead of text.")
@with_snapshot
def check(snapshot: "Snapshot", output: str | None) -> None:
    """Report what is wrong with the groups, and the fix.

    Exits 1 if there is an error; warnings do not fail it.

    \b
    Example:
      kustomize build prod | capi-provider check -f -
    """
    from provider.fleet.report import report

    found = report(snapshot.fleet, snapshot.topologies, snapshot.settings)
    counts = Counter(finding.severity for _, finding in found)
    if output:
        text.print_json(
            [{"group": key, "code": f.code, "severity": f.severity, "message": f.message} for key, f in found]
        )
    else:
        for group_id, of_group in groupby(found, key=lambda reported: reported.group):
            text.line(group_id or "All groups", bold=True)
            print_findings(finding for _, finding in of_group)
            text.line()
        totals = {
            "group": len(snapshot.fleet.groups),
            "error": counts[Severity.ERROR],
            "warning": counts[Severity.WARNING],
        }
        text.line(", ".join(f"{count} {noun}{'s' * (count != 1)}" for noun, count in totals.items()))
    sys.exit(1 if counts[Severity.ERROR] else 0)


def print_findings(findings: Iterable[Finding]) -> None:
    for finding in sorted(findings, key=lambda finding: list(Severity).index(finding.severity)):
        text.line(f"  {finding.severity}: {finding.code}", colour=_COLOURS[finding.severity])
        text.paragraph(finding.message, indent=4)
