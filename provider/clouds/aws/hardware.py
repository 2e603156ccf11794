"""What an EC2 instance type is and costs, and whether its zone offers it."""

import re

from provider.capi.annotations import ADDRESSES_PER_NODE
from provider.catalogues.aws import CATALOGUE
from provider.clouds.aws.network import CUSTOM_NETWORKING, Network
from provider.clouds.contract import reported_hardware, set_root_volume
from provider.clouds.sizes import add_types, catalogue_source
from provider.kube.objects import Fields
from provider.model.ec2 import InstanceType, OfferingQuery, PriceQuery, SpotPriceQuery, TypeQuery
from provider.model.findings import Code, info, warning
from provider.model.labels import ARCH, INSTANCE_TYPE, OS, ZONE
from provider.model.machine import Hardware, Placement, Sourced, plain
from provider.model.places import annotation_place, cite
from provider.model.quantity import GIB

_WINDOWS_ADDRESS = "vpc.amazonaws.com/PrivateIPv4Address"
_GRAVITON = re.compile(r"a1\.|[a-z]+\d+g")
_ACCELERATED = re.compile(r"(g|gr|p|inf|trn)\d|dl1")


class _Volume(Fields, frozen=True):
    size: int = 0
    device_name: str = ""


class InstanceSpec(Fields, frozen=True):
    """The fields that a machine template and a pool's launch template share."""

    instance_type: str = ""
    root_volume: _Volume = _Volume()
    market_type: str = ""
    spot_market_options: Fields | None = None
    non_root_volumes: tuple[_Volume, ...] = ()

    @property
    def spot(self) -> bool:
        return self.market_type == "Spot" or (self.spot_market_options is not None and not self.market_type)


def describe_hardware(
    network: Network, placement: Placement, types: list[Sourced[str]], spec: InstanceSpec, spec_path: str = ""
) -> tuple[Hardware, InstanceType | None]:
    inputs = network.inputs
    hardware = reported_hardware(inputs)
    hardware.spot = spec.spot
    hardware.mixed = len(types) > 1
    hardware.accelerated = bool(types) and all(_ACCELERATED.match(name.value) for name in types)
    set_root_volume(hardware, spec.root_volume.size, inputs.template.source(f"{spec_path}rootVolume.size"))
    for volume in spec.non_root_volumes:
        if volume.device_name.removeprefix("/dev/") == "xvdb" and volume.size > 0:
            hardware.data_volume = Sourced(volume.size * GIB, inputs.template.source(f"{spec_path}nonRootVolumes"))
    if len(types) == 1:
        hardware.labels[INSTANCE_TYPE] = types[0]
    known = _add_sizes(network, hardware, types)
    if types and all(_GRAVITON.match(name.value) for name in types):
        hardware.labels.setdefault(ARCH, Sourced("arm64", cite(f"{types[0].source}, a Graviton type", types[0].source)))
    if network.region and len(types) == 1:
        _check_offered(network, placement, types[0])
    return hardware, known[0] if known else None


def add_prices(network: Network, placement: Placement, hardware: Hardware) -> None:
    name, zone = hardware.labels.get(INSTANCE_TYPE), placement.labels.get(ZONE)
    if not (name and network.region) or network.region.startswith("cn-"):  # AWS states China's prices in yuan
        return
    view, windows = network.inputs.view, plain(hardware.labels).get(OS) == "windows"
    if on_demand := view.fact(PriceQuery(network.region, name.value, windows)).value:
        hardware.on_demand_price = Sourced(on_demand, "AWS Pricing GetProducts")
    if hardware.spot and (prices := view.fact(SpotPriceQuery(network.region, name.value, windows)).value):
        price = prices.get(zone.value if zone else "", max(prices.values()))
        hardware.spot_price = Sourced(price, "EC2 DescribeSpotPriceHistory")


def _add_sizes(network: Network, hardware: Hardware, names: list[Sourced[str]]) -> list[InstanceType]:
    """Uses EC2's answer, and the catalogue for what that lacks. Returns nothing unless every type is known."""
    live, merged = [], []
    for name in names:
        fact = network.inputs.view.fact(TypeQuery(network.region, name.value)) if network.region else None
        listed = CATALOGUE.find(name.value)
        if fact and fact.value:
            live.append(fact.value)
            merged.append(fact.value.completed_by(listed))
        elif fact and not fact.problem:  # EC2 has no such type, so a size would only cause failed launches
            nearest = "" if listed else f" (the nearest known name is {CATALOGUE.nearest(name.value)})"
            message = f"EC2 knows no instance type {name.value!r} in {network.region}{nearest}; correct {name.source}"
            network.inputs.findings.append(warning(Code.UNKNOWN_INSTANCE_TYPE, message, name.source))
        elif listed:
            merged.append(listed)
        else:
            hardware.uncatalogued += (name,)
    if not names or len(merged) < len(names):
        return []
    if len(live) == len(names):
        add_types(hardware, live, f"EC2 DescribeInstanceTypes {', '.join(name.value for name in names)}")
    add_types(hardware, merged, catalogue_source(CATALOGUE, names))
    return merged


def _check_offered(network: Network, placement: Placement, name: Sourced[str]) -> None:
    zone = placement.labels.get(ZONE)
    if not (zone and network.same_account):
        return
    offered = network.inputs.view.fact(OfferingQuery(network.region, name.value)).current
    # If no zone offers the type, EC2 does not know it, and another finding says so.
    if offered and zone.value not in offered:
        placement.cannot_launch = True
        message = f"{zone.value} does not offer {name.value}; use another type, or one of {', '.join(sorted(offered))}"
        network.inputs.findings.append(warning(Code.TYPE_NOT_OFFERED, message, name.source))


def offer_windows_addresses(hardware: Hardware, instance: InstanceType | None) -> None:
    """EKS makes each Windows pod request an address. The node offers the secondary ones of its first interface."""
    if instance and instance.addresses_per_interface > 1:
        source = cite("the addresses of one network interface, less its own", hardware.labels[INSTANCE_TYPE].source)
        hardware.advertised.setdefault(_WINDOWS_ADDRESS, Sourced(instance.addresses_per_interface - 1, source))


def note_vpc_cni(network: Network, placement: Placement, instance: InstanceType | None) -> None:
    """The VPC CNI gives pods addresses of the node's subnet, so a node takes far more than one."""
    settings = network.vpc_cni
    if settings is None or not instance or network.cni_switch(CUSTOM_NETWORKING):
        return
    full = instance.interfaces * instance.addresses_per_interface
    targets = [settings.get(name, "") for name in ("MINIMUM_IP_TARGET", "WARM_IP_TARGET")]
    numbers = [int(text) for text in targets if text.isdecimal() and len(text) < 6]
    first = min(full, max(numbers) + 1 if numbers else 2 * instance.addresses_per_interface)
    if not first or ADDRESSES_PER_NODE in network.inputs.group.annotations:
        return
    message = f"the VPC CNI takes about {first} subnet addresses per node from its first pod, and {full} when full"
    if placement.subnet and (free := placement.free_addresses) is not None:
        message += (
            f", so the {free} free in {placement.subnet.value} fit {free // first} more nodes, "
            f"or {free // full} full ones"
        )
    message += f". Set {ADDRESSES_PER_NODE} to have maxSize follow that"
    network.inputs.findings.append(info(Code.VPC_CNI_ADDRESSES, message, annotation_place(ADDRESSES_PER_NODE)))
