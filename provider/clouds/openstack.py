"""Cluster API Provider OpenStack (CAPO), v1beta1 and v1beta2."""

import re

from msgspec import field

from provider.capi.last_failure import QuotaScope
from provider.capi.machines import InfraMachine
from provider.clouds.contract import (
    Cloud,
    FailureRules,
    Inputs,
    Spec,
    Variants,
    drop_fields,
    failure_messages,
    reported_hardware,
    set_root_volume,
)
from provider.kube.objects import Fields
from provider.model.labels import INSTANCE_TYPE, REGION, ZONE
from provider.model.machine import Launch, LaunchFailure, Placement, Sourced
from provider.model.quantity import DISK

_CINDER_ZONE = "topology.cinder.csi.openstack.org/zone"
# Nova and Neutron send prose, not codes. A row has a pattern, our code for it, and whether resources ran out.
_FAILURES = (
    (r"no valid host", "NoValidHost", True),
    (r"quota exceeded|overquota|exceeds? .{0,40}quota|VolumeLimitExceeded", "QuotaExceeded", True),
    (r"no more ip addresses|IpAddressGenerationFailure", "NoFreeAddresses", True),
    (r"(flavor|image|key ?pair|network)\b.{0,120}(not (be )?found|invalid)", "InvalidConfiguration", False),
    (r"no (flavor|image)s? (were |was )?found|invalid key_name", "InvalidConfiguration", False),
)


class _Named(Fields, frozen=True):
    name: str = ""


class _Flavor(Fields, frozen=True):
    filter: _Named = _Named()


class _Volume(Fields, frozen=True):
    size: int = field(default=0, name="sizeGiB")


class _Identity(Fields, frozen=True):
    region: str = ""


class _WithIdentity(Fields, frozen=True):
    identity_ref: _Identity = _Identity()


class _Spec(_WithIdentity, frozen=True):
    flavor: str | _Flavor = ""
    root_volume: _Volume = _Volume()
    ports: tuple[Fields, ...] = ()


def _describe(inputs: Inputs) -> Launch:
    template, spec = inputs.template, inputs.template.spec(_Spec)
    cluster = inputs.cluster_object("OpenStackCluster")
    placement = Placement(zone_keys=(_CINDER_ZONE,), failure_domains=inputs.failure_domains(cluster))
    if domain := inputs.failure_domain():
        placement.labels[ZONE] = Sourced(_as_label(domain.value), domain.source)
        placement.single_zone = True
    if not spec.ports:
        placement.subnet = Sourced("the cluster's subnet", "CAPO's default")
    for holder in filter(None, (template, cluster)):
        if region := holder.spec(_WithIdentity).identity_ref.region:
            placement.labels.setdefault(REGION, Sourced(region, holder.source("identityRef.region")))

    hardware = reported_hardware(inputs)
    # CAPO reports the root disk as `storage`. Its `ephemeral-storage` is a second disk, not the kubelet's.
    hardware.advertised.pop(DISK, None)
    if root := hardware.advertised.pop("storage", None):
        hardware.advertised[DISK] = root
    set_root_volume(hardware, spec.root_volume.size, template.source("rootVolume.sizeGiB"))
    flavor = spec.flavor if isinstance(spec.flavor, str) else spec.flavor.filter.name
    # For a flavor whose name is no valid label, a Node shows the id, which only Nova knows.
    if flavor and flavor == _as_label(flavor):
        hardware.labels[INSTANCE_TYPE] = Sourced(flavor, template.source("flavor"))
    return Launch(placement, hardware)


def _as_label(name: str) -> str:
    """The spelling that OpenStack's cloud controller gives a Node."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip("-_.")[:63]


def read_failure(machine: InfraMachine) -> LaunchFailure | None:
    messages = failure_messages(machine, "InstanceCreateFailed", "InstanceStateError", "InvalidMachineSpec")
    for message in [*messages, machine.failure_message]:
        for pattern, code, out_of_resources in _FAILURES:
            if re.search(pattern, message, re.IGNORECASE):
                return LaunchFailure(code, message, out_of_resources)
    # A server in Nova's ERROR state does not come back, whatever the reason.
    if errors := failure_messages(machine, "InstanceStateError"):
        return LaunchFailure("InstanceStateError", errors[0] or "the server is in error state", False)
    return None


def _quota_scope(failure: LaunchFailure) -> QuotaScope | None:
    return QuotaScope.REGION if failure.code == "QuotaExceeded" else None


def _set_flavor(spec: Spec, name: str) -> None:
    """The flavor is a string in v1beta1, and an object from v1beta2."""
    drop_fields(spec, "flavorID")
    spec["flavor"] = {"filter": {"name": name}} if isinstance(spec.get("flavor"), dict) else name


CLOUD = Cloud(
    _describe,
    ignored_fields=(),
    reports_size=True,
    size_gate="CAPO's feature gate AutoScaleFromZero (EXP_CAPO_AUTOSCALE_FROM_ZERO=true)",
    size_fields=("flavor", "flavorID"),
    variants=Variants(_set_flavor),
    failures=FailureRules(read_failure, _quota_scope, full_subnet_code="NoFreeAddresses"),
)
