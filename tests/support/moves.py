"""Priced groups that may take over each other's nodes, and pods that a drain may evict."""

import json

from provider.sandbox.api import Json
from tests.support import pods
from tests.support.builders import Builder, manifest, merged
from tests.support.pools import Offer, pool
from tests.support.proxy import Match

OURS = "capi-provider.cluster.x-k8s.io/"
REPLACE, REPLACING, PRICE = OURS + "replace", OURS + "replacing", OURS + "hourly-price"
VACATE, VACATE_ZONES, AVOID_ZONES = OURS + "vacate", OURS + "vacate-zones", OURS + "avoid-zones"
PURCHASE = Match("PATCH", "/machinedeployments/", "/spec/replicas.*~1replacing")
ON_DEMAND, SPOT = Offer(spot=False), Offer()


def priced_pool(build: Builder, groups: dict[str, tuple[Offer, float, int]], shared="workers=20", **common):
    """`groups` has each group's offer, price and replicas. All of them have `replace: cheaper`."""
    objects = pool(build, {name: offer for name, (offer, _, _) in groups.items()}, shared, **common)
    for position, each in enumerate(objects):
        if each["kind"] in ("MachineDeployment", "MachineSet"):
            _, price, replicas = groups[each["metadata"]["name"]]
            annotations = {REPLACE: "cheaper", PRICE: str(price)}
            objects[position] = merged(each, {"metadata": {"annotations": annotations}, "spec": {"replicas": replicas}})
    return objects


def replica_set(namespace: str) -> Json:
    return pods.workload("ReplicaSet", "app", namespace=namespace, replicas=1)


def running_pod(name: str, node: str, namespace: str, cpu="3", spec: Json | None = None, **overrides) -> Json:
    """A pod of `replica_set`."""
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app", "uid": "app", "controller": True}
    body = {
        "metadata": {"name": name, "namespace": namespace, "labels": {"app": "app"}, "ownerReferences": [owner]},
        "spec": pods.spec({"cpu": cpu}, nodeName=node, **spec or {}),
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    }
    return manifest("v1", "Pod", name, namespace, body, **overrides)


def recorded_moves(group: Json) -> list[Json]:
    text = group["metadata"].get("annotations", {}).get(REPLACING)
    return json.loads(text)["moves"] if text else []


def open_moves(world) -> list[Json]:
    return [move for group in world.all("MachineDeployment") for move in recorded_moves(group) if "ending" not in move]
