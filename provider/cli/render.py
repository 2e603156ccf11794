"""`capi-provider render`."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from provider.cli import text
from provider.cli.source import SourceOptions, read_settings
from provider.model.errors import FileError, InputError, ProviderError

if TYPE_CHECKING:
    from provider.kube.manifests import Manifests


@click.command()
@click.option(
    "-f", "--filename", "files", metavar="FILE|DIR|-", multiple=True, required=True, help="Manifests. Repeatable."
)
@click.option("--reference", metavar="FILE|DIR", multiple=True, help="Read but do not print, as a ClusterClass.")
@click.option("--exclude", metavar="GLOB", multiple=True, help="Skip these files of a folder. Repeatable.")
@click.option("-n", "--namespace", metavar="NAME", default="default", help="Of objects that name none.")
@click.option("--write", "target", metavar="FILE", type=click.Path(path_type=Path), help="Replace FILE; print nothing.")
def render(
    files: tuple[str, ...], reference: tuple[str, ...], exclude: tuple[str, ...], namespace: str, target: Path | None
) -> None:
    """Print manifests, with the members of each spread group.

    Asks no cluster and no cloud. With --write, it refuses to drop a group of FILE that was not vacated first.

    \b
    Examples:
      kustomize build prod | capi-provider render -f -
      capi-provider render -f source --write rendered/prod.yaml
    """
    from provider.kube.manifests import Manifests
    from provider.kube.yaml_documents import dump_documents
    from provider.sources.snapshot import render_files
    from provider.spread.written import check_spreads_are_read, read_only

    settings = read_settings(SourceOptions(files))
    source = Manifests(files, namespace, exclude)
    _check_input(source, target)
    check_spreads_are_read(source, settings.kinds.group)
    others = read_only(Manifests(reference, namespace, exclude), source, settings.kinds.group)
    rendered, problems, notes = render_files(source.with_objects(source.objects + others), settings, dumps=True)
    for _, finding in problems:
        place = finding.place
        location = place and rendered.locate(place.kind, place.namespace, place.name, place.path)
        where = f"{location.file}: line {location.line}: " if location else ""
        text.note(f"error: {where}{finding.message}")
    if problems:
        sys.exit(2)
    unprinted = set(map(id, others))
    output = dump_documents([each.document for each in rendered.objects if id(each) not in unprinted])
    if target:
        _write(target, output, rendered, settings.kinds.group)
    else:
        click.echo(output.encode(), nl=False)  # UTF-8, whatever the locale
    text.notes(notes)


def _check_input(source: "Manifests", target: Path | None) -> None:
    """Whatever is missing from the output gets pruned, so nothing may be skipped in silence."""
    for each in source.other_documents:
        location = each.location("")
        if {key.lower() for key in each.manifest()} & {"apiversion", "kind", "metadata", "spec"}:
            raise FileError(*location, "apiVersion or kind is missing; add it, or skip the file with --exclude")
        text.note(f"note: {location} is not a manifest, so it is left out")
    if not source.objects:
        raise InputError("the input holds no manifest, and applying an empty output would prune everything")
    if target and target.resolve() in {Path(file).resolve() for file in {each.file for each in source.objects}}:
        raise InputError(f"--write {target} is one of the inputs; write it elsewhere, or skip it with --exclude")


def _write(target: Path, output: str, rendered: "Manifests", api_group: str) -> None:
    from provider.kube.manifests import Manifests
    from provider.spread.written import dropped_members, dropped_originals

    if target.is_dir():
        raise InputError(f"--write {target} is a folder; name a file")
    old = Manifests([str(target)] if target.exists() else [], rendered.default_namespace)
    if dropped := dropped_members(old, rendered, api_group):
        raise ProviderError(
            f"{target} would lose {', '.join(dropped)}, with all their Machines at once. List their type, zone or "
            "market under `retire` until they are empty. To drop them anyway, delete the file first"
        )
    if dropped := dropped_originals(old, rendered, api_group):
        raise ProviderError(
            f"{target} would lose {', '.join(dropped)}, with all its Machines at once. Leave `keepOriginal: false` out "
            "until the group has been vacated and is empty. To drop it anyway, delete the file first"
        )
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        draft.write_text(output, encoding="utf-8", newline="\n")
        draft.replace(target)
    except OSError as failure:
        with suppress(OSError):  # what stopped the write may stop this too
            draft.unlink()
        raise ProviderError(f"cannot write {target}: {failure.strerror}") from None
