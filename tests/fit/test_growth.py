"""Whether a group can grow, and which node stands for it."""

import json
import time

import pytest
import yaml

from provider.capi.last_failure import LAST_FAILURE, timestamp
from tests.support.builders import PAUSED, manifest, merged, node
from tests.support.commands import EXAMPLES
from tests.support.pods import pod, sized, spec, workload
from tests.support.verdicts import BUILD, codes, fitting, fleet, judged, running, said, why

ONLY_PROD = "--node-group-auto-discovery=clusterapi:clusterName=prod"
SHARED = {"capi-provider.cluster.x-k8s.io/shared-max": "web=2"}


def test_each_reason_not_to_grow():
    groups = fleet(
        free={},
        full={"replicas": 2, "max_size": 2},
        paused={"annotations": sized() | {PAUSED: ""}},
        shared={"replicas": 2, "annotations": sized() | SHARED},
        nowhere={"zone": "us-east-1f"},
    )
    sizeless = [
        BUILD.aws_machine_template("sizeless", "zz9.huge", status=None),
        BUILD.kubeadm_config_template("sizeless"),
        BUILD.machine_deployment("sizeless"),
    ]
    found = judged([*groups, *sizeless, pod("p", spec({"cpu": "1"}))])["p"]

    assert {name: (group["fits"], group["canGrow"], codes(group)) for name, group in found.items()} == {
        "free": (True, True, []),
        "full": (True, False, ["at-max"]),
        "paused": (True, False, ["paused"]),
        "shared": (True, False, ["capped"]),
        "nowhere": (True, False, ["capped"]),
        "sizeless": (True, False, ["not-judged", "size-unknown"]),
    }
    assert "web" in said(found["shared"])
    assert "us-east-1f" in said(found["nowhere"])


@pytest.mark.parametrize(
    ("kind", "others", "status", "code"),
    [
        ("stock", {}, 1, "capped"),
        ("stock", {"elsewhere": {"zone": "us-east-1b"}}, 0, "capped"),
        ("other", {}, 0, "refused"),
    ],
)
def test_a_remembered_refusal_says_what_when_and_until_when(kind, others, status, code):
    now = int(time.time())
    refusal = {"code": "Refused", "class": kind, "type": "m6i.xlarge", "zone": "us-east-1a"}
    stored = json.dumps({"version": 1, "time": now, "market": "on-demand", **refusal})
    manifests = [*fleet(workers={"annotations": sized() | {LAST_FAILURE: stored}}, **others), pod("p")]

    result, group = why(manifests), judged(manifests)["p"]["workers"]

    assert (result.status, group["canGrow"], codes(group)) == (status, code != "capped", [code])
    for words in (result.words, said(group)):
        assert words.count(f"on-demand m6i.xlarge in us-east-1a was refused at {timestamp(now)}") == 1
        assert (f"until {timestamp(now + 180)}" in words) == (code == "capped")


def status_map(text):
    return manifest("v1", "ConfigMap", "cluster-autoscaler-status", "kube-system", {"data": {"status": text}})


BACKOFF = {"status": "Backoff", "backoffInfo": {"errorCode": "timeout", "errorMessage": "no node\n  joined"}}
AS_YAML = yaml.safe_dump(
    {
        "time": "2026-01-02 03:04:05.678 +0000 UTC",
        "nodeGroups": [
            {"name": BUILD.id("a"), "health": {"status": "Healthy"}, "scaleUp": BACKOFF},
            {"name": BUILD.id("b"), "health": {"status": "Healthy"}, "scaleUp": {"status": "NoActivity"}},
            {"name": BUILD.id("c"), "health": {"status": "Unhealthy"}},
        ],
    }
)
AS_TEXT = "Cluster-autoscaler status at 2026-01-02 03:04:05.678 +0000 UTC:\nCluster-wide:\n  Health:      Healthy\n\n"
AS_TEXT += "NodeGroups:\n" + "".join(
    f"  Name:        {BUILD.id(name)}\n  Health:      {health} (ready=0)\n               LastProbeTime: never\n"
    f"  ScaleUp:     {scale_up} (ready=0)\n  ScaleDown:   NoCandidates\n\n"
    for name, health, scale_up in (
        ("a", "Healthy", "Backoff"),
        ("b", "Healthy", "NoActivity"),
        ("c", "Unhealthy", "No"),
    )
)


@pytest.mark.parametrize("text", [AS_YAML, AS_TEXT], ids=["yaml", "text"])
def test_the_autoscaler_s_status(text):
    found = judged([*fleet(a={}, b={}, c={}), status_map(text), pod("p")])["p"]

    assert [(each["canGrow"], codes(each)) for each in found.values()] == [
        (False, ["backed-off"]),
        (True, []),
        (False, ["unhealthy"]),
    ]
    assert "2026-01-02 03:04:05 +0000 UTC" in said(found["a"])


@pytest.mark.parametrize("text", ["", "{", "nodeGroups: 3", "- a"])
def test_a_status_that_makes_no_sense_is_named_and_passed_over(text):
    result = why([*fleet(), status_map(text), pod("p")])

    assert (result.status, result.out) == (0, "shop/p: would wake workers\n")
    assert "cluster-autoscaler-status" in result.err


def test_a_failing_launch():
    failure = {"phase": "Failed", "deprecated": {"v1beta1": {"failureMessage": "UnauthorizedOperation: no"}}}

    group = judged([*running(failure=failure), pod("p")])["p"]["workers"]

    assert (group["fits"], group["canGrow"], codes(group)) == (True, False, ["launch-failing"])
    assert "UnauthorizedOperation" in said(group)


def test_a_ready_node_stands_for_its_group_with_the_daemons_that_it_runs():
    placed = {"status": {"phase": "Running"}, "spec": {"nodeName": "n1"}}
    manifests = [
        *running(node("n1", "aws:///n1", labels={"by": "hand"})),
        workload("DaemonSet", "absent", spec({"cpu": "1"})),
        merged(pod("proxy-n1", spec({"cpu": "1"}), annotations={"kubernetes.io/config.mirror": "x"}), placed),
        merged(pod("ordinary", spec({"cpu": "2"})), placed),
        pod("small", spec({"cpu": "2"}, nodeSelector={"by": "hand"})),
        pod("medium", spec({"cpu": "3"})),
        pod("large", spec({"cpu": "3.5"})),
    ]

    found = judged(manifests)

    assert [codes(each["workers"]) for each in found.values()] == [[], ["not-judged"], ["resources"]]
    assert "copies Node/n1, which runs no pod of DaemonSet absent" in said(found["medium"]["workers"])
    assert "judged on Node/n1" in why(manifests, "large").words
    assert "less 1 for static pod proxy" in said(found["large"]["workers"])


def test_nodes_that_differ_leave_a_doubt_and_unfit_ones_are_no_model():
    pods = [pod("picky", spec(nodeSelector={"by": "hand"})), pod("easy")]
    odd = node("n1", "aws:///n1", labels={"by": "hand"})
    cordoned = merged(odd, {"spec": {"taints": [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]}})

    differing = judged([*running(odd, node("n2", "aws:///n2")), *pods])

    assert [codes(each["workers"]) for each in differing.values()] == [["not-judged"], []]
    assert fitting(judged([*running(cordoned, node("n2", "aws:///n2")), *pods])["picky"]) == []


def gitops():
    return [each for path in (EXAMPLES / "gitops").rglob("*.yaml") for each in yaml.safe_load_all(path.read_text())]


def test_with_several_clusters_no_fit_is_certain_until_one_is_chosen():
    both, one = why([*gitops(), pod("p")]), why([*gitops(), pod("p")], ONLY_PROD)

    assert both.out.startswith("shop/p: may wake prod-")
    assert "clusterName=NAME" in both.err
    assert one.out.startswith("shop/p: would wake prod-")
    assert "staging" not in one.out


def test_a_class_that_the_files_cannot_work_out():
    (cluster_class,) = (each for each in gitops() if each["kind"] == "ClusterClass")
    others = [*(each for each in gitops() if each != cluster_class), pod("p")]
    cluster_class["spec"]["patches"].append({"name": "tuning", "external": {"generatePatchesExtension": "tune"}})

    patched, classless = why([*others, cluster_class], ONLY_PROD), why(others, ONLY_PROD)

    assert patched.out.startswith("shop/p: may wake prod-")
    assert "tuning" in patched.out
    picky = why([*others, cluster_class, pod("picky", spec(nodeSelector={"tuned": "yes"}))], "picky", ONLY_PROD)
    assert (picky.status, picky.out.split()[1]) == (0, "may")
    assert "label tuned" in picky.words
    assert classless.status == 1
    assert "ClusterClass" in classless.err
