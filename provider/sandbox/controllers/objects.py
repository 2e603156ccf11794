"""Helpers for Cluster API objects that several controllers share."""

from provider.sandbox.api import Json, dig
from provider.sandbox.controllers.cache import Cache


def api_group(target: Json) -> str:
    return str(target["apiVersion"].partition("/")[0])


def is_v1beta1(target: Json) -> bool:
    return bool(target["apiVersion"].endswith("/v1beta1"))


def annotations(target: Json) -> dict[str, str]:
    return dig(target, "metadata", "annotations") or {}


def labels(target: Json) -> dict[str, str]:
    return dig(target, "metadata", "labels") or {}


def terminating(target: Json) -> bool:
    return "deletionTimestamp" in target["metadata"]


def condition(target: Json, name: str) -> Json:
    """Empty if the object lacks it."""
    return next((entry for entry in dig(target, "status", "conditions") or [] if entry["type"] == name), {})


def cluster_of(cache: Cache, target: Json) -> Json | None:
    name = dig(target, "spec", "clusterName")
    return cache.get(f"Cluster.{api_group(target)}", name, target["metadata"]["namespace"])


def paused(cache: Cache, target: Json) -> bool:
    cluster = cluster_of(cache, target)
    return f"{api_group(target)}/paused" in annotations(target) or bool(dig(cluster, "spec", "paused"))


def owned_by(owner: Json) -> list[Json]:
    """The `ownerReferences` of an object that `owner` controls."""
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    return [{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True, **identity}]


def children(cache: Cache, owner: Json, kind: str) -> list[Json]:
    return [
        child
        for child in cache.all(f"{kind}.{api_group(owner)}")
        if any(entry["uid"] == owner["metadata"]["uid"] for entry in child["metadata"].get("ownerReferences", []))
    ]


def delete_children_first(cache: Cache, owner: Json, remaining: list[Json], finalizer: str) -> None:
    for child in remaining:
        cache.delete(child)
    if not remaining:
        cache.release(owner, finalizer)


def with_finalizer(target: Json, finalizer: str) -> list[str]:
    finalizers: list[str] = target["metadata"].get("finalizers", [])
    return finalizers if finalizer in finalizers else [*finalizers, finalizer]


def selector_text(target: Json) -> str:
    pairs = dig(target, "spec", "selector", "matchLabels") or {}
    return ",".join(f"{key}={value}" for key, value in sorted(pairs.items()))
