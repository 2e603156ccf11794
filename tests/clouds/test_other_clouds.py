"""Azure, GCP, OpenStack, and any provider that follows Cluster API's contract."""

import pytest

from tests.support.builders import node
from tests.support.predictions import (
    ARCH,
    BUILD,
    CAPACITY,
    GIB,
    OLD_ZONE,
    OS,
    REGION,
    SIZED,
    TYPE,
    ZONE,
    MemoryWorld,
    other_cloud,
    prediction,
)

STATUS = {"capacity": {"cpu": "4", "memory": "16Gi"}}
AZURE = {"spec": {"location": "WestEurope"}}
GCP = {"spec": {"region": "europe-west4"}}


@pytest.mark.parametrize(
    ("machine", "deprecated", "zone", "codes"),
    [
        ("2", None, "westeurope-2", set()),
        (None, "3", "westeurope-3", set()),
        ("2", "2", "westeurope-2", set()),
        ("2", "3", "westeurope-2", {"failure-domain-conflict"}),
        (None, None, None, {"no-single-zone"}),
    ],
)
def test_azure_zones(machine, deprecated, zone, codes):
    inner = {"vmSize": "Standard_D4s_v5", "failureDomain": deprecated}
    seen = prediction(other_cloud(BUILD, "Azure", inner, cluster=AZURE, status=STATUS, zone=machine))

    assert [seen.labels.get(key) for key in (ZONE, OLD_ZONE, "topology.disk.csi.azure.com/zone")] == [zone] * 3
    assert (seen.labels[REGION], seen.labels[TYPE], seen.labels[ARCH]) == ("westeurope", "Standard_D4s_v5", "amd64")
    assert seen.codes == codes


@pytest.mark.parametrize(("prefix", "cluster", "domain"), [("Azure", AZURE, "westeurope-2"), ("GCP", GCP, "1")])
def test_a_failure_domain_that_the_cloud_cannot_know_gives_no_label(prefix, cluster, domain):
    seen = prediction(other_cloud(BUILD, prefix, {}, cluster=cluster, status=STATUS, zone=domain))

    assert (ZONE in seen.labels, seen.bounds) == (False, (0, 0))
    assert seen.codes == {"invalid-zone", "max-capped", "arch-assumed"}


def test_azure_windows_and_arm():
    inner = {"vmSize": "Standard_D4ps_v5", "osDisk": {"osType": "Windows", "diskSizeGB": 128}}
    seen = prediction(other_cloud(BUILD, "Azure", inner, cluster=AZURE, status=STATUS, zone="1"))

    assert (seen.labels[OS], seen.labels["beta.kubernetes.io/os"], seen.labels[ARCH]) == ("windows", "windows", "arm64")
    assert seen.withheld("memory") == 500 * 2**20
    assert 120 * GIB < seen.capacity["ephemeral-storage"] < 128 * GIB


def test_gcp_custom_type_with_gpus():
    inner = {"instanceType": "n1-custom-8-32768", "guestAccelerators": [{"type": "nvidia-tesla-t4", "count": 2}]}
    seen = prediction(other_cloud(BUILD, "GCP", inner, cluster=GCP, zone="europe-west4-b"))

    assert (seen.labels[ZONE], seen.labels["topology.gke.io/zone"]) == ("europe-west4-b",) * 2
    assert (seen.labels[REGION], seen.labels[TYPE]) == ("europe-west4", "n1-custom-8-32768")
    assert (seen.capacity["cpu"], seen.capacity["nvidia.com/gpu"]) == (8000, 2)


def test_gcp_without_a_failure_domain_takes_the_first_by_name():
    cluster = GCP | {"status": {"failureDomains": {"europe-west4-c": {}, "europe-west4-a": {}}}}
    seen = prediction(other_cloud(BUILD, "GCP", {"instanceType": "t2a-standard-4"}, cluster=cluster, annotations=SIZED))

    assert (seen.labels[ZONE], seen.labels[ARCH]) == ("europe-west4-a", "arm64")


def test_an_unknown_size_gives_no_template_and_the_annotations_to_paste():
    seen = prediction(other_cloud(BUILD, "GCP", {"instanceType": "n99-standard-4"}, cluster=GCP, zone="europe-west4-a"))

    assert seen.labels is None
    assert f"{CAPACITY}cpu: " in seen.message("unknown-size")
    assert f"{CAPACITY}memory: " in seen.message("unknown-size")


@pytest.mark.parametrize("flavor", ["m1.large", {"filter": {"name": "m1.large"}}])
def test_openstack(flavor):
    status = {"capacity": STATUS["capacity"] | {"storage": "100Gi", "ephemeral-storage": "500Gi"}}
    cluster = {"spec": {"identityRef": {"region": "RegionOne"}}}
    seen = prediction(
        other_cloud(BUILD, "OpenStack", {"flavor": flavor}, cluster=cluster, status=status, zone="Rack 1 (a)")
    )

    assert (seen.labels[ZONE], seen.labels["topology.cinder.csi.openstack.org/zone"]) == ("Rack-1-a",) * 2
    assert (seen.labels[REGION], seen.labels[TYPE]) == ("RegionOne", "m1.large")
    assert 90 * GIB < seen.capacity["ephemeral-storage"] < 100 * GIB
    assert "storage" not in seen.capacity


@pytest.mark.parametrize(
    ("prefix", "inner"),
    [
        ("VSphere", {"numCPUs": 8, "memoryMiB": 16384, "diskGiB": 50, "cloneMode": "fullClone"}),
        ("Proxmox", {"numSockets": 2, "numCores": 4, "memoryMiB": 16384, "disks": {"bootVolume": {"sizeGb": 50}}}),
    ],
)
def test_a_size_stated_in_the_spec(prefix, inner):
    seen = prediction(other_cloud(BUILD, prefix, inner))

    assert seen.capacity["cpu"] == 8000
    assert 15 * GIB < seen.capacity["memory"] < 16 * GIB
    assert 45 * GIB < seen.capacity["ephemeral-storage"] < 50 * GIB


def test_another_providers_failure_domain_is_no_zone_until_a_node_names_it():
    world = MemoryWorld()
    status = {"capacity": {"cpu": 2, "memory": "4G", "pods": "50"}, "nodeInfo": {"architecture": "arm64"}}
    before = world.predict(other_cloud(BUILD, "HCloud", {}, status=status, zone="fsn1"))
    assert not {ZONE, TYPE} & before.labels.keys()
    assert (before.labels[ARCH], before.capacity["cpu"], before.capacity["pods"]) == ("arm64", 2000, 50)

    for domain in ("nbg1", "fsn1"):
        labels = {ZONE: f"{domain}-dc14", REGION: domain, TYPE: "cx99", "example.com/role": "control"}
        owner = BUILD.machine_set("control-plane", zone=domain)
        world.create(node(f"in-{domain}", f"hcloud://in-{domain}", labels=labels))
        world.create(BUILD.machine(domain, owner, provider_id=f"hcloud://in-{domain}", node=f"in-{domain}"))
    after = world.predict()

    assert (after.labels[ZONE], after.labels[OLD_ZONE], after.labels[REGION]) == ("fsn1-dc14", "fsn1-dc14", "fsn1")
    assert not {TYPE, "example.com/role"} & after.labels.keys()
