"""What the API server's admission adds to a pod or rejects it for, for pods that have not been through it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from provider.fit.selectors import Toleration
from provider.fit.specs import PodSpec, Resources, amounts
from provider.fit.storage import Quantities
from provider.kube.objects import Fields, Metadata
from provider.model.quantity import CPU, MEMORY, format_amount, parse_amount


class _Limit(Fields, frozen=True):
    type: str = ""
    min: Quantities = {}
    max: Quantities = {}
    default: Quantities = {}
    default_request: Quantities = {}
    max_limit_request_ratio: Quantities = {}

    def __post_init__(self) -> None:
        for quantities in (self.min, self.max, self.default, self.default_request, self.max_limit_request_ratio):
            amounts(quantities)

    @property
    def limits(self) -> Quantities:
        """A container's default limits."""
        return self.max | self.default if self.type == "Container" else {}

    @property
    def requests(self) -> Quantities:
        """A container's default requests. `defaultRequest` falls back to `default`, then to `max`, then to `min`."""
        return self.min | self.max | self.default | self.default_request if self.type == "Container" else {}


class _Limits(Fields, frozen=True):
    limits: tuple[_Limit, ...] = ()


class LimitRange(Fields, frozen=True):
    metadata: Metadata
    spec: _Limits = _Limits()


class _Overhead(Fields, frozen=True):
    pod_fixed: Quantities = {}

    def __post_init__(self) -> None:
        amounts(self.pod_fixed)


class _Scheduling(Fields, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Fields, frozen=True):
    metadata: Metadata
    overhead: _Overhead = _Overhead()
    scheduling: _Scheduling = _Scheduling()


class PriorityClass(Fields, frozen=True):
    metadata: Metadata
    value: int = 0
    global_default: bool = False


class _QuotaSpec(Fields, frozen=True):
    hard: Quantities = {}
    scopes: tuple[str, ...] = ()
    scope_selector: Any = None

    def __post_init__(self) -> None:
        amounts(self.hard)


class ResourceQuota(Fields, frozen=True):
    metadata: Metadata
    spec: _QuotaSpec = _QuotaSpec()


class Namespace(Fields, frozen=True):
    metadata: Metadata


def with_default_requests(spec: PodSpec, ranges: Iterable[LimitRange]) -> PodSpec:
    """Adds the LimitRanges' default requests. A container's own request wins over them, and so does its own limit."""
    defaults = {name: text for each in ranges for limit in each.spec.limits for name, text in limit.requests.items()}
    # The defaults are stored as limits, since a limit stands in for a missing request.
    return _with_resources(spec, lambda own: Resources(own.requests, defaults | own.limits))


def _with_resources(spec: PodSpec, change: Callable[[Resources], Resources]) -> PodSpec:
    containers = tuple(replace(each, resources=change(each.resources)) for each in spec.containers)
    init_containers = tuple(replace(each, resources=change(each.resources)) for each in spec.init_containers)
    return replace(spec, containers=containers, init_containers=init_containers)


def with_runtime(spec: PodSpec, runtime: RuntimeClass) -> PodSpec:
    return replace(
        spec,
        overhead=runtime.overhead.pod_fixed or spec.overhead,
        node_selector=runtime.scheduling.node_selector | spec.node_selector,
        tolerations=spec.tolerations + runtime.scheduling.tolerations,
    )


def rejections(spec: PodSpec, ranges: Sequence[LimitRange], quotas: Sequence[ResourceQuota]) -> Iterator[str]:
    """Why the API server would reject a pod with this spec, as written. Other pods' use of a quota is not counted."""
    limits = [(f"LimitRange {each.metadata.name}", limit) for each in ranges for limit in each.spec.limits]
    default_requests = {name: text for _, limit in limits for name, text in limit.requests.items()}
    default_limits = {name: text for _, limit in limits for name, text in limit.limits.items()}

    def with_defaults(own: Resources) -> Resources:
        return Resources(default_requests | own.limits | own.requests, default_limits | own.limits)

    for container in spec.all_containers:
        subject, resources = f"container {container.name}", with_defaults(container.resources)
        asked, allowed = amounts(resources.requests), amounts(resources.limits)
        for name in (name for name in allowed if asked[name] > allowed[name]):
            limit = "its limit" if name in container.resources.limits else "the LimitRange's default limit"
            yield f"{subject} requests {resources.requests[name]} of {name}, above {limit} of {resources.limits[name]}"
        for source, each in limits:
            if each.type == "Container":
                yield from _outside(subject, asked, allowed, source, each)
    if not (limits or quotas):
        return
    whole = _with_resources(spec, with_defaults)
    totals = {"requests": whole.requests(), "limits": _total_limits(whole)}
    for source, each in limits:
        if each.type == "Pod":
            yield from _outside("the pod", totals["requests"], totals["limits"], source, each)
    # A quota does not require each container to state its resources if the pod states them at its own level.
    checked = {} if spec.resources != Resources() else {each.name: each.resources for each in whole.all_containers}
    for quota in quotas:
        if not (quota.spec.scopes or quota.spec.scope_selector):
            yield from _over_quota(quota, totals, checked)


def _outside(subject: str, asked: Counter[str], allowed: Counter[str], source: str, limit: _Limit) -> Iterator[str]:
    for name, least in amounts(limit.min).items():
        if asked[name] < least:
            yield f"{subject} requests less {name} than the min of {source}, {limit.min[name]}"
    for name, most in amounts(limit.max).items():
        if (amount := max(asked[name], allowed[name])) > most:
            needed = f"{format_amount(name, amount)} of {name}"
            yield f"{subject} asks for {needed}, above the max of {source}, {limit.max[name]}"
        elif name not in allowed:
            yield f"{subject} has no {name} limit, which the max of {source} requires"
    for name, ratio in limit.max_limit_request_ratio.items():
        thousandths = parse_amount(CPU, str(ratio))
        if not (asked[name] and allowed[name]) or allowed[name] * 1000 > asked[name] * thousandths:
            yield f"{subject} needs a {name} limit of at most {ratio} times its request, by {source}"


def _total_limits(spec: PodSpec) -> Counter[str]:
    """Limits add up in the same way as requests."""
    limits_only = _with_resources(spec, lambda own: Resources(own.limits))
    return replace(limits_only, resources=Resources(spec.resources.limits)).requests()


def _over_quota(
    quota: ResourceQuota, totals: dict[str, Counter[str]], containers: dict[str, Resources]
) -> Iterator[str]:
    source = f"ResourceQuota {quota.metadata.name}"
    for key, text in quota.spec.hard.items():
        side = "limits" if key.startswith("limits.") else "requests"
        name = key.removeprefix(f"{side}.")
        lacking = [each for each, resources in containers.items() if name not in getattr(resources, side)]
        if lacking and name in (CPU, MEMORY):
            yield f"container {lacking[0]} has no {side}.{name}, which {source} requires"
        elif totals[side][name] > parse_amount(name, str(text)):
            yield f"the pod alone needs {format_amount(name, totals[side][name])} of {key}, and {source} allows {text}"
