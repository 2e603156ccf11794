"""split, for several types and markets under one limit."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from provider.capi.annotations import Bounds
from provider.model.labels import check_label
from provider.spread.pool_plan import CAPACITY_TYPE, Offer, SplitOptions, list_offers, plan_pool
from tests.support.builders import MAX_SIZE, MIN_SIZE, ZONES, Builder
from tests.support.commands import EXAMPLES, run, run_on
from tests.support.predictions import CAPACITY, OURS, aws, other_cloud

BUILD = Builder()
POOL = ("--spot", "--on-demand-fallback")


def inner(manifest):
    return manifest["spec"]["template"]["spec"]


def summary(documents):
    """Type, market, zone, min and max of each group."""
    templates = {each["metadata"]["name"]: inner(each) for each in documents if each["kind"] != "MachineDeployment"}
    return [
        (
            (spec := templates[inner(each)["infrastructureRef"]["name"]])["instanceType"],
            "spotMarketOptions" in spec,
            inner(each)["failureDomain"][-1],
            *(int(each["metadata"]["annotations"][key]) for key in (MIN_SIZE, MAX_SIZE)),
        )
        for each in documents
        if each["kind"] == "MachineDeployment"
    ]


@given(st.integers(1, 80), st.integers(1, 4), st.integers(0, 9), st.integers(0, 40), st.booleans(), st.booleans())
def test_the_bounds_add_up_and_every_name_tells_its_market(length, types, low, high, fallback, shared):
    names = [f"m{n}.xlarge" for n in range(types)]
    offers = list_offers(names, ZONES, spot=True, fallback=fallback, not_offered=())
    assume(high >= low + len(offers))

    parts = plan_pool(
        "n" * length, offers, Bounds(low, high), SplitOptions(names, True, fallback, high if shared else None)
    )

    assert sum(part.bounds.min for part in parts) == low
    assert sum(part.bounds.max for part in parts) == high * (len(parts) if shared else 1)
    for offer, part in zip(offers, parts, strict=True):
        assert part.name.endswith("-spot") == offer.spot
        assert part.bounds.max >= max(part.bounds.min, 1)
        assert not (fallback and offer.spot and part.bounds.min)
        check_label("name", part.name)


def test_a_zone_falls_back_on_the_first_type_that_it_offers():
    offers = list_offers("xy", "abc", spot=True, fallback=True, not_offered=[("x", "b"), ("x", "c"), ("y", "c")])

    assert [offer for offer in offers if not offer.spot] == [Offer("x", False, "a"), Offer("y", False, "b")]


def test_a_whole_pool():
    own = {OURS + name: "{}" for name in ("observed-node", "last-failure")}
    typed = {CAPACITY + "cpu": "4", OURS + "hourly-price": "1", CAPACITY + "labels": "team=ml,kubernetes.io/arch=amd64"}
    objects = aws(BUILD, {"subnet": {"id": f"subnet-{ZONES[0]}"}}, min_size=3, annotations=own | typed)
    flags = ("--instance-types", "m6i.xlarge,c6i.2xlarge", "--zones", ",".join(ZONES[:2]), "--shared-max", "30", *POOL)

    result = run_on(objects, "split", "workers", *flags)

    assert summary(result.documents) == [
        *((name, True, zone, 0, 30) for name in ("m6i.xlarge", "c6i.2xlarge") for zone in "ab"),
        ("m6i.xlarge", False, "a", 2, 30),
        ("m6i.xlarge", False, "b", 1, 30),
    ]
    for word in ("subnet", "observed-node", "last-failure", "status"):
        assert word not in result.out
    groups = result.documents[3:]
    written = [{k: v for k, v in g["metadata"]["annotations"].items() if "-size" not in k} for g in groups]
    assert written[2] == {OURS + "shared-max": "workers=30", CAPACITY + "labels": "team=ml"}
    assert written[4] == typed | {OURS + "shared-max": "workers=30"}
    assert OURS + "hourly-price" not in written[0]
    assert "--expander=priority,price" in result.err
    assert "kubectl" not in result.err

    pool = [*objects[:-1], *result.documents]
    checked = run_on(pool, "check", "--strict")
    assert checked.status == 0, checked.out
    assert f"ignore-label={CAPACITY_TYPE}" not in checked.out + result.err
    node = run_on(pool, "explain", groups[2]["metadata"]["name"], "-o", "json").json["node"]
    assert (node["metadata"]["labels"][CAPACITY_TYPE], node["status"]["capacity"]["cpu"]) == ("spot", "8")


@pytest.mark.parametrize(
    ("spec", "flags", "expected"),
    [
        ({}, ["--spot"], [("m6i.xlarge", True, "a", 1, 10)]),
        ({}, ["--on-demand-fallback"], [("m6i.xlarge", False, "a", 1, 10)]),
        (
            {"spotMarketOptions": {}},
            ["--on-demand-fallback"],
            [("m6i.xlarge", True, "a", 0, 5), ("m6i.xlarge", False, "a", 1, 5)],
        ),
        (
            {},
            ["--instance-types=m7g.large,c7g.large"],
            [("m7g.large", False, "a", 1, 5), ("c7g.large", False, "a", 0, 5)],
        ),
    ],
)
def test_each_flag_works_alone(spec, flags, expected):
    result = run_on(aws(BUILD, spec, min_size=1), "split", "workers", "--zones", ZONES[0], *flags)

    assert summary(result.documents) == expected


def test_a_price_limit_that_other_types_inherit_is_pointed_out():
    objects = aws(BUILD, {"spotMarketOptions": {"maxPrice": "0.07"}})

    same, other = (run_on(objects, "split", "workers", f"--instance-types=m6i.{n}xlarge") for n in ("", "4"))

    assert ["keep spotMarketOptions.maxPrice" in each.words for each in (same, other)] == [False, True]


def test_a_gpu_label_of_the_shared_kubelet_is_refused_for_a_type_without_one():
    argument = "\n            - {name: node-labels, value: cluster-api/accelerator=a10g}"
    text = (EXAMPLES / "aws.yaml").read_text().replace("m6i.", "g5.").replace("value: external", f"value: x{argument}")

    gpu, plain = (
        run("split", "workers-a", "-f", "-", f"--instance-types={name}.xlarge", stdin=text.encode())
        for name in ("g4dn", "m5")
    )

    assert (gpu.status, plain.status, plain.out) == (0, 2, "")
    assert "sets cluster-api/accelerator as for workers-a" in gpu.words
    assert "m5.xlarge has no GPU" in plain.words


def test_the_copies_of_a_member_stay_in_its_set_and_are_not_vacated():
    objects = aws(BUILD, annotations={OURS + "shared-max": "pool=20", OURS + "vacate": "true"})

    result = run_on(objects, "split", "workers", "--shared-max", "20")

    assert [group["metadata"]["annotations"] for group in result.documents] == [
        {MIN_SIZE: "0", MAX_SIZE: "20", OURS + "shared-max": "pool=20"}
    ] * 3
    assert "Do not lower or remove its max" in result.words


def test_a_shared_max_alone_needs_no_template():
    groups = run_on(aws(BUILD, min_size=1, max_size=2), "split", "workers", "--shared-max", "7").documents

    assert [group["metadata"]["annotations"] for group in groups] == [
        {MIN_SIZE: low, MAX_SIZE: "7", OURS + "shared-max": "workers=7"} for low in "100"
    ]


@pytest.mark.parametrize(
    ("cloud", "types", "zone", "spot"),
    [
        ("azure", "Standard_D4s_v5,Standard_D4as_v5", "1", {"spotVMOptions": {"evictionPolicy": "Delete"}}),
        ("gcp", "n2-standard-4,n2d-standard-4", "europe-west4-a", {"provisioningModel": "Spot"}),
    ],
)
def test_spot_on_the_other_clouds(cloud, types, zone, spot):
    source = ("-f", EXAMPLES / f"{cloud}.yaml")
    group = run("groups", "-o", "json", *source).json[0]["id"]

    result = run("split", group, *source, "--zones", zone, "--instance-types", types, "--shared-max", "9", *POOL)

    assert [inner(each).items() >= spot.items() for each in result.documents[:3]] == [True, True, False]
    assert run("check", "--strict", *source, "-f", "-", stdin=result.out.encode()).status == 0


@pytest.mark.parametrize(
    ("objects", "flags", "status", "words"),
    [
        (aws(BUILD), ["--instance-types=m6i.large,m7g.large"], 2, "needs two images"),
        (aws(BUILD, {"ami": {"id": "ami-1"}}), ["--instance-types=m7g.large"], 2, "needs another image"),
        (aws(BUILD), ["--instance-types=m6i.xlarg"], 2, "the nearest known one is m6i.xlarge"),
        (aws(BUILD), ["--instance-types=m5.large,m5.large"], 2, "each type once"),
        (aws(BUILD), ["--instance-types=a b"], 2, "not the name of a type"),
        (
            [*aws(BUILD)[:2], aws(BUILD)[2] | {"spec": None}, *aws(BUILD)[3:]],
            ["--spot"],
            2,
            "workers has no spec.template",
        ),
        (aws(BUILD, max_size=5), POOL, 2, "--shared-max 5"),
        (aws(BUILD, min_size=3), ["--shared-max=2"], 2, "below the min"),
        ([*aws(BUILD), BUILD.aws_machine_template("workers-spot")], ["--spot"], 1, "exists already"),
        (other_cloud(BUILD, "HCloud", {"type": "cx22"}), ["--spot"], 2, "on AWS, Azure and GCP"),
    ],
)
def test_refusals_print_no_yaml(objects, flags, status, words):
    result = run_on(objects, "split", "workers", *flags)

    assert (result.status, result.out) == (status, "")
    assert words in result.words
