"""The examples, and the fields that we read, against upstream's CRDs where those lie beside the checkout."""

import os
import typing
from functools import cache
from pathlib import Path

import msgspec
import pytest
import yaml

from provider.bootstrap import eks, k0s, kubeadm, talos
from provider.capi import clusters, machines, scalables
from provider.clouds import (
    aks,
    azure,
    cloudstack,
    contract,
    gcp,
    gke,
    hetzner,
    ibm,
    kubevirt,
    nutanix,
    oci,
    openstack,
    proxmox,
    vsphere,
)
from provider.clouds.aws import machines as aws_machines
from provider.clouds.aws import network, pools, rosa
from provider.sandbox import crds
from provider.sandbox.control_plane import ControlPlane
from tests.support.commands import EXAMPLES, ROOT, run

CRDS = ROOT.parent / "shared" / "crds"
pytestmark = pytest.mark.skipif(not CRDS.exists(), reason="upstream's CRDs are not beside the checkout")
INNER = "spec.template.spec"
SCALABLES = "machinedeployments machinesets machinepools"


@cache
def definitions(plural):
    """$PROVIDER_CRDS is a folder with those of more providers, named as their repositories name them."""
    more = Path(folder).rglob(f"*_{plural}.yaml") if (folder := os.environ.get("PROVIDER_CRDS")) else ()
    paths = (*CRDS.glob(f"*/{plural}.yaml"), *more)
    return [crd for path in paths for crd in yaml.load_all(path.read_bytes(), yaml.CSafeLoader) if crd]


def unknown_fields(shape, schemas, path=""):
    """One struct serves several versions and kinds, so a field must be in at least one of the schemas."""
    schemas = [schema.get("items") or schema.get("additionalProperties") or schema for schema in schemas]
    for argument in typing.get_args(shape):
        yield from unknown_fields(argument, schemas, path)
    if isinstance(shape, type) and issubclass(shape, msgspec.Struct):
        for field in msgspec.structs.fields(shape):
            name = field.encode_name
            inner = [schema["properties"][name] for schema in schemas if name in schema.get("properties", {})]
            if not inner:
                yield f"{path}.{name}"
            elif name not in ("metadata", "nodeRef"):  # Kubernetes' own types
                yield from unknown_fields(field.type, inner, f"{path}.{name}")


@pytest.mark.parametrize(
    ("plurals", "path", "shape", "read_to_warn"),
    [
        (SCALABLES, "", scalables._Document, []),
        ("machines", "", machines._Document, []),
        ("clusters", "", clusters._Document, []),
        ("kubeadmconfigtemplates", INNER, kubeadm._Spec, []),
        ("eksconfigtemplates", INNER, eks._EksSpec, []),
        ("nodeadmconfigtemplates", INNER, eks._NodeadmSpec, []),
        ("awsmachinetemplates", INNER, aws_machines._Spec, [".failureDomain"]),
        ("awsmachinetemplates", "status", contract._Status, []),
        ("awsmanagedcontrolplanes", "spec", network._Spec, []),
        ("awsclusters", "spec", network._Spec, [".addons", ".vpcCni"]),
        ("awsmachinepools", "spec", pools._GroupSpec, []),
        ("awsmanagedmachinepools", "spec", pools._ManagedSpec, []),
        ("awsmachines", "status", machines._OldStatus, []),
        ("azuremachines", "status", machines._OldStatus, []),
        ("azuremachinetemplates", INNER, azure._MachineSpec, []),
        ("azuremachinetemplates", "status", contract._Status, []),
        ("azureclusters", "spec", azure._Located, []),
        ("gcpmachinetemplates", INNER, gcp._Spec, []),
        ("gcpclusters", "spec", gcp._ClusterSpec, []),
        ("openstackmachinetemplates", INNER, openstack._Spec, []),
        ("openstackclusters", "spec", openstack._WithIdentity, []),
        ("openstackclusters", "status", clusters.FailureDomainStatus, []),
        ("awsmachinepools", "status", contract._PoolStatus, []),
        ("azuremachinepools", "spec", azure._PoolSpec, [".template.failureDomain"]),
        ("azuremanagedmachinepools", "spec", aks._Spec, [".osSKU"]),
        ("azuremanagedcontrolplanes", "spec", aks._ControlPlane, []),
        ("cloudstackmachinetemplates", INNER, cloudstack._Spec, []),
        ("cloudstackclusters", "spec", cloudstack._ClusterSpec, []),
        ("gcpmachinepools", "spec", gcp._Spec, []),
        ("gcpmanagedmachinepools", "spec", gke._Spec, []),
        ("gcpmanagedcontrolplanes", "spec", gke._ControlPlane, []),
        ("gcpmanagedclusters", "spec", gcp._ClusterSpec, [".failureDomains"]),
        ("hcloudmachinetemplates", INNER, hetzner._Spec, []),
        ("hetznerclusters", "spec", hetzner._ClusterSpec, []),
        ("ibmpowervsmachinetemplates", INNER, ibm._PowerSpec, []),
        ("ibmvpcmachinetemplates", INNER, ibm._VpcSpec, []),
        ("ibmvpcclusters", "spec", ibm._VpcCluster, []),
        ("kubevirtmachinetemplates", INNER, kubevirt._Spec, []),
        ("nutanixmachinetemplates", INNER, nutanix._Spec, []),
        ("ocimachinetemplates", INNER, oci._Spec, []),
        ("ociclusters ocimanagedclusters", "status", oci._ClusterStatus, []),
        ("proxmoxmachinetemplates", INNER, proxmox._Spec, []),
        ("rosamachinepools", "spec", rosa._Spec, []),
        ("rosacontrolplanes", "spec", network._Spec, [".addons", ".network.subnets", ".network.vpc", ".vpcCni"]),
        ("vspheremachinetemplates", INNER, vsphere._Spec, []),
        ("talosconfigtemplates", INNER, talos._Spec, []),
        ("k0sworkerconfigtemplates", INNER, k0s._Spec, [".files.encoding"]),
    ],
)
def test_every_field_that_we_read_exists(plurals, path, shape, read_to_warn):
    versions = [v for plural in plurals.split() for crd in definitions(plural) for v in crd["spec"]["versions"]]
    if not versions:
        pytest.skip(f"$PROVIDER_CRDS does not have {plurals}")
    schemas = [version["schema"]["openAPIV3Schema"] for version in versions if version["served"]]
    for key in filter(None, path.split(".")):
        schemas = [schema["properties"][key] for schema in schemas if key in schema["properties"]]

    assert sorted(set(unknown_fields(shape, schemas))) == read_to_warn


@pytest.mark.api_server
def test_the_examples_and_their_split_pass_the_real_crds_and_read_back():
    with ControlPlane() as plane:
        paths = [path for path in CRDS.glob("*/*.yaml") if path.parent.name != "capi-v1beta1"]
        crds.install_definitions(plane.api, [yaml.load(path.read_bytes(), yaml.CSafeLoader) for path in paths])
        examples = sorted(EXAMPLES.glob("*.yaml"))
        for example in examples:
            for manifest in yaml.safe_load_all(example.read_bytes()):
                plane.api.create(manifest)  # strict: an unknown field is an error
        source = ("--kubeconfig", plane.kubeconfig())
        from_files = run("groups", "-o", "json", *(f"--filename={example}" for example in examples))
        # On a cluster, a size that no controller has reported is an error.
        live = [row | {"state": []} for row in run("groups", "-o", "json", *source).json]
        assert live == [row | {"ready": 0, "joining": 0, "late": 0} for row in from_files.json]

        for manifest in run("split", "workers-a", *source).documents:
            plane.api.create(manifest)
        for example, types in (("aws", "m5.large"), ("azure", "Standard_D2s_v5"), ("gcp", "n2-standard-2")):
            files = ("-f", EXAMPLES / f"{example}.yaml")
            first = run("groups", "-o", "json", *files).json[0]
            zone = first["zone"][-1] if example == "azure" else first["zone"]
            flags = ("--instance-types", types, "--zones", zone, "--spot", "--on-demand-fallback", "--shared-max", "9")
            assert len(list(map(plane.api.create, run("split", first["id"], *files, *flags).documents))) == 4
        zones = {row["id"].rpartition("/")[2]: row["zone"] for row in run("groups", "-o", "json", *source).json}
        assert [zones[f"workers-a-us-east-1{letter}"] for letter in "abc"] == [f"us-east-1{letter}" for letter in "abc"]
