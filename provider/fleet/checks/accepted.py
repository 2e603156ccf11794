"""The `accept` annotation, which turns the warnings that a user has accepted for a group into `info`."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from msgspec.structs import replace

from provider.capi.annotations import ACCEPT
from provider.model.findings import Code, Finding, Severity, info, warning
from provider.model.labels import comma_separated
from provider.model.places import annotation_place

_CODES = frozenset(map(str, Code))


def with_accepted(findings: Iterable[Finding], annotations: Mapping[str, str]) -> tuple[Finding, ...]:
    """Also reports codes that do not exist or cannot be accepted. Applying it twice changes nothing more."""
    if ACCEPT not in annotations:
        return tuple(findings)
    codes, at = set(comma_separated(annotations[ACCEPT])), annotation_place(ACCEPT)
    result = [
        replace(each, severity=Severity.INFO, message=f"accepted: {each.message}")
        if each.code in codes and each.severity is Severity.WARNING and each.place != at
        else each
        for each in findings
    ]
    for code in sorted(codes - _CODES):
        near = get_close_matches(code[:60], _CODES, n=1)
        fix = f"did you mean {near[0]}?" if near else "list codes as `check` prints them, with commas between them"
        result.append(warning(Code.BAD_ANNOTATION, f"{ACCEPT} names {code[:60]!r}, which is not a code; {fix}", at))
    for code in sorted(codes.intersection(each.code for each in result if each.severity is Severity.ERROR)):
        message = f"{ACCEPT} names {code}, which is an error for this group, and an error cannot be accepted"
        result.append(info(Code.BAD_ANNOTATION, message, at))
    return tuple(dict.fromkeys(result))
