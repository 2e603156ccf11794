"""What keeps a Node, rule by rule. `test_node_parity.py` checks the same rules against the real autoscaler."""

import json
import time

import pytest
from msgspec.structs import replace

from provider.capi.autoscaler_flags import DEFAULT_FLAGS, AutoscalerFlags, check_arguments, parse_flags
from provider.drain.verdicts import judge_nodes
from provider.model.errors import InputError
from provider.model.labels import CANDIDATE_TAINT
from tests.drain.random_nodes import GPU, OPTION
from tests.drain.scene import PREFIX, SAFE, SCRATCH, Scene, ago, owner
from tests.support.builders import manifest

MIRROR = {"kubernetes.io/config.mirror": "hash"}
SYSTEM = {"namespace": "kube-system"}


@pytest.fixture
def scene():
    scene = Scene()
    scene.node("spare", None, size={"cpu": "1000", "memory": "1000Gi", GPU: "100"})
    return scene


def add_status(scene, **body):
    status = json.dumps(
        {"nodeGroups": [{"name": scene.build.id("workers", "MachineSet"), **body}], "clusterWide": body}
    )
    scene.add(manifest("v1", "ConfigMap", "cluster-autoscaler-status", "kube-system", {"data": {"status": status}}))


PODS = {
    "plain": ({}, []),
    "bare": ({"kind": None}, ["no-controller"]),
    "not-the-controller": (
        {"metadata": {"ownerReferences": [owner("ReplicaSet", "plain", controller=False)]}},
        ["no-controller"],
    ),
    "custom": ({"kind": "Rollout"}, ["no-controller"]),
    "orphan": ({"metadata": {"ownerReferences": [owner("Job", "gone")]}}, ["controller-missing"]),
    "safe-orphan": (
        {"metadata": {"ownerReferences": [owner("Job", "gone")]}, "annotations": {SAFE: "true"}},
        ["controller-missing"],
    ),
    "other-stateful-set": ({"metadata": {"ownerReferences": [owner("StatefulSet", "x", apiVersion="a.io/v1")]}}, []),
    "safe": ({"kind": None, "volumes": [SCRATCH], "annotations": {SAFE: "true"}}, []),
    "all-at-once": (
        {"kind": None, "volumes": [SCRATCH], "annotations": {SAFE: "false"}},
        ["no-controller", "not-safe-to-evict", "local-storage"],
    ),
    "in-memory": ({"volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}]}, []),
    "host-path": ({"volumes": [{"name": "logs", "hostPath": {"path": "/logs"}}]}, ["local-storage"]),
    "named-volume": ({"volumes": [SCRATCH], "annotations": {f"{SAFE}-local-volumes": "a,scratch"}}, []),
    "spaced-name": ({"volumes": [SCRATCH], "annotations": {f"{SAFE}-local-volumes": "a, scratch"}}, ["local-storage"]),
    "daemon": ({"kind": "DaemonSet", "volumes": [SCRATCH]}, []),
    "static": ({"kind": None, "annotations": MIRROR}, []),
    "finished": ({"kind": None, "cpu": "4", "phase": "Succeeded"}, []),
    "expendable": ({"kind": None, "cpu": "4", "priority": -11}, []),
    "at-the-cutoff": ({"kind": None, "priority": -10}, ["no-controller"]),
    "terminating": ({"kind": None, "metadata": {"deletionTimestamp": ago(-3600)}}, ["no-controller"]),
    "long-terminating": ({"kind": None, "cpu": "4", "metadata": {"deletionTimestamp": ago(61)}}, []),
    "young-system": (SYSTEM, ["system-pod"]),
    "old-system": (SYSTEM | {"age": 3700, "volumes": [SCRATCH]}, []),
    "on-completion": ({"kind": None, "annotations": {SAFE: "on-completion"}}, []),
    "half-full": ({"cpu": "2"}, []),
    "just-over": ({"cpu": "2001m"}, ["utilization"]),
    "memory": ({"requests": {"memory": "9Gi"}}, ["utilization"]),
    "large-daemon": ({"kind": "DaemonSet", "cpu": "3"}, ["daemonset-utilization"]),
    "large-static": ({"kind": None, "cpu": "3", "annotations": MIRROR}, ["utilization"]),
    "dra": ({"resourceClaims": [{"name": "gpu"}]}, ["not-judged"]),
    "unreadable": ({"cpu": "lots"}, ["not-judged"]),
}


def test_each_kind_of_pod_and_what_a_flag_or_an_older_release_changes(scene):
    for name, (fields, _) in PODS.items():
        scene.node(name)
        scene.pod(name, name, **fields)
    workloads, fleet = scene.read()

    def changes(flags):
        found = judge_nodes(workloads, fleet, flags, time.time(), PODS)
        codes = {each.node.name: [obstacle.code for obstacle in each.obstacles] for each in found}
        return {name: each for name, each in codes.items() if each != PODS[name][1]}

    def freed_by(flag):
        return {name for name, codes in changes(parse_flags([flag])).items() if not codes}

    assert changes(DEFAULT_FLAGS) == {}
    assert freed_by("--skip-nodes-with-local-storage=false") == {"host-path", "spaced-name"}
    assert freed_by("--skip-nodes-with-custom-controller-pods=false") == {"custom", "orphan", "safe-orphan"}
    assert freed_by("--ignore-daemonsets-utilization") == {"large-daemon"}
    assert freed_by("--ignore-mirror-pods-utilization") == {"large-static"}
    assert freed_by("--scale-down-utilization-threshold=0.6") == {"just-over", "memory"}
    assert freed_by("--expendable-pods-priority-cutoff=0") == {"at-the-cutoff"}
    assert changes(parse_flags(["--min-replica-count=4"]))["plain"] == ["min-replicas"]
    assert changes(parse_flags(["--min-replica-count=3"])) == {}
    assert changes(parse_flags(["--skip-nodes-with-system-pods=false"])) == {
        "young-system": [],
        "old-system": ["local-storage"],
    }
    assert changes(replace(DEFAULT_FLAGS, minor_version=31)) == {
        "old-system": ["system-pod", "local-storage"],
        "on-completion": ["no-controller"],
        "half-full": ["utilization"],
    }


def test_budgets(scene):
    for name, fields in {"none": {}, "one": {}, "system": SYSTEM, "safe": {"annotations": {SAFE: "true"}}}.items():
        scene.node(name)
        scene.pod(name, name, **fields)
        scene.budget(name, 0 if name in ("none", "safe") else 1, namespace=fields.get("namespace"))
    for name in ("two", "everything"):
        scene.node(name)
        scene.pod(name, name, namespace=name)
    scene.budget("two", 5, namespace="two")
    scene.budget("all", 5, {}, namespace="two")
    scene.budget("all", 0, {}, namespace="everything")
    scene.node("second")
    scene.pod("second", "second", app="one")

    verdicts = scene.verdicts()

    assert scene.codes() == {
        **{name: [] for name in ("one", "system", "safe", "two")},
        **{name: ["disruption-budget"] for name in ("none", "everything")},
        "second": ["others-first"],
    }
    assert "the drain will stall" in verdicts["safe"].waits[0].message
    assert "two/two and two/all" in verdicts["two"].waits[0].message
    assert not verdicts["one"].waits


def test_the_group_and_the_node_itself(scene):
    scene.groups = {
        "at-min": {"min_size": 1},
        "paused": {"annotations": {"cluster.x-k8s.io/paused": ""}},
        "eager": {"annotations": {f"{OPTION}scaledownutilizationthreshold": "0.8"}},
    }
    for name in scene.groups:
        scene.node(name, name)
    scene.pod("eager", "eager", "3")
    scene.node("disabled", annotations={f"{PREFIX}scale-down-disabled": "true"})
    scene.node("draining", spec={"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]})
    scene.node("new", ready=False, age=60)
    scene.node("broken", ready=False)
    scene.node("no-size", size={"cpu": "0"})
    scene.node("devices")
    scene.add(manifest("resource.k8s.io/v1", "ResourceSlice", "gpus", None, {"spec": {"nodeName": "devices"}}))
    for name, gpus in (("idle-gpus", "2"), ("busy-gpus", "3")):
        scene.node(name, size={GPU: "4"})
        scene.pod(name, name, "4", limits={GPU: gpus})
    expected = {
        **{name: [] for name in ("eager", "new", "broken", "idle-gpus")},
        "at-min": ["at-min"],
        "paused": ["held"],
        "disabled": ["scale-down-disabled"],
        "no-size": ["no-size"],
        "draining": ["being-removed"],
        "busy-gpus": ["utilization"],
        "devices": ["not-judged"],
    }

    assert scene.codes() == expected
    assert scene.codes("--scale-down-unready-enabled=false")["broken"] == ["scale-down-disabled"]
    assert scene.codes("--cores-total=1033:2000")["eager"] == ["cluster-minimum"]
    assert scene.codes("--cores-total=1032:2000")["eager"] == []
    add_status(scene, scaleUp={"status": "InProgress"})
    assert scene.codes() == expected | {"new": ["starting"]}
    add_status(scene, health={"status": "Unhealthy"})
    assert scene.codes()["eager"] == ["unhealthy"]


def test_it_says_what_an_unneeded_node_waits_for(scene):
    def marked(seconds_ago):
        value = str(int(time.time() - seconds_ago))
        return {"taints": [{"key": CANDIDATE_TAINT, "value": value, "effect": "PreferNoSchedule"}]}

    scene.groups["workers"] = {"min_size": 3, "annotations": {f"{OPTION}scaledownunneededtime": "30m"}}
    scene.node("unmarked")
    scene.node("waiting", spec=marked(240))
    scene.node("due", spec=marked(3600))
    scene.node("unready", ready=False)
    scene.node("disputed", spec=marked(240))
    scene.pod("bare", "disputed", kind=None)
    add_status(scene, scaleUp={"status": "NoActivity", "lastTransitionTime": ago(180)})

    said = {name: "; ".join(each.remarks) for name, each in scene.verdicts().items()}

    assert "it must stay unneeded for 30m; the autoscaler has not marked it yet" in said["unmarked"]
    assert "unneeded 4m ago, and waits for 30m" in said["waiting"]
    assert "unneeded 1h ago, so it is due" in said["due"]
    assert "3m ago, and no Node goes for 10m" in said["due"]
    assert "min of 3 lets only 2 of its 4 unneeded Nodes go" in said["due"]
    assert "for 20m, since it is not ready" in said["unready"]
    assert "has marked it as unneeded, though" in said["disputed"]


def test_flags_are_read_as_the_autoscaler_reads_them():
    words = "./cluster-autoscaler --v 4 --min_replica_count 2 --ignore-daemonsets-utilization false --max-nodes-total=1"
    more = ["--startup-taint=a", "--startup-taint", "b", "--max-nodes-total=9", "--scale-down-unneeded-time=1m30s"]

    assert parse_flags([*words.split(), *more, "--scale-down-enabled=F", "--cores-total=2:8"]) == AutoscalerFlags(
        min_replica_count=2,
        ignore_daemonsets_utilization=True,
        startup_taint=("a", "b"),
        max_nodes_total=9,
        scale_down_unneeded_time=90,
        scale_down_enabled=False,
        cores_total=(2, 8),
    )


@pytest.mark.parametrize(
    "argument",
    [
        "max-nodes-total=3",
        "--max-nodes-total",
        "--max-nodes-total 3",
        "--max-nodes-total=many",
        "--scale-down-enabled=no",
        "--scale-down-utilization-threshold=50%",
        "--scale-down-unneeded-time=10",
        "--cores-total=8",
    ],
)
def test_a_bad_flag_is_named(argument):
    with pytest.raises(InputError, match=argument.partition("=")[0]):
        check_arguments([argument])
