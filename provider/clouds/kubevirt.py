"""Cluster API Provider KubeVirt, whose templates hold a whole VirtualMachine."""

from provider.clouds.contract import Cloud, Inputs, Zones, reported_hardware, set_size
from provider.kube.objects import Fields
from provider.model.labels import ARCH, ZONE
from provider.model.machine import Hardware, Launch, Placement, Sourced
from provider.model.quantity import CPU, MEMORY, MIB, NVIDIA_GPU

_VM = "virtualMachineTemplate.spec"
_INSTANCE = f"{_VM}.template.spec"
_DOMAIN = f"{_INSTANCE}.domain"


class _Cpu(Fields, frozen=True):
    cores: int = 0
    sockets: int = 0
    threads: int = 0


class _Memory(Fields, frozen=True):
    guest: str | int = ""


class _Resources(Fields, frozen=True):
    requests: dict[str, str | int] = {}
    limits: dict[str, str | int] = {}


class _Gpu(Fields, frozen=True):
    device_name: str = ""


class _Devices(Fields, frozen=True):
    gpus: tuple[_Gpu, ...] = ()


class _Domain(Fields, frozen=True):
    cpu: _Cpu | None = None
    memory: _Memory = _Memory()
    resources: _Resources = _Resources()
    devices: _Devices = _Devices()


class _InstanceSpec(Fields, frozen=True):
    architecture: str = ""
    node_selector: dict[str, str] = {}
    domain: _Domain = _Domain()


class _Instance(Fields, frozen=True):
    spec: _InstanceSpec = _InstanceSpec()


class _VmSpec(Fields, frozen=True):
    instancetype: Fields | None = None
    template: _Instance = _Instance()


class _Vm(Fields, frozen=True):
    spec: _VmSpec = _VmSpec()


class _Spec(Fields, frozen=True):
    virtual_machine_template: _Vm = _Vm()


def _describe(inputs: Inputs) -> Launch:
    source, vm = inputs.template.source, inputs.template.spec(_Spec).virtual_machine_template.spec
    instance = vm.template.spec
    placement, hardware = Placement(), reported_hardware(inputs)
    if zone := instance.node_selector.get(ZONE):
        placement.labels[ZONE] = Sourced(zone, source(f"{_INSTANCE}.nodeSelector[{ZONE}]"))
        placement.single_zone = True
    else:
        inputs.note_no_zone(f"a VM has its host's zone, whatever failureDomain is. To fix one, select hosts by {ZONE}")
    if instance.architecture:
        hardware.labels.setdefault(ARCH, Sourced(instance.architecture, source(f"{_INSTANCE}.architecture")))
    if vm.instancetype is None:  # an instancetype decides the size, and we cannot read it
        _set_size(inputs, hardware, instance.domain)
    gpus = instance.domain.devices.gpus
    hardware.accelerated = bool(gpus)
    if count := sum(gpu.device_name.startswith("nvidia.com/") for gpu in gpus):
        hardware.advertised.setdefault(NVIDIA_GPU, Sourced(count, source(f"{_DOMAIN}.devices.gpus")))
    return Launch(placement, hardware)


def _set_size(inputs: Inputs, hardware: Hardware, domain: _Domain) -> None:
    def stated(resource: str, field: str, quantity: str | int) -> tuple[int, str]:
        """The field if it is set, or else the request, or else the limit."""
        requests, limits = domain.resources.requests, domain.resources.limits
        if not quantity and (resource in requests or resource in limits):
            field = f"resources.{'requests' if resource in requests else 'limits'}.{resource}"
            quantity = (limits | requests)[resource]
        return inputs.amount(f"{_DOMAIN}.{field}", quantity), inputs.template.source(f"{_DOMAIN}.{field}")

    cpu = domain.cpu or _Cpu()
    topology = (cpu.cores or 1) * (cpu.sockets or 1) * (cpu.threads or 1) if cpu != _Cpu() else 0
    vcpus, cpu_source = stated(CPU, "cpu", topology)
    memory, memory_source = stated(MEMORY, "memory.guest", domain.memory.guest)
    set_size(hardware, vcpus or int(domain.cpu is not None), cpu_source, memory // MIB, memory_source)


# `reports_size` stays off, since the controller's status only repeats what the spec states.
CLOUD = Cloud(
    _describe,
    size_fields=(
        f"{_VM}.instancetype",
        *(f"{_DOMAIN}.{each}" for each in ("cpu", "memory", "resources", "devices.gpus")),
    ),
    zones=Zones.NOT_BY_FAILURE_DOMAIN,
)
