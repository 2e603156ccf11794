"""The annotations that users write on a group: the in-tree provider's, and ours."""

import re
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from provider.capi.annotation_values import (
    Reader,
    annotation_source,
    parse_count,
    parse_duration,
    parse_number,
    parse_positive_count,
    parse_price,
    parse_resource_name,
)
from provider.capi.size_annotations import OPENSHIFT_GPUS, read_any_resources
from provider.kube.objects import unfilled_variable
from provider.model.findings import Code, Finding, warning
from provider.model.labels import Taint, parse_label, parse_taint
from provider.model.machine import Amounts, Labels, Sourced
from provider.model.places import annotation_place
from provider.model.quantity import CPU, DISK, MEMORY, PODS, accelerators, parse_amount

OURS = "capi-provider.cluster.x-k8s.io/"
CAPACITY = "capacity.cluster-autoscaler.kubernetes.io/"
HOURLY_PRICE = OURS + "hourly-price"
ADDRESSES_PER_NODE = OURS + "addresses-per-node"
POOL_SCALE_DOWN = OURS + "pool-scale-down"
RESOURCES = OURS + "resources"
VACATE = OURS + "vacate"
REPLACE = OURS + "replace"
REPLACING = OURS + "replacing"
AVOID_ZONES = OURS + "avoid-zones"
VACATE_ZONES = OURS + "vacate-zones"
SHARED_MAX = OURS + "shared-max"
ACCEPT = OURS + "accept"
SPREAD = OURS + "spread"
SPREAD_OF = OURS + "spread-of"
"""On each object that `render` wrote for a group with `spread`. It holds that group's name."""
RENDERED = OURS + "rendered"
"""On the original group, once it has been rendered. It holds a `Rendered` as JSON."""
MANAGED_BY = "cluster.x-k8s.io/replicas-managed-by"
RESOURCE_ANNOTATIONS = {CPU: "cpu", MEMORY: "memory", DISK: "ephemeral-disk"}

_INT32_MAX = 2**31 - 1
_NOT_CARRIED = {
    CAPACITY + "dra-driver": "DRA devices: pods that claim them cannot wake this group from zero",
    CAPACITY + "csi-driver": "CSI attach limits: the autoscaler takes a new node to have none",
}
_SHARED_MAX_FORMAT = re.compile(r"\s*([A-Za-z0-9][A-Za-z0-9._-]{0,252})\s*=\s*\+?([0-9]{1,18})\s*")


class BoundsError(ValueError):
    def __init__(self, key: str, problem: object, written: str = "") -> None:
        """If the object lacks `key`, the error points at the annotation `written` instead."""
        super().__init__(f"annotation {key}: {problem}")
        self.place = annotation_place(written or key)


class Bounds(NamedTuple):
    min: int
    max: int


class Options(Struct, frozen=True):
    """Overrides of the autoscaler's flags. Durations are in nanoseconds."""

    utilization_threshold: float | None = None
    gpu_utilization_threshold: float | None = None
    unneeded_time: int | None = None
    unready_time: int | None = None
    provision_time: int | None = None


class Overrides(Struct):
    resources: Amounts = {}
    labels: Labels = {}
    taints: list[Sourced[Taint]] = []
    options: Options | None = None
    hourly_price: float | None = None
    addresses_per_node: int = 1
    any_node: bool = False
    findings: list[Finding] = []
    named_node: bool = False
    """The user states that the pool's provider removes the Machine that is marked delete-machine."""
    removed_resources: Amounts = {}
    """The resources that the `resources` annotation sets to 0."""
    vacate: bool = False
    replace_cheaper: bool = False

    @property
    def removes_accelerators(self) -> bool:
        return bool(accelerators(dict.fromkeys(self.removed_resources, 1)))

    @property
    def provision_seconds(self) -> float:
        """The group's `maxnodeprovisiontime`, or 0 if it has none."""
        return (self.options.provision_time or 0) / 1e9 if self.options else 0


def bounds_keys(api_group: str) -> tuple[str, str]:
    stem = f"{api_group}/cluster-api-autoscaler-node-group-"
    return stem + "min-size", stem + "max-size"


def read_bounds(annotations: dict[str, str], api_group: str) -> Bounds | None:
    """None for an object that is not autoscaled. Raises BoundsError."""
    sizes = []
    for key in bounds_keys(api_group):
        text = annotations.get(key, "0")
        try:
            sizes.append(min(parse_count(text), _INT32_MAX))
        except ValueError as failure:
            raise BoundsError(key, unfilled_variable(text) or failure) from None
    bounds = Bounds(*sizes)
    if bounds.max < bounds.min:
        low, high = bounds_keys(api_group)
        written = high if high in annotations else low
        raise BoundsError(high, f"max {bounds.max} is below min {bounds.min}; raise it", written)
    return bounds if bounds.max else None


def read_overrides(annotations: dict[str, str], api_group: str) -> Overrides:
    """A bad value is left out, with a finding."""
    reader = Reader(annotations)
    overrides = Overrides(findings=reader.findings)
    _read_resources(reader, overrides)
    for resource, amount in read_any_resources(reader, RESOURCES).items():
        overrides.resources.pop(resource, None)
        amounts = overrides.resources if amount.value else overrides.removed_resources
        amounts[resource] = amount
    for key, value in reader.items(CAPACITY + "labels", parse_label):
        overrides.labels[key] = Sourced(value, _source("labels"))
    overrides.taints = [Sourced(t, _source("taints")) for t in reader.items(CAPACITY + "taints", parse_taint)]
    overrides.options = _read_options(reader, f"{api_group}/autoscaling-options-")
    overrides.hourly_price = reader.value(HOURLY_PRICE, parse_price)
    overrides.addresses_per_node = reader.value(ADDRESSES_PER_NODE, parse_positive_count) or 1
    victim = reader.value(POOL_SCALE_DOWN, _pool_victim)
    overrides.any_node, overrides.named_node = victim == "any-node", victim == "named-node"
    overrides.vacate = bool(reader.value(VACATE, _true_or_false))
    overrides.replace_cheaper = bool(reader.value(REPLACE, _replace_policy))
    startup = {f"{api_group}/autoscaling-options-maxnodestartuptime": "this option"}
    for key, what in (_NOT_CARRIED | startup).items():
        if key in annotations:
            message = f"annotation {key} has no effect, since externalgrpc cannot carry {what}"
            reader.findings.append(warning(Code.ANNOTATION_NOT_CARRIED, message, annotation_place(key)))
    return overrides


def _read_resources(reader: Reader, overrides: Overrides) -> None:
    """Zero means unset, as it does for the in-tree provider."""
    for resource, name in RESOURCE_ANNOTATIONS.items():
        if amount := reader.value(CAPACITY + name, partial(parse_amount, resource)):
            overrides.resources[resource] = Sourced(amount, _source(name))
    if pods := reader.value(CAPACITY + "maxPods", parse_count):
        overrides.resources[PODS] = Sourced(pods, _source("maxPods"))
    count = reader.value(CAPACITY + "gpu-count", parse_count)
    device = reader.value(CAPACITY + "gpu-type", parse_resource_name)
    if count and device:
        overrides.resources[device] = Sourced(count, _source("gpu-count"))
    elif count and not any(CAPACITY + other in reader.annotations for other in ("gpu-type", "dra-driver")):
        reader.reject(CAPACITY + "gpu-count", "it needs gpu-type beside it, such as nvidia.com/gpu")
    elif device and not any(key in reader.annotations for key in (CAPACITY + "gpu-count", OPENSHIFT_GPUS)):
        reader.reject(CAPACITY + "gpu-type", "it needs gpu-count beside it")


def _read_options(reader: Reader, stem: str) -> Options | None:
    options = Options(
        utilization_threshold=reader.value(stem + "scaledownutilizationthreshold", parse_number),
        gpu_utilization_threshold=reader.value(stem + "scaledowngpuutilizationthreshold", parse_number),
        unneeded_time=reader.value(stem + "scaledownunneededtime", parse_duration),
        unready_time=reader.value(stem + "scaledownunreadytime", parse_duration),
        provision_time=reader.value(stem + "maxnodeprovisiontime", parse_duration),
    )
    if options == Options():
        return None
    reader.findings.append(
        warning(
            Code.OPTIONS_SIDE_EFFECT,
            f"{stem}* annotations make the autoscaler zero, for this group, each option that externalgrpc "
            "cannot carry. From 1.35 that is --max-node-startup-time, so a booting node counts as unready and "
            "scale-ups repeat; in 1.28 it is --max-node-provision-time, and up to 1.32 "
            "--ignore-daemonsets-utilization. Prefer the autoscaler's own flags",
            annotation_place(next(key for key in reader.annotations if key.startswith(stem))),
        )
    )
    return options


def _source(name: str) -> str:
    return annotation_source(CAPACITY + name)


def _true_or_false(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError(f"{text[:100]!r} is neither true nor false")
    return text.lower() == "true"


def _replace_policy(text: str) -> str:
    if text != "cheaper":
        raise ValueError(f"{text[:100]!r} is not cheaper, which is its only value")
    return text


def _pool_victim(text: str) -> str:
    if text not in ("any-node", "named-node"):
        raise ValueError(f"{text!r} is neither any-node nor named-node")
    return text


class SharedMax(NamedTuple):
    name: str
    max: int

    def __str__(self) -> str:
        return f"{self.name}={self.max}"


def read_shared_max(annotations: dict[str, str]) -> SharedMax | None:
    """Raises ValueError."""
    text = annotations.get(SHARED_MAX, "")
    if match := _SHARED_MAX_FORMAT.fullmatch(text):
        return SharedMax(match[1], int(match[2]))
    if text.strip():
        expected = "is not NAME=N, such as workers=20, with a name of letters, digits, '.', '_' and '-'"
        raise ValueError(unfilled_variable(text) or f"{text[:100]!r} {expected}")
    return None


class Rendered(Struct, rename="camel"):
    """What rendering overwrote on the original, so that the output can be rendered again."""

    version: int = 1
    min: int = 0
    added_shared_max: bool = False
