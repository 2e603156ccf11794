"""The Node that an instance registers. It shares no code with `predict`, so it can check it."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from provider.sandbox.api import Json, dig

_AWS_TYPE = re.compile(r"(?P<family>[a-z]+)\d+(?P<traits>[a-z-]*)\.(?P<times>\d*)(?P<size>\w+)")
_GIB_PER_CPU = {"c": 2, "r": 8, "p": 8, "x": 16}


@dataclass(frozen=True)
class Shape:
    cpus: int = 4
    gib: int = 16
    arch: str = "amd64"


@dataclass(frozen=True)
class Place:
    region: str | None
    zone: str | None


def instance_type(spec: Json) -> str | None:
    name = spec.get("instanceType") or spec.get("vmSize") or spec.get("flavor")
    return name if isinstance(name, str) else dig(name, "filter", "name")


def shape(name: str | None) -> Shape:
    """Read from the type's name, which is right for the common families of AWS, Azure and GCP."""
    if aws := _AWS_TYPE.fullmatch(name or ""):
        cpus = {"medium": 1, "large": 2}.get(aws["size"], 4 * int(aws["times"] or 1))
        arch = "arm64" if aws["traits"].startswith("g") else "amd64"
        return Shape(cpus, cpus * _GIB_PER_CPU.get(aws["family"], 4), arch)
    if other := re.search(r"(?:Standard_[A-Z]+|-standard-)(\d+)(p?)", name or ""):
        arm = other[2] or other.string.startswith(("t2a", "c4a"))
        return Shape(int(other[1]), 4 * int(other[1]), "arm64" if arm else "amd64")
    return Shape()


def aws_template_status(name: str | None) -> Json:
    """What Cluster API's AWS provider writes on a template: the advertised size, but no pods or disk."""
    size = shape(name)
    return {
        "capacity": {"cpu": str(size.cpus), "memory": f"{size.gib}Gi"},
        "nodeInfo": {"architecture": size.arch, "operatingSystem": "linux"},
    }


def place(machine: Json, instance: Json, cluster_spec: Json) -> Place:
    """`cluster_spec` is that of the provider's cluster object."""
    region = cluster_spec.get("region") or cluster_spec.get("location")
    zone = machine["spec"].get("failureDomain")
    if instance["kind"] == "AzureMachine":
        return Place(region, f"{region}-{zone}" if zone else "0")
    wanted = dig(instance, "spec", "subnet", "id")
    zones = (
        subnet.get("availabilityZone")
        for subnet in dig(cluster_spec, "network", "subnets") or []
        if (wanted in (subnet.get("id"), subnet.get("resourceID")) if wanted else not subnet.get("isPublic"))
    )
    return Place(region, zone or next(zones, None))


def provider_id(instance: Json, where: Place) -> str:
    name, uid = instance["metadata"]["name"], instance["metadata"]["uid"]
    return {
        "AWSMachine": f"aws:///{where.zone}/i-0{uid.replace('-', '')[:16]}",
        "AzureMachine": f"azure:///subscriptions/{uid}/resourceGroups/sandbox"
        f"/providers/Microsoft.Compute/virtualMachines/{name}",
        "GCPMachine": f"gce://sandbox/{where.zone}/{name}",
    }.get(instance["kind"], f"{instance['kind'].removesuffix('Machine').lower()}:///{uid}")


def conditions(ready: bool) -> list[Json]:
    """Cluster API counts a Machine as available only if its Node also denies each kind of pressure."""
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    states = {"Ready": ready, "MemoryPressure": False, "DiskPressure": False, "PIDPressure": False}
    return [{"type": name, "status": str(on), "lastTransitionTime": now} for name, on in states.items()]


def node(machine: Json, instance: Json, config: Json | None, where: Place) -> Json:
    name, spec = machine["metadata"]["name"], instance["spec"]
    size, flags = shape(instance_type(spec)), _kubelet_flags(config)
    system = (dig(spec, "osDisk", "osType") or "linux").lower()
    twins = {
        ("kubernetes.io/arch", "beta.kubernetes.io/arch"): size.arch,
        ("kubernetes.io/os", "beta.kubernetes.io/os"): system,
        ("topology.ebs.csi.aws.com/zone",): where.zone if instance["kind"] == "AWSMachine" else None,
        ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"): instance_type(spec),
        ("topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"): where.region,
        ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"): where.zone,
    }
    labels = {key: value for keys, value in twins.items() for key in keys if value}
    labels |= dict(re.findall(r"([^,=]+)=([\w.-]*)(?:,|$)", flags.get("node-labels", "")))
    taints = [
        {"key": key, "value": value, "effect": effect}
        for key, value, effect in re.findall(r"([^,=:]+)=?([^,:]*):(\w+)", flags.get("register-with-taints", ""))
    ] + (dig(config, "spec", "joinConfiguration", "nodeRegistration", "taints") or [])

    # The kernel and firmware keep about 4% of the memory; the kubelet keeps its eviction thresholds.
    memory_kib = size.gib * 2**20 * 96 // 100
    disk_kib = (dig(spec, "rootVolume", "size") or dig(spec, "osDisk", "diskSizeGB") or 20) * 2**20 * 97 // 100
    capacity = {
        "cpu": str(size.cpus),
        "memory": f"{memory_kib}Ki",
        "ephemeral-storage": f"{disk_kib}Ki",
        "pods": flags.get("max-pods", "110"),
    }
    usable = {"memory": f"{memory_kib - 100 * 1024}Ki", "ephemeral-storage": f"{disk_kib * 9 // 10}Ki"}
    version = machine["spec"].get("version", "")
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels | {"kubernetes.io/hostname": name}},
        "spec": {"providerID": spec["providerID"], "taints": taints},
        "status": {
            "capacity": capacity,
            "allocatable": capacity | usable,
            "conditions": conditions(ready=True),
            "nodeInfo": {"architecture": size.arch, "operatingSystem": system, "kubeletVersion": version},
        },
    }


def _kubelet_flags(config: Json | None) -> dict[str, str]:
    """Reads a KubeadmConfig of either version, or an EKSConfig."""
    holder = dig(config, "spec", "joinConfiguration", "nodeRegistration") or dig(config, "spec")
    flags = dig(holder, "kubeletExtraArgs") or {}
    return flags if isinstance(flags, dict) else {flag["name"]: flag["value"] for flag in flags}
