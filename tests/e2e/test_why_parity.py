"""`why` against a real cluster-autoscaler, given by CLUSTER_AUTOSCALER_BIN. WHY_SEED picks other random pods."""

import os
import re
from collections import Counter

from provider.sandbox.autoscaler import Autoscaler
from tests.support.builders import merged
from tests.support.commands import run, run_on
from tests.support.pods import UNSCHEDULABLE, container, create_for_now, pod, spec
from tests.support.random_pods import LIVE_ONLY_CLAIMS, cluster, objects, random_spec

SEED = os.environ.get("WHY_SEED", "1")
PODS = 600
CLUSTER_KINDS = ("Cluster", "AWSCluster", "AWSMachineTemplate", "KubeadmConfigTemplate", "MachineDeployment")


def make_the_node_unlike_its_template(world):
    """It is also full, so that no pending pod counts as fitting on the Node itself."""
    (node,) = world.all("Node")
    name = node["metadata"]["name"]
    taints = [{"key": "by-hand", "effect": "NoSchedule"}]
    world.api.patch(node, {"metadata": {"labels": {"pool": "running", "x": "y"}}, "spec": {"taints": taints}})
    size = {"cpu": "4", "memory": "15409Mi", "pods": "6", "ephemeral-storage": "10Gi"}
    conditions = [each | {"lastTransitionTime": "2020-01-01T00:00:00Z"} for each in node["status"]["conditions"]]
    world.api.patch_status(node, {"capacity": size, "allocatable": size, "conditions": conditions})
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "cni", "controller": True}
    owner["uid"] = world.get("DaemonSet", "cni")["metadata"]["uid"]
    proxy = container({"cpu": "300m", "memory": "200Mi"}, ports=[{"containerPort": 8080, "hostPort": 8080}])
    residents = [
        pod("cni", spec({"cpu": "100m", "memory": "500Mi"}), metadata={"ownerReferences": [owner]}),
        pod("proxy", {"containers": [proxy]}, annotations={"kubernetes.io/config.mirror": "hash"}),
        *(pod(f"filler-{number}", spec({"cpu": "500m"})) for number in range(4)),
    ]
    placed = {"metadata": {"namespace": world.namespace}, "spec": {"nodeName": name}}
    world.create(merged(each, placed) for each in residents)


def by_pod(rows, keep):
    return {row["pod"].partition("/")[2]: {each["id"] for each in row["groups"] if keep(each)} for row in rows}


def test_it_agrees_on_every_random_pod(autoscaler_binary, world, controllers):
    namespace = world.namespace
    world.create(cluster(world.build))
    create_for_now(world, objects(namespace))
    controllers.settle()
    make_the_node_unlike_its_template(world)
    dump = [each for kind in (*CLUSTER_KINDS, "MachineSet", "Machine", "Node", "Pod") for each in world.all(kind)]
    specs = {f"pod-{number}": random_spec(f"{SEED}/{number}") for number in range(PODS)}
    written = [pod(name, each, namespace) for name, each in specs.items()]
    world.create(each | {"status": UNSCHEDULABLE} for each in written)

    live = run("why", "-n", namespace, "-o", "json", "--kubeconfig", world.plane.kubeconfig()).json
    wakes = by_pod(live, lambda group: group["fits"] and group["canGrow"])
    refusers = by_pod(live, lambda group: group["canGrow"] and not group["fits"])

    # As written, the pods have had none of the API server's defaults.
    from_files = run_on([*dump, *objects(namespace), *written], "why", "-o", "json").json
    comparable = [name for name in specs if not any(f"'{claim}'" in str(specs[name]) for claim in LIVE_ONLY_CLAIMS)]
    wakes_by_files = by_pod(from_files, lambda group: group["fits"] and group["canGrow"])
    assert {name: specs[name] for name in comparable if wakes_by_files[name] != wakes[name]} == {}

    def told(reason):
        return {event["involvedObject"]["name"] for event in world.all("Event") if event["reason"] == reason}

    flags = ["--kube-client-qps=1000", "--kube-client-burst=1000", "--scale-down-enabled=false", "--v=2"]
    with Autoscaler(autoscaler_binary, world.plane, world.serve(), flags) as autoscaler:
        # It tells a pod that nothing fits only in a loop in which no group is left to wake.
        heeded = {name for name in specs if specs[name].get("priorityClassName") != "expendable"}
        autoscaler.process.wait_until(
            lambda: told("TriggeredScaleUp") | told("NotTriggerScaleUp") >= heeded, timeout=400, pause=2
        )
        triggered, log = told("TriggeredScaleUp"), autoscaler.process.output()

    refused = {name: set() for name in specs}
    for name, group in re.findall(r"Pod \S+/(\S+) can't be scheduled on (\S+), ", log):
        refused[name].add(group)
    assert {name: specs[name] for name in specs if (name in triggered) != bool(wakes[name])} == {}
    assert {
        name: (refused[name] ^ refusers[name], specs[name]) for name in specs if refused[name] != refusers[name]
    } == {}

    # Agreement would be cheap if nearly all went one way, or if some rule never decided alone.
    refusals = ({r["code"] for r in group["reasons"]} - {"not-judged"} for row in live for group in row["groups"])
    sole = Counter(codes.pop() for codes in refusals if len(codes) == 1)
    print(f"{len(triggered)} of {PODS} pods woke a group; {sum(map(len, refused.values()))} refusals; alone: {sole}")  # noqa: T201
    assert PODS / 4 < len(triggered) < PODS * 3 / 4
    rules = {"resources", "host-port", "node-selector", "node-affinity", "taint", "topology-spread", "volume"}
    assert set(sole) >= rules | {"paused", "pod-ignored"}
