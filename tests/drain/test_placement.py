"""Whether the pods of a Node fit elsewhere."""

import time

import pytest

from provider.capi.autoscaler_flags import DEFAULT_FLAGS
from provider.drain.simulation import Simulation
from provider.drain.verdicts import judge_nodes
from provider.model.labels import CANDIDATE_TAINT
from tests.drain.random_nodes import populate
from tests.drain.scene import SAFE, Scene, avoiding, beside, spreading
from tests.support.builders import manifest
from tests.support.pods import ZONE, bound, expression, mounts, sized, terms

PORT = [{"containerPort": 80, "hostPort": 80}]
TAINT = {"spec": {"taints": [{"key": "team", "effect": "NoSchedule"}]}}
TEAM = {"matchLabels": {"team": "a"}}


def simulate(scene):
    workloads, fleet = scene.read()
    return Simulation(workloads, DEFAULT_FLAGS, time.time(), fleet)


def said(obstacles):
    return "; ".join(each.message for each in obstacles)


# The moving pod, which is of the app "web" in zone a; the other Node, in zone b; a pod on that Node; and the cause.
CASES = [
    ({"cpu": "1"}, {}, {"cpu": "3"}, ""),
    ({"cpu": "1001m"}, {}, {"cpu": "3"}, "too little free cpu"),
    ({"cpu": "2"}, {}, {"cpu": "3", "priority": -11}, ""),
    ({}, {"size": {"pods": "1"}}, {}, "too little free pods"),
    ({}, {"spec": {"unschedulable": True}}, {}, "there is none that takes pods"),
    ({}, TAINT, {}, "a taint"),
    ({"tolerations": [{"operator": "Exists"}]}, TAINT, {}, ""),
    ({"nodeSelector": {ZONE: "a"}}, {}, {}, "its nodeSelector"),
    ({"ports": PORT}, {}, {"ports": PORT}, "host port 80/TCP"),
    ({"volumes": mounts("in-a")}, {}, {}, "the location of volume in-a"),
    ({"volumes": mounts("free")}, {}, {}, ""),
    ({"volumes": mounts("free")}, {}, {"volumes": mounts("in-a")}, "the limit on attached volumes"),
    ({"affinity": avoiding("db")}, {}, {"app": "db"}, "its pod anti-affinity"),
    ({"affinity": avoiding("db")}, {}, {"app": "db", "namespace": "other"}, ""),
    ({"affinity": avoiding("db", namespaceSelector={})}, {}, {"app": "db", "namespace": "other"}, "its pod anti"),
    ({"affinity": avoiding("db", namespaceSelector=TEAM)}, {}, {"app": "db", "namespace": "other"}, "its pod anti"),
    ({"affinity": avoiding("db", namespaceSelector=TEAM)}, {}, {"app": "db"}, ""),
    ({}, {}, {"affinity": avoiding("web", ZONE)}, "another pod's anti-affinity"),
    ({"affinity": beside("db")}, {}, {"app": "db"}, ""),
    ({"affinity": beside("db")}, {}, {}, "its pod affinity"),
    ({"affinity": beside("web")}, {}, {}, ""),
    ({"topologySpreadConstraints": spreading("web", ZONE)}, {}, {}, ""),
    ({"topologySpreadConstraints": spreading("web", ZONE)}, {}, {"app": "web"}, "its topology spread"),
    ({"topologySpreadConstraints": spreading("web", ZONE, maxSkew=2)}, {}, {"app": "web"}, ""),
    ({"topologySpreadConstraints": spreading("web", nodeTaintsPolicy="Honor")}, {}, {"app": "web"}, ""),
    (
        {"topologySpreadConstraints": spreading("web", nodeTaintsPolicy="Honor", minDomains=2)},
        {},
        {"app": "web"},
        "its",
    ),
    ({"topologySpreadConstraints": spreading("web", "rack")}, {}, {}, "its topology spread over rack"),
]


@pytest.mark.parametrize(("moving", "node", "resident", "cause"), CASES)
def test_each_filter(moving, node, resident, cause):
    scene = Scene()
    scene.node("old", labels={ZONE: "a"})
    scene.node("other", None, labels={ZONE: "b"}, **node)
    scene.attach_limit("other", 1)
    scene.add(*bound("in-a", terms([expression(ZONE, "In", "a")])), *bound("free"))
    scene.add(manifest("v1", "Namespace", "other", None, labels={"team": "a"}))
    scene.pod("web", "old", **moving)
    scene.pod("resident", "other", **resident)

    found = said(simulate(scene).misfits("old"))

    assert found.startswith(f"pod shop/web fits on no other Node: {cause}") if cause else not found


def test_nodes_are_removed_in_turn_and_a_marked_one_comes_first():
    scene = Scene()
    scene.node("empty")
    for name in ("a", "b"):
        scene.node(name)
        scene.pod(name, name, "2")
    assert scene.codes() == {"empty": [], "a": [], "b": ["others-first"]}

    scene.node("b", None, spec={"taints": [{"key": CANDIDATE_TAINT, "effect": "PreferNoSchedule"}]})
    assert scene.codes() == {"empty": [], "a": ["others-first"], "b": []}


def test_a_new_node_must_hold_all_the_pods_beside_its_daemon_sets():
    scene = Scene()
    scene.groups = {"three": {"annotations": sized("3")}, "two": {"annotations": sized("2")}}
    scene.node("old")
    scene.node("other", None, size={"cpu": "1"})
    scene.pod("agent", "old", kind="DaemonSet")
    template = scene.objects["DaemonSet", "shop", "agent"]["spec"]["template"]
    template["spec"]["containers"][0]["resources"]["requests"] = {"cpu": "500m"}
    scene.pod("first", "old", "1")
    scene.pod("second", "old", "1", annotations={SAFE: "false"})
    simulation = simulate(scene)
    three, two = (scene.build.id(name, "MachineSet") for name in scene.groups)

    assert not simulation.misfits_on_new("old", three)
    assert "pod shop/second does not fit: too little free cpu" in said(simulation.misfits_on_new("old", two))
    assert not simulation.misfits_on_new("old", two, others=True)
    assert simulation.misfits_on_new("old", two, others=True, without=["other"])
    assert [each.code for each in simulation.blockers("old")] == ["not-safe-to-evict"]
    assert [pod.metadata.name for pod in simulation.pods_to_move("old")] == ["first", "second"]


@pytest.mark.parametrize("seed", range(2))
def test_a_question_leaves_no_trace_in_later_answers(seed):
    scene = Scene()
    populate(scene, seed, 40)
    workloads, fleet = scene.read()
    names, now = sorted(workloads.nodes), time.time()
    used = Simulation(workloads, DEFAULT_FLAGS, now)
    forwards = {name: used.misfits(name) for name in names}
    together = {each.node.name: each.obstacles for each in judge_nodes(workloads, fleet, DEFAULT_FLAGS, now)}

    assert {name: used.misfits(name) for name in reversed(names)} == forwards
    assert any(forwards.values())
    for name in names[::6]:
        assert judge_nodes(workloads, fleet, DEFAULT_FLAGS, now, [name])[0].obstacles == together[name]
