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
from provider.cli.text import printable
from provider.model.errors import STANDARD_INPUT, FileError
from provider.model.findings import Code, Finding, Severity

if TYPE_CHECKING:
    from provider.kube.manifests import Location

Locate = Callable[[Finding], "Location | None"]
_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.INFO: "cyan"}
_LEVELS = {"info": "notice"}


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
            annotate(
                finding.severity, finding.code, f"{key}: {finding.message}" if key else finding.message, file, line
            )
    else:
        for group_id, of_group in groupby(found, key=lambda reported: reported.group):
            text.line(group_id or "All groups", bold=True)
            print_findings((finding for _, finding in of_group), partial(snapshot.locate, group_id))
            text.line()
    counts = Counter(finding.severity for _, finding in found)
    if output != "json":
        totals = {
            "group": len(snapshot.fleet.groups),
            "error": counts[Severity.ERROR],
            "warning": counts[Severity.WARNING],
        }
        summary = ", ".join(f"1 {noun}" if count == 1 else f"{count} {noun}s" for noun, count in totals.items())
        (text.note if output else text.line)(summary)
    chosen = sorted({finding.code for _, finding in found if finding.code in fail_on})
    if chosen:
        text.note(f"failed because of --fail-on: {', '.join(chosen)}")
    sys.exit(1 if counts[Severity.ERROR] or (strict and counts[Severity.WARNING]) or chosen else 0)


def print_findings(findings: Iterable[Finding], locate: Locate | None = None) -> None:
    for finding in sorted(findings, key=lambda finding: list(Severity).index(finding.severity)):
        text.line(f"  {finding.severity}: {finding.code}", colour=_COLOURS[finding.severity])
        if location := locate and locate(finding):
            text.line(f"    {location}", dim=True)
        text.paragraph(finding.message, indent=4)


def annotate(severity: str, title: str, message: str, file: str | None, line: int | None) -> None:
    """GitHub finds a file only by its path from the repository's root."""
    file = None if file == STANDARD_INPUT else file
    path = os.path.relpath(file, os.environ.get("GITHUB_WORKSPACE") or None) if file else None
    given = {"file": file if path and path.startswith("..") else path, "line": file and line, "title": title}
    properties = ",".join(
        f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}" for key, value in given.items() if value
    )
    click.echo(f"::{_LEVELS.get(severity, severity)} {properties}::{_escaped(message)}")


def _escaped(text: str) -> str:
    return "%0A".join(map(printable, text.replace("%", "%25").replace("\r", "%0D").split("\n")))
