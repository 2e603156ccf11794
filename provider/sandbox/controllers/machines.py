"""The Machine controller: links a Machine to its instance and Node, and takes them down, undrained."""

import re
from datetime import UTC, datetime

from provider.sandbox.api import Json, dig
from provider.sandbox.controllers import objects
from provider.sandbox.controllers.cache import Cache

FINALIZER = "machine.cluster.x-k8s.io"

_HOOK = re.compile(r"pre-(drain|terminate)\.delete\.hook\.machine\.cluster\.x-k8s\.io")
_SYNCED_LABEL = re.compile(
    r"(node-role\.kubernetes\.io|([^/]+\.)?(node-restriction\.kubernetes\.io|node\.cluster\.x-k8s\.io))(/|$)"
)


def reconcile(cache: Cache, machine: Json) -> None:
    if objects.paused(cache, machine):
        return
    instance = cache.follow(machine, machine["spec"].get("infrastructureRef"))
    provider_id = machine["spec"].get("providerID") or dig(instance, "spec", "providerID")
    node = next((n for n in cache.all("Node") if provider_id and dig(n, "spec", "providerID") == provider_id), None)
    if objects.terminating(machine):
        _take_down(cache, machine, instance, node)
        return

    finalizers = objects.with_finalizer(machine, FINALIZER)
    cache.patch(machine, {"metadata": {"finalizers": finalizers}}, locked=True)
    cache.patch(machine, {"spec": {"providerID": provider_id}})
    if node:
        cache.patch(node, {"metadata": _node_metadata(machine, instance)})
    cache.patch_status(machine, _status(machine, instance, node, provisioned=bool(provider_id)))


def _take_down(cache: Cache, machine: Json, instance: Json | None, node: Json | None) -> None:
    cache.patch_status(machine, {"phase": "Deleting"})
    if any(map(_HOOK.match, objects.annotations(machine))):
        return
    config = cache.follow(machine, dig(machine, "spec", "bootstrap", "configRef"))
    # One at a time, each after the one before is gone.
    if remaining := instance or config or node:
        cache.delete(remaining)
    else:
        cache.release(machine, FINALIZER)


def _node_metadata(machine: Json, instance: Json | None) -> Json:
    group, metadata = objects.api_group(machine), machine["metadata"]
    labels = {key: value for key, value in objects.labels(machine).items() if _SYNCED_LABEL.match(key)}
    annotations = {
        f"{group}/cluster-name": machine["spec"]["clusterName"],
        f"{group}/cluster-namespace": metadata["namespace"],
        f"{group}/machine": metadata["name"],
        f"{group}/labels-from-machine": ",".join(sorted(labels)),
    }
    for owner in metadata.get("ownerReferences", [])[:1]:
        annotations |= {f"{group}/owner-kind": owner["kind"], f"{group}/owner-name": owner["name"]}
    if dig(instance, "status", "interruptible"):
        labels[f"{group}/interruptible"] = ""
    return {"labels": labels, "annotations": annotations}


def _status(machine: Json, instance: Json | None, node: Json | None, *, provisioned: bool) -> Json:
    old = objects.is_v1beta1(machine)
    joined = bool(node or dig(machine, "status", "nodeRef"))
    status: Json = {
        "observedGeneration": machine["metadata"]["generation"],
        "phase": "Running" if joined else "Provisioned" if provisioned else "Provisioning",
    }
    if provisioned:
        status |= {"infrastructureReady": True} if old else {"initialization": {"infrastructureProvisioned": True}}
    if node:
        status["nodeRef"] = {"name": node["metadata"]["name"]} | ({"apiVersion": "v1", "kind": "Node"} if old else {})

    fields = ("failureReason", "failureMessage")
    if failure := {key: value for key in fields if (value := dig(instance, "status", key))}:
        status |= failure if old else {"deprecated": {"v1beta1": failure}}
    if old and (failure or any(dig(machine, "status", key) for key in fields)):
        status["phase"] = "Failed"

    # The instance's own Ready condition is mirrored, so a launch error's code does not reach the Machine.
    mirrored = objects.condition(instance or {}, "Ready")
    updates = {"InfrastructureReady": {"status": str(provisioned), "reason": "Ready" if provisioned else "NotReady"}}
    updates["InfrastructureReady"] |= {key: mirrored[key] for key in ("reason", "message") if key in mirrored}
    if joined:
        ready = objects.condition(node or {}, "Ready").get("status") == "True"
        updates["NodeHealthy"] = {
            "status": str(ready),
            "reason": "NodeHealthy" if ready else "NodeNotHealthy",
        }
    return status | {"conditions": _conditions(machine, updates)}


def _conditions(machine: Json, updates: dict[str, dict[str, str]]) -> list[Json]:
    """Conditions that others wrote are kept."""
    conditions = {entry["type"]: entry for entry in dig(machine, "status", "conditions") or []}
    for name, fields in updates.items():
        if not fields.items() <= conditions.get(name, {}).items():
            now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            conditions[name] = {"type": name, "lastTransitionTime": now, **fields}
    return list(conditions.values())
