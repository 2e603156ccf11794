"""Runs every check that needs only one group's state and template."""

from collections.abc import Iterator

from provider.fleet.caps.avoided import read_avoidance
from provider.fleet.checks.annotations import check_removing
from provider.fleet.checks.gpus import check_gpu_label
from provider.fleet.checks.growth import check_launches, check_preflight
from provider.fleet.checks.replicas import check_min, check_pool, check_replicas
from provider.fleet.checks.sizes import check_unknowns
from provider.fleet.checks.taints import check_startup_taints
from provider.fleet.checks.zones import check_avoided, check_zone
from provider.fleet.state import GroupState
from provider.model.findings import Code, Finding, error, warning
from provider.model.places import Place
from provider.predict.template import Template


def check_group(state: GroupState, template: Template, *, from_files: bool) -> Iterator[Finding]:
    yield from _check_objects(state)
    yield from check_removing(state.group)
    yield from check_pool(state)
    # While a template is awaited or does not decode, its missing size and zone are not reported as well.
    if not (state.waiting or any(finding.code is Code.BAD_OBJECT for finding in state.blueprint.findings)):
        yield from check_unknowns(state, template, from_files=from_files)
        yield from check_zone(state, template)
    yield from check_gpu_label(state, template)
    yield from check_startup_taints(state)
    yield from check_replicas(state, from_files)
    if not read_avoidance(state, template):
        yield from check_min(state)
    yield from check_avoided(state, template)
    yield from check_preflight(state)
    yield from check_launches(state)


def _check_objects(state: GroupState) -> Iterator[Finding]:
    if state.cluster_missing:
        name = state.group.cluster_name
        message = f"Cluster/{name} is not there, so the region is unknown; create it, or pass its file"
        yield warning(Code.MISSING_CLUSTER, message, Place("spec.clusterName"))
    for broken in state.broken:
        yield error(Code.BAD_OBJECT, f"{broken.problem}. The group does not shrink until it is fixed", broken.place)
