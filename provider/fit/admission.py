"""What the API server's admission adds to a pod, for pods that have not been through it."""

from collections.abc import Iterable

from msgspec.structs import replace

from provider.fit.selectors import Toleration
from provider.fit.specs import Container, PodSpec, Resources, amounts
from provider.fit.storage import Quantities
from provider.kube.objects import Fields, Metadata


class _Limit(Fields, frozen=True):
    type: str = ""
    min: Quantities = {}
    max: Quantities = {}
    default: Quantities = {}
    default_request: Quantities = {}

    def __post_init__(self) -> None:
        amounts(self.requests)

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


def with_default_requests(spec: PodSpec, ranges: Iterable[LimitRange]) -> PodSpec:
    """Adds the LimitRanges' default requests. A container's own request wins over them, and so does its own limit."""
    defaults = {name: text for each in ranges for limit in each.spec.limits for name, text in limit.requests.items()}

    def completed(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(
            replace(each, resources=Resources(each.resources.requests, defaults | each.resources.limits))
            for each in containers
        )

    return replace(spec, containers=completed(spec.containers), init_containers=completed(spec.init_containers))


def with_runtime(spec: PodSpec, runtime: RuntimeClass) -> PodSpec:
    return replace(
        spec,
        overhead=runtime.overhead.pod_fixed or spec.overhead,
        node_selector=runtime.scheduling.node_selector | spec.node_selector,
        tolerations=spec.tolerations + runtime.scheduling.tolerations,
    )
