"""Between our values and the protocol's messages."""

import time
from collections import Counter
from collections.abc import Mapping

from provider.capi.annotations import Options
from provider.fleet.members import Instance, State
from provider.fleet.node_group import NodeGroup
from provider.model.errors import InputError
from provider.model.labels import ARCH, OS
from provider.model.machine import plain
from provider.model.quantity import format_amounts, parse_amount
from provider.predict.template import Template
from provider.rpc.gen import externalgrpc_pb2 as pb
from provider.rpc.gen import kubernetes_pb2 as k8s

_STATES = {
    State.RUNNING: pb.InstanceStatus.instanceRunning,
    State.CREATING: pb.InstanceStatus.instanceCreating,
    State.DELETING: pb.InstanceStatus.instanceDeleting,
}
_OUT_OF_RESOURCES, _OTHER_ERROR = 1, 99
_SECOND = 10**9
# Each duration's old field, its new field, and the autoscaler's default for a request that has neither.
_DURATIONS = {
    "unneeded_time": ("scaleDownUnneededTime", "scaleDownUnneededDuration", 600 * _SECOND),
    "unready_time": ("scaleDownUnreadyTime", "scaleDownUnreadyDuration", 1200 * _SECOND),
    "provision_time": ("MaxNodeProvisionTime", "MaxNodeProvisionDuration", 900 * _SECOND),
}


def node_group(group: NodeGroup) -> pb.NodeGroup:
    debug = f"{group.id} (min {group.min_size}, max {group.max_size})"
    return pb.NodeGroup(id=group.id, minSize=group.min_size, maxSize=group.max_size, debug=debug)


def instance(source: Instance) -> pb.Instance:
    message = pb.Instance(id=source.id, status=pb.InstanceStatus(instanceState=_STATES[source.state]))
    if failure := source.failure:
        error = message.status.errorInfo
        error.errorCode, error.errorMessage = failure.code, failure.message
        error.instanceErrorClass = _OUT_OF_RESOURCES if failure.out_of_resources else _OTHER_ERROR
    return message


def template_node(template: Template) -> k8s.Node:
    now = k8s.Time(seconds=int(time.time()))
    return k8s.Node(
        metadata=k8s.ObjectMeta(name=template.name, labels=plain(template.labels)),
        spec=k8s.NodeSpec(taints=[k8s.Taint(key=t.key, value=t.value, effect=t.effect) for t, _ in template.taints]),
        status=k8s.NodeStatus(
            capacity=_quantities(template.capacity),
            allocatable=_quantities(template.allocatable),
            conditions=[k8s.NodeCondition(type="Ready", status="True", lastHeartbeatTime=now, lastTransitionTime=now)],
            declaredFeatures=template.declared_features,
            nodeInfo=k8s.NodeSystemInfo(
                kubeletVersion=template.kubelet_version,
                operatingSystem=template.label(OS) or "",
                architecture=template.label(ARCH) or "",
            ),
        ),
    )


def options(overrides: Options, defaults: pb.NodeGroupAutoscalingOptions) -> pb.NodeGroupAutoscalingOptions:
    """Complete, in both forms: the autoscaler merges nothing, and some releases panic on a missing duration."""
    merged = pb.NodeGroupAutoscalingOptions()
    merged.CopyFrom(defaults)
    if overrides.utilization_threshold is not None:
        merged.scaleDownUtilizationThreshold = overrides.utilization_threshold
    if overrides.gpu_utilization_threshold is not None:
        merged.scaleDownGpuUtilizationThreshold = overrides.gpu_utilization_threshold
    for name, (old, new, nanoseconds) in _DURATIONS.items():
        if getattr(overrides, name) is not None:
            nanoseconds = getattr(overrides, name)
        elif defaults.HasField(new):  # type: ignore[arg-type]
            nanoseconds = getattr(defaults, new).ToNanoseconds()
        elif defaults.HasField(old):  # type: ignore[arg-type]
            nanoseconds = getattr(defaults, old).duration
        getattr(merged, old).CopyFrom(k8s.Duration(duration=nanoseconds))
        getattr(merged, new).FromNanoseconds(nanoseconds)
    return merged


def hours(request: pb.PricingNodePriceRequest | pb.PricingPodPriceRequest) -> float:
    """The length of a pricing request's window; one hour if it has none."""
    if request.HasField("endTimestamp"):
        seconds = request.endTimestamp.seconds - request.startTimestamp.seconds
    else:
        seconds = request.endTime.seconds - request.startTime.seconds
    if seconds < 0:
        raise InputError("the pricing window ends before it starts")
    return seconds / 3600 or 1.0


def pod_requests(request: pb.PricingPodPriceRequest) -> dict[str, int]:
    """What the pod takes from a node, counted as the scheduler does."""
    spec = (k8s.Pod.FromString(request.pod_bytes) if request.pod_bytes else request.pod).spec
    sidecars: Counter[str] = Counter()
    starting: Counter[str] = Counter()
    for container in spec.initContainers:
        if container.restartPolicy == "Always":
            sidecars += _amounts(container.resources.requests)
        else:
            starting |= sidecars + _amounts(container.resources.requests)
    running = sum((_amounts(container.resources.requests) for container in spec.containers), sidecars)
    total = Counter({**(running | starting), **_amounts(spec.resources.requests)})
    return dict(total + _amounts(spec.overhead))


def _quantities(amounts: dict[str, int]) -> dict[str, k8s.Quantity]:
    return {resource: k8s.Quantity(string=text) for resource, text in format_amounts(amounts).items()}


def _amounts(quantities: Mapping[str, k8s.Quantity]) -> Counter[str]:
    try:
        return Counter({name: parse_amount(name, quantity.string) for name, quantity in quantities.items()})
    except ValueError as failure:
        raise InputError(f"a request of the pod cannot be priced: {failure}") from None
