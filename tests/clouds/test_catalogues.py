"""Sizes with no credentials and no status, and refreshing the data."""

import gzip
import json
from importlib.resources import files

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from provider.catalogues.azure import GPU_SIZE, constrained_vcpus
from provider.catalogues.contract import format_row, parse_row
from provider.catalogues.refresh import CATALOGUES, refresh
from provider.model.machine import MachineType
from tests.support.offline import advertised, devices, offline, severity
from tests.support.predictions import ARCH, SIZED

GPU, NEURON, CORES = "nvidia.com/gpu", "aws.amazon.com/neuron", "aws.amazon.com/neuroncore"
FIELDS = {"AWS": "instanceType", "Azure": "vmSize", "GCP": "instanceType"}


def typed(cloud, name, **arguments):
    return offline(f"{cloud}MachineTemplate", {FIELDS[cloud]: name}, **arguments)


@pytest.mark.parametrize(
    ("cloud", "name", "size", "arch", "accelerators"),
    [
        ("AWS", "t3.nano", (2, 0.5), "amd64", {}),
        ("AWS", "g5g.16xlarge", (64, 128), "arm64", {GPU: 2}),
        ("AWS", "g6f.2xlarge", (8, 32), "amd64", {GPU: 1}),
        ("AWS", "g4ad.xlarge", (4, 16), "amd64", {"amd.com/gpu": 1}),
        ("AWS", "trn1.32xlarge", (128, 512), "amd64", {NEURON: 16, CORES: 32}),
        ("AWS", "trn2u.48xlarge", (192, 2048), "amd64", {NEURON: 16, CORES: 128}),
        ("Azure", "Standard_DS1_v2", (1, 3.5), "amd64", {}),
        ("Azure", "Standard_D64ps_v5", (64, 208), "arm64", {}),
        ("Azure", "Standard_E32-8s_v5", (8, 256), "amd64", {}),
        ("Azure", "Standard_D8lds_v7", (8, 16), "amd64", {}),
        ("Azure", "Standard_NC48ads_A100_v4", (48, 440), "amd64", {GPU: 2}),
        ("Azure", "Standard_NV6ads_A10_v5", (6, 55), "amd64", {GPU: 1}),
        ("Azure", "Standard_ND96is_MI300X_v5", (96, 1850), "amd64", {"amd.com/gpu": 8}),
        ("Azure", "Standard_NP20s", (20, 336), "amd64", {}),
        ("GCP", "n1-standard-1", (1, 3.75), "amd64", {}),
        ("GCP", "c4a-highmem-4", (4, 32), "arm64", {}),
        ("GCP", "a2-highgpu-2g", (24, 170), "amd64", {GPU: 2}),
        ("GCP", "g2-standard-32", (32, 128), "amd64", {GPU: 1}),
        ("GCP", "ct5lp-hightpu-4t", (112, 192), "amd64", {"google.com/tpu": 4}),
        ("GCP", "custom-6-23040", (6, 22.5), "amd64", {}),
        ("GCP", "e2-custom-medium-6144", (2, 6), "amd64", {}),
        ("GCP", "n4a-custom-2-32768-ext", (2, 32), "arm64", {}),
        ("GCP", "g2-custom-24-102400", (24, 100), "amd64", {GPU: 2}),
    ],
)
def test_a_name_gives_the_hardware(cloud, name, size, arch, accelerators):
    seen = typed(cloud, name)

    assert (advertised(seen)[:2], seen.labels[ARCH], devices(seen)) == (size, arch, accelerators)
    assert not seen.codes & {"unknown-size", "unknown-gpus", "arch-assumed"}


def test_neuron_devices_that_ec2_lists_as_gpus():
    assert devices(typed("AWS", "trn3.48xlarge")) == {NEURON: 16}


@pytest.mark.parametrize(
    ("name", "vcpus"), [("Standard_NC24ads_A100_v4", 32), ("Standard_E32-8s_v5", 8), ("Standard_E32-16s_v99", 16)]
)
def test_a_status_wins_except_for_constrained_vcpus(name, vcpus):
    seen = typed("Azure", name, status={"capacity": {"cpu": "32", "memory": "100Gi"}})

    assert advertised(seen)[:2] == (vcpus, 100)
    assert devices(seen) == ({GPU: 1} if "NC" in name else {})
    assert "unknown-instance-type" not in seen.codes


@pytest.mark.parametrize(
    ("cloud", "name", "nearest"),
    [
        ("AWS", "m6i.xlarg", "m6i.xlarge"),
        ("Azure", "standard_d4s_v5", "Standard_D4s_v5"),
        ("Azure", "Standard_E32-8s_v55", "Standard_E32-8s_v5"),
        ("GCP", "n2-standrad-8", "n2-standard-8"),
    ],
)
def test_an_unknown_name_gets_no_size_and_the_nearest(cloud, name, nearest):
    seen = typed(cloud, name)

    assert advertised(seen)[:2] == (None, None)
    assert severity(seen, "unknown-instance-type") == "warning"
    assert f"{name!r}; the nearest is {nearest}." in seen.message("unknown-instance-type")
    assert "unknown-instance-type" not in typed(cloud, name, annotations=SIZED).codes


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.sampled_from(list(CATALOGUES.values())), st.text(max_size=12))
def test_any_other_text_finds_nothing(catalogue, text):
    names = catalogue.names()

    for name in (text, f"#{text}", f"{names[0]} {text}", f"{names[0]}\n{text}", names[0][:-1]):
        assert (catalogue.find(name) is not None) == (name in names)


@pytest.mark.parametrize("catalogue", CATALOGUES.values(), ids=list(CATALOGUES))
def test_every_row_is_whole(catalogue):
    lines = catalogue.path.read_text().splitlines()
    rows = [line for line in lines if not line.startswith("#")]
    types = dict(map(parse_row, rows))

    assert lines[0].startswith("#")
    assert [format_row(*each) for each in types.items()] == rows
    assert all(each.vcpus and each.memory_mib and each.architecture for each in types.values())
    assert all(constrained_vcpus(name) in (None, each.vcpus) for name, each in types.items())
    assert all(each.devices for name, each in types.items() if GPU_SIZE.match(name))


def refreshed(tmp_path, cloud, listing, encoding="utf-8"):
    saved, output = tmp_path / "listing.json", tmp_path / "new.txt"
    saved.write_text(listing if isinstance(listing, str) else json.dumps(listing), encoding)
    result = CliRunner().invoke(refresh, [cloud, str(saved), "--output", str(output)])
    lines = output.read_text().splitlines() if output.exists() else []
    return result, dict(parse_row(line) for line in lines if not line.startswith("#")), lines


def test_the_aws_catalogue_agrees_with_every_type_that_moto_has_recorded(tmp_path):
    recorded = json.loads(gzip.decompress((files("moto") / "ec2/resources/instance_types.json.gz").read_bytes()))
    result, types, lines = refreshed(tmp_path, "aws", {"InstanceTypes": list(recorded.values())})

    assert len(recorded) > 1400
    assert "0 new, 0 changed" in result.output
    assert types["p4d.24xlarge"] == MachineType(96, 1152 * 1024, "amd64", {GPU: 8}, 15, 50, True)
    credits = [line for line in lines if line.startswith("#")]
    assert ("moto" in credits[1], credits[-1].startswith("# Refreshed on 2")) == (True, True)


def sku(name, resource_type="virtualMachines", **capabilities):
    stated = [{"name": key, "value": value} for key, value in capabilities.items()]
    return {"resourceType": resource_type, "name": name, "capabilities": stated}


def test_refreshing_azure_from_what_powershell_saves(tmp_path):
    listing = [
        sku("Premium_LRS", "disks"),
        sku("Standard_E8-2ps_v9", vCPUs="8", vCPUsAvailable="2", MemoryGB="62.5", CpuArchitectureType="Arm64"),
        sku("Standard_ND96_MI400X_v9", vCPUs="96", MemoryGB="2000", GPUs="8", CpuArchitectureType="x64"),
        sku("Standard_NP10s", vCPUs="10", MemoryGB="168", GPUs="1"),
    ]
    result, types, _ = refreshed(tmp_path, "azure", listing, "utf-16")

    assert "2 new, 0 changed" in result.output
    assert types["Standard_E8-2ps_v9"] == MachineType(2, 64000, "arm64")
    assert types["Standard_ND96_MI400X_v9"].devices == {"amd.com/gpu": 8}
    assert "Standard_D4s_v5" in types


def test_refreshing_gcp(tmp_path):
    gpus = [{"guestAcceleratorType": "nvidia-x", "guestAcceleratorCount": 2}]
    new = {"name": "g9-standard-8", "guestCpus": 8, "memoryMb": 32768, "architecture": "ARM64", "accelerators": gpus}
    result, types, _ = refreshed(tmp_path, "gcp", [new, new, {"name": "e2-small", "guestCpus": 2, "memoryMb": 3072}])

    assert "1 new, 1 changed" in result.output
    assert types["g9-standard-8"] == MachineType(8, 32768, "arm64", {GPU: 2})
    assert types["e2-small"] == MachineType(2, 3072, "amd64")


@pytest.mark.parametrize(
    "listing",
    [
        "NAME ZONE CPUS",
        [],
        {"InstanceTypes": []},
        [{"name": "a"}],
        [{"name": "a 1", "guestCpus": 1, "memoryMb": 1}],
        [{"name": "a", "guestCpus": 0, "memoryMb": 1}],
    ],
)
def test_a_wrong_listing_writes_nothing(tmp_path, listing):
    result, _, lines = refreshed(tmp_path, "gcp", listing)

    assert (result.exit_code, lines) == (2, [])
    assert "is not what `gcloud compute" in result.output
