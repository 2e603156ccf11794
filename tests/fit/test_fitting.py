"""Each rule of the scheduler. tests/e2e/test_why_parity.py holds them against the real autoscaler."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provider.fit.specs import PodSpec
from provider.model.quantity import MEMORY, parse_amount
from provider.model.words import rounded
from tests.support import random_pods
from tests.support.builders import manifest
from tests.support.pods import (
    ZONE,
    affinity,
    container,
    expression,
    pod,
    pod_affinity,
    sized,
    spec,
    spread,
    terms,
    workload,
)
from tests.support.verdicts import BUILD, codes, fitting, fleet, judged, said, why


def cpu(amount, **fields):
    return container({"cpu": amount}, **fields)


def sidecar(amount):
    return cpu(amount, restartPolicy="Always")


@pytest.mark.parametrize(
    ("fields", "millicores"),
    [
        ({"containers": [cpu("100m"), cpu(0.25), cpu(1)]}, 1350),
        (spec(limits={"cpu": "2"}), 2000),
        (spec({"cpu": "0"}, {"cpu": "2"}), 0),
        (spec({"cpu": "1"}, initContainers=[cpu("3"), cpu("2")]), 3000),
        (spec({"cpu": "1"}, initContainers=[sidecar("1"), cpu("3")]), 4000),
        (spec({"cpu": "1"}, initContainers=[cpu("3"), sidecar("1")]), 3000),
        (spec({"cpu": "3"}, initContainers=[sidecar("1"), sidecar("1")]), 5000),
        (spec({"cpu": "1"}, overhead={"cpu": "250m"}, resources={"requests": {"cpu": "2"}}), 2250),
        (spec(resources={"limits": {"cpu": "2"}}), 2000),
        (spec({"cpu": "1"}, resources={"limits": {"cpu": "2"}}), 1000),
        (spec({"cpu": "0"}, resources={"limits": {"cpu": "2"}}), 0),
        (spec({"cpu": "1"}, resources={"requests": {"memory": "1Gi"}}), 1000),
    ],
)
def test_effective_requests(fields, millicores):
    assert msgspec.convert(fields, PodSpec).requests()["cpu"] == millicores


@given(st.integers(0, 2**42), st.integers(1, 2**20))
def test_a_miss_never_reads_as_a_tie(left, short):
    needed, has = rounded(MEMORY, left + short, up=True), rounded(MEMORY, left)

    assert parse_amount(MEMORY, needed) >= left + short > left >= parse_amount(MEMORY, has)


def test_daemon_sets_take_their_share_by_name_where_they_would_run():
    groups = fleet(plain={}, tainted={"annotations": sized(taints="a:NoSchedule", labels="x=y", maxPods="2")})
    anywhere = {"tolerations": [{"operator": "Exists"}]}
    found = judged(
        [
            *groups,
            workload("DaemonSet", "cni", spec({"memory": "1Gi"}, **anywhere)),
            workload("DaemonSet", "logs", spec({"memory": "512Mi"})),
            workload("DaemonSet", "driver", spec({"cpu": "1"}, nodeSelector={"x": "y"}, **anywhere)),
            pod("exact", spec({"memory": "14.5Gi", "cpu": "4"}, **anywhere)),
            pod("over", spec({"memory": str(int(14.5 * 2**30) + 1)}, **anywhere)),
            pod("gpu", spec(limits={"nvidia.com/gpu": 1})),
        ]
    )

    assert found["exact"]["plain"]["reasons"] == []
    assert said(found["over"]["plain"]) == (
        "needs 14.6Gi of memory, and 14.5Gi is left: 16Gi allocatable, less 1.5Gi for DaemonSets cni and logs"
    )
    assert said(found["exact"]["tainted"]) == (
        "needs 4 of cpu, and 3 is left: 4 allocatable, less 1 for DaemonSet driver | "
        "needs a pod slot, and 0 is left: 2 pods allowed, less 2 for DaemonSets cni and driver"
    )
    assert said(found["gpu"]["plain"]) == "needs 1 of nvidia.com/gpu, and this group's node has none"


def test_host_ports_and_what_the_autoscaler_overlooks_of_a_daemon_set():
    def listening(*ports, **fields):
        return {"containers": [container(ports=[{"containerPort": 9100} | port for port in ports])], **fields}

    found = judged(
        [
            *fleet(),
            workload("DaemonSet", "dns", listening({"hostPort": 53, "hostIP": "10.0.0.1"})),
            workload("DaemonSet", "exporter", listening({}, hostNetwork=True)),
            workload("DaemonSet", "agent", spec(limits={"memory": "2Gi"})),
            pod("same", listening({"hostPort": 53})),
            pod("implied", listening({"containerPort": 53}, hostNetwork=True)),
            pod("others", listening({"hostPort": 53, "protocol": "UDP"}, {"hostPort": 53, "hostIP": "10.0.0.2"}, {})),
            pod("init", spec(initContainers=listening({"hostPort": 53})["containers"])),
            pod("overlooked-port", listening({"hostPort": 9100})),
            pod("overlooked-limit", spec({"memory": "15Gi"})),
        ]
    )

    assert {name: codes(groups["workers"]) for name, groups in found.items()} == {
        "same": ["host-port"],
        "implied": ["host-port"],
        "others": [],
        "init": [],
        "overlooked-port": ["not-judged"],
        "overlooked-limit": ["not-judged"],
    }
    assert said(found["same"]["workers"]) == "host port 53/TCP is taken by DaemonSet dns"
    assert "14Gi left (16Gi allocatable, less 2Gi for DaemonSet agent)" in said(found["overlooked-limit"]["workers"])


def test_selectors_affinity_and_spread():
    def needs(*expression_lists):
        return {"affinity": affinity(terms(*expression_lists))}

    def by_name(operator):
        term = {"matchFields": [expression("metadata.name", operator, "n")]}
        return {"affinity": affinity({"nodeSelectorTerms": [term]})}

    everywhere = ["two", "ten", "text", "zoneless"]
    cases = [
        ({"nodeSelector": {"n": "2", "failure-domain.beta.kubernetes.io/zone": "us-east-1a"}}, ["two"]),
        ({"nodeSelector": {"n": ""}}, []),
        ({"nodeSelector": {"n": "2"}} | needs([expression("n", "In", "10")]), []),
        (needs([expression("n", "In", "2", "x")]), ["two", "text"]),
        (needs([expression("n", "NotIn", "2", "x")]), ["ten", "zoneless"]),
        (needs([expression("n", "Exists")]), ["two", "ten", "text"]),
        (needs([expression("n", "DoesNotExist")]), ["zoneless"]),
        (needs([expression("n", "Gt", "2")]), ["ten"]),
        (needs([expression("n", "Lt", "10")]), ["two"]),
        (
            needs([expression("n", "Gt", "1"), expression("n", "Lt", "3")], [expression("n", "In", "x")]),
            ["two", "text"],
        ),
        (needs([expression("n", "Gt", "x")], [expression("n", "NotIn")], []), []),
        (needs([expression("n", "Gt", "x")], [expression("n", "In", "2")]), ["two"]),
        (by_name("In"), []),
        (by_name("NotIn"), everywhere),
        ({"nodeName": "n"}, []),
        ({"topologySpreadConstraints": [spread(ZONE)]}, ["two", "ten", "text"]),
        ({"topologySpreadConstraints": [spread("kubernetes.io/hostname"), spread("z", "ScheduleAnyway")]}, everywhere),
    ]
    labelled = {name: {"annotations": sized(labels=f"n={n}")} for name, n in (("two", 2), ("ten", 10), ("text", "x"))}
    groups = [*fleet(**labelled), *random_pods.cluster(BUILD, ["zoneless"])]

    found = judged([*groups, *(pod(f"p{at}", spec(**fields)) for at, (fields, _) in enumerate(cases))])

    assert [set(fitting(each)) for each in found.values()] == [set(expected) for _, expected in cases]


def test_taints():
    taints = {
        "hard": "gpu=yes:NoSchedule",
        "evicting": "gpu=yes:NoExecute",
        "harmless": "a:PreferNoSchedule,node.kubernetes.io/unschedulable:NoSchedule,"
        "status-taint.cluster-autoscaler.kubernetes.io/b:NoSchedule",
    }
    cases = [
        ({"key": "gpu", "value": "no"}, []),
        ({"key": "gpu"}, []),
        ({"key": "other", "operator": "Exists"}, []),
        ({"key": "gpu", "value": "yes"}, ["evicting", "hard"]),
        ({"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}, ["hard"]),
        ({"operator": "Exists", "effect": "NoExecute"}, ["evicting"]),
    ]
    groups = fleet(**{name: {"annotations": sized(taints=text)} for name, text in taints.items()})

    found = judged([*groups, *(pod(f"p{at}", spec(tolerations=[each])) for at, (each, _) in enumerate(cases))])

    assert [fitting(each) for each in found.values()] == [[*expected, "harmless"] for _, expected in cases]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"affinity": pod_affinity("podAffinity")}, "pod affinity"),
        ({"affinity": pod_affinity("podAntiAffinity")}, "pod anti-affinity"),
        ({"topologySpreadConstraints": [spread(ZONE)]}, "skew"),
        ({"resourceClaims": [{"name": "gpu"}]}, "DRA"),
        ({"volumes": [{"name": "v", "awsElasticBlockStore": {"volumeID": "v"}}]}, "attach"),
        ({"runtimeClassName": "kata"}, "RuntimeClass kata is not among the files"),
        ({"schedulingGates": [{"name": "quota"}]}, "gates"),
    ],
)
def test_what_is_not_judged_is_named_and_leaves_the_fit_uncertain(fields, named):
    manifests = [*fleet(), pod("p", spec(**fields))]
    group, text = judged(manifests)["p"]["workers"], why(manifests)

    assert (group["fits"], group["canGrow"], codes(group)) == (True, True, ["not-judged"])
    assert (text.status, text.out.splitlines()[0]) == (0, "shop/p: may wake workers")
    assert named in text.words


def test_a_pod_in_a_file_gets_what_admission_would_add():
    limits = {"limits": [{"type": "Container", "default": {"cpu": "5"}}]}
    runtime = {"overhead": {"podFixed": {"cpu": "1"}}, "scheduling": {"nodeSelector": {"kata": "yes"}}}
    found = judged(
        [
            *fleet(),
            manifest("v1", "LimitRange", "defaults", "limited", {"spec": limits}),
            manifest("node.k8s.io/v1", "RuntimeClass", "kata", None, runtime),
            manifest("scheduling.k8s.io/v1", "PriorityClass", "spare", None, {"value": -11}),
            pod("defaulted", namespace="limited"),
            pod("own-limit", spec(limits={"cpu": "1"}), "limited"),
            pod("stored", namespace="limited", status={"phase": "Pending"}),
            pod("kata", spec({"cpu": "3.5"}, runtimeClassName="kata")),
            pod("spare", spec(priorityClassName="spare")),
        ]
    )

    assert {name: codes(groups["workers"]) for name, groups in found.items()} == {
        "defaulted": ["resources"],
        "own-limit": [],
        "stored": [],
        "kata": ["resources", "node-selector"],
        "spare": ["pod-ignored"],
    }


def test_only_a_priority_below_the_cutoff_is_expendable():
    found = judged([*fleet(), pod("at", spec(priority=-10)), pod("below", spec(priority=-11))])

    assert (codes(found["at"]["workers"]), codes(found["below"]["workers"])) == ([], ["pod-ignored"])


@settings(max_examples=4)
@given(st.integers(0, 10**6), st.sampled_from(sorted(random_pods.GROUPS)))
def test_a_group_s_answer_does_not_depend_on_the_others(seed, name):
    """Work is shared between groups that look alike to a rule, and between pods."""
    objects = random_pods.objects("shop")
    pods = [pod(f"p{number}", random_pods.random_spec(seed + number)) for number in range(60)]

    together = judged([*random_pods.cluster(BUILD), *objects, *pods])
    alone = judged([*random_pods.cluster(BUILD, [name]), *objects, *pods[::-1]])

    assert {key: groups[name] for key, groups in together.items()} == {key: each[name] for key, each in alone.items()}
