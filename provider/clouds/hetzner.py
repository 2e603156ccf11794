"""Cluster API Provider Hetzner. A failure domain is a location, which a Node shows as its region."""

from provider.clouds.contract import Cloud, Inputs, Variants, describe_by_contract, field_setter
from provider.kube.objects import Fields
from provider.model.labels import ARCH, INSTANCE_TYPE, REGION
from provider.model.machine import Launch, Sourced
from provider.model.quantity import GIB, MEMORY

_CSI_LOCATION = "csi.hetzner.cloud/location"
_ARCHITECTURES = {"cax": "arm64", "cx": "amd64", "cpx": "amd64", "ccx": "amd64"}


class _Spec(Fields, frozen=True):
    type: str = ""


class _ClusterSpec(Fields, frozen=True):
    control_plane_regions: tuple[str, ...] = ()


def _describe(inputs: Inputs) -> Launch:
    launch = describe_by_contract(inputs)
    placement, labels = launch.placement, launch.hardware.labels
    placement.domain_pattern = r"[a-z]+\d*"
    placement.varying_keys = (_CSI_LOCATION,)
    location = inputs.failure_domain()
    if not location and (cluster := inputs.cluster_object("HetznerCluster")):
        # Each machine gets one of the cluster's locations, chosen by a hash of its name.
        placement.failure_domains = inputs.failure_domains(cluster) or cluster.spec(_ClusterSpec).control_plane_regions
        location = inputs.only_zone(placement, placement.failure_domains, cluster.source("controlPlaneRegions"), "fsn1")
    if location and inputs.check_zone(placement, location, "fsn1"):
        placement.labels |= {REGION: location, _CSI_LOCATION: location}
    # The provider reports memory with the suffix G, although the number is in GiB.
    if (memory := launch.hardware.advertised.get(MEMORY)) and memory.value % 10**9 == 0:
        launch.hardware.advertised[MEMORY] = Sourced(memory.value // 10**9 * GIB, memory.source)
    if name := inputs.template.spec(_Spec).type:
        labels[INSTANCE_TYPE] = Sourced(name, inputs.template.source("type"))
        if arch := _ARCHITECTURES.get(name.rstrip("0123456789")):
            labels.setdefault(ARCH, Sourced(arch, inputs.template.source("type")))
    return launch


CLOUD = Cloud(
    _describe,
    reports_size=True,
    size_fields=("type",),
    variants=Variants(field_setter("type")),
)
