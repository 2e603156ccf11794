"""The values that a kubelet accepts. Each parser raises ValueError."""

import re
from typing import Any

from provider.model.labels import HOSTNAME, TWIN, comma_separated
from provider.model.quantity import MEMORY, parse_amount

_KUBERNETES_DOMAIN = re.compile(r"([^/]*\.)?(kubernetes|k8s)\.io/")
_KUBELETS_DOMAIN = re.compile(r"([^/]*\.)?(kubelet|node)\.kubernetes\.io/")
_MACHINES_DOMAIN = re.compile(r"(node-role|([^/]*\.)?node-restriction)\.kubernetes\.io/")
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = rf"([0-9]{{1,20}}(?:\.[0-9]{{0,20}})?|\.[0-9]{{1,20}})({'|'.join(_SECONDS)})"


def is_set_on_host(value: object) -> bool:
    """Whether it is text with a variable or a template expression, which the host replaces."""
    return isinstance(value, str) and ("$" in value or "{{" in value)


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
    """An item without the separator, such as a variable of the host, is both the key and the value."""
    parts = (item.partition(separator) for item in items)
    return {key.strip(): value.strip() if found else key for key, found, value in parts}


def whole_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def cpu_ranges(text: str) -> list[range]:
    """The ranges in a list such as `0-1,4`, sorted by their first CPU."""
    spans = (item.partition("-") for item in comma_separated(text))
    ranges = [range(whole_number(first), whole_number(last if dash else first) + 1) for first, dash, last in spans]
    if not all(ranges):
        raise ValueError(f"{text!r} has a range that ends before it starts")
    return sorted(ranges, key=lambda cpus: cpus.start)


def count_cores(text: str) -> int:
    """A CPU that is named twice counts once."""
    count = end = 0
    for cpus in cpu_ranges(text):
        count += len(range(max(end, cpus.start), cpus.stop))
        end = max(end, cpus.stop)
    return count


def duration(text: str) -> float:
    """The seconds of a duration in Go's notation."""
    if not re.fullmatch(rf"[-+]?(0|(?:{_DURATION_PART})+)", text):
        raise ValueError(f"{text!r} is not a duration with a unit, such as 30s or 1h30m")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_PART, text))
    return -seconds if text.startswith("-") else seconds


def taint_text(taint: Any) -> str:
    """An item of `registerWithTaints` in the notation of the flag."""
    if not isinstance(taint, dict):
        return str(taint)
    return f"{taint.get('key')}={taint.get('value') or ''}:{taint.get('effect')}"


def eviction_threshold(text: str) -> int | float:
    if not text.endswith("%"):
        return parse_amount(MEMORY, text)
    if not re.fullmatch(r"([0-9]{1,3}\.?|[0-9]{0,3}\.[0-9]+)%", text) or float(text[:-1]) > 100:
        raise ValueError(f"{text!r} is not a percentage")
    return float(text[:-1]) % 100 / 100  # to the kubelet, 100% switches the signal off
