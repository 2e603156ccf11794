"""AWSMachineTemplate."""

from msgspec import field

from provider.catalogues.aws import CATALOGUE
from provider.clouds.aws.failures import FAILURES
from provider.clouds.aws.hardware import (
    InstanceSpec,
    add_prices,
    describe_hardware,
    note_vpc_cni,
    offer_windows_addresses,
)
from provider.clouds.aws.network import Network, SubnetSelector
from provider.clouds.aws.subnets import place
from provider.clouds.contract import Cloud, Inputs, Spec, Variants, drop_fields, field_setter
from provider.model.findings import Code, warning
from provider.model.labels import OS
from provider.model.machine import Launch, Sourced, plain

_EFA = "vpc.amazonaws.com/efa"
_INTERRUPTIBLE = "cluster.x-k8s.io/interruptible"


class _Spec(InstanceSpec, frozen=True):
    subnet: SubnetSelector = SubnetSelector()
    public_ip: bool = field(default=False, name="publicIP")
    network_interfaces: tuple[str, ...] = ()
    network_interface_type: str = ""
    failure_domain: str = ""


def _describe(inputs: Inputs) -> Launch:
    template = inputs.template
    spec = template.spec(_Spec)
    network = Network(inputs)
    placement = place(network, spec.subnet, public=spec.public_ip, own_interfaces=bool(spec.network_interfaces))
    types = [Sourced(spec.instance_type, template.source("instanceType"))] if spec.instance_type else []
    hardware, instance = describe_hardware(network, placement, types, spec)
    add_prices(network, placement, hardware)
    note_vpc_cni(network, placement, instance)
    if network.is_eks and plain(hardware.labels).get(OS) == "windows":
        offer_windows_addresses(hardware, instance)
    if spec.network_interface_type == "efa" and instance and instance.efa:  # CAPA creates only one EFA interface
        hardware.advertised[_EFA] = Sourced(1, template.source("networkInterfaceType"))
    if spec.spot_market_options is not None:  # with marketType alone, CAPA does not set this label
        hardware.labels[_INTERRUPTIBLE] = Sourced("", template.source("spotMarketOptions"))
    if spec.failure_domain:
        message = (
            f"CAPA does not read {template.source('failureDomain')}; move it to spec.template.spec.failureDomain "
            f"of the {inputs.group.id.kind}"
        )
        inputs.findings.append(warning(Code.MISPLACED_FAILURE_DOMAIN, message, template.source("failureDomain")))
    return Launch(placement, hardware)


def _set_spot(spec: Spec, spot: bool) -> None:
    """With `marketType` alone CAPA would not report the machine as interruptible."""
    drop_fields(spec, "marketType")
    if spot:
        drop_fields(spec, "capacityReservationId", "capacityReservationPreference")
        spec.setdefault("spotMarketOptions", {})
    else:
        drop_fields(spec, "spotMarketOptions")


CLOUD = Cloud(
    _describe,
    placement_fields=("subnet", "failureDomain"),
    ignored_fields=(),
    reports_size=True,
    size_fields=("instanceType",),
    catalogue=CATALOGUE,
    variants=Variants(
        field_setter("instanceType"),
        _set_spot,
        image_follows_type=lambda spec: not spec.get("ami", {}).get("id"),
        tied_to_type=("spotMarketOptions.maxPrice", "capacityReservationId", "ami.eksLookupType"),
    ),
    failures=FAILURES,
)
