"""Findings that need a whole group, or the whole fleet, to see."""

from collections import Counter
from collections.abc import Iterator

from provider.fleet.checks.gpus import check_gpu_label
from provider.fleet.checks.replicas import check_replicas
from provider.fleet.checks.sizes import check_unknowns
from provider.fleet.checks.zones import check_zone
from provider.fleet.state import GroupState
from provider.model.findings import Code, Finding, warning
from provider.predict.template import Template


def check_group(state: GroupState, template: Template, *, from_files: bool) -> Iterator[Finding]:
    # What a template that does not decode would have told is no gap of its own.
    if not (state.waiting or any(finding.code is Code.BAD_OBJECT for finding in state.blueprint.findings)):
        yield from check_unknowns(state, template, from_files=from_files)
        yield from check_zone(state, template)
    yield from check_gpu_label(state, template)
    yield from check_replicas(state, from_files)
    failures = [member.failure for member in state.members if member.failure]
    for code, count in Counter(failure.code for failure in failures).items():
        message = next(failure.message for failure in failures if failure.code == code)
        yield warning(Code.LAUNCH_FAILED, f"{code} on {count} of its machines: {message}")
