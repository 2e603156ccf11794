"""`why --nodes` against a real cluster-autoscaler, given by CLUSTER_AUTOSCALER_BIN. WHY_SEED picks other Nodes."""

import os
import time
from collections import Counter

from provider.model.labels import CANDIDATE_TAINT
from provider.sandbox.autoscaler import Autoscaler
from tests.drain.random_nodes import EXPENDABLE, SHARING_A_BUDGET, populate
from tests.drain.scene import Scene
from tests.support.builders import manifest
from tests.support.commands import run
from tests.support.pods import create_for_now

SEED = os.environ.get("WHY_SEED", "1")
NODES = 300
# It marks every unneeded Node in its first loop, and never gets as far as removing one.
ONLY_MARK = [
    "--scale-down-unneeded-time=10h",
    "--scale-down-unready-time=10h",
    "--max-scale-down-parallelism=1000",
    "--max-bulk-soft-taint-count=1000",
    "--max-bulk-soft-taint-time=5m",
    "--scale-down-simulation-timeout=5m",
    "--kube-client-qps=1000",
    "--kube-client-burst=1000",
    "--v=2",
]
FLAG_SETS = [
    [],
    [
        "--scale-down-utilization-threshold=0.6",
        "--scale-down-gpu-utilization-threshold=0.3",
        "--ignore-daemonsets-utilization",
        "--skip-nodes-with-local-storage=false",
        "--min-replica-count=2",
        "--blocking-system-pod-distruption-timeout=1s",
        "--startup-taint=booting",
    ],
    [
        "--ignore-mirror-pods-utilization",
        "--skip-nodes-with-system-pods=false",
        "--skip-nodes-with-custom-controller-pods=false",
        "--expendable-pods-priority-cutoff=-30",
        "--scale-down-unready-enabled=false",
    ],
]
RULES = {
    *("no-group", "at-min", "held", "scale-down-disabled", "utilization", "daemonset-utilization"),
    *("no-controller", "controller-missing", "min-replicas", "system-pod", "not-safe-to-evict", "local-storage"),
    *("disruption-budget", "no-place", "others-first"),
}


def create(world, scene):
    name, value = EXPENDABLE.values()
    create_for_now(world, [manifest("scheduling.k8s.io/v1", "PriorityClass", name, None, {"value": value})])
    objects = list(scene.objects.values())
    doomed = [each for each in objects if each["metadata"].get("finalizers")]
    create_for_now(world, doomed)
    for each in doomed:
        world.api.delete(each)
    deleted_at = time.time()
    world.create(scene.machines(world.create(scene.group_manifests())))
    create_for_now(world, (each for each in objects if each not in doomed))
    time.sleep(max(0, deleted_at + 32 - time.time()))  # a deleted pod is ignored 30 s after its grace period


def test_it_agrees_on_every_random_node(autoscaler_binary, world):
    scene = Scene(world.build)
    populate(scene, SEED, NODES)
    create(world, scene)
    server = world.serve()

    # All are asked before the first taint is set, since `why` tries marked Nodes first.
    source = ("-n", world.namespace, "--kubeconfig", world.plane.kubeconfig())
    answers = [
        run("why", "--nodes", "-o", "json", *source, *(f"--autoscaler-arg={flag}" for flag in flags)).json
        for flags in FLAG_SETS
    ]
    sole = Counter()
    for flags, rows in zip(FLAG_SETS, answers, strict=True):
        with Autoscaler(autoscaler_binary, world.plane, server, [*ONLY_MARK, *flags]) as autoscaler:
            autoscaler.wait_loops(2, pause=0.5)
            nodes = world.all("Node")
        marked = {node["metadata"]["name"] for node in nodes if CANDIDATE_TAINT in str(node["spec"])}
        removable = {row["node"] for row in rows if row["removable"]}
        differing = (marked ^ removable) - set(SHARING_A_BUDGET)
        assert [row for row in rows if row["node"] in differing] == [], flags
        assert len(marked) == len(removable)
        assert NODES / 5 < len(marked) < NODES * 4 / 5
        codes = [{reason["code"] for reason in row["reasons"]} for row in rows]
        sole.update(each.pop() for each in codes if len(each) == 1)
        print(f"{len(marked)} of {len(rows)} Nodes are unneeded with {flags}")  # noqa: T201

    # Agreement would be cheap if some rule never decided alone.
    assert set(sole) >= RULES
