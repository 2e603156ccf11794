"""The MachineDeployment controller, with its webhook's defaults. A rollout surges by one Machine."""

import json
import zlib

from provider.sandbox.api import Json, dig
from provider.sandbox.controllers import objects, sets
from provider.sandbox.controllers.cache import Cache

FINALIZER = "cluster.x-k8s.io/machinedeployment"
REVISION = "machinedeployment.clusters.x-k8s.io/revision"

_NOT_COPIED = (REVISION, "kubectl.kubernetes.io/last-applied-configuration")
# A change to any other field of the template is made in place.
_ROLLOUT_FIELDS = ("version", "failureDomain", "infrastructureRef", "bootstrap")


def reconcile(cache: Cache, deployment: Json) -> None:
    if not objects.terminating(deployment) and cache.patch(deployment, _defaults(deployment), locked=True):
        return
    if objects.paused(cache, deployment):
        return
    owned = sorted(objects.children(cache, deployment, "MachineSet"), key=_revision)
    if objects.terminating(deployment):
        objects.delete_children_first(cache, deployment, owned, FINALIZER)
        return

    current = next((each for each in owned if _template_hash(each) == _template_hash(deployment)), None)
    if current is None and deployment["spec"].get("paused") and owned:
        current = owned[-1]  # `spec.paused` stops rollouts, but not scaling
    old = [each for each in owned if each is not current]
    revision = str(max(_revision(current or {}), 1 + max(map(_revision, old), default=0)))
    replicas, old_replicas = _plan(deployment, current, old)

    shared = {key: value for key, value in objects.annotations(deployment).items() if key not in _NOT_COPIED}
    if current is None:
        cache.create(_new_set(deployment, replicas, shared | {REVISION: revision}))
    else:
        _update_set(cache, deployment, current, replicas, shared | {REVISION: revision})
    for each, count in zip(old, old_replicas, strict=True):
        _update_set(cache, deployment, each, count, shared | {REVISION: str(_revision(each))})

    cache.patch(deployment, {"metadata": {"annotations": {REVISION: revision}}})
    up_to_date = "updatedReplicas" if objects.is_v1beta1(deployment) else "upToDateReplicas"
    status = {
        "observedGeneration": deployment["metadata"]["generation"],
        "selector": objects.selector_text(deployment),
        up_to_date: _count(current or {}, "replicas"),
    }
    for counter in ("replicas", "readyReplicas", "availableReplicas"):
        status[counter] = sum(_count(each, counter) for each in owned)
    cache.patch_status(deployment, status)


def _defaults(deployment: Json) -> Json:
    group, spec = objects.api_group(deployment), deployment["spec"]
    cluster = {f"{group}/cluster-name": spec["clusterName"]}
    selected = dict(cluster)
    if not dig(spec, "selector", "matchLabels"):
        selected[f"{group}/deployment-name"] = deployment["metadata"]["name"]
    low, high = (
        objects.annotations(deployment).get(f"{group}/cluster-api-autoscaler-node-group-{bound}-size", "")
        for bound in ("min", "max")
    )
    return {
        "metadata": {"labels": cluster, "finalizers": objects.with_finalizer(deployment, FINALIZER)},
        "spec": {
            "replicas": spec.get("replicas", int(low) if low.isdecimal() and high.isdecimal() else 1),
            "selector": {"matchLabels": selected},
            "template": {"metadata": {"labels": selected}},
        },
    }


def _plan(deployment: Json, current: Json | None, old: list[Json]) -> tuple[int, list[int]]:
    """The replicas of the current set and of each old one."""
    wanted: int = deployment["spec"]["replicas"]
    counts: list[int] = [each["spec"]["replicas"] for each in old]
    if not any(counts):
        return wanted, counts
    have: int = current["spec"]["replicas"] if current else 0
    room = wanted + 1 - have - sum(max(n, _count(each, "replicas")) for n, each in zip(counts, old, strict=True))
    # Old sets give up no more than keeps `wanted` Machines available: oldest first, unavailable ones first.
    spare = max(0, sum(counts) + min(have, _count(current or {}, "availableReplicas")) - wanted)
    for only_unavailable in (True, False):
        for index, each in enumerate(old):
            kept = _count(each, "availableReplicas") if only_unavailable else 0
            cut = min(spare, max(0, counts[index] - kept))
            counts[index] -= cut
            spare -= cut
    return min(wanted, have + max(0, room)), counts


def _new_set(deployment: Json, replicas: int, annotations: dict[str, str]) -> Json:
    spec, name, digest = deployment["spec"], deployment["metadata"]["name"], _template_hash(deployment)
    own = {"machine-template-hash": digest, f"{objects.api_group(deployment)}/deployment-name": name}
    labels = objects.labels(spec["template"]) | own
    return {
        "apiVersion": deployment["apiVersion"],
        "kind": "MachineSet",
        "metadata": {
            "name": f"{name}-{digest[:5]}",
            "namespace": deployment["metadata"]["namespace"],
            "labels": labels,
            "annotations": annotations,
            "ownerReferences": objects.owned_by(deployment),
            "finalizers": [sets.FINALIZER],
        },
        "spec": {
            "clusterName": spec["clusterName"],
            "replicas": replicas,
            "selector": {"matchLabels": spec["selector"]["matchLabels"] | own},
            "template": spec["template"] | {"metadata": spec["template"]["metadata"] | {"labels": labels}},
            **_deletion_order(deployment),
        },
    }


def _update_set(cache: Cache, deployment: Json, target: Json, replicas: int, annotations: dict[str, str]) -> None:
    dropped: Json = dict.fromkeys(objects.annotations(target))
    template = {"metadata": deployment["spec"]["template"]["metadata"]}
    spec = {"replicas": replicas, "template": template, **_deletion_order(deployment)}
    cache.patch(target, {"metadata": {"annotations": dropped | annotations}, "spec": spec})


def _deletion_order(deployment: Json) -> Json:
    if objects.is_v1beta1(deployment):
        return {"deletePolicy": dig(deployment, "spec", "strategy", "rollingUpdate", "deletePolicy") or "Random"}
    return {"deletion": {"order": dig(deployment, "spec", "deletion", "order") or "Random"}}


def _template_hash(owner: Json) -> str:
    fields = [dig(owner, "spec", "template", "spec", field) for field in _ROLLOUT_FIELDS]
    return f"{zlib.crc32(json.dumps(fields, sort_keys=True).encode()):08x}"


def _revision(machine_set: Json) -> int:
    return int(objects.annotations(machine_set).get(REVISION, 0))


def _count(machine_set: Json, counter: str) -> int:
    return dig(machine_set, "status", counter) or 0
