"""ROSAMachinePool: a node pool of Red Hat OpenShift on AWS."""

from provider.catalogues.aws import CATALOGUE
from provider.clouds.aws.failures import FAILURES
from provider.clouds.aws.hardware import InstanceSpec, add_prices, describe_hardware
from provider.clouds.aws.network import Network, SubnetSelector
from provider.clouds.aws.subnets import zones_of
from provider.clouds.contract import Cloud, Inputs, set_root_volume
from provider.clouds.services import add_labels, note_own_autoscaler, note_unread_failure_domains
from provider.kube.objects import Fields
from provider.model.findings import Code, info
from provider.model.labels import Taint
from provider.model.machine import KubeletSettings, Launch, Placement, Sourced
from provider.model.quantity import CPU, DISK, GIB, MEMORY

_DEFAULT = "OpenShift's default"
_DEFAULT_DISK_GIB = 300
_IGNORED_UP_TO_GIB = 75
_RESERVED = {CPU: 500, MEMORY: GIB, DISK: GIB}


# `imageType` is not read: with `Windows`, the node still runs Linux, and has a Windows licence for virtual machines.
class _Spec(Fields, frozen=True):
    instance_type: str = ""
    availability_zone: str = ""
    subnet: str = ""
    volume_size: int = 0
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    autoscaling: Fields | None = None


def _describe(inputs: Inputs) -> Launch:
    source, spec = inputs.template.source, inputs.template.spec(_Spec)
    if spec.autoscaling is not None:
        note_own_autoscaler(inputs, "autoscaling", "remove it")
    network = Network(inputs)
    placement = _place(network, spec)
    types = [Sourced(spec.instance_type, source("instanceType"))] if spec.instance_type else []
    hardware, _ = describe_hardware(network, placement, types, InstanceSpec())
    add_prices(network, placement, hardware)
    if spec.volume_size > _IGNORED_UP_TO_GIB:
        set_root_volume(hardware, spec.volume_size, source("volumeSize"))
    else:
        set_root_volume(hardware, _DEFAULT_DISK_GIB, "ROSA's default disk size")
    add_labels(hardware, {"node-role.kubernetes.io/worker": ""}, _DEFAULT)
    add_labels(hardware, spec.labels, source("labels"))
    reserved = {resource: Sourced(amount, _DEFAULT) for resource, amount in _RESERVED.items()}
    kubelet = KubeletSettings(max_pods=Sourced(250, _DEFAULT), system_reserved=reserved)
    taints = tuple(Sourced(taint, source("taints")) for taint in spec.taints)
    return Launch(placement, hardware, taints, kubelet=kubelet, has_machines=False)


def _place(network: Network, spec: _Spec) -> Placement:
    """CAPA sends only the subnet to ROSA, and then writes that subnet's zone to `availabilityZone`."""
    source, placement = network.inputs.template.source, network.new_placement()
    placement.single_zone = True
    placement.varying_keys += ("hypershift.openshift.io/nodePool",)
    zone = Sourced(spec.availability_zone, source("availabilityZone"))
    if not (zone.value or spec.subnet):
        note_unread_failure_domains(network.inputs, f"{source('subnet')}, as a subnet of that zone")
    if zone.value and not network.check_zone(zone, placement):
        return placement
    if spec.subnet and (of_subnet := min(zones_of(network, SubnetSelector(spec.subnet)))):
        zone = Sourced(of_subnet, source("subnet"))
    if zone.value:
        network.set_zone(placement, zone)
    else:
        message = f"CAPA has not filled in {zone.source} yet; set it to the zone of the pool's subnet"
        network.inputs.findings.append(info(Code.ZONE_NOT_KNOWN_YET, message, zone.source))
    return placement


CLOUD = Cloud(_describe, size_fields=("instanceType",), catalogue=CATALOGUE, failures=FAILURES)
