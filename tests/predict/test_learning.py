"""What real Nodes teach, what is remembered, and what is never learned."""

import time

import pytest

from provider.sandbox.crds import GROUP
from tests.support.predictions import ARCH, BUILD, OLD_ZONE, TYPE, ZONE, MemoryWorld, aws
from tests.support.taught_group import OBSERVED, REAL_KIB, A, B, Group
from tests.support.waiting import eventually


@pytest.fixture
def group(world, build, predict):
    return Group(world, aws(build))


def learned(seen):
    return seen.allocatable["memory"] == REAL_KIB * 1024


def sibling(build, name="sibling", instance_type="m6i.xlarge"):
    inner = {"subnet": {"id": f"subnet-{B}"}}
    return [
        build.aws_machine_template(name, instance_type, inner),
        build.kubeadm_config_template(name),
        build.machine_deployment(name, zone=B),
    ]


def test_a_node_replaces_the_estimate_and_is_remembered_at_zero_and_across_a_restart(group, predict):
    particular = {
        "topology.k8s.aws/network-node-layer-1": "nn-1",
        "node-role.kubernetes.io/x": "",
        "id": "one",
        "copied": "y",
    }
    group.join(
        "one",
        {"daemon.example.com/ready": "true"} | particular,
        spec={"taints": [{"key": "by-operator", "effect": "NoSchedule"}]},
        annotations={f"{GROUP}/labels-from-machine": "copied"},
    )
    eventually(group.remembered)
    live = predict()
    group.leave("one")
    predict.server.restart()

    for seen in (live, predict()):
        assert seen.allocatable == {"cpu": 3900, "memory": REAL_KIB * 1024, "pods": 58, "hugepages-2Mi": 0}
        assert (seen.capacity["cpu"], seen.labels["daemon.example.com/ready"], seen.taints) == (4000, "true", [])
        assert not particular.keys() & seen.labels.keys()
        assert seen.labels["kubernetes.io/hostname"] != "one"


def test_only_a_material_change_is_written(group, predict):
    group.join("one")
    first = eventually(group.remembered)
    group.join("two", kib=REAL_KIB - 8)
    seen = predict()
    assert seen.allocatable["memory"] == (REAL_KIB - 8) * 1024
    assert (seen.group.state.observed_nodes.to_save, group.remembered()) == (None, first)

    group.join("three", kib=14_000_000)
    eventually(lambda: group.remembered()["allocatable"]["memory"] == "14000000Ki")


def test_a_label_on_one_node_of_several_is_not_learned_even_when_that_node_is_the_last(group, predict):
    group.join("one", {"debug": "on", "daemon": "yes"})
    group.join("two", {"daemon": "yes"})
    eventually(lambda: (group.remembered() or {}).get("particular") == ["debug"])
    assert "debug" not in predict().labels
    group.leave("two")

    seen = predict()
    assert ("debug" in seen.labels, seen.labels["daemon"]) == (False, "yes")


def test_a_label_that_a_daemon_adds_late_to_a_new_node_is_learned_again(group, predict, world):
    group.join("one", {"daemon": "yes"})
    group.join("two")
    eventually(lambda: (group.remembered() or {}).get("particular") == ["daemon"])
    world.patch("Node", "two", {"metadata": {"labels": {"daemon": "yes"}}})

    eventually(lambda: group.remembered()["labels"].get("daemon") == "yes")
    assert group.remembered()["particular"] == []


@pytest.mark.parametrize("at_zero", [False, True])
def test_an_empty_sibling_borrows_all_but_the_zone(group, predict, build, world, at_zero):
    group.join(
        "one",
        {
            "daemon": "yes",
            "example.com/cost-allocation": "x",
            "example.com/node": "true",
            "topology.k8s.aws/zone-id": "use1-az1",
            "k8s.amazonaws.com/eniConfig": A,
        },
    )
    own = predict()
    if at_zero:
        eventually(group.remembered)
        group.leave("one")
    seen = predict(sibling(build), name="sibling")

    assert (seen.capacity, seen.allocatable, seen.labels["daemon"]) == (own.capacity, own.allocatable, "yes")
    assert [seen.labels[key] for key in (ZONE, "example.com/cost-allocation", "example.com/node")] == [B, "x", "true"]
    assert not {A, "use1-az1"} & set(seen.labels.values())
    assert not learned(predict(sibling(build, "larger", "m6i.2xlarge"), name="larger"))
    assert OBSERVED not in world.get("MachineDeployment", "sibling")["metadata"]["annotations"]


def test_it_outlasts_an_upgrade_at_zero_and_a_type_that_is_changed_back(group, predict, world):
    def edit(kind, inner):
        world.patch(kind, "workers", {"spec": {"template": {"spec": inner}}})
        return predict()

    group.join("one", {"daemon": "yes"})
    stored = eventually(group.remembered)
    group.leave("one")
    edit("MachineDeployment", {"version": "v1.35.0"})
    predict.server.restart()
    seen = edit("AWSMachineTemplate", {"ami": {"id": "ami-2"}})

    assert (learned(seen), seen.labels["daemon"]) == (True, "yes")
    assert not learned(edit("AWSMachineTemplate", {"instanceType": "m6i.2xlarge"}))
    assert learned(edit("AWSMachineTemplate", {"instanceType": "m6i.xlarge"}))
    assert group.remembered() == stored


@pytest.mark.parametrize(
    ("kind", "inner"),
    [
        ("AWSMachineTemplate", {"rootVolume": {"size": 99}}),
        ("KubeadmConfigTemplate", {"preKubeadmCommands": ["true"]}),
        ("MachineDeployment", {"version": "v1.35.0"}),
    ],
)
def test_a_node_from_before_a_change_no_longer_teaches(group, predict, world, kind, inner):
    group.join("one")
    stored = eventually(group.remembered)
    time.sleep(1)  # Kubernetes' timestamps are whole seconds
    world.patch(kind, "workers", {"spec": {"template": {"spec": inner}}})
    world.patch("Node", "one", {"metadata": {"labels": {"late": "yes"}}})

    seen = predict()
    assert (learned(seen), "late" in seen.labels, group.remembered()) == (True, False, stored)


def test_a_node_of_the_new_revision_replaces_what_an_older_one_taught(group, predict, build, world):
    group.join("old", {"old": "yes"}, kib=7_000_000)
    eventually(group.remembered)
    newer = build.aws_machine_template("newer", inner={"ami": {"id": "ami-2"}})
    world.create(newer)
    world.patch(
        "MachineDeployment", "workers", {"spec": {"template": {"spec": {"infrastructureRef": {"name": "newer"}}}}}
    )
    assert "old" in predict().labels

    group.set = group.new_set(2)
    group.join("new")
    seen = predict()
    assert (learned(seen), "old" in seen.labels) == (True, False)
    eventually(lambda: group.remembered()["node"] == "new")


def test_a_renamed_template_of_equal_content_is_the_same(group, predict, build, world):
    group.join("one")
    eventually(group.remembered)
    group.leave("one")
    world.create(build.aws_machine_template("renamed"))
    world.patch(
        "MachineDeployment", "workers", {"spec": {"template": {"spec": {"infrastructureRef": {"name": "renamed"}}}}}
    )

    assert learned(predict())


def test_a_group_that_moves_keeps_the_size_but_not_the_old_zone(group, predict, world):
    group.join("one")
    eventually(group.remembered)
    world.patch("MachineDeployment", "workers", {"spec": {"template": {"spec": {"failureDomain": B}}}})

    seen = predict()
    assert (learned(seen), seen.labels[ZONE], seen.codes) == (True, B, set())


@pytest.mark.parametrize(
    "unfit",
    [
        {"ready": False},
        {"spec": {"taints": [{"key": "node.cloudprovider.kubernetes.io/uninitialized", "effect": "NoSchedule"}]}},
        {"labels": {"cluster-api/accelerator": "t4"}},
    ],
)
def test_a_node_that_is_still_starting_teaches_nothing(unfit):
    world = MemoryWorld()
    group = Group(world, aws(BUILD))
    group.join("one", **unfit)

    seen = world.predict()
    assert (learned(seen), seen.group.state.observed_nodes.to_save) == (False, None)


def test_a_gpu_node_teaches_only_once_its_device_plugin_runs():
    world = MemoryWorld()
    group = Group(world, aws(BUILD, {"instanceType": "g5.xlarge"}))
    group.join("starting", {TYPE: "g5.xlarge"})
    assert not learned(world.predict())

    group.join("ready", {TYPE: "g5.xlarge"}, extra={"nvidia.com/gpu": "1"})
    assert world.predict().allocatable["nvidia.com/gpu"] == 1


def test_own_nodes_win_over_the_manifests_on_the_main_labels_only():
    world = MemoryWorld()
    group = Group(world, aws(BUILD, bootstrap=BUILD.kubeadm_config_template(kubelet={"node-labels": "team=ml"})))
    group.join("one", {ZONE: B, ARCH: "arm64", "team": "other"})

    seen = world.predict()
    assert [seen.labels[key] for key in (ZONE, OLD_ZONE, "topology.ebs.csi.aws.com/zone")] == [B] * 3
    assert (seen.labels["beta.kubernetes.io/arch"], seen.labels["team"]) == ("arm64", "ml")
    assert seen.codes == {"node-contradicts"}


@pytest.mark.parametrize(("tag", "zone"), [("tag:Name", A), ("tag:tier", None)])
def test_without_ec2_a_node_names_the_zone_only_of_a_filter_for_one_subnet(tag, zone):
    world = MemoryWorld()
    Group(world, aws(BUILD, {"subnet": {"filters": [{"name": tag, "values": ["x"]}]}}, zone=None)).join("one")

    seen = world.predict()
    assert (learned(seen), seen.labels.get(ZONE)) == (True, zone)


def test_a_damaged_memory_is_replaced_and_a_newer_one_left_alone(group, predict, world):
    world.annotate("MachineDeployment", "workers", {OBSERVED: '{"version": 2}'})
    group.join("one")
    seen = predict()
    assert (learned(seen), seen.codes, seen.group.state.observed_nodes.to_save) == (True, {"bad-annotation"}, None)

    world.annotate("MachineDeployment", "workers", {OBSERVED: '{"version": 1, "capacity": 3}'})
    eventually(lambda: group.remembered().get("node") == "one")


def test_a_label_that_cluster_api_is_seen_to_sync_follows_the_manifests_and_is_remembered():
    world = MemoryWorld()
    group = Group(world, aws(BUILD, machine_labels={"example.com/team": "data", "unsynced": "x"}))
    assert "example.com/team" not in world.predict().labels
    group.join("one", {"example.com/team": "data"}, annotations={f"{GROUP}/labels-from-machine": "example.com/team"})
    live = world.predict()
    changes = {"metadata": {"annotations": live.group.state.observed_nodes.to_save}}
    changes["spec"] = {"template": {"metadata": {"labels": {"example.com/team": "web"}}}}
    world.patch("MachineDeployment", "workers", changes)
    group.leave("one")

    assert (live.labels["example.com/team"], "unsynced" in live.labels) == ("data", False)
    assert world.predict().labels["example.com/team"] == "web"


def test_a_taint_that_all_ready_nodes_have_lost_is_left_out_until_all_have_it_again():
    def taints():
        seen = world.predict()
        annotations = seen.group.state.observed_nodes.to_save or {}
        world.patch("MachineDeployment", "workers", {"metadata": {"annotations": annotations}})
        return [taint.partition(":")[0] for taint in seen.taints]

    kept, by_kubelet, by_machine = ({"key": key, "effect": "NoSchedule"} for key in ("kept", "kubelet", "machine"))
    world, bootstrap = MemoryWorld(), BUILD.kubeadm_config_template(taints=[kept, by_kubelet])
    machine = {"template": {"spec": {"taints": [by_machine | {"propagation": "OnInitialization"}]}}}
    group = Group(world, aws(BUILD, bootstrap=bootstrap, spec=machine))
    assert taints() == ["kept", "kubelet", "machine"]
    group.join("old", spec={"taints": [kept]})
    assert taints() == ["kept"]
    group.leave("old")
    assert taints() == ["kept"]

    group.join("untainted-by-hand")
    group.join("new", spec={"taints": [kept, by_kubelet, by_machine]})
    assert taints() == ["kept"]
    group.leave("untainted-by-hand")
    assert taints() == ["kept", "kubelet", "machine"]


def test_a_taint_that_cluster_api_puts_back_is_never_lost():
    world, taint = MemoryWorld(), {"key": "a", "effect": "NoSchedule", "propagation": "Always"}
    Group(world, aws(BUILD, spec={"template": {"spec": {"taints": [taint]}}})).join("one")

    assert world.predict().taints == ["a:NoSchedule"]


@pytest.mark.parametrize(
    "updating",
    [
        {"status": {"phase": "Updating"}},
        {"metadata": {"annotations": {"in-place-updates.internal.cluster.x-k8s.io/update-in-progress": ""}}},
    ],
)
def test_a_node_teaches_nothing_while_it_is_updated_in_place(updating):
    world = MemoryWorld()
    Group(world, aws(BUILD)).join("one")
    assert learned(world.predict())
    world.patch("Machine", "one", updating)

    assert not learned(world.predict())
