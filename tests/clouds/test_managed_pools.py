"""AKS, GKE, ROSA and EKS pools: what the pool says, and what the service adds."""

import pytest

from tests.support.offline import advertised, devices, offline, severity
from tests.support.predictions import GIB, MIB, OS, REGION, TYPE, ZONE

AKS, GKE, ROSA, EKS = "AzureManagedMachinePool", "GCPManagedMachinePool", "ROSAMachinePool", "AWSManagedMachinePool"
TAINT = {"key": "team", "value": "ml", "effect": "NoExecute"}
SPOT = "kubernetes.azure.com/scalesetpriority"
ROLE = "node-role.kubernetes.io/batch"


def aks(spec, control_plane=None, **arguments):
    cluster = {"AzureManagedControlPlane": {"spec": {"location": "WestEurope"} | (control_plane or {})}}
    return offline(AKS, {"sku": "Standard_D8s_v5"} | spec, cluster=cluster, **arguments)


def gke(spec, location="europe-west4"):
    cluster = {"GCPManagedControlPlane": {"spec": {"location": location}}}
    return offline(GKE, {"scaling": {"enableAutoscaling": False}} | spec, cluster=cluster)


def is_spot(seen):
    return seen.group.state.blueprint.launch.hardware.spot


def test_an_aks_pool():
    own = {"name": "ml", "mode": "User", "availabilityZones": ["2"], "nodeLabels": {"team": "ml"}, "taints": [TAINT]}
    seen = aks(own | {"sku": "standard_nc8as_t4_v3", "scaleSetPriority": "Spot"})

    wanted = {ZONE: "westeurope-2", REGION: "westeurope", "topology.disk.csi.azure.com/zone": "westeurope-2"}
    wanted |= {"team": "ml", SPOT: "spot", "agentpool": "ml", "kubernetes.azure.com/agentpool": "ml"}
    wanted |= {"kubernetes.azure.com/mode": "user", "kubernetes.azure.com/accelerator": "nvidia"}
    assert wanted.items() <= seen.labels.items()
    assert set(seen.taints) == {"team=ml:NoExecute", f"{SPOT}=spot:NoSchedule"}
    assert (advertised(seen), devices(seen), is_spot(seen)) == ((8, 56, 256), {"nvidia.com/gpu": 1}, True)


@pytest.mark.parametrize(
    ("spec", "control_plane", "version", "pods", "millicores", "mib"),
    [
        ({}, {}, "v1.34.3", 30, 180, 650 + 100),
        ({}, {"networkPlugin": "kubenet"}, "v1.29.0", 110, 180, 2250 + 100),
        ({}, {"networkPluginMode": "overlay"}, "v1.34.3", 250, 180, 5050 + 100),
        ({"sku": "Standard_B2s", "maxPods": 70}, {}, "v1.34.3", 70, 100, 1024 + 100),
        ({"sku": "Standard_D64s_v5", "osType": "Windows"}, {}, "v1.34.3", 30, 740, 650 + 2048 + 100),
        ({"sku": "Standard_DS2_v2"}, {"version": "v1.28.9"}, None, 30, 100, 1024 + 614 + 750),
    ],
)
def test_what_aks_reserves(spec, control_plane, version, pods, millicores, mib):
    seen = aks(spec, control_plane, version=version)

    assert (seen.capacity["pods"], seen.withheld("cpu"), seen.withheld("memory")) == (pods, millicores, mib * MIB)
    assert (seen.labels[OS], seen.taints) == (spec.get("osType", "Linux").lower(), [])


def test_what_an_aks_pool_does_not_tell():
    seen = aks({"kubeletDiskType": "Temporary", "asoManagedClustersAgentPoolPatches": ['{"spec":{"nodeTaints":[]}}']})

    assert (advertised(seen)[2], "unknown-disk" in seen.codes) == (None, True)
    assert "may change nodeTaints" in seen.message("bad-node-setting")


def test_an_aks_pool_through_azure_service_operator():
    pool = {
        "azureName": "ml",
        "vmSize": "Standard_D4ps_v5",
        "availabilityZones": ["3"],
        "nodeTaints": ["a=b:NoSchedule"],
    }
    managed = {"location": "eastus", "networkProfile": {"networkPlugin": "azure", "networkPluginMode": "overlay"}}
    resources = [{"kind": "ResourceGroup", "spec": {"location": "westus"}}, {"kind": "ManagedCluster", "spec": managed}]
    seen = offline(
        "AzureASOManagedMachinePool",
        {"resources": [{"kind": "ManagedClustersAgentPool", "spec": pool}]},
        cluster={"AzureASOManagedControlPlane": {"spec": {"resources": resources}}},
    )

    assert (seen.labels[ZONE], seen.labels["agentpool"], seen.taints) == ("eastus-3", "ml", ["a=b:NoSchedule"])
    assert (advertised(seen), seen.capacity["pods"]) == ((4, 16, None), 250)


def test_the_partitioned_gpus_of_an_aks_pool_are_left_out():
    pool = {"vmSize": "Standard_NC24ads_A100_v4", "gpuInstanceProfile": "MIG1g"}
    seen = offline("AzureASOManagedMachinePool", {"resources": [{"kind": "ManagedClustersAgentPool", "spec": pool}]})

    assert (devices(seen), severity(seen, "unknown-gpus")) == ({}, "warning")


@pytest.mark.parametrize(("kind", "field"), [(AKS, "availabilityZones"), (GKE, "nodeLocations"), (ROSA, "subnet")])
def test_a_managed_pool_does_not_read_failure_domains(kind, field):
    seen = offline(kind, {}, zones=["1"])

    assert (ZONE in seen.labels, f"spec.{field}" in seen.message("misplaced-failure-domain")) == (False, True)


def test_a_gke_pool():
    own = {"kubernetesLabels": {"team": "ml"}, "kubernetesTaints": [TAINT], "maxPodsPerNode": 32, "spot": True}
    types = {"instanceType": "n2-standard-8", "machineType": "e2-small", "diskSizeGB": 200, "diskSizeGb": 50}
    seen = gke(own | types | {"nodeLocations": ["europe-west4-c"]})

    wanted = {ZONE: "europe-west4-c", "topology.gke.io/zone": "europe-west4-c", REGION: "europe-west4", "team": "ml"}
    wanted |= {"cloud.google.com/gke-spot": "true", "cloud.google.com/gke-nodepool": "workers"}
    assert wanted.items() <= seen.labels.items()
    assert (advertised(seen), seen.taints, is_spot(seen)) == ((8, 32, 200), ["team=ml:NoExecute"], True)
    assert (seen.capacity["pods"], seen.withheld("cpu"), seen.withheld("memory")) == (32, 90, (3606 + 100) * MIB)
    assert seen.withheld("ephemeral-storage") == 76 * GIB + seen.capacity["ephemeral-storage"] // 10


def test_a_gke_pools_defaults_and_a_zonal_control_plane():
    seen = gke({}, "us-east1-b")

    assert [seen.labels[key] for key in (ZONE, REGION, TYPE)] == ["us-east1-b", "us-east1", "e2-medium"]
    assert (advertised(seen), seen.allocatable["cpu"], seen.capacity["pods"]) == ((2, 4, 100), 940, 110)
    assert ZONE not in gke({}).labels


@pytest.mark.parametrize(
    ("spec", "taint", "label"),
    [
        ({"machineType": "t2a-standard-4"}, "kubernetes.io/arch=arm64", "arm64"),
        ({"machineType": "g2-standard-8"}, "nvidia.com/gpu=present", "nvidia-l4"),
        ({"imageType": "windows_ltsc_containerd"}, "node.kubernetes.io/os=windows", "windows"),
        ({"nodeSecurity": {"sandboxType": "GVISOR"}}, "sandbox.gke.io/runtime=gvisor", "gvisor"),
    ],
)
def test_the_taints_that_gke_adds(spec, taint, label):
    seen = gke(spec)

    assert (seen.taints, label in seen.labels.values()) == ([f"{taint}:NoSchedule"], True)


@pytest.mark.parametrize(("volume", "gib"), [(None, 300), (75, 300), (120, 120)])
def test_a_rosa_pool(volume, gib):
    spec = {"instanceType": "m5.xlarge", "availabilityZone": "eu-west-1b", "labels": {"team": "ml"}, "taints": [TAINT]}
    seen = offline(ROSA, spec | {"volumeSize": volume}, cluster={"ROSAControlPlane": {"spec": {"region": "eu-west-1"}}})

    assert [seen.labels[key] for key in (ZONE, REGION, "team")] == ["eu-west-1b", "eu-west-1", "ml"]
    assert (advertised(seen), seen.taints, seen.capacity["pods"]) == ((4, 16, gib), ["team=ml:NoExecute"], 250)
    assert (seen.withheld("cpu"), seen.withheld("memory")) == (500, 1124 * MIB)


@pytest.mark.parametrize(
    ("ami", "disk", "gib", "offered"),
    [
        ("WINDOWS_CORE_2022_x86_64", None, 50, 14),
        ("WINDOWS_FULL_2019_x86_64", 80, 80, 14),
        ("AL2_x86_64", None, 20, None),
    ],
)
def test_an_eks_windows_pool_offers_addresses(ami, disk, gib, offered):
    seen = offline(EKS, {"instanceType": "m5.xlarge", "amiType": ami, "diskSize": disk})

    assert (advertised(seen)[2], seen.allocatable.get("vpc.amazonaws.com/PrivateIPv4Address")) == (gib, offered)


def test_an_eks_windows_pool_has_the_kubelets_own_limits():
    seen = offline(EKS, {"instanceType": "m5.xlarge", "amiType": "WINDOWS_CORE_2022_x86_64"})

    steps = {step.what: step for step in seen.group.template.resources["memory"].withheld}
    assert (seen.allocatable["pods"], steps["eviction threshold"].amount) == (110, 500 * MIB)
    assert steps["kube-reserved"].source.startswith("assumed")


@pytest.mark.parametrize(
    ("zones", "location", "rounds"),
    [("", "us-west1", True), ("ab", "us-west1-a", True), ("a", "us-west1", False), ("", "us-west1-a", False)],
)
def test_a_gke_pool_of_several_zones_is_told_that_its_replicas_are_rounded(zones, location, rounds):
    seen = gke({"nodeLocations": [f"us-west1-{zone}" for zone in zones]}, location)

    warned = ["rounds replicas down" in each.message for each in seen.group.findings if each.code == "no-single-zone"]
    assert warned == [True] * rounds


@pytest.mark.parametrize(
    ("kind", "spec"), [(AKS, {"scaling": {"maxSize": 3}}), (GKE, {}), (ROSA, {"autoscaling": {"maxReplicas": 3}})]
)
def test_the_services_own_autoscaler_is_reported(kind, spec):
    assert severity(offline(kind, spec), "externally-managed") == "warning"


@pytest.mark.parametrize(
    ("kind", "machines", "synced"),
    [
        *((kind, None, False) for kind in (AKS, GKE, ROSA, EKS, "AWSMachinePool", "GCPMachinePool", "UnheardPool")),
        ("AWSMachinePool", "AWSMachine", True),
        ("AzureMachinePool", None, True),
        ("UnheardPool", "UnheardMachine", True),
    ],
)
def test_only_a_pool_with_machines_gets_synced_labels(kind, machines, synced):
    seen = offline(kind, {}, status={"infrastructureMachineKind": machines}, machine_labels={ROLE: ""})

    assert (ROLE in seen.labels, "label-not-synced" in seen.codes) == (synced, not synced)
