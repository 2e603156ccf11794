"""The values that a kubelet accepts. Each parser raises ValueError."""

import re

from provider.model.labels import HOSTNAME, TWIN, comma_separated
from provider.model.quantity import MEMORY, parse_amount

_KUBERNETES_DOMAIN = re.compile(r"([^/]*\.)?(kubernetes|k8s)\.io/")
_KUBELETS_DOMAIN = re.compile(r"([^/]*\.)?(kubelet|node)\.kubernetes\.io/")
_MACHINES_DOMAIN = re.compile(r"(node-role|([^/]*\.)?node-restriction)\.kubernetes\.io/")


def check_kubelet_may_set(key: str) -> None:
    """Rejects the label keys that the kubelet and the NodeRestriction admission plugin forbid a node to set."""
    if _KUBERNETES_DOMAIN.match(key) and not (_KUBELETS_DOMAIN.match(key) or key in TWIN or key == HOSTNAME):
        fix = (
            "it belongs in the group's spec.template.metadata.labels, which Cluster API copies to the Node"
            if _MACHINES_DOMAIN.match(key)
            else "use a domain of your own, or put a node.cluster.x-k8s.io/ label in spec.template.metadata.labels"
        )
        raise ValueError(f"a node may not give itself the label {key!r}; {fix}")


def split_pairs(items: list[str], separator: str) -> dict[str, str]:
    """An item without the separator keeps its text as the value, so that the error can show it."""
    parts = (item.partition(separator) for item in items)
    return {key.strip(): value.strip() if found else key for key, found, value in parts}


def whole_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def count_cores(text: str) -> int:
    spans = (item.partition("-") for item in comma_separated(text))
    return sum(max(0, whole_number(last or first) - whole_number(first) + 1) for first, _, last in spans)


def eviction_threshold(text: str) -> int | float:
    if not text.endswith("%"):
        return parse_amount(MEMORY, text)
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]+)?%", text) or float(text[:-1]) > 100:
        raise ValueError(f"{text!r} is not a percentage")
    return float(text[:-1]) % 100 / 100  # to the kubelet, 100% switches the signal off
