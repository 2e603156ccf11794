"""Which groups a refused launch caps, and for how long."""

import json

import pytest

from provider.capi.last_failure import timestamp
from provider.catalogues.refresh import CATALOGUES
from provider.clouds.registry import classify_refusal, quota_family
from provider.model.machine import LaunchFailure
from tests.fleet.scene import BUILD, START, Scene
from tests.support.builders import MAX_SIZE, MIN_SIZE, PAUSED, ZONES
from tests.support.pools import LAST_FAILURE, SHARED_MAX, Offer
from tests.support.predictions import other_cloud

OFFERS = {
    "first": Offer(),
    "twin": Offer(),
    "zone": Offer(zone=ZONES[1]),
    "type": Offer("c6i.large"),
    "gpu": Offer("g5.xlarge", ZONES[1]),
    "demand": Offer(spot=False),
}
POOL = {f"spot-{n}": Offer(zone=ZONES[n % 3], type=f"m6i.{n + 2}xlarge") for n in range(5)}
SPOT = set(POOL)
POOL["demand"] = Offer(spot=False)


@pytest.mark.parametrize(
    ("code", "capped"),
    [
        ("InsufficientInstanceCapacity", {"first", "twin"}),
        ("Unsupported", {"first", "twin"}),
        ("InsufficientFreeAddressesInSubnet", {"first", "twin", "type", "demand"}),
        ("MaxSpotInstanceCountExceeded", {"first", "twin", "zone", "type"}),
        ("MaxFleetCountExceeded", set(OFFERS) - {"demand"}),
        ("VolumeLimitExceeded", set(OFFERS)),
        ("UnauthorizedOperation", set()),
    ],
)
def test_a_refusal_caps_what_it_covers_for_three_minutes(code, capped):
    scene = Scene(OFFERS)
    scene.refuse("first", code)
    assert (scene.having("capped"), scene.having("failing")) == (capped, {"first"})

    scene.now += 179
    before = scene.fleet()
    assert (scene.builder.build() is before, scene.having("capped")) == (True, capped)
    scene.now += 1  # and no object changes
    assert [(group.max_size, group.status) for group in scene.builder.build().groups.values()] == [(10, [])] * 6
    assert scene.group("first").last_failure.refusal.code == code


def test_the_cap_is_the_size_or_else_the_min_and_says_why():
    scene = Scene(OFFERS)
    scene.refuse("first")
    scene.resize("first", 4)
    scene.annotate("twin", MIN_SIZE, "2")
    assert (scene.group("first").max_size, scene.group("twin").max_size) == (4, 2)
    (cap,) = scene.group("twin").caps
    assert (cap.cause, cap.until) == ("refused", START + 180)
    for told in ("spot m6i.xlarge in us-east-1a", timestamp(START), timestamp(START + 180)):
        assert told in cap.reason
        assert told in scene.findings("twin", "max-capped")[0]


def test_only_a_later_launch_in_the_same_place_ends_the_cap():
    scene = Scene(OFFERS)
    scene.refuse("first")
    scene.now += 10
    scene.launch("twin", "made-before", age=15)
    scene.launch("twin", "made-with-it", age=10)
    for elsewhere in ("zone", "type", "demand"):
        scene.launch(elsewhere, elsewhere)
    assert scene.having("capped") == {"first", "twin"}

    scene.launch("twin", "later")
    assert scene.having("capped") == scene.having("failing") == set()
    scene.save("first")
    del scene.objects["Machine", "later"]
    assert scene.having("capped") == set()

    scene.now += 1
    scene.refuse("first")
    assert scene.having("capped") == {"first", "twin"}


def test_a_machine_that_is_tried_again_renews_the_cap_or_ends_it():
    scene = Scene(OFFERS)
    scene.fail("first", "m", age=600)
    scene.save("first")
    for later, until in ((5, 180), (100, 280)):
        scene.now = START + later
        scene.fail("first", "m", age=600 + later)
        assert scene.group("twin").caps[0].until == START + until
    scene.save("first")
    scene.launch("first", "m", age=700)
    assert scene.having("capped") == set()


def test_a_machine_that_failed_for_good_caps_only_its_own_group_for_longer():
    scene = Scene(OFFERS)
    scene.annotate("first", MIN_SIZE, "1")
    scene.fail("first", "m", "VolumeLimitExceeded")
    scene.now += 180
    assert scene.having("capped") == scene.having("failing") == {"first"}
    assert [cap.cause for cap in scene.group("first").caps] == ["launch-failing"]


def test_a_group_that_is_given_another_type_is_free_again():
    scene = Scene(OFFERS)
    scene.refuse("first")
    scene.edit("first", {"spec": {"template": {"spec": {"instanceType": "m5.large"}}}}, "AWSMachineTemplate")
    assert (scene.having("capped"), scene.having("failing")) == ({"twin"}, set())


def test_in_a_rollout_the_refusal_is_of_the_machines_own_template():
    scene = Scene(OFFERS)
    templates = {"infrastructure": scene.objects["AWSMachineTemplate", "type"]}
    scene.add(BUILD.machine_deployment("rolling", replicas=1, bootstrap=BUILD.kubeadm_config_template(), **templates))
    owner = {"ownerReferences": [{"kind": "MachineDeployment", "name": "rolling"}]}
    scene.edit("first", {"metadata": owner})
    scene.fail("first", "m")
    assert scene.having("capped") == {"twin"}


@pytest.mark.parametrize(
    "damage",
    [
        {"time": START + 3600},
        {"time": 10**30},
        {"time": "now"},
        {"class": "weather"},
        {"code": "a\nb"},
        {"market": None},
        {"type": "x" * 1000},
        {"version": 2},
        {"version": "1"},
        "",
        "[]",
        "[" * 10_000,
    ],
    ids=lambda damage: str(damage)[:20],
)
def test_an_annotation_that_cannot_be_trusted_caps_nothing_and_hides_no_new_refusal(damage):
    scene = Scene(OFFERS)
    scene.refuse("first")
    stored = json.loads(scene.group("first").state.group.annotations[LAST_FAILURE])
    scene.annotate("first", LAST_FAILURE, damage if isinstance(damage, str) else json.dumps(stored | damage))
    assert scene.having("capped") == scene.having("failing") == set()
    assert ["last-failure is ignored" in each for each in scene.findings("first", "bad-annotation")] == [True]

    scene.fail("first", "m")
    assert scene.group("twin").caps[0].until == START + 180
    assert scene.group("first").state.launches.may_write == (damage != {"version": 2})


@pytest.mark.parametrize(("ahead", "capped"), [(120, {"first", "twin"}), (3600, set())])
def test_a_refusal_that_is_dated_ahead_gives_a_cap_or_else_a_finding(ahead, capped):
    scene = Scene(OFFERS)
    scene.now += ahead
    scene.fail("first", "m")
    scene.now = START
    assert scene.having("capped") == capped
    assert ["check the clocks" in each for each in scene.findings("first", "clock-skew")] == ([] if capped else [True])


def test_three_refused_spot_groups_cap_the_rest_of_their_set():
    scene = Scene(POOL | {"outsider": Offer("c6i.large")}, "pool=50")
    scene.annotate("outsider", SHARED_MAX, None)
    for name in ("spot-0", "spot-1", "spot-1"):
        scene.refuse(name)
        scene.now += 10
    assert scene.having("capped") == {"spot-0", "spot-1"}
    scene.refuse("spot-2")
    assert scene.having("capped") == SPOT
    (cap,) = scene.group("spot-4").caps
    assert (cap.cause, cap.until, "m6i.4xlarge" in cap.reason) == ("spot-refused", START + 180, True)

    scene.now = START + 180
    assert scene.having("capped") == {"spot-1", "spot-2"}


@pytest.mark.parametrize(
    ("number", "change", "all_capped"),
    [
        (2, lambda scene: None, True),
        (4, lambda scene: None, False),
        (0, lambda scene: None, False),
        (3, lambda scene: scene.annotate("demand", SHARED_MAX, None), False),
        (3, lambda scene: scene.annotate("demand", PAUSED, ""), False),
        (3, lambda scene: scene.refuse("demand"), False),
        (3, lambda scene: (scene.annotate("demand", MAX_SIZE, "1"), scene.resize("demand", 1)), False),
    ],
)
def test_that_takes_the_number_of_the_flag_and_an_on_demand_group_that_can_grow(number, change, all_capped):
    scene = Scene(POOL, "pool=50", max_spot_refusals=number)
    refused = {"spot-0", "spot-1", "spot-2"}
    for name in refused:
        scene.refuse(name)
    change(scene)
    assert scene.having("capped") - {"demand"} == (SPOT if all_capped else refused)


def test_copies_of_one_annotation_are_one_refusal():
    scene = Scene(POOL | {"copy-1": POOL["spot-0"], "copy-2": POOL["spot-0"]}, "pool=50")
    scene.refuse("spot-0")
    for name in ("copy-1", "copy-2", "spot-1", "spot-2"):
        scene.annotate(name, LAST_FAILURE, scene.group("spot-0").state.group.annotations[LAST_FAILURE])
    assert scene.having("capped") == {"spot-0", "copy-1", "copy-2"}


def test_another_clusters_refusal_caps_nothing_here():
    scene = Scene(OFFERS)
    scene.add(BUILD.cluster(metadata={"name": "other"}))
    scene.edit("twin", {"spec": {"clusterName": "other"}})
    scene.refuse("first", "VolumeLimitExceeded")
    assert scene.having("capped") == set(OFFERS) - {"twin"}


@pytest.mark.parametrize(
    ("prefix", "inner", "subnet"),
    [
        ("Azure", {}, "the node subnet"),
        ("Azure", {"subnetName": "old"}, "old"),
        ("Azure", {"networkInterfaces": [{"subnetName": "first"}, {"subnetName": "second"}]}, "first"),
        ("OpenStack", {}, "the cluster's subnet"),
        ("OpenStack", {"ports": [{"network": {"id": "n"}}]}, ""),
    ],
)
def test_the_subnet_of_other_clouds(prefix, inner, subnet):
    scene = Scene({})
    scene.add(*other_cloud(BUILD, prefix, inner))
    assert scene.fleet().groups[BUILD.id("workers")].state.launches.offering.subnet == subnet


@pytest.mark.parametrize(
    ("code", "message", "expected"),
    [
        ("OperationNotAllowed", "exceeding approved standardDSv3Family Cores quota", ("quota", "family")),
        ("OperationNotAllowed", "exceeding approved LowPriorityCores quota", ("quota", "market")),
        ("QuotaExceeded", "exceeding approved Total Regional Cores quota", ("quota", "market")),
        ("QuotaExceeded", "Quota exceeded for cores", ("quota", "region")),
        ("SubnetIsFull", "", ("subnet", "family")),
        ("NoFreeAddresses", "", ("subnet", "family")),
        ("ZonalAllocationFailed", "", ("stock", "family")),
        ("NoValidHost", "", ("stock", "family")),
    ],
)
def test_the_class_of_other_clouds_codes(code, message, expected):
    assert classify_refusal(LaunchFailure(code, message, out_of_resources=True)) == expected


def test_quota_families():
    alike = [
        ("m6i.xlarge", "c7g.medium", "t3.micro", "im4gn.large", "d3.xlarge", "h1.2xlarge", "r7i.metal-24xl"),
        ("g5.xlarge", "gr6.4xlarge", "vt1.3xlarge"),
        *zip(("p5.48xlarge", "inf2.xlarge", "trn1.2xlarge", "dl1.24xlarge", "hpc7g.4xlarge", "u-6tb1.56xlarge")),
        ("Standard_D4s_v3", "standard_d64s_v3"),
        ("Standard_E8-4ds_v5", "Standard_E16ds_v5"),
        *zip(("Standard_D4s_v5", "Standard_D4as_v5", "Standard_NC4as_T4_v3", "n2-standard-4")),
    ]
    families = [{quota_family(name) for name in names} for names in alike]
    assert [len(each) for each in families] == [1] * len(alike)
    assert len(set().union(*families)) == len(alike)
    assert not [name for name in CATALOGUES["aws"].names() if "." in quota_family(name)]
