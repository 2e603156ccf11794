"""Finds the pod templates, and the resource requests without one, in objects of any kind, such as an operator's."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from provider.fit.pods import Pod, workload_kind
from provider.kube.manifests import Manifest
from provider.kube.objects import Broken
from provider.model.words import listed

KEYS = ("containers", "requests", "limits", "memory")
"""An object that has none of these keys need not be searched."""

# These describe machines, or match and patch other objects. None of them becomes a pod of the workload cluster.
_OTHER_API_GROUPS = (
    *("cluster.x-k8s.io", "apiextensions.k8s.io", "admissionregistration.k8s.io", "autoscaling.k8s.io"),
    *("kustomize.config.k8s.io", "kyverno.io", "gatekeeper.sh"),
)
_OTHER_KINDS = ("ConfigMap", "ControllerRevision", "Node", "PodMetrics")
_SKIPPED_KEYS = ("metadata", "status")


class Embedded(NamedTuple):
    pods: list[Pod | Broken]
    notes: list[str]
    """What the object asks for that is not judged."""


def embedded_pods(manifest: Manifest) -> Embedded:
    """The manifest must have a name and a namespace."""
    group, kind, metadata = str(manifest["apiVersion"]).rpartition("/")[0], str(manifest["kind"]), manifest["metadata"]
    # A ReplicaSet that has an owner only repeats a template of that owner, perhaps an old one.
    is_copy = kind in ("ReplicaSet", "ReplicationController") and metadata.get("ownerReferences")
    if group.endswith(_OTHER_API_GROUPS) or kind in _OTHER_KINDS or is_copy:
        return Embedded([], [])
    subject = f"{kind} {metadata['namespace']}/{metadata['name']}{f' of {group}' if group else ''}"
    if kind.endswith("DaemonSet"):
        return Embedded([], [f"{subject} is not judged, and what its pods take of each node is not counted"])
    found = list(_search(manifest, "", {}, {}))
    templates = [each for each in found if each.is_template]
    pods, notes = [], []
    for each in templates:
        pod = _read(manifest, each, is_one_of_several=len(templates) > 1)
        if isinstance(pod, Pod) or each.path.endswith(".spec"):
            pods.append(pod)
        else:
            notes.append(f"{subject} has containers at {each.path} that are not those of a pod, and are not judged")
    requests = [f"{_in_words(each.value)} at {each.path}" for each in found if not each.is_template]
    if requests:
        notes.append(f"{subject} has resource requests outside any pod template, not judged: {listed(requests)}")
    return Embedded(pods, notes)


class _Found(NamedTuple):
    path: str
    value: Manifest
    """A pod's spec, or else the quantities that are requested."""
    is_template: bool = False
    template: Manifest = {}
    """The object that holds the pod's spec."""
    workload: Manifest = {}
    """The object that holds `template`."""


def _search(value: Any, path: str, parent: Manifest, grandparent: Manifest) -> Iterator[_Found]:
    if isinstance(value, list):
        for position, item in enumerate(value):
            yield from _search(item, f"{path}[{position}]", {}, {})
    elif isinstance(value, dict):
        containers = value.get("containers")
        if isinstance(containers, list) and containers and all(isinstance(each, dict) for each in containers):
            yield _Found(path, value, True, parent, grandparent)
        elif quantities := _quantities(path.rpartition(".")[2].lower(), value):
            yield _Found(path, quantities)
        else:
            for key, item in value.items():
                if path or key not in _SKIPPED_KEYS:
                    yield from _search(item, f"{path}.{key}".removeprefix("."), value, parent)


def _quantities(key: str, value: Manifest) -> Manifest:
    """What the value of this key requests, without storage, which a volume claim requests in the same form."""
    given = (value.get(side) for side in ("limits", "requests"))
    merged = {name: amount for each in given if isinstance(each, dict) for name, amount in each.items()}
    if "resource" not in key and not ("requests" in value and merged.keys() & {"cpu", "memory"}):
        merged = {}
    # Some operators have fields of their own, as Spark's driver.cores and Flink's resource.cpu.
    if not merged and "memory" in value and ("resource" in key or "cores" in value or "coreRequest" in value):
        merged = {name: value[name] for name in ("cpu", "cores", "coreRequest", "memory") if name in value}
    return {
        name: amount for name, amount in merged.items() if name != "storage" and isinstance(amount, str | int | float)
    }


def _in_words(quantities: Manifest) -> str:
    return ",".join(f"{name}={amount}" for name, amount in quantities.items())


def _read(manifest: Manifest, found: _Found, *, is_one_of_several: bool) -> Pod | Broken:
    kind, metadata = str(manifest["kind"]), manifest["metadata"]
    replicas = found.workload.get("replicas")
    workload = {
        "metadata": {key: metadata[key] for key in ("name", "namespace")},
        "spec": {
            "template": {"metadata": found.template.get("metadata", {}), "spec": found.value},
            "volumeClaimTemplates": found.workload.get("volumeClaimTemplates", []),
            "replicas": replicas if type(replicas) is int else None,
        },
    }
    pod = workload_kind(kind).read(msgspec.json.encode(workload)).value
    if isinstance(pod, Broken):
        return replace(pod, problem=pod.problem.replace("spec.template.spec", found.path))
    # An operator completes a template that has no image, or whose fields are mixed with the operator's own.
    is_whole = found.path.endswith(".spec") and all("image" in each for each in found.value["containers"])
    return replace(pod, part=found.path.removesuffix(".spec") if is_one_of_several else "", is_partial=not is_whole)
