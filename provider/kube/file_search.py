"""Finds the files that -f and --exclude select, and reads their documents."""

import io
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path, PurePath

from provider.kube.documents import Document
from provider.kube.yaml_documents import read_documents
from provider.model.errors import STANDARD_INPUT, FileError, InputError

MAX_FILE_BYTES = 64 * 2**20
_SUFFIXES = (".yaml", ".yml", ".json")
_TEMPLATE_ACTION = re.compile(rb"""^(?:[^#"'\n]*[ \t\[,])?\{\{|\{\{-""", re.MULTILINE)
# Mistakes for which libyaml's own message does not name the cause.
_COMMON_MISTAKES = {
    re.compile(rb"^ *\t"): "it is indented with a tab; use spaces",
    re.compile(rb"^```"): "it is the fence of a Markdown block; remove it",
    re.compile(rb"(^ *|[:-])\xc2\xa0"): "it holds a no-break space; use a plain one",
}


def read_files(paths: Sequence[str], exclude: Sequence[str]) -> Iterator[tuple[str, Document]]:
    for given in paths:
        try:
            if given == "-":
                yield from _documents(STANDARD_INPUT, sys.stdin.buffer.read(MAX_FILE_BYTES + 1), None)
                continue
            for path, relative in _files(Path(given), exclude):
                with path.open("rb") as file:
                    yield from _documents(str(path), file.read(MAX_FILE_BYTES + 1), relative)
        except OSError as failure:
            raise InputError(f"{failure.filename or given}: {failure.strerror}") from None


def _files(path: Path, exclude: Sequence[str]) -> list[tuple[Path, PurePath]]:
    """The manifest files at a path, each with the relative name that --exclude is matched against."""
    if not path.is_dir():
        return [] if _excluded(path, exclude) else [(path, path)]
    found = ((file, file.relative_to(path)) for file in sorted(path.rglob("*")))
    files: list[tuple[Path, PurePath]] = [
        (file, relative)
        for file, relative in found
        if file.suffix.lower() in _SUFFIXES
        and not any(part.startswith(".") for part in relative.parts)
        and not _excluded(relative, exclude)
        and file.is_file()
    ]
    if not files:
        after_exclude = " that --exclude leaves" if exclude else ""
        raise InputError(f"{path}: holds no {', '.join(_SUFFIXES)} file{after_exclude}")
    return files


def _excluded(relative: PurePath, globs: Sequence[str]) -> bool:
    """A glob that matches a folder excludes all in it. `*` matches `/` too, and `**/` also matches nothing."""
    patterns = {str(PurePath(form)) for glob in globs for form in (glob, glob.replace("**/", ""))}
    patterns |= {pattern.replace("**/", "", 1) for pattern in map(str, map(PurePath, globs))}
    names = [str(each) for each in (relative, *relative.parents) if each.name]
    return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)


def _documents(origin: str, content: bytes, relative: PurePath | None) -> Iterator[tuple[str, Document]]:
    if len(content) > MAX_FILE_BYTES:
        raise FileError(origin, None, f"larger than the limit of {MAX_FILE_BYTES >> 20} MiB; split it")
    try:
        return ((origin, document) for document in read_documents(content, origin))
    except FileError as failure:
        raise _with_advice(failure, content, relative) from None


def _with_advice(failure: FileError, content: bytes, relative: PurePath | None) -> FileError:
    """Adds the fix to a parser's error. A Helm template is not skipped, or its groups would go unchecked."""
    action = _TEMPLATE_ACTION.search(content)
    line = content.count(b"\n", 0, action.start()) + 1 if action else 0
    if not action or line > (failure.line or 0):
        line, problem = _cause(failure, content)
        if relative:
            problem += f". If the file holds no manifests, skip it with --exclude {shlex.quote(str(relative))}"
        return FileError(failure.file, line, problem)
    advice = "it holds {{ }}, as a Helm template does, so it is not YAML yet. Render it (helm template CHART | "
    advice += "capi-provider check -f -)"
    if relative:
        folder = next((parent for parent in relative.parents if parent.name == "templates"), relative)
        advice += f", or skip it with --exclude {shlex.quote(str(folder))}"
    return FileError(failure.file, line, advice)


def _cause(failure: FileError, content: bytes) -> tuple[int, str]:
    """The line and cause of the mistake. The parser may report it one line late, so the line before is checked too."""
    last = failure.line or 0
    if content.lstrip().startswith((b"{", b"[")):  # the common mistakes are those of YAML, not of JSON
        return last, failure.problem
    for number, text in islice(enumerate(io.BytesIO(content), 1), max(last - 2, 0), last):
        for pattern, cause in _COMMON_MISTAKES.items():
            if pattern.search(text):
                return number, cause
    return last, failure.problem
