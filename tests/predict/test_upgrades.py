"""What was learned outlasts new versions, images and settings, and what no Node could have is never used."""

import json

import pytest

from provider.capi.state import MAX_OTHER_TYPES, OBSERVED_NODE
from provider.sandbox.controllers.objects import owned_by
from tests.support.builders import merged, node
from tests.support.commands import run_on
from tests.support.in_process import BUILD, one_group, predicted, with_flags
from tests.support.predictions import ARCH, GIB, MIB, OS, OURS, TYPE, ZONE

DISK, GPU = "ephemeral-storage", "nvidia.com/gpu"
CAPACITY = {"cpu": "4", "memory": "15600Mi", "pods": "58", DISK: "48Gi", "hugepages-2Mi": "0"}
ALLOCATABLE = CAPACITY | {"cpu": "3900m", "memory": "15000Mi", DISK: "40Gi"}
LABELS = {ZONE: "us-east-1a", ARCH: "amd64", OS: "linux", "daemon": "yes"}
MACHINES = {
    "AWS": {"instanceType": "m6i.xlarge", "ami": {"id": "ami-1"}},
    "CloudStack": {"offering": {"name": "medium"}, "template": {"name": "one"}},
    "VSphere": {"numCPUs": 4, "memoryMiB": 16384, "template": "one"},
    "Unheard": {"plan": "medium", "image": {"url": "one"}, "sshKeys": ["a"]},
}
NEW_IMAGES = {
    "AWS": {"ami": {"id": "ami-2"}, "additionalTags": {"a": "b"}},
    "CloudStack": {"template": {"name": "two"}},
    "VSphere": {"template": "two"},
    "Unheard": {"image": {"url": "two"}, "sshKeys": ["b"], "templateRef": {"name": "two"}},
}
NEW_SIZES = {
    "AWS": {"instanceType": "m6a.2xlarge"},
    "CloudStack": {"offering": {"name": "large"}},
    "VSphere": {"memoryMiB": 32768},
    "Unheard": {"plan": "large"},
}
# As the first release wrote it for `running(kind)`, with the two hashes of each kind.
FIRST_RELEASE = (
    '{"allocatable":{"cpu":"3900m","ephemeral-storage":"40Gi","hugepages-2Mi":"0","memory":"15000Mi",'
    '"pods":"58"},"capacity":{"cpu":"4","ephemeral-storage":"48Gi","hugepages-2Mi":"0","memory":"15600Mi",'
    '"pods":"58"},"fingerprint":"FINGERPRINT","labels":{"daemon":"yes","kubernetes.io/arch":"amd64",'
    '"kubernetes.io/os":"linux","node.kubernetes.io/instance-type":"m6i.xlarge",'
    '"topology.kubernetes.io/zone":"us-east-1a"},"node":"one","particular":[],"placement":"PLACE",'
    '"version":1}'
)
FIRST_FINGERPRINTS = {
    "AWS": ("5e1f5c4b31a143f9", "3207a87e7eed4ef4"),
    "CloudStack": ("428b04491b67c566", "3207a87e7eed4ef4"),
    "VSphere": ("d3587faf5ce1fd9d", "3207a87e7eed4ef4"),
    "Unheard": ("f98b8d18834dda80", "3207a87e7eed4ef4"),
}


def objects(kind, memory=None, machine=None, config=None, version="v1.34.3", annotations=None, **group):
    annotations = {OBSERVED_NODE: memory, **(annotations or {})}
    spec = {"template": {"spec": {"version": version}}}
    return one_group(MACHINES[kind] | (machine or {}), config, kind=kind, annotations=annotations, spec=spec, **group)


def running(kind, *, labels=None, status=None, **group):
    """With one Node."""
    made = objects(kind, **group)
    deployment = made[-1] = merged(made[-1], {"metadata": {"uid": "u"}})
    own = {"metadata": {"ownerReferences": owned_by(deployment)}, "spec": {"template": deployment["spec"]["template"]}}
    machine_set = merged(BUILD.machine_set("set"), own)
    status = merged({"capacity": CAPACITY, "allocatable": ALLOCATABLE}, status or {})
    real = node("one", "x://1", labels=LABELS | {TYPE: "m6i.xlarge"} | (labels or {}), status=status)
    return [*made, machine_set, BUILD.machine("one", machine_set, provider_id="x://1", node="one"), real]


def saved(manifests):
    """The annotation that the server would write, if any."""
    return (predicted(manifests).group.state.observed_nodes.to_save or {}).get(OBSERVED_NODE)


def first_release(kind):
    return FIRST_RELEASE.replace("FINGERPRINT", FIRST_FINGERPRINTS[kind][0]).replace(
        "PLACE", FIRST_FINGERPRINTS[kind][1]
    )


def knows(seen):
    return seen.allocatable.get("memory") == 15000 * MIB and seen.labels.get("daemon") == "yes"


@pytest.mark.parametrize("kind", MACHINES)
def test_it_is_kept_while_the_type_is_the_same_and_comes_back_with_the_type(kind):
    memory = saved(running(kind))
    before = predicted(objects(kind, memory))
    upgraded = objects(kind, memory, NEW_IMAGES[kind], {"preKubeadmCommands": ["true"]}, "v1.35.0")
    after, resized = predicted(upgraded), objects(kind, memory, NEW_SIZES[kind])

    assert knows(before)
    assert (after.capacity, after.allocatable, after.labels) == (before.capacity, before.allocatable, before.labels)
    assert "earlier version" in after.group.template.labels["daemon"].source
    assert "earlier version" not in before.group.template.labels["daemon"].source
    assert not {"daemon", "hugepages-2Mi"} & {*predicted(resized).labels, *predicted(resized).capacity}
    assert (saved(upgraded), saved(resized)) == (None, None)


def test_going_back_restores_it_although_other_types_have_run_since():
    memory = saved(running("Unheard"))
    for plan in range(MAX_OTHER_TYPES + 1):
        assert knows(predicted(objects("Unheard", memory)))
        memory = saved(running("Unheard", memory=memory, machine={"plan": plan}, labels={"daemon": "no"}))

    assert len(json.loads(memory)["others"]) == MAX_OTHER_TYPES


def test_explain_says_that_a_value_is_of_an_earlier_version():
    result = run_on(objects("Unheard", saved(running("Unheard")), version="v1.35.0"), "explain", "workers")

    assert "from remembered Node/one, of an earlier version" in result.words


@pytest.mark.parametrize(
    ("before", "after", "changes"),
    [
        ({}, {"kube-reserved": "cpu=200m,memory=1Gi"}, {"cpu": 3700, "memory": 15000 * MIB - GIB}),
        ({"kube-reserved": "memory=500Mi"}, {}, {"memory": 15500 * MIB}),
        ({"kube-reserved": "memory=500Mi"}, {"kube-reserved": "memory=500Mi", "v": "2"}, {}),
        ({}, {"eviction-hard": "memory.available<300Mi,nodefs.available<10%"}, {"memory": 14800 * MIB}),
        ({}, {"max-pods": "200"}, {"pods": 200}),
        ({"max-pods": "58"}, {}, {"pods": 110}),
    ],
)
def test_a_changed_kubelet_setting_applies_on_top(before, after, changes):
    memory = saved(running("Unheard", config=with_flags(before)))
    learned = predicted(objects("Unheard", memory, config=with_flags(before)))

    assert predicted(objects("Unheard", memory, config=with_flags(after))).allocatable == learned.allocatable | changes


def test_labels_that_the_manifests_or_the_image_gave_do_not_outlast_them():
    kernel = "feature.node.kubernetes.io/kernel-version.full"
    labels = {"gone": "1", "team": "a", kernel: "6.1", "cluster.x-k8s.io/interruptible": ""}
    before = with_flags({"node-labels": "gone=1,team=a"})
    memory = saved(running("AWS", machine={"spotMarketOptions": {}}, config=before, labels=labels))
    seen = predicted(objects("AWS", memory, config=with_flags({"node-labels": "team=b"}, criSocket="npipe://x")))

    assert {key: seen.labels[key] for key in (*labels, "daemon") if key in seen.labels} == {
        "team": "b",
        "daemon": "yes",
    }
    assert (seen.labels[OS], seen.labels["beta.kubernetes.io/os"], seen.codes) == ("windows", "windows", set())


def test_a_changed_disk_is_estimated_again():
    memory = saved(running("AWS", machine={"rootVolume": {"size": 50}}))
    larger = predicted(objects("AWS", memory, {"rootVolume": {"size": 100}}))
    moved = predicted(objects("AWS", memory, {"rootVolume": {"size": 50}}, {"mounts": [["LABEL=a", "/var/lib"]]}))

    assert (knows(larger), larger.capacity[DISK]) == (True, 96 * GIB)
    assert (knows(moved), DISK in moved.capacity) == (True, False)


def test_gpus_are_kept_until_they_are_partitioned():
    memory = saved(running("Unheard", status={"capacity": {GPU: "2"}, "allocatable": {GPU: "2"}}))
    cut = predicted(objects("Unheard", memory, config=with_flags({"node-labels": "nvidia.com/mig.config=all-1g.5gb"})))

    assert predicted(objects("Unheard", memory, version="v1.35.0")).allocatable[GPU] == 2
    assert (knows(cut), GPU in cut.capacity, "gpus-partitioned" in cut.codes) == (True, False, True)


def test_huge_pages_that_a_node_has_shown_do_not_come_off_twice():
    pages = {"hugepages-2Mi": "500Mi"}
    annotations = {OURS + "resources": "hugepages-2Mi=500Mi"}

    assert knows(predicted(running("AWS", status={"capacity": pages, "allocatable": pages}, annotations=annotations)))


@pytest.mark.parametrize(("own", "siblings"), [("v1.35.0", "v1.35.0"), ("v1.35.0", "v1.34.3"), ("v1.34.3", "v1.35.0")])
def test_a_group_that_only_its_sibling_sized_wakes_whichever_is_upgraded_first(own, siblings):
    taught = objects("Unheard", saved(running("Unheard")), version=siblings)
    seen = predicted(taught + objects("Unheard", version=own, name="empty", zone="us-east-1b")[2:], "empty")

    assert (knows(seen), seen.labels.get(ZONE)) == (True, None)


@pytest.mark.parametrize("kind", MACHINES)
def test_what_the_first_release_stored_is_used_and_gains_fields_that_it_skips(kind):
    old = first_release(kind)
    new = saved(objects(kind, old))

    assert knows(predicted(objects(kind, old)))
    assert json.loads(old).items() < json.loads(new).items()
    assert new == saved(running(kind))
    assert saved(objects(kind, new)) is None


@pytest.mark.parametrize("kind", MACHINES)
def test_what_the_first_release_stored_outlasts_an_upgrade_that_no_server_saw_coming(kind):
    old = first_release(kind)
    image = NEW_IMAGES[kind] if kind in ("AWS", "VSphere") else None  # only these tell their type or size
    upgraded = objects(kind, old, image, version="v1.35.1")

    assert knows(predicted(upgraded))
    assert knows(predicted(objects(kind, saved(upgraded), NEW_IMAGES[kind], version="v1.36.0")))
    assert not knows(predicted(objects(kind, old, NEW_SIZES[kind])))
    assert saved(objects(kind, old, NEW_SIZES[kind])) is None


def test_with_no_record_of_the_old_settings_the_stricter_wins():
    seen = predicted(
        objects(
            "AWS", first_release("AWS"), config=with_flags({"kube-reserved": "cpu=50m,memory=1Gi", "max-pods": "20"})
        )
    )

    assert [seen.allocatable[name] for name in ("cpu", "memory", "pods")] == [3900, 15500 * MIB - GIB, 20]


IMPOSSIBLE = [
    {"allocatable": {"cpu": "0"}},
    {"allocatable": {"memory": "0"}},
    {"allocatable": {"pods": "0"}},
    {"allocatable": {"memory": None}, "capacity": {"memory": None}},
    {"allocatable": {"memory": "1Ti"}},
    {"allocatable": {"a.io/x": "1"}},
    {"allocatable": {GPU: "0"}, "capacity": {GPU: "1"}},
    {"allocatable": {"no name": "1"}, "capacity": {"no name": "1"}},
    {"allocatable": {"cpu": "-1"}},
]


@pytest.mark.parametrize(
    "damage", [*IMPOSSIBLE, {"labels": {"a/b/c": "1"}}, {"labels": {"a": "two words"}}, {"labels": {"": ""}}]
)
def test_a_memory_that_no_node_could_have_is_ignored_with_a_finding_and_replaced(damage):
    good = saved(running("AWS"))
    memory = json.dumps(merged(json.loads(good), damage))
    seen, estimate = predicted(objects("AWS", memory)), predicted(objects("AWS"))

    assert (seen.allocatable, seen.labels, seen.codes) == (estimate.allocatable, estimate.labels, {"bad-annotation"})
    assert saved(running("AWS", memory=memory)) == good


@pytest.mark.parametrize("damage", IMPOSSIBLE)
def test_nor_is_it_learned_from_a_node(damage):
    manifests = running("AWS")
    manifests[-1] = merged(manifests[-1], {"status": damage})

    assert (predicted(manifests).allocatable, saved(manifests)) == (predicted(objects("AWS")).allocatable, None)


def test_an_invalid_label_of_a_node_is_passed_over():
    assert saved(running("AWS", labels={"no key": "1", "a": "no value"})) == saved(running("AWS"))
