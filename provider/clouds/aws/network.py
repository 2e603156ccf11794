"""The cluster's region and subnets, from the control plane of EKS or ROSA, or else the AWSCluster."""

import re

from msgspec import field

from provider.clouds.contract import Inputs
from provider.kube.objects import Fields
from provider.kube.yaml_documents import load_documents
from provider.model.ec2 import Filter, Subnet, SubnetQuery, ZonesQuery
from provider.model.errors import InputError
from provider.model.facts import Fact
from provider.model.findings import ignored_setting
from provider.model.labels import REGION, ZONE
from provider.model.machine import Placement, Sourced, plain

EKS_CONTROL_PLANE = "AWSManagedControlPlane"
ZONE_ID = "topology.k8s.aws/zone-id"
EBS_ZONE = "topology.ebs.csi.aws.com/zone"
ASSOCIATION_TAG = "sigs.k8s.io/cluster-api-provider-aws/association"
CUSTOM_NETWORKING = "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG"
POD_SUBNET = "a pod subnet (tagged association=secondary)"
_ANY_REGION = r"[a-z]{2,4}(-[a-z]+)+-\d+"


def is_pod_subnet(tags: dict[str, str]) -> bool:
    return tags.get(ASSOCIATION_TAG) == "secondary"


class SubnetSelector(Fields, frozen=True):
    id: str = ""
    filters: tuple[Filter, ...] = ()


class ListedSubnet(Fields, frozen=True):
    id: str = ""
    resource_id: str = field(default="", name="resourceID")
    availability_zone: str = ""
    is_public: bool | None = None
    zone_type: str = ""
    tags: dict[str, str] = {}

    @property
    def real_id(self) -> str:
        """In a VPC that CAPA manages, `id` can be a mere name."""
        return self.resource_id or self.id

    def unusable_because(self, *, public: bool) -> str:
        """Why CAPA skips this subnet for a machine that names none. It is empty if the subnet is usable."""
        if is_pod_subnet(self.tags):
            return POD_SUBNET
        if self.zone_type in ("local-zone", "wavelength-zone"):
            return f"in a {self.zone_type}, which only subnet.id or subnet.filters reach"
        if bool(self.is_public) != public:
            return "public, and publicIP is not set" if self.is_public else "private, and publicIP is set"
        return ""


class _Vpc(Fields, frozen=True):
    id: str = ""


class _NetworkSpec(Fields, frozen=True):
    vpc: _Vpc = _Vpc()
    subnets: tuple[ListedSubnet, ...] = ()


class _Variable(Fields, frozen=True):
    name: str = ""
    value: str = ""


class _VpcCni(Fields, frozen=True):
    disable: bool = False
    env: tuple[_Variable, ...] = ()


class _Addon(Fields, frozen=True):
    name: str = ""
    configuration: str = ""


class _Identity(Fields, frozen=True):
    kind: str = ""


class _Spec(Fields, frozen=True):
    region: str = ""
    network: _NetworkSpec = _NetworkSpec()
    identity_ref: _Identity = _Identity()
    vpc_cni: _VpcCni = _VpcCni()
    addons: tuple[_Addon, ...] = ()


class Network:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self._object = inputs.cluster_object(EKS_CONTROL_PLANE, "ROSAControlPlane", "AWSCluster")
        spec = self._object.spec(_Spec) if self._object else _Spec()
        self.region = spec.region
        self.vpc = spec.network.vpc.id
        self.subnets = spec.network.subnets
        self.reconciled = any(subnet.availability_zone for subnet in self.subnets)
        """Whether CAPA has begun to fill in the subnets' zones."""
        self.is_eks = self._object is not None and self._object.kind == EKS_CONTROL_PLANE
        runs_cni = self.is_eks and not spec.vpc_cni.disable
        self._cni = self._cni_settings(spec) if runs_cni else {}
        self.vpc_cni = plain(self._cni) if runs_cni else None
        """The VPC CNI's settings, if the cluster runs it."""
        self.same_account = spec.identity_ref.kind in ("", "AWSClusterControllerIdentity")
        """Whether our credentials are for the cluster's account. A zone's name means another zone in each account."""

    def _cni_settings(self, spec: _Spec) -> dict[str, Sourced[str]]:
        """CAPA writes `vpcCni.env` to the DaemonSet itself, so it wins over the add-on's configuration."""
        settings: dict[str, Sourced[str]] = {}
        for position, addon in enumerate(spec.addons):
            source = self.source(f"addons[{position}].configuration")
            try:
                documents = load_documents(addon.configuration, "its content") if addon.name == "vpc-cni" else []
            except InputError as failure:
                self.inputs.findings.append(ignored_setting(source, failure))
                continue
            match documents:
                case [{"env": dict(variables)}]:
                    settings |= {name: Sourced(str(value), source) for name, value in variables.items()}
        return settings | {each.name: Sourced(each.value, self.source("vpcCni.env")) for each in spec.vpc_cni.env}

    def cni_switch(self, name: str) -> str:
        """The field that switches this setting of the VPC CNI on, or an empty string if it is off."""
        setting = self._cni.get(name)
        return setting.source if setting and setting.value.lower() == "true" else ""

    def source(self, field: str) -> str:
        return self._object.source(field) if self._object else field

    def listed(self, subnet_id: str) -> ListedSubnet | None:
        return next((subnet for subnet in self.subnets if subnet.real_id == subnet_id), None)

    def describe(self, selector: SubnetSelector) -> Fact[tuple[Subnet, ...]]:
        """Asks EC2 for the matching subnets. Finding one of the cluster's proves that the account is the same."""
        if not self.region:
            return Fact(problem="the region is unknown")
        fact = self.inputs.view.fact(SubnetQuery(self.region, selector.id, selector.filters))
        self.same_account |= any(found.vpc == self.vpc or self.listed(found.id) for found in fact.value or ())
        return fact

    def new_placement(self, *, public: bool = False) -> Placement:
        usable = {s.availability_zone for s in self.subnets if not s.unusable_because(public=public)}
        zones = tuple(sorted(filter(None, usable))) if self.reconciled else self.inputs.failure_domains(self._object)
        placement = Placement(zone_keys=(EBS_ZONE,), varying_keys=(ZONE_ID,), failure_domains=zones)
        placement.domain_pattern = rf"{re.escape(self.region) or _ANY_REGION}([a-z]|(-[a-z0-9]+)+)"
        if self.region:
            placement.labels[REGION] = Sourced(self.region, self.source("region"))
            placement.zone_pattern = placement.domain_pattern
        return placement

    def check_zone(self, zone: Sourced[str], placement: Placement) -> bool:
        """A zone with an unusual name passes if the cluster lists it. A zone of another region never passes."""
        listed = any(subnet.availability_zone == zone.value for subnet in self.subnets)
        unusual = not re.match(_ANY_REGION, zone.value)
        return (listed and unusual) or self.inputs.check_zone(placement, zone, f"{self.region or 'us-east-1'}a")

    def set_zone(self, placement: Placement, zone: Sourced[str]) -> None:
        placement.labels[ZONE] = zone
        placement.single_zone = True
        ids = self.inputs.view.fact(ZonesQuery(self.region)).value if self.region else None
        if self.same_account and ids and zone.value in ids:
            placement.labels.setdefault(ZONE_ID, Sourced(ids[zone.value], "EC2 DescribeAvailabilityZones"))
