"""What `why` takes from files, and what it prints."""

import pytest

from tests.support.builders import merged
from tests.support.commands import run_on
from tests.support.pods import container, mounts, pod, sized, spec, workload
from tests.support.verdicts import BUILD, answers, codes, fleet, judged, why

KINDS = ("Deployment", "StatefulSet", "Job", "CronJob")


def test_it_judges_every_workload_and_fails_for_one_with_no_group():
    hook = merged(workload("Job", "x"), {"metadata": {"name": None, "generateName": "hook-"}})
    passed_over = [
        workload("DaemonSet", "agent"),
        pod("running", spec(nodeName="n1"), status={"phase": "Running"}),
        pod("done", status={"phase": "Succeeded"}),
    ]
    good = [*fleet(), *passed_over, pod("pod"), hook, *(workload(kind, kind.lower()) for kind in KINDS)]

    result = run_on(good, "why", "-o", "json")

    assert result.status == 0
    assert list(answers(result)) == ["pod", "deployment", "statefulset", "hook-", "job", "cronjob"]
    assert result.json[0] == {
        "pod": "shop/pod",
        "groups": [{"id": BUILD.id("workers"), "fits": True, "canGrow": True, "reasons": []}],
    }
    for kind in KINDS:
        for output in ((), ("-o", "json")):
            assert why([*good, workload(kind, "huge", spec(limits={"cpu": 5}))], *output).status == 1


def test_workloads_of_other_kinds_are_judged_too():
    known = [*fleet(), pod("pod"), workload("DaemonSet", "agent"), *(workload(kind, kind.lower()) for kind in KINDS)]
    known.append({"apiVersion": "v1", "kind": "Secret", "stringData": {"pod": '{"containers": []}'}})
    rollout = workload("Deployment", "web") | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}

    assert "not judged" not in why(known).words
    assert "6 pods like shop/pod: would wake workers" in why([*known, rollout]).words


def test_a_name_and_a_namespace_choose_pods_and_no_group():
    manifests = [*fleet(), pod("api"), pod("api", namespace="other"), workload("Job", "bare", namespace=None)]
    manifests = [merged(each, {"metadata": {"namespace": None}}) for each in manifests[:-3]] + manifests[-3:]

    def rows(*arguments):
        return [(row["pod"], row["groups"][0]["id"]) for row in why(manifests, "-o", "json", *arguments).json]

    assert rows("-n", "shop") == [("shop/api", BUILD.id("workers")), ("shop/bare", BUILD.id("workers"))]
    assert rows("other/api") == rows("pod/api", "-n", "other") == [("other/api", BUILD.id("workers"))]
    assert rows("bare") == [("default/bare", BUILD.id("workers"))]
    for arguments, message in (("api",), "other and shop"), (("absent",), "no pod"), (("a/b", "-nc"), "contradicts"):
        result = run_on(manifests, "why", *arguments)
        assert (result.status, result.out) == (2, "")
        assert message in result.words


def test_like_pods_are_shown_once_and_the_stuck_ones_first():
    owned = {"ownerReferences": [{"kind": "ReplicaSet", "name": "api"}]}
    pods = [pod(f"fine-{number}", spec({"cpu": f"{number}m"})) for number in range(3)]
    pods += [pod(f"api-{number}", spec({"cpu": "5"}), metadata=owned) for number in range(12)]

    assert why([*fleet(), *pods]).out.splitlines() == [
        "12 pods like shop/api-0: no group would wake",
        "  workers  nearest: needs 5 of cpu, and 4 is left",
        "           fix: request at most 4, or give the group larger machines",
        "",
        "3 pods like shop/fine-0: would wake workers",
        "  the same goes for shop/fine-1 and shop/fine-2",
        "",
        "15 pods: 12 would wake no group, 3 would wake one",
    ]


def test_the_nearest_group_is_the_one_that_takes_the_smallest_change():
    taints = [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]
    groups = [
        *fleet(full={"replicas": 1, "max_size": 1, "annotations": sized(labels="pool=full")}),
        *fleet(large={"annotations": sized(memory="32Gi")}, small={}),
        BUILD.aws_machine_template("gpu"),
        BUILD.kubeadm_config_template("gpu", {"node-labels": "pool=gpu"}, taints),
        BUILD.machine_deployment("gpu", annotations=sized()),
    ]

    def nearest(pod_spec):
        return " ".join(why([*groups, pod("p", pod_spec)]).out.split()).removeprefix("shop/p: no group would wake ")

    assert nearest(spec({"memory": "1Gi"}, initContainers=[container({"memory": "33Gi"}, name="load")])).startswith(
        "large nearest: needs 33Gi of memory, and 32Gi is left fix: request at most 32Gi (counting init container load)"
    )
    assert nearest(spec(nodeSelector={"pool": "gpu"})).startswith(
        "gpu nearest: taint gpu=yes:NoSchedule is not tolerated (KubeadmConfigTemplate/gpu) "
        'fix: add {key: gpu, value: "yes", effect: NoSchedule} to the pod\'s tolerations'
    )
    assert nearest(spec(nodeSelector={"pool": "full"})).startswith("full nearest: it is at its max of 1 fix: raise")


def test_many_groups_make_few_lines():
    groups = fleet(**{f"g{number:02}": {"annotations": sized(cpu=str(1 + number // 3))} for number in range(60)})

    stuck, fine = why([*groups, pod("p", spec({"cpu": "64"}))]), why([*groups, pod("p")])

    assert len(stuck.out.splitlines()) == 11
    assert "g57 nearest: needs 64 of cpu, and 20 is left" in stuck.words
    assert "likewise g58 and g59" in stuck.words
    assert "and 48 more groups" in stuck.words
    assert fine.out == "shop/p: would wake g00, g01 or 58 more\n"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (spec({"memory": "1GB"}), "'1GB' is not a quantity"),
        (spec({"cpu": -1}), "'-1' is not a quantity"),
        (spec(nodeSelector={"spot": True}), "unquoted boolean"),
        (spec(nodeSelector={"pool": "${POOL}"}), "${POOL}"),
        (spec(tolerations=[{"operator": "exists"}]), "tolerations[0].operator"),
        ({"containers": "main"}, "spec.template.spec.containers"),
        ({"nodeSelector": {}}, "no containers"),
    ],
)
def test_a_bad_workload_fails_alone(fields, cause):
    manifests = [*fleet(), workload("Deployment", "bad", fields), pod("good")]
    result, found = why(manifests), judged(manifests)

    assert result.status == 1
    assert result.words.startswith("shop/bad: cannot be judged Deployment bad:")
    assert cause in result.words
    assert [(each["workers"]["fits"], codes(each["workers"])) for each in found.values()] == [
        (True, []),
        (False, ["bad-pod"]),
    ]


def test_a_bad_daemon_set_leaves_every_fit_uncertain():
    result = why([*fleet(), workload("DaemonSet", "agent", spec({"cpu": "lots"})), pod("p")])

    assert (result.status, result.out.splitlines()[0]) == (0, "shop/p: may wake workers")
    assert "'lots' is not a quantity" in result.words


def test_with_no_group_it_says_so():
    result = why([*fleet(fixed={"min_size": None, "max_size": None}), pod("p")])

    assert result.status == 1
    assert "no group would wake there is no node group" in result.words
    assert "not judged as node groups: fixed" in result.words


def test_with_no_pod_it_says_so():
    result = why(fleet(), "-o", "json")

    assert (result.status, result.json) == (0, [])
    assert "No pod or workload is in the files" in result.err


def test_users_text_stays_text():
    manifests = [*fleet(), pod("p\x1b[2J", spec(volumes=mounts("v\x9b\n  forged")))]

    text, rows = why(manifests), why(manifests, "-o", "json")

    assert rows.json[0]["pod"] == "shop/p\x1b[2J"
    assert all(line.isprintable() for line in (text.out + rows.out).split("\n"))
    assert not [line for line in text.out.splitlines() if line.lstrip().startswith("forged")]
