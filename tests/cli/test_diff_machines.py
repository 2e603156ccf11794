"""What diff says of the Machines that a change replaces or removes, and of the cost."""

import pytest

from tests.support.builders import MAX_SIZE, MIN_SIZE, ZONES, Builder, merged
from tests.support.classes import entry, repository
from tests.support.commands import run_on
from tests.support.in_process import one_group, with_flags
from tests.support.predictions import OURS

BUILD = Builder()
IMAGE = {"ami": {"id": "ami-2"}}


def effects(result):
    assert result.status == (1 if result.json else 0)
    return [(r["effect"], r["key"], r["before"], r["after"]) for r in result.json if "effect" in r]


def edited(objects, kind, changes):
    return [merged(each, changes) if each["kind"] == kind else each for each in objects]


def machine_spec(**fields):
    return {"spec": {"template": {"spec": fields}}}


def with_new_template(**spec):
    objects = edited(one_group(spec), "AWSMachineTemplate", {"metadata": {"name": "v2"}})
    return edited(objects, "MachineDeployment", machine_spec(infrastructureRef={"name": "v2"}))


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (with_new_template(), [("replaced", "infrastructureRef", "workers", "v2")]),
        (
            with_new_template(**IMAGE),
            [
                ("replaced", "AWSMachineTemplate ami.id", None, "ami-2"),
                ("replaced", "infrastructureRef", "workers", "v2"),
            ],
        ),
        (one_group(zone=ZONES[1]), [("replaced", "failureDomain", ZONES[0], ZONES[1])]),
        (one_group({"spotMarketOptions": {}}), [("rejected", "market", "on-demand", "spot")]),
        (one_group(IMAGE), [("rejected", "AWSMachineTemplate ami.id", None, "ami-2")]),
        (
            one_group(config={"preKubeadmCommands": ["login s3cret"]}),
            [("new-machines-only", "KubeadmConfigTemplate preKubeadmCommands", None, "new content")],
        ),
        (edited(one_group(), "MachineDeployment", {"spec": {"template": {"metadata": {"labels": {"a": "b"}}}}}), []),
        (one_group()[:-1], [("removed", "removed", "all", None)]),
        (one_group(min_size=None, max_size=None), []),
    ],
)
def test_the_effect_of_a_change_on_running_machines(diff, new, expected):
    assert effects(diff(one_group(), new, "-o", "json")) == expected


@pytest.mark.parametrize(
    ("strategy", "effect"),
    [
        ({}, "replaced"),
        ({"rollout": {"strategy": {"type": "OnDelete"}}}, "replaced-on-delete"),
        ({"strategy": {"type": "OnDelete"}}, "replaced-on-delete"),
    ],
)
def test_an_upgrade_rolls_the_group_and_takes_a_bootstrap_edit_along(diff, strategy, effect):
    new = one_group(config=with_flags({"v": "4"}))
    new = edited(
        edited(new, "MachineDeployment", machine_spec(version="v1.99.0")), "MachineDeployment", {"spec": strategy}
    )

    found = effects(diff(one_group(), new, "-o", "json"))

    assert [(each[0], each[3]) for each in found] == [(effect, "v1.99.0"), (effect, "4")]


def test_a_move_to_spot_is_the_headline(diff):
    moved = diff(one_group(), with_new_template(spotMarketOptions={}))
    added = diff(one_group(), [*one_group(), *one_group({"spotMarketOptions": {}}, name="spot")[2:]])

    assert moved.words.startswith(
        "Groups that replace all their Machines MachineDeployment/default/workers market: on-demand -> spot"
    )
    assert added.words.startswith("New groups on spot")


def test_a_label_from_an_edit_in_place_is_not_promised_to_running_nodes(diff):
    result = diff(one_group(), one_group(config=with_flags({"node-labels": "team=ml"})))

    assert result.words.startswith("Edits in place, which reach no running Node")
    assert "label team: (none) -> ml" in result.words


def test_flags_in_the_form_of_the_other_api_version_are_no_change(diff):
    old, new = (one_group(config=with_flags(flags)) for flags in ({"v": "4"}, [{"name": "v", "value": "4"}]))

    assert diff(old, new).out == "no differences\n"


@pytest.mark.parametrize(
    ("bounds", "before", "after", "falls"),
    [
        ({MIN_SIZE: None}, 8, None, ("8", "1, since it lacks a min or a max")),
        ({MIN_SIZE: None}, 1, None, None),
        ({}, 8, None, None),
        ({MAX_SIZE: "5"}, 8, None, ("8", "5, its max")),
        ({}, 8, 3, ("8", "3")),
        ({}, None, 3, ("up to 10", "3")),
    ],
)
def test_a_fall_of_replicas_is_a_loss_of_machines(diff, bounds, before, after, falls):
    old, new = (
        edited(one_group(), "MachineDeployment", {"metadata": {"annotations": bounds}, "spec": {"replicas": replicas}})
        for replicas in (before, after)
    )

    assert effects(diff(old, new, "-o", "json")) == ([("removed", "replicas", *falls)] if falls else [])


def test_a_class_rolls_the_entries_whose_templates_change_and_no_other(diff):
    old, new = (repository(entry(overrides={"type": size}), entry("b")) for size in ("m6i.large", "m6a.large"))

    result = diff(old, new, "-o", "json")

    assert effects(result) == [("replaced", "AWSMachineTemplate instanceType", "m6i.large", "m6a.large")]
    assert {row["group"] for row in result.json} == {"MachineDeployment/default/shop-a"}


@pytest.mark.parametrize("lacks_class", [False, True])
def test_a_variable_of_unknown_effect_is_named(diff, lacks_class):
    def files(size):
        external = {"spec": {"patches": [{"name": "sizes", "external": {"generatePatchesExtension": "x"}}]}}
        objects = edited(repository(entry(overrides={"type": size})), "ClusterClass", external)
        return objects[-1:] if lacks_class else objects

    changed = diff(files("m6i.large"), files("m6a.large"), "-o", "json")

    assert effects(changed) == [("unknown", "variable type", "m6i.large", "m6a.large")]
    assert diff(files("m6i.large"), files("m6i.large")).status == 0


def test_against_a_cluster_defaults_are_no_edit_and_sizes_are_known(world, build, plane):
    files = build.aws({"a": {}, "full": {"replicas": 4}, "empty": {}})
    world.create(edited(files, "AWSMachineTemplate", machine_spec(instanceMetadataOptions={"httpTokens": "optional"})))
    kept = [each for each in files if each["metadata"]["name"] not in ("full", "empty")]
    flags = ("diff", "-o", "json", "--kubeconfig", plane.kubeconfig(), "-n", world.namespace)

    assert run_on(files, *flags).json == []
    assert effects(run_on(edited(kept, "AWSMachineTemplate", machine_spec(**IMAGE)), *flags)) == [
        ("removed", "removed", "4", None),
        ("rejected", "AWSMachineTemplate ami.id", None, "ami-2"),
    ]


def test_the_cost_is_given_at_min_and_max_and_the_total_respects_a_shared_limit(diff):
    def pool(price):
        annotations = {OURS + "hourly-price": price, OURS + "shared-max": "pool=12"}
        return BUILD.aws({"a": {"min_size": 1}, "b": {}}, annotations=annotations)

    rows = diff(pool("0.1"), pool("0.2"), "-o", "json").json

    assert [(row["group"][-1], row["part"], row["key"], row["before"], row["after"]) for row in rows] == [
        ("a", "cost", "min", "73.00", "146.00"),
        ("a", "cost", "max", "730.00", "1460.00"),
        ("b", "cost", "max", "730.00", "1460.00"),
    ]
    for output in ((), ("-o", "markdown")):
        assert (
            "73.00 -> 146.00 a month at min, and 876.00 -> 1752.00 at max"
            in diff(pool("0.1"), pool("0.2"), *output).words
        )


@pytest.mark.parametrize("annotation", ["vacate", "avoid-zones"])
def test_the_size_of_a_closed_group_is_no_change_of_cost(diff, annotation):
    kind, value = ("MachineDeployment", "true") if annotation == "vacate" else ("Cluster", ZONES[0])
    closed = {"metadata": {"annotations": {OURS + annotation: value}}}
    running, written = (edited(BUILD.aws(replicas=replicas), kind, closed) for replicas in (4, None))

    assert diff(running, written, "-o", "json").json == []


def test_a_deployment_that_is_not_autoscaled_does_not_lose_its_machines_in_silence(diff):
    fixed = BUILD.aws(min_size=None, max_size=None, replicas=3)

    upgraded = diff(fixed, edited(fixed, "MachineDeployment", machine_spec(version="v1.99.0")))

    assert (upgraded.status, "Machines of it are replaced" in upgraded.words) == (0, True)
    assert "Machines of it are removed" in diff(fixed, fixed[:-1]).words
    assert diff(fixed, fixed).err == ""


def test_an_unknown_price_is_not_a_saving(diff):
    result = diff(one_group(), with_new_template(instanceType="x9.new"))

    assert "-> unknown" in result.words
    assert "Not counted, since the price is unknown: 1 group." in result.words


def test_a_spread_is_compared_as_rendered(diff):
    def spread(text):
        return one_group(annotations={OURS + "spread": f"zones: [{ZONES[0]}]\nmarkets: [spot]\n{text}"})

    begun, dropped = (
        diff(one_group(), spread(""), "-o", "json"),
        diff(spread(""), spread("keepOriginal: false"), "-o", "json"),
    )
    mistyped = diff(spread(""), spread("typs: []"))

    assert effects(begun) == [("vacated", "vacated", "false", "true")]
    assert effects(dropped) == [("removed", "removed", "all", None)]
    assert (mistyped.status, mistyped.out) == (2, "")
    assert "typs" in mistyped.err
    assert "is not rendered" in diff(spread("typs: []"), spread("")).words
