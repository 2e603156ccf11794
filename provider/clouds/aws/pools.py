"""AWSMachinePool (an Auto Scaling group) and AWSManagedMachinePool (an EKS node group)."""

import hashlib
import re

from msgspec import field

from provider.catalogues.aws import CATALOGUE
from provider.clouds.aws.failures import FAILURES
from provider.clouds.aws.hardware import InstanceSpec, add_prices, describe_hardware, offer_windows_addresses
from provider.clouds.aws.network import CUSTOM_NETWORKING, Network, SubnetSelector
from provider.clouds.aws.subnets import place_pool
from provider.clouds.contract import Cloud, Inputs, PoolCopy, Spec, Variants, drop_fields, set_root_volume
from provider.clouds.services import add_labels
from provider.kube.objects import Fields
from provider.model.ec2 import InstanceType
from provider.model.labels import ARCH, OS, Taint
from provider.model.machine import Launch, Sourced
from provider.model.places import cite
from provider.model.quantity import DISK, GIB

_NODE_GROUP = "eks.amazonaws.com/nodegroup"
_DEFAULT_TYPE = Sourced("t3.medium", "EKS's default type")
_WINDOWS_DISK_GIB = 50
_NAME_LIMIT = 64
_BASE_36 = "0123456789abcdefghijklmnopqrstuvwxyz"
# Prefix delegation needs the Nitro system, which these older families lack, except on their metal sizes.
_XEN_TYPE = re.compile(r"(t[12]|m[1-4]|c[134]|r[34]|i[23]|d2|h1|x1e?|f1|g[23]s?|p[23])\.(?!metal)")
_EFFECTS = {"no-schedule": "NoSchedule", "no-execute": "NoExecute", "prefer-no-schedule": "PreferNoSchedule"}


class _Sizes(Fields, frozen=True):
    min_size: int | None = None
    max_size: int | None = None


class _Distribution(Fields, frozen=True):
    on_demand_percentage_above_base_capacity: int = 100


class _Override(Fields, frozen=True):
    instance_type: str = ""


class _Mixed(Fields, frozen=True):
    overrides: tuple[_Override, ...] = ()
    instances_distribution: _Distribution = _Distribution()


class _GroupSpec(Fields, frozen=True):
    min_size: int = 1
    max_size: int = 1
    availability_zones: tuple[str, ...] = ()
    subnets: tuple[SubnetSelector, ...] = ()
    aws_launch_template: InstanceSpec = InstanceSpec()
    mixed_instances_policy: _Mixed = _Mixed()


class _ManagedSpec(Fields, frozen=True):
    scaling: _Sizes = _Sizes()
    availability_zones: tuple[str, ...] = ()
    subnet_ids: tuple[str, ...] = field(default=(), name="subnetIDs")
    aws_launch_template: InstanceSpec = InstanceSpec()
    instance_type: str = ""
    disk_size: int = 0
    ami_type: str = ""
    capacity_type: str = "onDemand"
    eks_nodegroup_name: str = ""
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()


def _describe_group(inputs: Inputs) -> Launch:
    source, spec = inputs.template.source, inputs.template.spec(_GroupSpec)
    network = Network(inputs)
    placement = place_pool(network, spec.subnets, "subnets", spec.availability_zones)
    mixed = spec.mixed_instances_policy
    names = [each.instance_type for each in mixed.overrides] or [spec.aws_launch_template.instance_type]
    origin = source("mixedInstancesPolicy.overrides" if mixed.overrides else "awsLaunchTemplate.instanceType")
    types = [Sourced(name, origin) for name in dict.fromkeys(names) if name]
    hardware, _ = describe_hardware(network, placement, types, spec.aws_launch_template, "awsLaunchTemplate.")
    hardware.spot |= mixed.instances_distribution.on_demand_percentage_above_base_capacity == 0
    add_prices(network, placement, hardware)
    return Launch(
        placement,
        hardware,
        min_size=Sourced(spec.min_size, source("minSize")),
        max_size=Sourced(spec.max_size, source("maxSize")),
        has_machines=inputs.has_machines(),
    )


def _describe_managed(inputs: Inputs) -> Launch:
    source, spec = inputs.template.source, inputs.template.spec(_ManagedSpec)
    network = Network(inputs)
    placement = place_pool(network, tuple(map(SubnetSelector, spec.subnet_ids)), "subnetIDs", spec.availability_zones)
    name = Sourced(spec.instance_type, source("instanceType"))
    if not name.value:
        name = Sourced(spec.aws_launch_template.instance_type, source("awsLaunchTemplate.instanceType"))
    types = [name if name.value else _DEFAULT_TYPE]
    hardware, instance = describe_hardware(network, placement, types, spec.aws_launch_template, "awsLaunchTemplate.")
    hardware.managed_image = True
    hardware.cni_pods = _cni_pods(network, types[0].value, instance)
    placement.varying_keys += (_NODE_GROUP,)
    hardware.spot |= spec.capacity_type == "spot"
    if spec.ami_type.startswith("BOTTLEROCKET"):  # the kubelet uses the data volume, and diskSize sizes that one
        hardware.advertised.pop(DISK, None)
        if hardware.data_volume:
            hardware.advertised[DISK] = hardware.data_volume
    set_root_volume(hardware, spec.disk_size, source("diskSize"))

    labels = hardware.labels
    if "ARM_64" in spec.ami_type or "x86_64" in spec.ami_type:
        labels.setdefault(ARCH, Sourced("arm64" if "ARM_64" in spec.ami_type else "amd64", source("amiType")))
        labels[OS] = Sourced("windows" if spec.ami_type.startswith("WINDOWS") else "linux", source("amiType"))
    if spec.ami_type.startswith("WINDOWS"):
        hardware.advertised.setdefault(DISK, Sourced(_WINDOWS_DISK_GIB * GIB, "EKS's default for Windows"))
        offer_windows_addresses(hardware, instance)
    market = "SPOT" if spec.capacity_type == "spot" else "ON_DEMAND"
    labels["eks.amazonaws.com/capacityType"] = Sourced(market, source("capacityType"))
    if spec.eks_nodegroup_name:
        labels[_NODE_GROUP] = Sourced(spec.eks_nodegroup_name, source("eksNodegroupName"))
    elif re.fullmatch(r"[-.a-z0-9]+", inputs.template.name):  # a ClusterClass's generated name is not known
        default = _default_name(inputs.group.id.namespace, inputs.template.name)
        labels[_NODE_GROUP] = Sourced(default, cite("CAPA's default name", source("eksNodegroupName")))
    add_labels(hardware, spec.labels, source("labels"))
    add_prices(network, placement, hardware)

    low, high = spec.scaling.min_size, spec.scaling.max_size
    taints = (Taint(each.key, each.value, _EFFECTS.get(each.effect, each.effect)) for each in spec.taints)
    return Launch(
        placement,
        hardware,
        taints=tuple(Sourced(taint, source("taints")) for taint in taints),
        min_size=None if low is None else Sourced(low, source("scaling.minSize")),
        max_size=None if high is None else Sourced(high, source("scaling.maxSize")),
        has_machines=False,
    )


def _default_name(namespace: str, name: str) -> str:
    """What CAPA's webhook writes to `eksNodegroupName`, which files do not have yet."""
    joined = f"{namespace}_{name.replace('.', '_')}"
    if len(joined) < _NAME_LIMIT:
        return joined
    return "capa_" + "".join(_BASE_36[byte % 36] for byte in hashlib.blake2b(joined.encode(), digest_size=27).digest())


def _cni_pods(network: Network, name: str, instance: InstanceType | None) -> Sourced[int] | None:
    """EKS computes a node group's max pods from the VPC CNI's settings. A prefix holds 16 addresses."""
    prefixes = "" if _XEN_TYPE.match(name) else network.cni_switch("ENABLE_PREFIX_DELEGATION")
    custom = network.cni_switch(CUSTOM_NETWORKING)
    if not (instance and instance.interfaces and (prefixes or custom)):
        return None
    interfaces = instance.interfaces - 1 if custom else instance.interfaces
    addresses = interfaces * (instance.addresses_per_interface - 1) * (16 if prefixes else 1)
    return Sourced(addresses + 2, prefixes or custom)


def _set_type(spec: Spec, name: str) -> None:
    """CAPA refuses a node group that has both a launch template and a type of its own."""
    spec.get("awsLaunchTemplate", spec)["instanceType"] = name


def _set_group_spot(spec: Spec, spot: bool) -> None:
    launch_template = spec.setdefault("awsLaunchTemplate", {})
    drop_fields(launch_template, "marketType", "spotMarketOptions", "capacityReservationId")
    if spot:
        launch_template["spotMarketOptions"] = {}


def _place(spec: Spec, copy: PoolCopy) -> None:
    """Removes the subnets, since they would win over the zone."""
    drop_fields(spec, "subnets", "subnetIDs")
    spec["availabilityZones"] = [copy.zone]
    if "name" in spec.get("awsLaunchTemplate", {}):
        spec["awsLaunchTemplate"]["name"] = copy.name


def _place_group(spec: Spec, copy: PoolCopy) -> None:
    if "mixedInstancesPolicy" in spec:
        raise ValueError("its mixedInstancesPolicy chooses the types and the market itself; remove that")
    _place(spec, copy)
    spec.update(minSize=0, maxSize=copy.max_size)


def _place_managed(spec: Spec, copy: PoolCopy) -> None:
    _place(spec, copy)
    spec.update(eksNodegroupName=copy.name, scaling={"minSize": 0, "maxSize": copy.max_size})


# CAPA never reads the delete-machine mark: it lowers the desired size, and AWS chooses the instance.
AUTO_SCALING_GROUP = Cloud(
    _describe_group,
    placement_fields=("subnets", "availabilityZones"),
    ignored_fields=("providerID", "providerIDList", "minSize", "maxSize", "awsLaunchTemplate.name"),
    size_fields=("awsLaunchTemplate.instanceType", "mixedInstancesPolicy.overrides"),
    catalogue=CATALOGUE,
    variants=Variants(_set_type, _set_group_spot, place_pool=_place_group),
    failures=FAILURES,
)
MANAGED_NODE_GROUP = Cloud(
    _describe_managed,
    placement_fields=("subnetIDs", "availabilityZones"),
    ignored_fields=("providerIDList", "scaling", "eksNodegroupName", "awsLaunchTemplate.name"),
    size_fields=("instanceType", "awsLaunchTemplate.instanceType"),
    catalogue=CATALOGUE,
    variants=Variants(
        _set_type,
        lambda spec, spot: spec.update(capacityType="spot" if spot else "onDemand"),
        tied_to_type=("amiType",),
        place_pool=_place_managed,
    ),
    failures=FAILURES,
)
