"""Estimates a Node's resources from the advertised size. docs/reference/kubelet.md gives the measured error."""

from typing import NamedTuple

from provider.model.labels import OS
from provider.model.machine import Hardware, KubeletSettings, Sourced, plain
from provider.model.quantity import CPU, DISK, HUGE_PAGES, MEMORY, MIB, PODS

_DEFAULT = "the kubelet's default"
DEFAULT_PODS = Sourced(110, _DEFAULT)
_KIB = 1024


class Step(NamedTuple):
    what: str
    amount: int
    source: str


class Budget(NamedTuple):
    """One resource of a node, with the arithmetic behind it."""

    start: Sourced[int]
    overhead: Step | None = None
    """The part that is lost before the kubelet measures the capacity."""
    withheld: tuple[Step, ...] = ()

    @property
    def capacity(self) -> int:
        return self.start.value - (self.overhead.amount if self.overhead else 0)

    @property
    def allocatable(self) -> int:
        return max(0, self.capacity - max(0, sum(step.amount for step in self.withheld)))


def vm_overhead(advertised: int) -> int:
    """Memory that the kernel never reports, on a platform that has no rule of its own.

    The kernel's record of each page takes 1.6%, and a hypervisor up to 2.4% more. Firmware, the kernel's image
    and its DMA buffers take a fixed amount, which shrinks on small machines.
    The figures lean high: too large a prediction starts a node that the pod does not fit.
    """
    overhead = min(advertised // 10, advertised * 4 // 100 + 320 * MIB)
    return overhead // MIB * MIB


def estimate(hardware: Hardware, kubelet: KubeletSettings) -> dict[str, Budget]:
    advertised = hardware.advertised | kubelet.huge_pages
    if not kubelet.local_storage:
        advertised.pop(DISK, None)
    elif kubelet.own_disk:
        advertised.pop(DISK, None)
        if kubelet.own_disk_size:
            advertised[DISK] = kubelet.own_disk_size
    elif kubelet.root_volume:
        advertised.setdefault(DISK, kubelet.root_volume)
    budgets = {resource: Budget(amount) for resource, amount in advertised.items()}
    if memory := advertised.get(MEMORY):
        budgets[MEMORY] = Budget(memory, Step("VM overhead", _memory_overhead(memory.value, hardware), "estimate"))
    if disk := advertised.get(DISK):
        usable = max(0, int(disk.value * kubelet.filesystem_share) - kubelet.filesystem_fixed) // _KIB * _KIB
        budgets[DISK] = Budget(disk, Step("file system", disk.value - usable, "estimate"))
    for resource in budgets.keys() & {CPU, MEMORY, DISK}:
        budget = budgets[resource]
        budgets[resource] = budget._replace(withheld=withheld_steps(resource, budget.capacity, hardware, kubelet))
    budgets[PODS] = Budget(_pods(hardware, kubelet))
    return budgets


def _memory_overhead(advertised: int, hardware: Hardware) -> int:
    """The platforms' rules were measured on Linux only."""
    rule = hardware.memory_overhead
    if rule is None or plain(hardware.labels).get(OS) == "windows":
        return vm_overhead(advertised)
    return min(advertised, int(advertised * rule.share) + rule.fixed) // MIB * MIB


def withheld_steps(resource: str, capacity: int, hardware: Hardware, kubelet: KubeletSettings) -> tuple[Step, ...]:
    if resource == CPU and kubelet.reserved_cpus:
        return (Step("reserved CPUs", *kubelet.reserved_cpus),)
    reservations = (("kube-reserved", kubelet.kube_reserved), ("system-reserved", kubelet.system_reserved))
    steps = [Step(what, *amounts[resource]) for what, amounts in reservations if resource in amounts]
    if resource == MEMORY:
        amounts = hardware.advertised | kubelet.huge_pages
        steps += (Step(name, *amount) for name, amount in amounts.items() if name.startswith(HUGE_PAGES))
    if threshold := _eviction(hardware, kubelet).get(resource):
        value = threshold.value
        amount = int(capacity * value) if isinstance(value, float) else value
        steps.append(Step("eviction threshold", amount, threshold.source))
    return tuple(step for step in steps if step.amount)


def _eviction(hardware: Hardware, kubelet: KubeletSettings) -> dict[str, Sourced[int | float]]:
    """Naming one threshold switches off the defaults of the others."""
    if kubelet.eviction is not None and not kubelet.merge_default_eviction:
        return kubelet.eviction
    system = hardware.labels.get(OS) or kubelet.labels.get(OS)
    memory = 500 * MIB if system and system.value == "windows" else 100 * MIB
    defaults: dict[str, Sourced[int | float]] = {MEMORY: Sourced(memory, _DEFAULT), DISK: Sourced(0.1, _DEFAULT)}
    return defaults | (kubelet.eviction or {})


def _pods(hardware: Hardware, kubelet: KubeletSettings) -> Sourced[int]:
    pods = kubelet.max_pods or hardware.advertised.get(PODS) or DEFAULT_PODS
    if kubelet.pods_per_core and (cpu := hardware.advertised.get(CPU)):
        per_core = kubelet.pods_per_core
        return min(pods, Sourced(per_core.value * max(1, cpu.value // 1000), per_core.source))
    return pods
