"""What each platform does to its nodes: overhead, its own labels, and limits."""

import csv
import json
import re
import statistics
from collections import defaultdict

import pytest

from provider.sandbox.crds import INFRASTRUCTURE
from tests.support.builders import manifest, merged, node
from tests.support.commands import ROOT
from tests.support.offline import offline
from tests.support.predictions import BUILD, GIB, MIB, OS, MemoryWorld

PLATFORM_NODES = ROOT.parent / "shared" / "platform-nodes.csv"
DISK, AKS, GKE = "ephemeral-storage", "kubernetes.azure.com/", "cloud.google.com/"
METADATA_SERVER, CALICO = "iam.gke.io/gke-metadata-server-enabled", "projectcalico.org/ds-ready"
NODE_GROUP = "eks.amazonaws.com/nodegroup"
PREFIXES, CUSTOM = "ENABLE_PREFIX_DELEGATION", "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG"


def gke(control_plane=None, **spec):
    cluster = {"GCPManagedControlPlane": {"spec": {"location": "europe-west4-a", **(control_plane or {})}}}
    return offline("GCPManagedMachinePool", spec, cluster=cluster)


def aks(control_plane=None, min_size=0, **spec):
    cluster = {"AzureManagedControlPlane": {"spec": {"location": "eastus", **(control_plane or {})}}}
    return offline("AzureManagedMachinePool", {"sku": "Standard_D4s_v5", **spec}, cluster=cluster, min_size=min_size)


def eks(control_plane=None, **spec):
    cluster = {"AWSManagedControlPlane": {"spec": {"region": "us-east-1", **(control_plane or {})}}}
    return offline("AWSManagedMachinePool", spec, cluster=cluster)


def test_gkes_own_labels():
    plain = gke(instanceType="n4-standard-4")
    identity = {"clusterSecurity": {"workloadIdentityConfig": {"workloadPool": "a.svc.id.goog"}}}
    chosen = gke(identity, instanceType="custom-2-4096", spot=True, diskType="pd-ssd", imageType="UBUNTU_CONTAINERD")
    names = ("machine-family", "gke-provisioning", "gke-os-distribution", "gke-boot-disk", "gke-container-runtime")

    assert [plain.labels[GKE + name] for name in names] == ["n4", "standard", "cos", "hyperdisk-balanced", "containerd"]
    assert [chosen.labels[GKE + name] for name in names] == ["n1", "spot", "ubuntu", "pd-ssd", "containerd"]
    assert (plain.labels.get(METADATA_SERVER), chosen.labels[METADATA_SERVER]) == (None, "true")


def test_aks_own_labels():
    names = ("cluster", "os-sku", "role", "storageprofile", "storagetier")
    plain = aks({"resourceGroupName": "shop"}, sku="Standard_D2_v3")
    windows = aks({"nodeResourceGroupName": "n" * 70}, osType="Windows", osDiskType="Ephemeral")

    assert [plain.labels[AKS + n] for n in names] == [
        "MC_shop_test_eastus",
        "Ubuntu",
        "agent",
        "managed",
        "Standard_LRS",
    ]
    assert [windows.labels.get(AKS + name) for name in names] == ["n" * 63, "Windows2022", "agent", "ephemeral", None]
    assert windows.labels["node.kubernetes.io/windows-build"] == "10.0.20348"
    assert aks().labels["storagetier"] == "Premium_LRS"


def pool(name, provider_ids=(), cluster_name="test", machine_type="e2-standard-4"):
    body = {"spec": {"machineType": machine_type}}
    machine = manifest(f"{INFRASTRUCTURE}/v1beta1", "GCPManagedMachinePool", name, "default", body)
    spec = {
        "clusterName": cluster_name,
        "providerIDList": list(provider_ids),
        "template": {"spec": {"bootstrap": {"configRef": None, "dataSecretName": ""}}},
    }
    return [machine, merged(BUILD.scalable("MachinePool", name, infrastructure=machine), {"spec": spec})]


@pytest.mark.parametrize(("owner", "taken"), [("test", True), (None, True), ("another", False)])
def test_the_add_ons_labels_come_from_any_linux_node_of_the_cluster(owner, taken):
    world, ids = MemoryWorld(), ["gce://p/z/a", "gce://p/z/b"]
    world.create(BUILD.cluster(), pool("workers"), pool("system", ids, owner, "e2-small") if owner else [])
    world.create(node("a", ids[0], labels={OS: "windows"}), node("b", ids[1], labels={CALICO: "true", "team": "x"}))
    labels = world.predict(kind="MachinePool").labels

    assert (CALICO in labels, "team" in labels) == (taken, False)


def test_a_node_wins_over_a_default_label():
    own = node("a", "gce://p/z/a", labels={GKE + "gke-boot-disk": "pd-standard"})
    seen = MemoryWorld().predict(BUILD.cluster(), pool("workers", ["gce://p/z/a"]), own, kind="MachinePool")

    assert seen.labels[GKE + "gke-boot-disk"] == "pd-standard"


def test_container_optimized_os_takes_a_fixed_part_of_the_disk():
    assert 15.3 * GIB < gke(diskSizeGB=20).capacity[DISK] < 15.45 * GIB
    assert gke(diskSizeGB=1).allocatable[DISK] == 0


def test_the_tight_memory_rules_apply_only_where_they_were_measured():
    def lost(kind, **spec):
        budget = offline(f"{kind}MachineTemplate", spec).group.template.resources["memory"]
        assert budget.start.value == 16 * GIB
        return budget.overhead.amount // MIB

    assert lost("Azure", vmSize="Standard_D4s_v5") == lost("GCP", instanceType="n2d-standard-4") == 446
    assert lost("Azure", vmSize="Standard_D4ps_v5") == 975
    assert lost("Azure", vmSize="Standard_D4s_v5", osDisk={"osType": "Windows"}) == 975
    assert lost("GCP", instanceType="n2d-standard-4", confidentialCompute="Enabled") == 1534
    assert lost("Azure", vmSize="Standard_DC4as_v5") == 1999


def test_an_aks_system_pool_cannot_be_empty():
    empty, fine = aks(mode="System"), aks(mode="System", min_size=1)

    assert "AKS allows a System pool" in empty.message("pool-bounds")
    assert (empty.bounds[0], "pool-bounds" in fine.codes | aks(mode="User").codes) == (1, False)


def add_on(text):
    return {"addons": [{"name": "coredns", "configuration": "{"}, {"name": "vpc-cni", "configuration": text}]}


def variables(**values):
    return {"vpcCni": {"env": [{"name": name, "value": value} for name, value in values.items()]}}


@pytest.mark.parametrize(
    ("control_plane", "instance_type", "pods"),
    [
        (variables(**{PREFIXES: "true"}), "m5.large", 110),
        (variables(**{PREFIXES: "true"}), "m5.8xlarge", 250),
        (variables(**{PREFIXES: "true"}), "t3.micro", 34),
        (variables(**{PREFIXES: "true"}), "m4.large", 20),
        (variables(**{CUSTOM: "true"}), "m5.large", 20),
        (add_on(json.dumps({"env": {PREFIXES: "true"}})), "m5.large", 110),
        (add_on(f"env:\n  {PREFIXES}: true"), "m5.large", 110),
        (add_on(f"env: {{{PREFIXES}: 'true'}}") | variables(**{PREFIXES: "false"}), "m5.large", 29),
        (add_on("env: ["), "m5.large", 29),
    ],
)
def test_an_eks_node_groups_max_pods_follows_the_vpc_cni(control_plane, instance_type, pods):
    seen = eks(control_plane, instanceType=instance_type)

    assert seen.capacity["pods"] == pods
    assert ("bad-node-setting" in seen.codes) == ("env: [" in str(control_plane))


@pytest.mark.parametrize(
    ("settings", "from_the_nodes_subnet"),
    [
        (variables(**{CUSTOM: "false"}), True),
        (variables(**{CUSTOM: "true"}), False),
        (variables(**{CUSTOM: "True"}), False),
        (add_on(f"env:\n  {CUSTOM}: true"), False),
    ],
)
def test_with_custom_networking_pods_take_no_addresses_of_the_nodes_subnet(settings, from_the_nodes_subnet):
    cluster = {"AWSManagedControlPlane": {"spec": {"region": "us-east-1", **settings}}}
    seen = offline("AWSMachineTemplate", {"instanceType": "m5.large"}, cluster=cluster)

    assert ("vpc-cni-addresses" in seen.codes) == from_the_nodes_subnet


@pytest.mark.parametrize(("name", "pattern"), [("a.b", "default_a_b"), ("n" * 56, "capa_[0-9a-z]{27}")])
def test_an_eks_node_group_with_no_name_gets_capas(name, pattern):
    machine = manifest(f"{INFRASTRUCTURE}/v1beta2", "AWSManagedMachinePool", name, "default", {"spec": {}})
    group = BUILD.scalable("MachinePool", "workers", infrastructure=machine)

    assert re.fullmatch(pattern, MemoryWorld().predict(machine, group, kind="MachinePool").labels[NODE_GROUP])


def predicted_for(row):
    """The sample has the kubelet's flags, which are the user's own, so on a self-managed node they count as known."""
    name, disk = row["machine_type"], int(row["disk_gib"] or 0)
    if row["platform"] == "gke":
        return gke(instanceType=name, diskSizeGB=disk).allocatable
    if row["platform"] == "aks":
        spec = {"sku": name, "maxPods": int(row["max_pods"] or 0), "osDiskSizeGB": disk}
        return offline("AzureManagedMachinePool", spec, version=row["version"]).allocatable
    kind = {"azure": "Azure", "gcp": "GCP", "hetzner": "HCloud"}.get(row["platform"], "Other")
    spec = {"vmSize": name, "instanceType": name, "confidentialCompute": "Enabled" if row["special"] else ""}
    size = f"{int(row['nominal_mib']) // 1024}G" if kind == "HCloud" else f"{row['nominal_mib']}Mi"
    seen = offline(f"{kind}MachineTemplate", spec, status={"capacity": {"cpu": row["nominal_cpu"], "memory": size}})
    return {"memory": seen.capacity["memory"] - 1024 * (int(row["capacity_kib"]) - int(row["allocatable_kib"]))}


@pytest.mark.skipif(not PLATFORM_NODES.exists(), reason="the sample of real nodes is not beside the checkout")
def test_allocatable_against_real_nodes():
    errors = defaultdict(list)
    for row in csv.DictReader(PLATFORM_NODES.read_text().splitlines()):
        allocatable = predicted_for(row)
        errors[row["platform"], "memory"].append(allocatable["memory"] / 1024 / int(row["allocatable_kib"]) - 1)
        if DISK in allocatable and row["disk_gib"]:
            errors[row["platform"], DISK].append(allocatable[DISK] / int(row["allocatable_disk_bytes"]) - 1)

    for (platform, resource), found in sorted(errors.items()):
        median = statistics.median(map(abs, found))
        print(f"{platform} {resource}, {len(found)}: {median:.1%}, {max(found):+.2%}, {min(found):+.1%}")  # noqa: T201
        assert max(found) <= 0
        assert median < {"gke": 0.01, "aks": 0.01, "azure": 0.015, "gcp": 0.015}.get(platform, 0.07)
