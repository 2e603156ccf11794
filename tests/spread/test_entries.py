"""render and split, on the entries of a ClusterClass topology."""

from textwrap import dedent

import pytest
import yaml

from provider.spread.pool_copies import type_and_market
from tests.support.builders import MAX_SIZE, MIN_SIZE, ZONES
from tests.support.classes import SPEC, entry, operation, patch, repository, variable
from tests.support.commands import run, run_on
from tests.support.in_process import snapshot_of
from tests.support.predictions import OURS, ZONE
from tests.support.rendering import SPREAD, rendered, spread_of

A, B, _ = ZONES
POOL = {"zones": [A, B], "types": ["m5.large"], "markets": ["spot", "on-demand"]}
KEYS = {"typeVariable": "type", "spotVariable": "spot"}
TO_SPOT = {"op": "add", "path": f"{SPEC}/spotMarketOptions", "value": {}}
SPOT = {
    "variables": [variable("spot", type="boolean", default=False)],
    "patches": [patch("spot", "AWSMachineTemplate", TO_SPOT, enabledIf="{{ .spot }}")],
}
MEANT = {
    "shop-a": ("m6i.xlarge", False, A),
    **{f"shop-a-m5-large-{zone}-spot": ("m5.large", True, zone) for zone in (A, B)},
    **{f"shop-a-{zone}-on-demand": ("m5.large", False, zone) for zone in (A, B)},
}


def source(keys, *others, **arguments):
    return repository(entry(annotations=spread_of(POOL | keys)), *others, **arguments)


def entries(objects):
    return objects[-1]["spec"]["topology"]["workers"]["machineDeployments"]


def seen(objects):
    found = snapshot_of(objects).fleet.groups.values()
    return {each.state.group.id.name: (*type_and_market(each), each.template.label(ZONE)) for each in found}


def extend_class(objects, advice):
    lines = advice.partition("each list:\n")[2].splitlines()
    end = next((n for n, line in enumerate(lines) if not line.startswith("  ")), None)
    for key, items in yaml.safe_load(dedent("\n".join(lines[:end]))).items():
        objects[0]["spec"][key] += items


@pytest.mark.parametrize("version", ["v1beta2", "v1beta1"])
def test_entries_get_the_type_and_market_and_the_bounds_of_their_class(version):
    bounds = {"metadata": {"annotations": {MIN_SIZE: "3", MAX_SIZE: "9"}}}
    output = rendered(source(KEYS, version=version, worker=bounds, **SPOT))

    assert seen(output) == MEANT
    notes = [each["metadata"]["annotations"] for each in entries(output)]
    assert [each[MIN_SIZE] for each in notes] == ["0", "0", "0", "2", "1"]
    assert [each.get(OURS + "vacate") for each in notes] == ["true", None, None, None, None]
    assert {each[OURS + "shared-max"] for each in notes} == {"a=9"}
    assert rendered(output) == output


def test_a_worker_class_can_stand_for_spot():
    patches = [patch("spot", "AWSMachineTemplate", TO_SPOT, classes=["cheap"])]

    assert seen(source({"typeVariable": "type", "spotClass": "cheap"}, others=["cheap"], patches=patches)) == MEANT


def test_a_field_of_a_variable_is_set_and_its_other_fields_stay():
    fields = {"type": {"type": "string"}, "disk": {"type": "integer"}}
    objects = source(
        KEYS | {"typeVariable": "machine.type"},
        variables=[*SPOT["variables"], variable("machine", type="object", properties=fields)],
        patches=[
            *SPOT["patches"],
            patch("m", "AWSMachineTemplate", operation(f"{SPEC}/instanceType", variable="machine.type")),
        ],
        given={"region": "us-east-1", "machine": {"type": "m6i.xlarge", "disk": 70}},
    )

    assert seen(objects) == MEANT
    assert entries(rendered(objects))[1]["variables"]["overrides"][0]["value"] == {"type": "m5.large", "disk": 70}


def test_a_pool_entry_is_spread_over_zones():
    spread = spread_of({"zones": [A, B], "keepOriginal": False})

    assert (
        seen(repository(pools=[entry("p", None, spread)])).items()
        >= {f"shop-p-c6i-large-{zone}-on-demand": ("c6i.large", False, zone) for zone in (A, B)}.items()
    )


def test_what_the_error_says_to_add_works_and_changes_no_other_group():
    objects = source({})
    objects[0]["spec"]["patches"].pop()
    objects[3]["spec"]["template"]["spec"] = {"instanceType": "m6i.xlarge"}

    result = run_on(objects, "render")

    assert (result.status, result.out) == (2, "")
    assert "Write typeVariable: workerType" in result.words
    assert "Write spotVariable: spot" in result.words
    extend_class(objects, result.err)
    entries(objects)[0]["metadata"]["annotations"] = spread_of(POOL | KEYS | {"typeVariable": "workerType"})
    assert seen(objects) == MEANT


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        (
            source({"spotVariable": "spot"}, **SPOT),
            "gives m6i.xlarge where m5.large is meant. Write typeVariable: type",
        ),
        (source(KEYS | {"typeVariable": "typ"}, **SPOT), "Write typeVariable: type"),
        (source({"typeVariable": "type", "spotClass": "cheap"}), "spotClass: the ClusterClass has no worker class"),
        (source({"typeVariable": "type", "spotClass": "cheap"}, others=["cheap"]), "gives on-demand where spot is"),
        (source(KEYS | {"spotClass": "cheap"}), "do the same job"),
        (source(KEYS, entry(f"a-{A}-on-demand"), **SPOT), "is taken by something else"),
        (source(KEYS, **SPOT)[1:], "pass the class and its templates too"),
        ([each for each in source(KEYS, **SPOT) if each["kind"] != "AWSMachineTemplate"], "template base is not in"),
    ],
)
def test_a_class_that_does_not_give_what_is_meant_is_an_error(objects, words):
    result = run_on(objects, "render")

    assert (result.status, result.out, words in result.words) == (2, "", True), result.words


def test_findings_stay_on_their_lines_although_entries_were_added(tmp_path):
    later = (entry("b", annotations={OURS + "hourly-price": "free"}), entry("c", annotations={SPREAD: "wrong: 1"}))
    (path := tmp_path / "all.yaml").write_text(yaml.safe_dump_all(source(KEYS, *later, **SPOT)))

    found = [each for each in run("check", "-o", "json", "-f", path).json if each["code"] == "bad-annotation"]

    lines = path.read_text().splitlines()
    assert sorted(lines[each["line"] - 1].rpartition("/")[2] for each in found) == [
        "hourly-price: free",
        "spread: 'wrong: 1'",
    ]


@pytest.mark.parametrize("has_variable", [True, False])
def test_split_writes_a_spot_pool_as_entries(has_variable):
    objects = repository(**(SPOT if has_variable else {}))

    result = run_on(
        objects, "split", "a", f"--zones={A}", "--instance-types=m5.large", "--spot", "--on-demand-fallback"
    )

    assert (result.status, "First add" in result.err) == (0, not has_variable)
    if not has_variable:
        extend_class(objects, result.err)
    entries(objects).extend(result.documents[0])
    assert list(seen(objects).values()) == [("m6i.xlarge", False, A), ("m5.large", False, A), ("m5.large", True, A)]


def test_a_class_that_is_applied_from_elsewhere_is_read_and_not_printed(tmp_path):
    *others, cluster = objects = source(KEYS, **SPOT)
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all([*others, cluster]))

    assert run_on([cluster], "render", "--reference", tmp_path).documents == rendered(objects)[-1:]


def test_a_class_without_its_machine_template_is_named():
    objects = [each for each in source(KEYS, **SPOT) if each["kind"] != "AWSMachineTemplate"]

    assert "is not in the files; pass it too" in run_on(objects, "render").words
