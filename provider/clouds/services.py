"""What the managed Kubernetes services share: they run the kubelet, and their pools have no Machines."""

from provider.clouds.contract import Inputs
from provider.model.findings import Code, warning
from provider.model.labels import Taint
from provider.model.machine import Hardware, KubeletSettings, Sourced
from provider.model.quantity import GIB, MIB

Bands = tuple[tuple[int, int], ...]
"""The width of each band, with the share of it that is reserved, in hundredths of a percent."""
UNBOUNDED = 2**63
_MEMORY_BANDS: Bands = ((4, 2500), (4, 2000), (8, 1000), (112, 600), (UNBOUNDED, 200))


def by_bands(amount: int, bands: Bands) -> int:
    """The reserved part of `amount`, computed like a tax with brackets."""
    reserved = 0
    for width, share in bands:
        reserved += min(amount, width) * share // 10_000
        amount = max(0, amount - width)
    return reserved


def memory_by_bands(memory: int, unit: int = GIB) -> int:
    """The memory that AKS reserved before 1.29. GKE reserves the same, but its `unit` for the bands is 1000 MiB."""
    return by_bands(memory, tuple((width * unit, share) for width, share in _MEMORY_BANDS)) // MIB * MIB


def add_labels(hardware: Hardware, labels: dict[str, str], source: str) -> None:
    hardware.labels |= {key: Sourced(value, source) for key, value in labels.items()}


def add_default_labels(hardware: Hardware, labels: dict[str, str], source: str) -> None:
    hardware.default_labels |= {key: Sourced(value, source) for key, value in labels.items()}


def add_service_taint(hardware: Hardware, kubelet: KubeletSettings, key: str, value: str, source: str) -> None:
    """Adds a label and a matching taint that the service sets by itself."""
    hardware.labels[key] = Sourced(value, source)
    kubelet.taints.append(Sourced(Taint(key, value, "NoSchedule"), source))


def note_own_autoscaler(inputs: Inputs, field: str, fix: str) -> None:
    source = inputs.template.source(field)
    message = f"by {source} the service's own autoscaler sizes this pool, and changes of replicas are ignored; {fix}"
    inputs.findings.append(warning(Code.EXTERNALLY_MANAGED, message, source))


def note_unread_failure_domains(inputs: Inputs, own_field: str) -> None:
    """Warns that the MachinePool's failureDomains are ignored. Call it if the provider's pool names no zone."""
    if inputs.group.template.failure_domains:
        source = inputs.failure_domains_source
        message = f"{source} is not read for this kind of pool; move it to {own_field}"
        inputs.findings.append(warning(Code.MISPLACED_FAILURE_DOMAIN, message, source))
