"""Groups that cannot get a node: preflight checks, Machines that never join, and avoided zones."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provider.capi.annotations import AVOID_ZONES, VACATE, VACATE_ZONES
from provider.capi.last_failure import timestamp, write_last_failure
from provider.fleet.node_group import given_up_failure
from provider.sandbox.crds import CONTROL_PLANE
from tests.fleet.scene import BUILD, SKEW, START, Scene, scaling_up
from tests.support.builders import MAX_SIZE, MIN_SIZE, PAUSED, ZONES, manifest, merged
from tests.support.in_process import one_group, reported
from tests.support.pods import pod
from tests.support.pools import LAST_FAILURE, SHARED_MAX, Offer
from tests.support.verdicts import codes, fleet, judged, said

OFFERS = {"a": Offer(), "twin": Offer("c6i.large", spot=False), "b": Offer(zone=ZONES[1])}
UPGRADE = 'KubeadmControlPlane default/test is upgrading ("ControlPlaneIsStable" preflight check failed)'
SKIP = "machineset.cluster.x-k8s.io/skip-preflight-checks"


def not_created(why):
    condition = {"type": "MachinesCreated", "status": "False", "reason": "PreflightCheckFailed", "message": why}
    return {"conditions": [condition]}


def failures(scene, name):
    return [each.failure.code for each in scene.group(name).instances if each.failure]


def give_up(scene, name, machine=None):
    """The autoscaler takes one replica back, and the server saves what it would."""
    group = scene.group(name)
    failure = given_up_failure(group, [machine] if machine else [], took_unfilled=not machine, now=scene.now)
    scene.annotate(name, LAST_FAILURE, failure and write_last_failure(failure))
    scene.objects.pop(("Machine", machine), None)
    scene.edit(name, {"spec": {"replicas": group.target - 1}, "status": None})
    return failure


def late_scene(offers=OFFERS, shared=None):
    scene = Scene(offers, shared)
    scene.resize("a", 1)
    scene.launch("a", "m", age=600)
    return scene


def avoid(scene, zones, key=AVOID_ZONES):
    scene.edit("test", {"metadata": {"annotations": {key: zones}}}, "Cluster")


@pytest.mark.parametrize("form", [scaling_up, not_created, lambda why: {"v1beta2": scaling_up(why)}])
@pytest.mark.parametrize(("why", "failed"), [(SKEW, 2), (UPGRADE, 0)], ids=["skew", "upgrade"])
def test_a_blocked_group_is_capped_and_only_skew_fails_the_replicas_that_may_go(form, why, failed):
    scene = Scene(OFFERS)
    scene.edit("a", {"spec": {"replicas": 3}, "status": form(why)})
    scene.annotate("a", MIN_SIZE, "1")

    assert (scene.maxes(), scene.having("blocked"), scene.group("a").on_the_way) == ([3, 10, 10], {"a"}, 0)
    assert scene.findings("a", "scale-up-blocked") == [f"Cluster API creates no Machine for it: {why}"]
    assert failures(scene, "a") == ["VersionSkew"] * failed


def test_a_condition_that_is_out_of_date_or_no_block_caps_nothing():
    scene = Scene(OFFERS)
    scene.edit("a", {"status": not_created(SKEW)})
    growing = {"type": "ScalingUp", "status": "True", "message": "Scaling up from 0 to 1 replicas"}
    scene.edit("b", {"spec": {"replicas": 1}, "status": not_created(SKEW) | {"v1beta2": {"conditions": [growing]}}})
    assert scene.maxes() == [10, 10, 10]


@pytest.mark.parametrize("version_changes", [False, True])
def test_skew_caps_that_group_for_three_minutes_or_until_its_version_changes(version_changes):
    scene = Scene(OFFERS)
    scene.edit("a", {"spec": {"replicas": 1}, "status": scaling_up(SKEW)})
    give_up(scene, "a")
    scene.now += 179
    assert scene.maxes() == [0, 10, 10]

    if version_changes:
        scene.edit("a", {"spec": {"template": {"spec": {"version": "v1.35.0"}}}})
    else:
        scene.now += 1
    assert scene.maxes() == [10, 10, 10]


def with_control_plane(objects, version):
    plane = manifest(
        f"{CONTROL_PLANE}/v1beta2", "KubeadmControlPlane", "test", "default", {"spec": {"version": version}}
    )
    return [BUILD.cluster(control_plane=plane), plane, *(each for each in objects if each["kind"] != "Cluster")]


@pytest.mark.parametrize(
    ("plane", "kubeadm", "skipped", "check"),
    [
        ("v1.34.0", True, "", None),
        ("v1.35.1", True, "", "KubeadmVersionSkew"),
        ("v1.35.1", True, "ControlPlaneIsStable, KubeadmVersionSkew", None),
        ("1.33", False, "", "KubernetesVersionSkew"),
        ("v1.33.2", True, "All", None),
        ("v1.37.0+rke2r1", False, "", None),
        ("v1.38.0", False, "", "KubernetesVersionSkew"),
        ("${VERSION}", True, "", None),
    ],
)
def test_files_show_version_skew_before_a_replica_waits(plane, kubeadm, skipped, check):
    other = {"template": {"spec": {"bootstrap": {"configRef": None, "dataSecretName": "join"}}}}
    objects = with_control_plane(one_group(annotations={SKIP: skipped}, spec={} if kubeadm else other), plane)
    found = [each for each in reported(objects) if each.code == "version-skew"]

    assert [(each.severity, each.message.rpartition(" ")[2]) for each in found] == (
        [("warning", check)] if check else []
    )


def test_without_the_control_planes_object_its_newest_machine_gives_the_version():
    scene = Scene(OFFERS)
    scene.add(with_control_plane([], "")[0])
    for age, version, skewed in ((900, "v1.34.1", False), (60, "v1.35.0", True)):
        metadata = {"creationTimestamp": timestamp(START - age), "labels": {"cluster.x-k8s.io/control-plane": ""}}
        body = {"metadata": metadata, "spec": {"clusterName": "test", "version": version}}
        scene.add(manifest("cluster.x-k8s.io/v1beta2", "Machine", f"plane-{age}", "default", body))
        assert (bool(scene.findings("a", "version-skew")), scene.maxes()) == (skewed, [10, 10, 10])


def test_why_gives_cluster_apis_words_and_doubts_a_group_with_skew():
    *objects, group = fleet()
    blocked = BUILD.machine_set(
        "blocked",
        replicas=1,
        status=scaling_up(UPGRADE),
        annotations=group["metadata"]["annotations"],
        infrastructure=objects[2],
        bootstrap=objects[3],
    )
    found = judged([*with_control_plane([*objects, group, blocked], "v1.35.0"), pod("p")])["p"]

    assert (found["blocked"]["canGrow"], codes(found["blocked"])) == (False, ["capped"])
    assert UPGRADE in said(found["blocked"])
    assert (codes(found["workers"]), "KubeadmVersionSkew" in said(found["workers"])) == (["not-judged"], True)


@pytest.mark.parametrize(
    ("flag", "option", "due"), [(600, None, 600), (60, None, 60), (600, "20m", 1200), (600, "1m", 600)]
)
def test_a_machine_becomes_late_by_time_alone_and_is_no_failure(flag, option, due):
    scene = Scene(OFFERS, join_timeout=flag)
    scene.annotate("a", "cluster.x-k8s.io/autoscaling-options-maxnodeprovisiontime", option)
    scene.resize("a", 2)
    scene.join("a", "ready")
    scene.launch("a", "m", age=due - 1)
    group = scene.group("a")
    assert (group.ready, group.joining, group.on_the_way, group.status) == (1, 1, 1, [])

    scene.now += 1
    group = scene.builder.build().groups[group.id]
    assert (group.joining, group.on_the_way, group.late, group.status) == (0, 0, ["m"], ["not joining"])
    assert ("Machine/m" in scene.findings("a", "machine-not-joining")[0], failures(scene, "a")) == (True, [])
    assert scene.maxes() == [10, 10, 10]


@pytest.mark.parametrize(
    ("change", "findings"),
    [
        ({"status": {"nodeRef": {"name": "deleted"}}}, []),
        ({"metadata": {"deletionTimestamp": timestamp(START)}}, []),
        ({"metadata": {"creationTimestamp": None}}, []),
        ({"spec": {"providerID": None}}, ["machine-not-launched"]),
    ],
)
def test_other_old_machines_are_not_late(change, findings):
    scene = late_scene()
    scene.edit("m", change, "Machine")
    assert [each.code for each in scene.group("a").findings if each.code.startswith("machine-")] == findings
    assert give_up(scene, "a", "m") is None


@pytest.mark.parametrize(("age", "saved"), [(1195, True), (700, False)])
def test_the_autoscaler_may_reach_the_groups_own_timeout_just_before_the_machine_is_late(age, saved):
    scene = late_scene()
    scene.annotate("a", "cluster.x-k8s.io/autoscaling-options-maxnodeprovisiontime", "20m")
    scene.launch("a", "m", age=age)
    assert (scene.group("a").late, bool(give_up(scene, "a", "m"))) == ([], saved)


def test_a_machine_that_is_given_up_caps_its_zone_until_a_node_joins_there():
    scene = late_scene()
    scene.join("twin", "earlier")
    give_up(scene, "a", "m")
    assert scene.having("capped") == {"a", "twin"}
    scene.now += 10
    scene.launch("twin", "only-launched")
    scene.join("b", "elsewhere")
    assert [(cap.cause, cap.until) for cap in scene.group("twin").caps] == [("not-joining", START + 180)]

    scene.join("twin", "later")
    assert (scene.having("capped"), scene.group("a").last_failure.refusal.ended) == (set(), True)
    del scene.objects["Node", "later"]
    scene.now = START + 180
    assert scene.having("capped") == set()


@pytest.mark.parametrize(
    "close",
    [
        lambda scene: scene.annotate("b", PAUSED, ""),
        lambda scene: (scene.annotate("b", MAX_SIZE, "1"), scene.resize("b", 1)),
        lambda scene: scene.annotate("b", SHARED_MAX, "full=0"),
        lambda scene: scene.refuse("b"),
        lambda scene: avoid(scene, ZONES[1]),
        lambda scene: (scene.resize("b", 1), scene.launch("b", "n", age=900), give_up(scene, "b", "n")),
        lambda scene: scene.edit("b", {"spec": {"clusterName": "other"}}),
    ],
)
def test_the_last_zone_that_can_grow_is_not_capped(close):
    scene = late_scene()
    give_up(scene, "a", "m")
    close(scene)
    assert [scene.group(name).max_size for name in ("a", "twin")] == [10, 10]


def test_what_is_saved_keeps_to_the_released_fields_and_values():
    scene = late_scene()
    scene.edit("b", {"spec": {"replicas": 1}, "status": scaling_up(SKEW)})
    common = {"version": 1, "class": "other", "time": START, "type": "m6i.xlarge", "market": "spot"}
    assert [json.loads(write_last_failure(give_up(scene, *each))) for each in (("a", "m"), ("b",))] == [
        common | {"code": "MachineNotJoining", "zone": ZONES[0]},
        common | {"code": "VersionSkew", "zone": ZONES[1], "kubernetesVersion": "v1.34.3"},
    ]


@pytest.mark.parametrize(("key", "word"), [(AVOID_ZONES, "avoided"), (VACATE_ZONES, "vacated")])
def test_an_avoided_zone_does_not_grow_and_gives_back_its_new_machines_with_no_memory(key, word):
    scene = late_scene()
    scene.resize("a", 2)
    scene.join("a", "ready")
    scene.annotate("twin", MIN_SIZE, "2")
    avoid(scene, f" {ZONES[0]} ,", key)

    assert (scene.maxes(), scene.group("twin").min_size, scene.having(word)) == ([2, 10, 0], 0, {"a", "twin"})
    assert [(each.id.endswith("/m"), each.failure.code) for each in scene.group("a").instances if each.failure] == [
        (True, "ZoneAvoided")
    ]
    assert [each.code for each in scene.group("twin").findings if each.severity != "info"] == []
    assert give_up(scene, "a", "m") is None


@given(st.lists(st.sampled_from(["ready", "joining", "refused"]), max_size=5), st.integers(0, 5), st.booleans())
def test_no_more_instances_fail_than_may_be_deleted_and_refused_ones_come_first(machines, low, paused):
    scene = Scene({"a": Offer()})
    avoid(scene, ZONES[0])
    for number, kind in enumerate(machines):
        {"ready": scene.join, "joining": scene.launch, "refused": scene.fail}[kind]("a", f"m{number}")
    scene.resize("a", len(machines))
    scene.annotate("a", MIN_SIZE, str(low))
    scene.annotate("a", PAUSED, "" if paused else None)

    wanted = ["InsufficientInstanceCapacity"] * machines.count("refused") + ["ZoneAvoided"] * machines.count("joining")
    assert sorted(failures(scene, "a")) == wanted[: 0 if paused else max(0, len(machines) - low)]


@pytest.mark.parametrize(("value", "most", "errors"), [("true", 1, 0), ("false", 10, 0), ("yes", 10, 1)])
def test_vacate_caps_one_group_and_lets_its_machines_join(value, most, errors):
    scene = late_scene()
    scene.annotate("a", VACATE, value)
    assert (scene.maxes(), failures(scene, "a")) == ([most, 10, 10], [])
    assert len(scene.findings("a", "bad-annotation")) == errors


@pytest.mark.parametrize(
    ("domains", "zones", "expected"),
    [
        (ZONES[:2], ZONES[0], {"spans-avoided-zone"}),
        (ZONES[:2], ",".join(ZONES[:2]), {"avoided"}),
        (ZONES[:2], ZONES[2], {"unmatched-zone"}),
        ((), ZONES[0], {"spans-avoided-zone", "unmatched-zone"}),
    ],
)
def test_a_pool_that_spans_zones_and_a_zone_that_matches_no_group(domains, zones, expected):
    cluster, *others = one_group()[:-1]
    machines = manifest("infrastructure.cluster.x-k8s.io/v1beta1", "OtherMachinePool", "pool", "default", {"spec": {}})
    pool = BUILD.scalable("MachinePool", "workers", infrastructure=machines, spec={"failureDomains": list(domains)})
    found = reported([merged(cluster, {"metadata": {"annotations": {AVOID_ZONES: zones}}}), *others, machines, pool])
    assert {each.code for each in found} & {"spans-avoided-zone", "avoided", "unmatched-zone"} == expected


@pytest.mark.parametrize(
    ("kinds", "key", "expected"),
    [
        (["Cluster"], AVOID_ZONES.removesuffix("s"), ["unknown-annotation"]),
        (["Cluster"], VACATE, ["misplaced-annotation"]),
        (["MachineDeployment"], AVOID_ZONES, ["misplaced-annotation"]),
        (["AWSCluster"], VACATE_ZONES, ["misplaced-annotation"]),
        (["Cluster", "AWSCluster", "MachineDeployment"], AVOID_ZONES, ["avoided"]),
    ],
)
def test_a_mistyped_or_misplaced_key_is_reported(kinds, key, expected):
    annotated = {"metadata": {"annotations": {key: ZONES[0]}}}
    found = reported([merged(each, annotated) if each["kind"] in kinds else each for each in one_group()])
    assert [each.code for each in found] == expected
