"""`capi-provider check`."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

import click

from provider.cli import text
from provider.cli.source import SourceOptions, load_snapshot, with_source
from provider.model.errors import STANDARD_INPUT, FileError
from provider.model.findings import Code, Finding, Severity
from provider.model.words import counted

if TYPE_CHECKING:
    from provider.kube.manifests import Location

Locate = Callable[[Finding], "Location | None"]
_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.INFO: "cyan"}


@click.command()
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("-o", "--output", type=click.Choice(["json", "github"]), help="Print JSON, or workflow annotations.")
@click.option(
    "--fail-on",
    type=click.Choice([str(code) for code in Code]),
    metavar="CODE",
    multiple=True,
    help="Fail on this finding too, whatever its severity. Repeatable.",
)
@with_source
def check(options: SourceOptions, output: str | None, strict: bool = False, fail_on: tuple[str, ...] = ()) -> None:
    """Report what is wrong with the groups, and the fix.

    Exits 1 if there is an error, or with --strict a warning.

    \b
    Example:
      kustomize build prod | capi-provider check -f -
    """

    try:
        snapshot = load_snapshot(options)
    except FileError as failure:
        if output == "github":
            annotate(Severity.ERROR, "unreadable file", failure.problem, failure.file, failure.line)
        raise
    found = snapshot.findings()
    located = ((key, finding, snapshot.locate(key, finding) or (None, None)) for key, finding in found)
    if output == "json":
        text.print_json(
            [
                {"group": key, "code": f.code, "severity": f.severity, "message": f.message, "file": file, "line": line}
                for key, f, (file, line) in located
            ]
        )
    elif output == "github":
        for key, finding, (file, line) in located:
            message = f"{key}: {finding.message}" if key else finding.message
            annotate(finding.severity, finding.code, message, file, line)
    else:
        for group_id, of_group in groupby(found, key=lambda reported: reported.group):
            text.line(group_id or "All groups", bold=True)
            print_findings((finding for _, finding in of_group), partial(snapshot.locate, group_id))
            text.line()
    counts = Counter(finding.severity for _, finding in found)
    errors, warnings = counts[Severity.ERROR], counts[Severity.WARNING]
    totals = [counted(len(snapshot.fleet.groups), "group"), counted(errors, "error"), counted(warnings, "warning")]
    if output == "github":
        text.note(", ".join(totals))
    elif not output:
        text.line(", ".join(totals))
    chosen = sorted({finding.code for _, finding in found if finding.code in fail_on})
    if chosen:
        text.note(f"failed because of --fail-on: {', '.join(chosen)}")
    sys.exit(1 if errors or (strict and warnings) or chosen else 0)


def print_findings(findings: Iterable[Finding], locate: Locate | None = None) -> None:
    for finding in sorted(findings, key=lambda finding: list(Severity).index(finding.severity)):
        text.line(f"  {finding.severity}: {finding.code}", colour=_COLOURS[finding.severity])
        if location := locate and locate(finding):
            text.line(f"    {location}", dim=True)
        text.paragraph(finding.message, indent=4)


def annotate(severity: str, title: str, message: str, file: str | None, line: int | None) -> None:
    """Prints an annotation for a GitHub workflow."""
    place = {}
    if file and file != STANDARD_INPUT:
        # GitHub finds a file only by its path from the repository's root.
        path = os.path.relpath(file, os.environ.get("GITHUB_WORKSPACE") or None)
        place = {"file": file if path.startswith("..") else path, "line": line}
    given = {**place, "title": title}
    properties = ",".join(
        f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}" for key, value in given.items() if value
    )
    level = "notice" if severity == Severity.INFO else severity
    click.echo(f"::{level} {properties}::{_escaped(message)}")


def _escaped(value: str) -> str:
    return text.printable(value.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))
