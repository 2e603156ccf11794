"""`why --node`, `why --nodes`, the autoscaler's flags, and what `why` and `check` tell of scale-down on files."""

import time

import pytest

from provider.sandbox.control_plane import PROVIDER
from tests.drain.scene import PREFIX, SAFE, SCRATCH, Scene, ago, owner
from tests.support.builders import Builder, manifest, merged, node
from tests.support.commands import run, run_on
from tests.support.pods import UNSCHEDULABLE, create_for_now, pod, sized, spec, workload
from tests.support.world import World

OURS = "capi-provider.cluster.x-k8s.io/"
PRICE = f"{OURS}hourly-price"
BUILD = Builder()


def autoscaler(*arguments, image="registry.example.com/cluster-autoscaler:v1.36.0", **fields):
    command = ["./cluster-autoscaler", "--cloud-provider=externalgrpc"]
    return {"containers": [{"name": "main", "image": image, "command": command, "args": list(arguments)}], **fields}


def annotated(name, annotations, pod_spec=None):
    template = {"spec": {"template": {"metadata": {"annotations": annotations}}}}
    return merged(workload("Deployment", name, pod_spec), template)


@pytest.fixture(scope="module")
def cluster():
    scene = Scene()
    scene.groups = {"small": {"annotations": {PRICE: "0.1"}}, "large": {"annotations": {PRICE: "2"}}}
    scene.groups["unpriced"] = {"instance_type": "unknown.large"}
    scene.node("spare", None, size={"cpu": "100"})
    scene.controller("ReplicaSet", "proxy-7d9f", metadata={"ownerReferences": [owner("Deployment", "proxy")]})
    for name, group in (("a", "small"), ("b", "small"), ("c", "unpriced")):
        scene.node(name, group)
        scene.pod(f"proxy-{name}", name, "880m", app="proxy-7d9f", volumes=[SCRATCH])
    for name in ("d", "full", "idle"):
        scene.node(name, "large")
    scene.pod("api-0", "a", "1m", app="api")
    scene.pod("api-1", "d", app="api")
    scene.budget("api", 0)
    scene.pod("big", "full", "3", volumes=[SCRATCH])
    return scene.manifests()


def test_one_node_gets_every_reason_with_its_fix(cluster):
    stays = run_on(cluster, "why", "--node", "a", "idle", COLUMNS="100")

    assert stays.status == 1
    assert stays.out.splitlines()[:10] == [
        "a (small, 73.00 a month): stays",
        '  pod shop/proxy-a has the emptyDir "scratch"',
        "    fix: if that data may be lost, annotate it with",
        f"      {SAFE}-local-volumes: scratch",
        "  budget shop/api allows no disruption",
        "    fix: if one pod fewer may run, lower its minAvailable or raise its maxUnavailable; or else add a",
        "      replica",
        "  otherwise it could go: it is 22% full, and its 2 pods fit on other nodes",
        "",
        "idle (large, 1,460.00 a month): can go",
    ]
    assert "autoscaler flags: the defaults" in stays.err


def test_all_nodes_are_grouped_by_cause_and_ranked_by_money(cluster):
    summary, rows = run_on(cluster, "why", "--nodes", COLUMNS="100"), run_on(cluster, "why", "--nodes", "-o", "json")

    assert summary.status == 0
    assert [line for line in summary.out.splitlines() if line[:1].isdigit()] == [
        "2 nodes, 1,533 a month, kept by budget shop/api",
        "3 nodes, 146 a month plus 1 of unknown price, kept by the emptyDir of Deployment shop/proxy",
        "1 node, 1,460 a month, free to go: idle",
        "1 node, 1,460 a month, too full to be considered",
        "1 node in no node group",
    ]
    by_name = {row["node"]: row for row in rows.json}
    assert by_name["idle"] == {"node": "idle", "group": "MachineSet/shop/large", "removable": True, "reasons": []}
    assert [each["code"] for each in by_name["full"]["reasons"]] == ["utilization", "local-storage"]
    assert (by_name["spare"]["group"], by_name["spare"]["removable"]) == (None, False)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["idle"], "idle is a Node, not a pod; run `capi-provider why --node idle`"),
        (["--node", "idel"], "there is no Node 'idel' among the files; is it idle?"),
        (["--nodes", "idle"], "it takes no name"),
        (["--nodes", "--autoscaler-arg=--min-replica-count=x"], "--min-replica-count: 'x' is not a whole number"),
    ],
)
def test_a_mistake_in_the_call_is_explained(cluster, arguments, words):
    result = run_on(cluster, "why", *arguments)

    assert (result.status, result.out) == (2, "")
    assert words in result.words


def test_the_flags_decide_for_pending_pods_too():
    files = [
        *BUILD.aws(annotations=sized(taints="cni/booting=yes:NoSchedule"), replicas=1),
        node("control-plane"),
        workload("Deployment", "web"),
    ]
    deployed = workload("Deployment", "autoscaler", autoscaler("--startup-taint", "cni/booting"))

    def codes(*flags):
        arguments = (f"--autoscaler-arg={flag}" for flag in flags)
        (row,) = run_on([*files, deployed], "why", "web", "-o", "json", *arguments).json
        return [reason["code"] for reason in row["groups"][0]["reasons"]]

    assert "cni/booting=yes:NoSchedule is not tolerated" in run_on(files, "why").words
    assert codes("--max-nodes-total=3", "--cores-total=0:12") == []
    assert codes("--max-nodes-total=2", "--cores-total=0:11") == ["cluster-limit"] * 2


def test_a_scale_up_delay_is_named_and_holds_back_only_a_pod_that_is_still_young():
    delay = {f"{PREFIX}pod-scale-up-delay": "2h"}
    pending = {"annotations": delay, "status": UNSCHEDULABLE | {"phase": "Pending"}}
    files = [
        *BUILD.aws(),
        annotated("later", delay),
        annotated("misspelt", dict.fromkeys(delay, "2 hours")),
        pod("young", metadata={"creationTimestamp": ago(7000)}, **pending),
        pod("old", metadata={"creationTimestamp": ago(7300)}, **pending),
    ]

    groups = {row["pod"]: row["groups"][0] for row in run_on(files, "why", "-o", "json").json}
    later = run_on(files, "why", "later")

    assert {name: (each["canGrow"], [r["code"] for r in each["reasons"]]) for name, each in groups.items()} == {
        "shop/later": (True, ["delayed"]),
        "shop/misspelt": (True, []),
        "shop/young": (False, ["pod-ignored"]),
        "shop/old": (True, []),
    }
    assert later.status == 0
    assert "would wake workers the autoscaler ignores the pod for its first 2h" in later.words


def test_why_names_the_workloads_that_will_keep_their_node():
    files = [
        *BUILD.aws(),
        workload("CronJob", "report", spec(volumes=[SCRATCH])),
        annotated("pinned", {SAFE: "false"}),
        annotated("allowed", {f"{SAFE}-local-volumes": "scratch"}, spec(volumes=[SCRATCH])),
    ]

    result = run_on(files, "why")
    relaxed = run_on(files, "why", "--autoscaler-arg=--skip-nodes-with-local-storage=false")

    assert (result.status, result.words.count("never be removed"), relaxed.words.count("never be removed")) == (0, 2, 1)
    assert 'CronJob shop/report has the emptyDir "scratch"' in result.words
    assert f"annotate its pod template with {SAFE}-local-volumes: scratch" in result.words
    assert f'Deployment shop/pinned has the annotation {SAFE}: "false"' in result.words


@pytest.mark.parametrize(
    ("limit", "replicas", "pins"),
    [
        ({"maxUnavailable": 0}, None, True),
        ({"minAvailable": "100%"}, None, True),
        ({"minAvailable": 2}, 2, True),
        ({"minAvailable": "51%"}, 2, True),
        ({"minAvailable": "50%"}, 2, False),
        ({"minAvailable": 1}, None, False),
        ({"maxUnavailable": "1%"}, 1, False),
        ({"maxUnavailable": 0, "selector": {"matchLabels": {"app": "other"}}}, 1, False),
    ],
)
def test_why_names_a_budget_that_never_allows_an_eviction(limit, replicas, pins):
    labelled = {"spec": {"replicas": replicas, "template": {"metadata": {"labels": {"app": "web"}}}}}
    body = {"spec": {"selector": {"matchLabels": {"app": "web"}}} | limit}
    budget = manifest("policy/v1", "PodDisruptionBudget", "web", "shop", body)

    result = run_on([*BUILD.aws(), merged(workload("Deployment", "web"), labelled), budget], "why")

    assert result.status == 0
    assert ("budget shop/web never allows the eviction of a pod of Deployment shop/web" in result.words) == pins


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"executor": {"cores": 4, "memory": "9g"}}, "cores=4,memory=9g at spec.executor"),
        ({"worker": {"resource": {"cpu": 2, "memory": "4g"}}}, "cpu=2,memory=4g at spec.worker.resource"),
        ({"nodes": {"requests": {"memory": "9Gi"}}}, "memory=9Gi at spec.nodes"),
    ],
)
def test_why_fails_if_it_could_judge_none_of_the_workloads(fields, words):
    files = [*BUILD.aws(), manifest("example.com/v1", "Engine", "etl", "shop", {"spec": fields})]

    alone, beside = run_on(files, "why"), run_on([*files, workload("Deployment", "web")], "why")

    assert (alone.status, beside.status) == (1, 0)
    assert words in alone.words
    assert words in beside.words


def test_an_incomplete_dump_gives_no_false_certainty():
    def answer(change=lambda scene: None, without=""):
        scene = Scene()
        scene.node("old")
        scene.node("other")
        scene.pod("web", "old")
        scene.pod("big", "other", "3")
        scene.budget("web", 1)
        change(scene.objects)
        result = run_on([each for each in scene.manifests() if each["kind"] != without], "why", "--node", "old")
        return result.status, result.words

    def requesting(name, cpu):
        container = {"name": "main", "resources": {"requests": {"cpu": cpu}}}
        return lambda objects: objects["Pod", "shop", name]["spec"].update(containers=[container])

    doubts = {
        "its group, since no Machine is among the files it is 2% full, and its pod fits": answer(without="Machine"),
        "what budget shop/web allows": answer(lambda o: o["PodDisruptionBudget", "shop", "web"].pop("status")),
        "the room on other, which cannot be read": answer(requesting("big", "lots")),
        "the room on other": answer(lambda o: o["Node", None, "other"]["status"].update(capacity={"cpu": "x"})),
        "its utilization and its pods": answer(lambda o: o["Pod", "shop", "web"]["spec"].update(nodeName=7)),
        "pod shop/web cannot be read": answer(requesting("web", "lots")),
    }

    for doubt, (status, words) in doubts.items():
        assert status == 0
        assert f"may go not judged: {doubt}" in words
        assert "no pod to move" not in words
    assert answer(requesting("web", "3"), without="Machine")[0] == 1


def test_a_deletion_taint_that_was_left_behind_is_not_taken_for_a_drain():
    scene = Scene()
    for name, age in (("draining", 60), ("forgotten", 7200)):
        taint = {"key": "ToBeDeletedByClusterAutoscaler", "value": str(int(time.time()) - age), "effect": "NoSchedule"}
        scene.node(name, spec={"taints": [taint]})
        scene.pod(name, name, kind=None)

    verdicts = scene.verdicts()

    assert (verdicts["draining"].is_leaving, verdicts["forgotten"].stays) == (True, True)
    assert "began to drain it 2h" in verdicts["forgotten"].remarks[0]


def test_check_warns_if_daemon_sets_alone_keep_a_group_s_nodes():
    groups = {
        "small": {"annotations": sized(memory="4Gi")},
        "large": {"annotations": sized()},
        "tainted": {"annotations": sized(memory="4Gi", taints="team=a:NoSchedule")},
        "fixed": {"annotations": sized(memory="4Gi"), "min_size": 10, "replicas": 10},
        "accepted": {"annotations": sized(memory="4Gi") | {f"{OURS}accept": "daemonsets-pin-node"}},
    }
    daemons = [
        workload("DaemonSet", "logs", spec({"memory": "2Gi"})),
        workload("DaemonSet", "scanner", spec(limits={"memory": "1Gi"})),
    ]

    def found(*more):
        rows = run_on([*BUILD.aws(groups), *daemons, *more], "check", "-o", "json").json
        return {(row["group"].rpartition("/")[2], row["severity"]): row for row in rows if "daemonsets" in row["code"]}

    warned = found()

    assert warned.keys() == {("small", "warning"), ("accepted", "info")}
    assert "75% of a node's memory is requested by DaemonSets logs and scanner" in warned["small", "warning"]["message"]
    assert not found(workload("Deployment", "autoscaler", autoscaler("--ignore-daemonsets-utilization")))
    assert found(workload("DaemonSet", "logs")).keys() == {("", "info")}


def test_it_finds_its_autoscaler_and_answers_the_rest_without_a_permission(world, planes):
    with World(planes("v1beta1")) as workload_cluster:
        scene = Scene(world.build)
        scene.namespace = namespace = workload_cluster.namespace
        scene.groups["floor"] = {"min_size": 1}
        scene.node("floor", "floor")
        for name, fields in {"scratch": {"volumes": [SCRATCH]}, "bare": {"kind": None}}.items():
            scene.node(name)
            scene.pod(name, name, **fields)
        world.create(scene.machines(world.create(scene.group_manifests())))
        for cluster, flag in (("test", "--skip-nodes-with-local-storage=$(SKIP)"), ("other", "--min-replica-count=9")):
            secret = [{"name": "workload", "secret": {"secretName": f"{cluster}-kubeconfig"}}]
            running = autoscaler("--kubeconfig=/workload/value", flag, volumes=secret)
            running["containers"][0]["env"] = [{"name": "SKIP", "value": "false"}]
            world.create(pod(f"for-{cluster}", running, world.namespace))
        rbac = "rbac.authorization.k8s.io"
        rules = [{"apiGroups": ["", "apps"], "resources": ["*"], "verbs": ["list"]}]
        binding = {
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": namespace},
            "subjects": [{"kind": "ServiceAccount", "name": "reader", "namespace": namespace}],
        }
        reader = [
            manifest("v1", "ServiceAccount", "reader", namespace),
            manifest(f"{rbac}/v1", "ClusterRole", namespace, None, {"rules": rules}),
            manifest(f"{rbac}/v1", "ClusterRoleBinding", namespace, None, binding),
        ]
        create_for_now(workload_cluster, [*scene.objects.values(), *reader])
        plane = workload_cluster.plane
        source = ("-n", world.namespace, "--kubeconfig", world.plane.kubeconfig(PROVIDER), "--workload-kubeconfig")
        limited = plane.kubeconfig(token=plane.api.token("reader", namespace))

        found = run("why", "--node", "scratch", *source, plane.kubeconfig())
        typed = ("--autoscaler-arg=--skip-nodes-with-local-storage", "--autoscaler-arg=--max-node-total=1")
        overridden = run("why", "--node", "scratch", *typed, *source, plane.kubeconfig())
        partial = run("why", "--nodes", "-o", "json", *source, limited)

    assert (found.status, overridden.status) == (0, 1)
    assert f"--skip-nodes-with-local-storage=false from pod {world.namespace}/for-test (1.36)" in found.words
    assert "then --skip-nodes-with-local-storage=true from --autoscaler-arg" in overridden.words
    assert "is it --max-nodes-total?" in overridden.words
    assert 'cannot list resource "poddisruptionbudgets"' in partial.words
    assert {row["node"]: (row["removable"], [r["code"] for r in row["reasons"]]) for row in partial.json} == {
        "bare": (False, ["no-controller", "not-judged"]),
        "floor": (False, ["at-min"]),
        "scratch": (False, ["not-judged"]),
    }


@pytest.mark.parametrize("values", [[], ["many"]])
def test_a_selector_that_compares_with_no_number_selects_no_pod(values):
    scene = Scene()
    scene.node("a")
    scene.node("spare", None)
    scene.pod("api", "a", metadata={"labels": {"shard": "3"}})
    scene.budget("api", 0, {"matchExpressions": [{"key": "shard", "operator": "Gt", "values": values}]})

    result = run_on(scene.manifests(), "why", "--node", "a")

    assert result.status == 0
    assert "can go" in result.out


@pytest.mark.parametrize("labels", [{}, {"unquoted": 3}])
def test_a_resource_slice_counts_for_its_node_whatever_its_labels(labels):
    scene = Scene()
    scene.node("a")
    scene.node("spare", None)
    header = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice"}
    devices = header | {"metadata": {"name": "gpus", "labels": labels}, "spec": {"nodeName": "a"}}

    result = run_on([*scene.manifests(), devices], "why", "--node", "a")

    assert "may go not judged: its utilization, which the autoscaler takes from its DRA devices" in result.words
