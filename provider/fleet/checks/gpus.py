"""Findings on a group's GPUs and their label."""

from collections.abc import Iterator

from provider.capi.annotations import CAPACITY, RESOURCES
from provider.fleet.state import GroupState
from provider.model.findings import Code, Finding, info, warning
from provider.model.labels import GPU_LABEL, INSTANCE_TYPE
from provider.model.machine import plain
from provider.model.places import Place
from provider.model.quantity import NVIDIA_GPU, accelerators
from provider.predict.label_rules import gpu_partitions
from provider.predict.template import Template

# Labels that suggest that each GPU is offered several times, with the value that says that it is not.
_SHARING_LABELS = {
    "nvidia.com/device-plugin.config": "",
    "nvidia.com/gpu.sharing-strategy": "none",
    "nvidia.com/gpu.replicas": "1",
    "cloud.google.com/gke-gpu-sharing-strategy": "",
}


def check_gpu_label(state: GroupState, template: Template) -> Iterator[Finding]:
    hardware = state.blueprint.launch.hardware
    devices = accelerators(template.capacity)
    has_them = hardware.accelerated and bool(devices or not state.overrides.removes_accelerators)
    if not (has_them or any("gpu" in resource for resource in devices)):
        return
    yield from _check_sharing(state, template)
    nodes = [member.node for member in state.members if member.node]
    # The annotation labels only the template, and it is the real Node that needs the label.
    set_by_kubelet = GPU_LABEL in state.blueprint.kubelet.labels or GPU_LABEL in hardware.labels
    # Where the kubelet's labels cannot be read, the annotation is the user's only way to state them.
    unread = not state.group.template.bootstrap or any(f.code is Code.BOOTSTRAP_NOT_READ for f in state.findings)
    seen = all(GPU_LABEL in node.labels for node in nodes) if nodes else unread and GPU_LABEL in template.labels
    if not (set_by_kubelet or seen):
        also = f", and where the manifests do not show those, also to {CAPACITY}labels" if unread else ""
        yield warning(
            Code.GPU_LABEL_MISSING,
            f"its nodes lack the label {GPU_LABEL}, so until the device plugin starts the autoscaler takes a new "
            f"one to have no GPU, and starts another. Add {GPU_LABEL}=TYPE to the kubelet's node-labels{also}",
            _node_labels_source(state),
        )


def _check_sharing(state: GroupState, template: Template) -> Iterator[Finding]:
    """Only the device plugin's configuration says how often a GPU is shared, so the template keeps the real count."""
    hint = next((key for key, off in _SHARING_LABELS.items() if template.label(key) not in (None, "", off)), "")
    gpus = template.resources.get(NVIDIA_GPU)
    if hint and gpus and gpus.start == state.blueprint.launch.hardware.advertised.get(NVIDIA_GPU):
        message = (
            f"the label {hint}={template.label(hint)} hints at shared GPUs, as with time-slicing, but until the group "
            f"has had a Node the template has the machine's {gpus.start.value}. If a Node will offer more, add:\n"
            f'  {RESOURCES}: "{NVIDIA_GPU}=<count>"'
        )
        yield info(Code.UNKNOWN_GPUS, message, template.labels[hint].source)


def _node_labels_source(state: GroupState) -> Place | str:
    """Where the kubelet's labels are set, or else the reference to the config that would set them."""
    sources = (label.source for label in state.blueprint.kubelet.labels.values())
    return next(sources, Place("spec.template.spec.bootstrap"))


def check_gpus(state: GroupState, template: Template) -> Iterator[Finding]:
    """For a template that has no GPUs, although the machine may."""
    hardware = state.blueprint.launch.hardware
    if partitions := gpu_partitions(plain(template.labels)):
        key, value = partitions.popitem()
        message = (
            f"the label {key}={value} says that the GPUs are partitioned, so {NVIDIA_GPU} is left out, and no pod "
            f"that needs a slice wakes the group until it has had a Node. Add what a Node will offer:\n"
            f'  {RESOURCES}: "<resource name>=<count>"'
        )
        yield warning(Code.GPUS_PARTITIONED, message, template.labels[key].source)
    elif hardware.accelerated and not state.overrides.removes_accelerators:
        name = hardware.labels.get(INSTANCE_TYPE)
        message = (
            f"{name.value if name else 'the machine'} has GPUs or similar devices that the template lacks, so no pod "
            f"that needs one wakes the group. Add what a Node will offer, or 0 if they go unused:\n"
            f'  {RESOURCES}: "{NVIDIA_GPU}=<count>"'
        )
        yield warning(Code.UNKNOWN_GPUS, message, name.source if name else Place("metadata.annotations"))
