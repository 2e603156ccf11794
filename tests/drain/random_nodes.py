"""Seeded random Nodes, across all the rules of scale-down.

The autoscaler tries Nodes in an arbitrary order, so no verdict here may depend on that order. Ordinary pods always have
room on the large spare Nodes. A pod that is hard to place may only go to spare Nodes that are private to its own Node.
"""

import random

from tests.drain.scene import HOSTNAME, PREFIX, SAFE, SCRATCH, avoiding, beside, owner, spreading
from tests.support.pods import ZONE, bound, expression, mounts, terms

OPTION = "cluster.x-k8s.io/autoscaling-options-"
GPU = "nvidia.com/gpu"
EXPENDABLE = {"priorityClassName": "drain-low", "priority": -20}
SHARING_A_BUDGET = ("sharer-0", "sharer-1", "sharer-2", "sharer-3")
_LARGE = {"cpu": "1000", "memory": "4000Gi", "pods": "2000", GPU: "1000"}
_GROUPS = {
    "plain": {},
    "at-min": {"min_size": 1000},
    "paused": {"annotations": {"cluster.x-k8s.io/paused": ""}},
    "eager": {"annotations": {f"{OPTION}scaledownutilizationthreshold": "0.8"}},
    "gpu": {},
    "eager-gpu": {"annotations": {f"{OPTION}scaledowngpuutilizationthreshold": "0.75"}},
}


def populate(scene, seed, count):
    scene.groups |= _GROUPS
    for number in range(2):
        scene.node(f"spare-{number}", None, size=_LARGE, labels={"spare": "yes"})
    for name in SHARING_A_BUDGET:
        scene.node(name, "plain")
        scene.pod(name, name, app="sharer", nodeSelector={"spare": "yes"})
    scene.budget("sharer", 2)
    for number in range(count):
        _node(scene, f"n{number}", random.Random(f"{seed}/{number}"))


def _node(scene, name, rng):
    group = rng.choices(list(_GROUPS), [70, 3, 3, 12, 8, 4])[0]
    oddity = rng.choices(["", "disabled", "unready", "cordoned", "startup"], [88, 3, 3, 3, 3])[0]
    scene.node(
        name,
        group,
        size={GPU: "4"} if "gpu" in group else None,
        labels={"case": name, ZONE: "a"},
        annotations={f"{PREFIX}scale-down-disabled": "true" if oddity == "disabled" else "false"},
        ready=oddity != "unready",
        spec={
            "unschedulable": oddity == "cordoned",
            "taints": [{"key": "booting", "effect": "NoSchedule"}] if oddity == "startup" else [],
        },
    )
    if "gpu" in group:
        scene.pod(f"{name}-gpu", name, "3", limits={GPU: str(rng.randint(1, 4))})
    if rng.random() < 0.5:
        scene.pod(f"{name}-agent", name, rng.choice(["100m", "100m", "1", "2100m"]), kind="DaemonSet", app="agent")
    if rng.random() < 0.35:
        _hard_to_place(scene, name, rng)
        return
    for number in range(rng.choice([0, 1, 1, 2, 2])):
        _pod(scene, f"{name}-{number}", name, rng)


def _pod(scene, name, node, rng):
    def sometimes(chance):
        return rng.random() < chance

    kinds = ["ReplicaSet", "StatefulSet", "Job", "ReplicationController", "DaemonSet", "Rollout", None]
    kind = rng.choices(kinds, [50, 10, 10, 6, 6, 8, 10])[0]
    namespace = "kube-system" if sometimes(0.15) else scene.namespace
    fields = {"annotations": {}, "requests": {"memory": rng.choice(["1Gi"] * 8 + ["8Gi", "10Gi"])}}
    if sometimes(0.3):
        fields["annotations"][SAFE] = rng.choice(["true", "false", "false", "on-completion", "True"])
    if sometimes(0.25):
        in_memory = {"name": "shm", "emptyDir": {"medium": "Memory"}}
        fields["volumes"] = rng.sample([SCRATCH, in_memory, {"name": "logs", "hostPath": {"path": "/logs"}}], 2)
        if sometimes(0.5):
            fields["annotations"][f"{SAFE}-local-volumes"] = rng.choice(["scratch", "scratch,logs", "scratch, logs"])
    state = rng.choices(["", "static", "finished", "expendable", "declared", "deleted"], [70, 8, 6, 6, 4, 6])[0]
    if state == "static":
        kind, fields["annotations"]["kubernetes.io/config.mirror"] = None, "hash"
    fields |= {
        "finished": {"phase": rng.choice(["Succeeded", "Failed"])},
        "expendable": EXPENDABLE,
        "declared": {"annotations": {f"{PREFIX}daemonset-pod": "true"}},
        "deleted": {"terminationGracePeriodSeconds": 0, "metadata": {"finalizers": ["example.com/keep"]}},
    }.get(state, {})
    if kind and sometimes(0.1):
        fields["metadata"] = fields.get("metadata", {}) | {"ownerReferences": [owner(kind, "gone")]}
    elif kind in ("ReplicaSet", "ReplicationController") and sometimes(0.2):
        scene.controller(kind, name, 1, namespace)
    if sometimes(0.25):
        scene.budget(name, rng.choice([0, 1000]), namespace=namespace)
    scene.pod(name, node, rng.choice(["100m"] * 6 + ["1", "2", "2500m"]), kind=kind, namespace=namespace, **fields)


def _hard_to_place(scene, node, rng):
    """Equal pods, and two spare Nodes that each may or may not take them."""
    rule = rng.choice(["size", "taint", "port", "avoid", "avoided", "beside", "spread", "volume", "attach"])
    private = {"key": "private", "effect": "NoSchedule"}
    common = {"nodeSelector": {"case": node}, "tolerations": [{"key": "private", "operator": "Exists"}]}
    key, port, other = rng.choice([HOSTNAME, ZONE]), [{"containerPort": 80, "hostPort": 80}], f"{node}-other"
    for spare, zone in ((f"{node}-x", rng.choice("ab")), (f"{node}-y", "c")):
        hostile = rng.random() < 0.65
        taints = [private, {"key": "team", "effect": "NoExecute"}] if hostile and rule == "taint" else [private]
        scene.node(
            spare,
            None,
            size={"cpu": rng.choice(["400m", "500m", "900m"])} if hostile and rule == "size" else None,
            labels={"case": node, ZONE: zone},
            spec={"taints": taints, "unschedulable": rng.random() < 0.1},
        )
        if rule == "attach":
            scene.attach_limit(spare, 1 if hostile else 5)
            scene.add(*bound(spare, namespace=scene.namespace))
            scene.pod(spare, spare, volumes=mounts(spare))
        elif rule == "beside" and not hostile:
            scene.pod(spare, spare, app=other)
        elif hostile and rule in ("port", "avoid", "avoided", "spread"):
            fields = {"port": {"ports": port}, "avoided": {"affinity": avoiding(node, key)}}.get(rule, {})
            scene.pod(spare, spare, app=node if rule == "spread" else other, **fields)
    for number in range(rng.randint(1, 2)):
        name = f"{node}-{number}"
        if rule in ("volume", "attach"):
            zones = terms([expression(ZONE, "In", *("ab" if rule == "volume" else "abc"))])
            scene.add(*bound(name, zones, scene.namespace))
        fields = {
            "port": {"ports": port if number == 0 else []},
            "avoid": {"affinity": avoiding(other, key)},
            "beside": {"affinity": beside(other, key)},
            "spread": {"topologySpreadConstraints": spreading(node, key, nodeTaintsPolicy=_policy(node))},
            "volume": {"volumes": mounts(name)},
            "attach": {"volumes": mounts(name)},
        }.get(rule, {})
        scene.pod(name, node, "500m", app=node, **common, **fields)


def _policy(node):
    return "Honor" if int(node[1:]) % 2 else "Ignore"
