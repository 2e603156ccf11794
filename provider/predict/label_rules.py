"""Which labels and taints belong to a group, which to a zone, and which to one node or moment."""

import re
from functools import lru_cache

from provider.capi.nodes import Node
from provider.model.labels import HOSTNAME, ZONE, Taint, check_label

_SYNCED = re.compile(
    r"(node-role\.kubernetes\.io|([^/]+\.)?(node-restriction\.kubernetes\.io|node\.cluster\.x-k8s\.io))(/|$)"
)
_PER_NODE = re.compile(r"network-node-layer-|(instance-id|hostname|/node-?(id|name))$")
_LOCATION = re.compile(r"(^|[-_./])(zone|region|topology|failure-domain|location|datacenter|eniConfig)([-_./]|$)")
_PARTITION_LABELS = {"nvidia.com/mig.config": "all-disabled", "cloud.google.com/gke-gpu-partition-size": ""}
_STARTUP_TAINT = re.compile(
    r"(/uninitialized|[-/]not-ready)$|^(startup|ignore)-taint\.cluster-autoscaler\.kubernetes\.io/"
    r"|^node\.kubernetes\.io/network-unavailable$"
)


def is_synced(key: str) -> bool:
    """Whether Cluster API always copies this label from a Machine to its Node."""
    return bool(_SYNCED.match(key))


def is_label(key: str, value: str) -> bool:
    """Whether the label is valid. An API server checks that, but a Node may come from a file."""
    try:
        check_label(key, value)
    except ValueError:
        return False
    return True


def is_startup_taint(taint: Taint) -> bool:
    return bool(_STARTUP_TAINT.search(taint.key))


def taint_id(taint: Taint) -> str:
    """A Node has at most one taint of each key and effect."""
    return f"{taint.key}:{taint.effect}"


def names_a_place(key: str) -> bool:
    return bool(_LOCATION.search(key))


def is_zonal(key: str, labels: dict[str, str]) -> bool:
    """Whether the label may differ in another failure domain. On some clouds even the region does."""
    return names_a_place(key) or labels[key] == labels.get(ZONE)


def teachable_labels(node: Node) -> dict[str, str]:
    """The labels that the next Node from the same templates may have too."""
    own_names = {node.name, node.labels.get(HOSTNAME), node.provider_id.rpartition("/")[2]} - {""}
    return {
        key: value
        for key, value in node.labels.items()
        if value not in own_names and key not in node.synced_labels and _may_be_shared(key)
    }


@lru_cache(maxsize=4096)
def _may_be_shared(key: str) -> bool:
    return not (is_synced(key) or _PER_NODE.search(key))


def gpu_partitions(labels: dict[str, str]) -> dict[str, str]:
    """The labels that say that each GPU is partitioned into slices."""
    return {key: labels[key] for key, whole in _PARTITION_LABELS.items() if labels.get(key, "") not in ("", whole)}
