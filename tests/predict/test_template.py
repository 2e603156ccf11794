"""The ten labels, and the in-tree annotations that override the prediction."""

import pytest

from tests.support.predictions import ARCH, BUILD, CAPACITY, GIB, OLD_ZONE, SIZED, ZONE, aws, prediction


def capacity(**values):
    return {CAPACITY + name.replace("_", "-"): value for name, value in values.items()}


@pytest.mark.parametrize("flavour", ["v1beta2", "v1beta1"])
def test_an_empty_group_has_all_ten_labels_on_a_ready_node(world, build, serve):
    world.create(build.aws(instance_type="m7g.xlarge", zone="us-east-1b"))
    reply = serve().client.call("NodeGroupTemplateNodeInfo", id=build.id("workers"))

    node = reply.nodeInfo
    assert type(node).FromString(reply.nodeBytes) == node
    assert dict(node.metadata.labels) == {
        "topology.kubernetes.io/zone": "us-east-1b",
        "failure-domain.beta.kubernetes.io/zone": "us-east-1b",
        "topology.kubernetes.io/region": "us-east-1",
        "failure-domain.beta.kubernetes.io/region": "us-east-1",
        "kubernetes.io/arch": "arm64",
        "beta.kubernetes.io/arch": "arm64",
        "kubernetes.io/os": "linux",
        "beta.kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "m7g.xlarge",
        "beta.kubernetes.io/instance-type": "m7g.xlarge",
        "topology.ebs.csi.aws.com/zone": "us-east-1b",
        "kubernetes.io/hostname": node.metadata.name,
    }
    assert [(condition.type, condition.status) for condition in node.status.conditions] == [("Ready", "True")]
    assert (node.status.allocatable["cpu"].string, node.status.allocatable["pods"].string) == ("4", "110")


def test_an_annotated_resource_is_both_capacity_and_allocatable(predict, build):
    annotations = capacity(
        cpu="1500m", memory="8G", ephemeral_disk="50Gi", maxPods="33", gpu_count="2", gpu_type="x.io/gpu"
    )
    seen = predict(aws(build, annotations=annotations))

    wanted = {"cpu": 1500, "memory": 8 * 10**9, "ephemeral-storage": 50 * GIB, "pods": 33, "x.io/gpu": 2}
    assert seen.capacity == seen.allocatable == wanted


def test_empty_and_zero_annotations_are_unset():
    seen = prediction(
        aws(BUILD, annotations=capacity(cpu="0", memory="", maxPods="0", gpu_count="0", gpu_type="x.io/gpu"))
    )

    assert (seen.capacity["cpu"], seen.capacity["pods"], "x.io/gpu" in seen.capacity) == (4000, 110, False)
    assert seen.codes == set()


@pytest.mark.parametrize("key", [ZONE, OLD_ZONE])
def test_a_label_in_one_spelling_sets_its_twin_and_the_csi_key(key):
    seen = prediction(aws(BUILD, annotations=capacity(labels=f"{key}=us-east-1f,{ARCH}=arm64,a=b")))

    assert [seen.labels[each] for each in (ZONE, OLD_ZONE, "topology.ebs.csi.aws.com/zone")] == ["us-east-1f"] * 3
    assert (seen.labels["beta.kubernetes.io/arch"], seen.labels["a"]) == ("arm64", "b")


def test_an_annotated_taint_replaces_one_of_equal_key_and_effect():
    bootstrap = BUILD.kubeadm_config_template(kubelet={"register-with-taints": "a=old:NoSchedule,a=old:NoExecute"})
    seen = prediction(aws(BUILD, bootstrap=bootstrap, annotations=capacity(taints="a=new:NoSchedule,b:NoExecute")))

    assert seen.taints == ["a=new:NoSchedule", "a=old:NoExecute", "b:NoExecute"]


def test_bad_annotations_are_ignored_one_by_one():
    bad = capacity(
        cpu="four", memory="1K", maxPods="1.5", gpu_count="1", labels="ok=1,bare,k=a b", taints="t=v,ok:NoExecute"
    )
    seen = prediction(aws(BUILD, annotations=bad))

    assert (seen.capacity["cpu"], seen.capacity["pods"], seen.labels["ok"], seen.taints) == (
        4000,
        110,
        "1",
        ["ok:NoExecute"],
    )
    assert all(f"annotation {key}:" in seen.message("bad-annotation") for key in bad)


def test_annotations_alone_serve_where_the_template_is_missing():
    seen = prediction(each for each in aws(BUILD, annotations=SIZED) if each["kind"] != "AWSMachineTemplate")

    assert (seen.capacity["cpu"], seen.codes, seen.bounds) == (4000, {"missing-template"}, (0, 10))
    assert ZONE not in seen.labels


def test_what_externalgrpc_cannot_carry_is_named():
    seen = prediction(
        aws(BUILD, annotations=capacity(dra_driver="gpu.example.com", gpu_count="1", csi_driver="ebs=25"))
    )

    assert seen.codes == {"annotation-not-carried"}
    assert len(seen.group.findings) == 2


def test_a_change_to_the_manifests_reaches_the_wire(predict, build, world):
    assert predict(aws(build)).labels[ZONE] == "us-east-1a"
    world.patch("MachineDeployment", "workers", {"spec": {"template": {"spec": {"failureDomain": "us-east-1c"}}}})
    world.api.patch_status(world.get("AWSMachineTemplate", "workers"), {"capacity": {"cpu": "64"}})

    seen = predict()
    assert (seen.labels[ZONE], seen.capacity["cpu"]) == ("us-east-1c", 64000)
