"""Providers whose machine templates state a size, or only name one."""

import pytest

from provider.clouds import registry
from provider.clouds.contract import Cloud
from tests.support.commands import run_on
from tests.support.offline import BUILD, advertised, devices, offline, severity
from tests.support.predictions import ARCH, CAPACITY, MIB, OS, REGION, TYPE, ZONE, other_cloud

SUPERVISOR = "vmware.infrastructure.cluster.x-k8s.io"


def machine(prefix, spec, **arguments):
    return offline(f"{prefix}MachineTemplate", spec, **arguments)


def shape(name, ocpus="3"):
    return {"shape": name, "shapeConfig": {"ocpus": ocpus, "memoryInGBs": "24"}, "bootVolumeSizeInGBs": "80"}


def vm(domain, instancetype=None, **instance):
    spec = {"instancetype": instancetype, "template": {"spec": {"domain": domain, **instance}}}
    return {"virtualMachineTemplate": {"spec": spec}}


@pytest.mark.parametrize(
    ("prefix", "spec", "size", "arch"),
    [
        ("OCI", shape("VM.Standard.A1.Flex"), (3, 24, 80), "arm64"),
        ("OCI", shape("VM.Standard.A2.Flex"), (6, 24, 80), "arm64"),
        ("OCI", shape("VM.Standard.A4.Flex"), (6, 24, 80), "arm64"),
        ("OCI", shape("VM.Standard.E5.Flex", "2.0"), (4, 24, 80), "amd64"),
        ("OCI", shape("VM.Standard3.Flex", "many"), (None, 24, 80), "amd64"),
        ("OCI", {"shape": "VM.GPU.A10.1"}, (None, None, None), "amd64"),
        ("OCI", {"shape": "VM.Standard.E5.Flex", "shapeConfig": {"ocpus": "3"}}, (6, 36, None), "amd64"),
        ("OCI", {"shape": "VM.Standard.A1.Flex", "shapeConfig": {"ocpus": "3"}}, (3, 18, None), "arm64"),
        ("OCI", {"shape": "VM.Standard.E9.Flex", "shapeConfig": {"ocpus": "3"}}, (6, None, None), "amd64"),
        ("OCI", {"shape": "VM.Standard2.4"}, (8, 60, None), "amd64"),
        ("OCI", {"shape": "VM.Standard2.24"}, (48, 320, None), "amd64"),
        (
            "Harvester",
            {
                "cpu": 6,
                "memory": "12Gi",
                "volumes": [{"volumeSize": "9Gi"}, {"volumeType": "image", "volumeSize": "40Gi"}],
            },
            (6, 12, 40),
            None,
        ),
        ("Osc", {"node": {"vm": {"vmType": "tinav7.c6r12p1", "rootDisk": {"rootDiskSize": 50}}}}, (6, 12, 50), None),
        ("Osc", {"node": {"vm": {"vmType": "m4.large"}}}, (None, None, None), None),
        ("IonosCloud", {"numCores": 6, "disk": {}}, (6, 3, 20), None),
        ("Proxmox", {"hardware": {"cpu": 3, "sockets": 2, "memory": 12288}}, (6, 12, None), None),
        ("HCloud", {"type": "cax21"}, (None, None, None), "arm64"),
        ("HCloud", {"type": "ccx33"}, (None, None, None), "amd64"),
        ("IBMPowerVS", {"processors": "1.25", "memoryGiB": 64}, (16, 64, None), "ppc64le"),
        ("IBMPowerVS", {"processors": 3}, (24, 2, None), "ppc64le"),
        ("IBMPowerVS", {}, (8, 2, None), "ppc64le"),
        (
            "Nutanix",
            {"vcpuSockets": 3, "vcpusPerSocket": 2, "memorySize": "12Gi", "systemDiskSize": "40Gi"},
            (6, 12, 40),
            None,
        ),
        ("Kubevirt", vm({"cpu": {"cores": 3, "threads": 2}, "memory": {"guest": "6Gi"}}), (6, 6, None), None),
        ("Kubevirt", vm({"cpu": {}, "memory": {"guest": "6Gi"}}, architecture="arm64"), (1, 6, None), "arm64"),
        (
            "Kubevirt",
            vm({"resources": {"requests": {"cpu": "1500m"}, "limits": {"cpu": 4, "memory": "3Gi"}}}),
            (2, 3, None),
            None,
        ),
        ("Kubevirt", vm({"cpu": {}}, instancetype={"name": "u1.large"}), (None, None, None), None),
        ("VSphere", {"numCPUs": 6, "memoryMiB": 12288, "diskGiB": 60, "cloneMode": "fullClone"}, (6, 12, 60), None),
        ("VSphere", {"numCPUs": 1}, (2, 2, None), None),
    ],
)
def test_size_and_architecture(prefix, spec, size, arch):
    seen = machine(prefix, spec)

    assert advertised(seen) == size
    assert (None if "arch-assumed" in seen.codes else seen.labels[ARCH]) == arch
    assert ("bad-node-setting" in seen.codes) == ("many" in str(spec))


@pytest.mark.parametrize(
    ("prefix", "spec", "count"),
    [
        ("Nutanix", {"gpus": [{"type": "name", "name": "A40"}] * 2}, 2),
        ("Kubevirt", vm({"devices": {"gpus": [{"name": "a", "deviceName": "nvidia.com/TU104GL"}]}}), 1),
        ("Kubevirt", vm({"devices": {"gpus": [{"name": "a", "deviceName": "intel.com/x"}]}}), 0),
        ("OCI", {"shape": "BM.GPU4.8"}, 0),
        ("VSphere", {"pciDevices": [{"vGPUProfile": "grid_a100-4c"}]}, 0),
        ("Azure", {"vmSize": "Standard_NC8_X999_v9"}, 0),
    ],
)
def test_gpus_are_counted_or_reported_as_unknown(prefix, spec, count):
    seen = machine(prefix, spec)

    assert (devices(seen).get("nvidia.com/gpu", 0), "unknown-gpus" in seen.codes) == (count, not count)


@pytest.mark.parametrize(
    ("prefix", "expected", "words"),
    [
        *((each, "info", "should report") for each in ("HCloud", "Cloudscale", "IBMVPC", "Docker", "Dev")),
        ("OpenStack", "warning", "AutoScaleFromZero"),
        *((each, "error", "never") for each in ("OCI", "CloudStack", "Kubevirt", "Metal3", "DO", "Linode", "Proxmox")),
        ("Unheard", "error", "not known to report"),
    ],
)
def test_only_kinds_that_report_a_size_are_trusted_to(prefix, expected, words):
    seen = machine(prefix, {})

    assert severity(seen, "unknown-size") == expected
    assert words in seen.message("unknown-size")


def test_vsphere_supervisor_mode_is_told_by_the_api_group():
    spec, status = {"className": "best-effort-large"}, {"capacity": {"cpu": "4", "memory": "16Gi"}}
    unreported = machine("VSphere", spec, api_group=SUPERVISOR)

    assert (advertised(unreported), severity(unreported, "unknown-size")) == ((None, None, None), "info")
    assert advertised(machine("VSphere", spec, api_group=SUPERVISOR, status=status)) == (4, 16, None)


@pytest.mark.parametrize("mode", [None, "linkedClone"])
def test_a_linked_clone_ignores_the_disk_size(mode):
    spec = {"diskGiB": 60, "cloneMode": mode, "os": "Windows"}
    seen = machine("VSphere", spec)

    assert (advertised(seen)[2], seen.labels[OS], seen.withheld("memory")) == (None, "windows", 500 * MIB)
    assert all(word in seen.message("unknown-disk") for word in ("diskGiB", "fullClone", f"{CAPACITY}ephemeral-disk"))
    assert "unknown-disk" not in machine("VSphere", spec, annotations={f"{CAPACITY}ephemeral-disk": "20Gi"}).codes


def test_a_hetzner_location_is_the_region():
    labels = machine("HCloud", {"type": "cx33"}, zones=["nbg1"]).labels

    assert [labels.get(key) for key in (REGION, "csi.hetzner.cloud/location", TYPE)] == ["nbg1", "nbg1", "cx33"]
    assert ZONE not in labels
    for locations, region in (["hel1"], "hel1"), (["hel1", "fsn1"], None):
        cluster = {"HetznerCluster": {"spec": {"controlPlaneRegions": locations}}}
        assert machine("HCloud", {}, cluster=cluster).labels.get(REGION) == region


@pytest.mark.parametrize(
    ("numbers", "zones", "zone"), [("123", ["2"], "PHX-AD-2"), ("123", [], None), ("111", [], "PHX-AD-1")]
)
def test_an_oci_zone_is_the_availability_domain(numbers, zones, zone):
    domains = {str(n): {"attributes": {"AvailabilityDomain": f"Uocm:PHX-AD-{ad}"}} for n, ad in enumerate(numbers, 1)}
    seen = machine("OCI", {}, cluster={"OCICluster": {"status": {"failureDomains": domains}}}, zones=zones)

    assert seen.labels.get(ZONE) == zone


@pytest.mark.parametrize(
    ("own", "zones", "zone", "code"),
    [
        (None, ["a"], "Zone1", None),
        ("a", ["b"], "Zone1", None),
        (None, ["b"], None, "zone-not-known-yet"),
        (None, [], None, "no-single-zone"),
        (None, ["c"], None, "invalid-zone"),
    ],
)
def test_cloudstack_labels(own, zones, zone, code):
    domains = [{"name": "a", "zone": {"name": "Zone1"}}, {"name": "b", "zone": {"name": "ch-gva-2"}}]
    spec = {"offering": {"name": "Large Instance (v2)"}, "failureDomainName": own}
    seen = machine(
        "CloudStack", spec, cluster={"CloudStackCluster": {"spec": {"failureDomains": domains}}}, zones=zones
    )

    assert (seen.labels.get(ZONE), seen.labels[TYPE]) == (zone, "LargeInstancev2")
    assert {each for each in seen.codes if "zone" in each} == {code} - {None}


def test_a_kubevirt_machine_has_a_zone_only_if_it_selects_its_hosts():
    anywhere = machine("Kubevirt", vm({}), zones=["a"])

    assert (anywhere.labels.get(ZONE), severity(anywhere, "no-single-zone")) == (None, "info")
    assert machine("Kubevirt", vm({}, nodeSelector={ZONE: "b"})).labels[ZONE] == "b"


@pytest.mark.parametrize("row", registry._BY_TEMPLATE_KIND)
def test_every_row_of_the_registry_loads_and_reads_an_empty_spec(row):
    kind, _, api_group = row.partition(".")
    cloud = registry.cloud_for(kind, api_group)

    assert (type(cloud), cloud.known) == (Cloud, True)
    assert "bad-object" not in offline(kind, {}, **({"api_group": api_group} if api_group else {})).codes


TWO_DOMAINS = {"status": {"failureDomains": {"a": {}, "b": {}}}}


@pytest.mark.parametrize(
    ("prefix", "cluster", "expected"),
    [
        ("Proxmox", None, "info"),
        ("Tinkerbell", None, "info"),
        ("IBMVPC", None, "info"),
        ("VSphere", None, "info"),
        ("Homemade", None, "info"),
        ("GCP", {"GCPCluster": {"spec": {"region": "europe-west4"}}}, None),
        ("Scaleway", None, None),
        ("Azure", {"AzureCluster": {"spec": {"location": "ukwest"}}}, "info"),
        ("Azure", {"AzureCluster": {"spec": {"location": "uksouth"}}}, "warning"),
        ("OpenStack", {"OpenStackCluster": {"status": {"failureDomains": {"nova": {}}}}}, "info"),
        ("OpenStack", {"OpenStackCluster": TWO_DOMAINS}, "warning"),
    ],
)
def test_no_single_zone_is_a_warning_only_where_a_failure_domain_would_help(prefix, cluster, expected):
    assert severity(machine(prefix, {}, cluster=cluster), "no-single-zone") == expected


def test_split_does_not_print_copies_that_the_provider_would_place_alike():
    result = run_on(
        other_cloud(BUILD, "Proxmox", {"numCores": 2, "memoryMiB": 4096}), "split", "workers", "--zones", "a,b"
    )

    assert (result.status, result.out, "does not read failureDomain" in " ".join(result.err.split())) == (2, "", True)
