"""`why` on files as users have them: operators' kinds, admission, DRA, and what only a live cluster knows."""

import pytest

from provider.rpc.wire import template_node
from tests.support.builders import manifest, merged, node
from tests.support.offline import from_files
from tests.support.pods import container, pod, sized, spec, workload
from tests.support.predictions import other_cloud
from tests.support.verdicts import BUILD, answers, codes, fleet, judged, running, said, why

GPU = "nvidia.com/gpu"


def custom(kind, body, api_version="example.com/v1", name="it"):
    return manifest(api_version, kind, name, None, {"spec": body})


def template(memory):
    return {"spec": {"containers": [{"name": "main", "image": "main", "resources": {"requests": {"memory": memory}}}]}}


def test_a_pod_template_is_judged_wherever_it_stands():
    workers = {"head": {"template": template("1Gi")}, "workers": [{"template": template("200Gi")}]}
    partial = {"podTemplate": {"spec": {"containers": [{"name": "search"}]}}}
    objects = [*fleet(), custom("Ray", workers), custom("Search", partial, name="search")]
    found = judged([*objects, custom("Rollout", {"template": template("lots")}, name="broken")])

    assert {name: codes(groups["workers"]) for name, groups in found.items()} == {
        "it:spec.head.template": [],
        "it:spec.workers[0].template": ["resources"],
        "search": ["not-judged"],
        "broken": ["bad-pod"],
    }
    assert (why(objects).status, why(objects, "search").status) == (1, 0)


def test_requests_without_a_pod_template_are_named():
    claim = {"resources": {"requests": {"storage": "9Gi"}}}
    database = custom("Database", {"resources": {"limits": {"memory": "200Gi"}}, "claim": claim})
    result = why([*fleet(), database, custom("Backup", claim)])

    assert "Database default/it of example.com has resource requests" in " ".join(result.err.split())
    assert ("memory=200Gi at spec.resources" in " ".join(result.err.split()), "Backup" in result.err) == (True, False)


def test_containers_of_another_shape_are_named_and_fail_nothing():
    result = why([*fleet(), pod("web"), custom("Release", {"values": {"containers": [{"ports": "80"}]}})])

    assert (result.status, "containers at spec.values" in " ".join(result.err.split())) == (0, True)


def test_what_only_looks_like_a_workload_is_left_alone():
    owned = custom("ReplicaSet", {"template": template("200Gi")}, "apps/v1")
    owned["metadata"]["ownerReferences"] = [{"kind": "Deployment", "name": "web"}]
    policy = custom("ClusterPolicy", {"pattern": template("?*")}, "kyverno.io/v1")
    result = why([*fleet(), owned, policy], "-o", "json")

    assert (result.status, result.json, "not judged" in result.err) == (0, [], False)


def limit_range(kind="Container", **limit):
    return manifest("v1", "LimitRange", "bounds", "shop", {"spec": {"limits": [{"type": kind, **limit}]}})


def quota(hard, **more):
    return manifest("v1", "ResourceQuota", "share", "shop", {"spec": {"hard": hard, **more}})


TWO = {"containers": [container({"cpu": "1"}, {"cpu": "1"}), container({"cpu": "1"}, {"cpu": "1"})]}


@pytest.mark.parametrize(
    ("limits", "fields", "words"),
    [
        ([], spec({"cpu": "2"}, {"cpu": "1"}), "above its limit of 1"),
        ([limit_range(default={"cpu": "1"})], spec({"cpu": "2"}), "above the LimitRange's default limit"),
        ([limit_range(default={"cpu": "1"})], spec({"cpu": "2"}, {"cpu": "2"}), None),
        ([limit_range(max={"cpu": "1"})], spec({"cpu": "1"}, {"cpu": "2"}), "above the max of LimitRange bounds"),
        ([limit_range(max={"cpu": "1"})], spec({"cpu": "1"}), None),
        ([limit_range(min={"cpu": "1"})], spec({"cpu": "999m"}), "than the min"),
        ([limit_range(min={"cpu": "1"})], spec(), None),
        ([limit_range(maxLimitRequestRatio={"cpu": "1.5"})], spec({"cpu": "1"}, {"cpu": "2"}), "1.5 times"),
        ([limit_range(maxLimitRequestRatio={"cpu": 2})], spec({"cpu": "1"}, {"cpu": "2"}), None),
        ([limit_range("Pod", max={"cpu": "1500m"})], TWO, "the pod asks for 2 of cpu"),
        ([limit_range("Pod", max={"cpu": "2"})], spec({"cpu": "1"}), "no cpu limit"),
        ([limit_range("PersistentVolumeClaim", max={"storage": "1Gi"})], spec(), None),
        ([quota({"requests.cpu": "1500m"})], TWO, "ResourceQuota share allows 1500m"),
        ([quota({"cpu": "2", "pods": "1", "requests.storage": "1Gi"})], TWO, None),
        ([quota({"limits.memory": "9Gi"})], TWO, "has no limits.memory"),
        ([quota({"limits.memory": "9Gi"}), limit_range(default={"memory": "1Gi"})], TWO, None),
        ([quota({"pods": "0"}, scopes=["BestEffort"])], TWO, None),
    ],
)
def test_a_pod_that_the_api_server_would_reject_wakes_nothing(limits, fields, words):
    group = judged([*fleet(), *limits, pod("p", fields)])["p"]["workers"]

    assert codes(group) == (["bad-pod"] if words else [])
    assert (words or "") in said(group)


def test_a_pod_with_no_class_gets_the_default_priority():
    def rank(name, value, **more):
        return manifest("scheduling.k8s.io/v1", "PriorityClass", name, None, {"value": value, **more})

    classes = [rank("spare", -50, globalDefault=True), rank("normal", 0)]
    found = judged([*fleet(), *classes, pod("plain"), pod("ranked", spec(priorityClassName="normal"))])

    assert (codes(found["plain"]["workers"]), codes(found["ranked"]["workers"])) == (["pod-ignored"], [])


def api_server(**flags):
    arguments = [{"name": name.replace("_", "-"), "value": value} for name, value in flags.items()]
    return {"kubeadmConfigSpec": {"clusterConfiguration": {"apiServer": {"extraArgs": arguments}}}}


@pytest.mark.parametrize(
    ("kind", "body", "added"),
    [
        ("AWSManagedControlPlane", {}, True),
        (
            "KubeadmControlPlane",
            api_server(enable_admission_plugins="NodeRestriction,ExtendedResourceToleration"),
            True,
        ),
        ("KubeadmControlPlane", api_server(disable_admission_plugins="ExtendedResourceToleration"), False),
    ],
)
def test_admission_may_add_the_toleration_for_an_extended_resource(kind, body, added):
    plane = manifest("controlplane.cluster.x-k8s.io/v1beta2", kind, "test", "default", {"spec": body})
    annotations = sized(taints=f"{GPU}=present:NoSchedule", **{"gpu-count": "1", "gpu-type": GPU})
    groups = [each for each in fleet(workers={"annotations": annotations}) if each["kind"] != "Cluster"]
    found = judged(
        [BUILD.cluster(control_plane=plane), plane, *groups, pod("gpu", spec(limits={GPU: 1})), pod("other")]
    )

    assert (found["gpu"]["workers"]["fits"], found["other"]["workers"]["fits"]) == (added, False)


def test_an_extended_resource_from_dra_may_come_from_a_real_node_only():
    def of_dra(kind, body):
        return manifest("resource.k8s.io/v1", kind, "gpus", None, {"spec": body})

    def answer(groups, *objects):
        return codes(judged([*groups, *objects, pod("p", spec(limits={GPU: 1}))])["p"]["workers"])

    device_class, live = of_dra("DeviceClass", {"extendedResourceName": GPU}), running(node("a", "aws:///a"))

    assert answer(live, device_class, of_dra("ResourceSlice", {"nodeName": "a"})) == ["not-judged"]
    assert answer(live, device_class, of_dra("ResourceSlice", {"nodeName": "other"})) == ["resources"]
    assert answer(live) == ["resources"]
    assert answer(fleet(), device_class) == ["resources"]


def test_a_feature_must_be_declared_by_the_groups_nodes():
    feature = "RestartAllContainersOnContainerExits"
    needy = pod("p", {"containers": [container(restartPolicyRules=[{"action": "RestartAllContainers"}])]})
    declaring = node("a", "aws:///a", status={"declaredFeatures": [feature]})
    cordoned = merged(
        declaring, {"spec": {"taints": [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]}}
    )
    cases = [
        fleet(),
        running(node("a", "aws:///a")),
        fleet(workers={"replicas": 1}),
        running(declaring),
        running(cordoned),
    ]

    assert [codes(judged([*groups, needy])["p"]["workers"]) for groups in cases] == [
        ["node-feature"],
        ["node-feature"],
        ["not-judged"],
        [],
        [],
    ]
    assert list(template_node(from_files(running(declaring)).group.template).status.declaredFeatures) == [feature]


def test_a_size_that_the_provider_will_report_is_not_judged():
    def result(prefix):
        objects = other_cloud(BUILD, prefix, {}, replicas=None, zone="one")
        return why([*objects, workload("Deployment", "web", spec({"cpu": "1"}))], "-o", "json")

    reported, gated = result("HCloud"), result("OpenStack")

    assert (reported.status, set(codes(answers(reported)["web"]["workers"]))) == (0, {"not-judged"})
    assert (gated.status, "size-unknown" in codes(answers(gated)["web"]["workers"])) == (1, True)
