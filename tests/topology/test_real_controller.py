"""What is worked out from files, against what Cluster API's real topology controller makes of the same files."""

import base64
import sys
from contextlib import ExitStack

import pytest
import yaml

from provider.capi.resources import resource_kind
from provider.sandbox import crds
from provider.sandbox.api import ApiError, kind_of
from provider.sandbox.control_plane import ControlPlane
from provider.sandbox.process import LOOPBACK, Process, fetch, free_port
from tests.support import programs
from tests.support.builders import manifest
from tests.support.classes import SPEC, elaborate, offline, operation, patch, variable
from tests.support.commands import EXAMPLES, ROOT, run, run_on
from tests.support.template_cases import CASES, VARIABLES
from tests.support.waiting import eventually
from tests.topology.test_groups import FINDINGS

STOCK = ROOT.parent / "shared" / "manifests" / "aws-class.yaml"
GATES = "ClusterTopology=true,MachineTaintPropagation=true,MachineSetPreflightChecks=false"


@pytest.fixture(scope="module")
def live():
    """The manager converts v1beta1 objects itself. Its webhook port is open on every interface while it runs."""
    binary, folder = programs.supplied("CAPI_MANAGER_BIN"), programs.supplied("CAPI_CRDS")
    with ExitStack() as stack:
        plane, port, health = stack.enter_context(ControlPlane()), free_port(), f"{LOOPBACK}:{free_port()}"
        files = plane.certificates
        client = {
            "url": f"https://{LOOPBACK}:{port}/convert",
            "caBundle": base64.b64encode(files.ca.read_bytes()).decode(),
        }
        definitions = [yaml.load(file.read_text(), yaml.CSafeLoader) for file in sorted(folder.glob("*.yaml"))]
        for each in definitions:
            if each["spec"]["names"]["kind"] in ("Cluster", "ClusterClass"):
                webhook = {"clientConfig": client, "conversionReviewVersions": ["v1"]}
                each["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        crds.install_definitions(plane.api, definitions)
        flags = {
            "kubeconfig": plane.kubeconfig(),
            "health-addr": health,
            "diagnostics-address": 0,
            "webhook-port": port,
            "webhook-cert-dir": files.server_cert.parent,
            "webhook-cert-name": files.server_cert.name,
            "webhook-key-name": files.server_key.name,
            "feature-gates": GATES,
            "skip-crd-migration-phases": "StorageVersionMigration,CleanupManagedFields",
        }
        command = [str(binary), *(f"--{flag}={value}" for flag, value in flags.items())]
        manager = Process("Cluster API's manager", command, plane.folder / "topology.log")
        stack.callback(manager.kill)
        install_providers(plane.api)
        manager.start()
        manager.wait_until(lambda: fetch(f"http://{health}/readyz")[0] == 200)
        validate_classes(plane.api, client)
        yield plane
        sys.stderr.write(manager.output()[-6000:])  # shown only for a test that failed


def validate_classes(api, client):
    path = "/validate-cluster-x-k8s-io-v1beta2-clusterclass"
    rule = {
        "operations": ["CREATE"],
        "apiGroups": [crds.GROUP],
        "apiVersions": ["v1beta2"],
        "resources": ["clusterclasses"],
    }
    webhook = {
        "name": "classes.example.com",
        "clientConfig": client | {"url": client["url"].replace("/convert", path)},
        "rules": [rule],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    body = manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "classes", None)
    api.request("POST", f"/apis/{body['apiVersion']}/validatingwebhookconfigurations", body | {"webhooks": [webhook]})


def install_providers(api):
    """Without schemas, so both versions of a kind hold the same."""
    groups = {
        crds.INFRASTRUCTURE: ("AWSCluster", "AWSMachine", "AWSMachinePool"),
        crds.BOOTSTRAP: ("KubeadmConfig",),
        crds.CONTROL_PLANE: ("KubeadmControlPlane",),
    }
    contracts = {f"{crds.GROUP}/{version}": version for version in ("v1beta1", "v1beta2")}
    definitions = [
        crds.definition(kind + suffix, group, "v1beta2", contracts)
        for group, kinds in groups.items()
        for kind in kinds
        for suffix in ("", "Template")
    ]
    for versions in (each["spec"]["versions"] for each in definitions):
        versions.append(versions[0] | {"name": "v1beta1", "storage": False})
    crds.install_definitions(api, definitions)


def with_every_template_case(version):
    any_value = {"x-kubernetes-preserve-unknown-fields": True}
    results = [operation(f"{SPEC}/case-{n}", template=template) for n, template in enumerate(CASES)]
    return elaborate(
        version,
        patches=[patch("cases", "AWSMachineTemplate", *results)],
        variables=[variable(name, **any_value) for name in VARIABLES],
        given=VARIABLES,
    )


def read(*paths):
    if not all(path.exists() for path in paths):
        pytest.skip("the providers' stock templates are not beside the checkout")
    return [each for path in paths for each in yaml.safe_load_all(path.read_text())]


SOURCES = {
    "v1beta2": lambda: with_every_template_case("v1beta2"),
    "v1beta1": lambda: with_every_template_case("v1beta1"),
    "example": lambda: read(*sorted((EXAMPLES / "gitops").rglob("*.yaml"))),
    "stock": lambda: [each for each in read(STOCK) if each["kind"] not in ("ConfigMap", "ClusterResourceSet")],
}


@pytest.mark.parametrize("namespace", SOURCES)
def test_the_offline_group_equals_the_live_one(live, namespace, tmp_path):
    api, objects = live.api, SOURCES[namespace]()
    api.create(manifest("v1", "Namespace", namespace, None))
    for each in objects:
        each["metadata"]["namespace"] = namespace
        plural = "clusterclasses" if each["kind"] == "ClusterClass" else f"{each['kind'].lower()}s"
        api.request("POST", f"/apis/{each['apiVersion']}/namespaces/{namespace}/{plural}?fieldValidation=Strict", each)
    snapshot = offline(objects, tmp_path)

    def made():
        for plane in api.list("KubeadmControlPlane", namespace):  # workers wait for a running control plane
            api.patch_status(plane, {"version": plane["spec"]["version"]})
        found = [each for kind in ("MachineDeployment", "MachinePool") for each in api.list(kind, namespace)]
        return found if len(found) == len(snapshot.fleet.groups) else None

    assert snapshot.fleet.groups
    assert not snapshot.uncertain
    for real in eventually(made, "the topology controller makes the groups", timeout=60, ignoring=(ApiError,)):
        group = snapshot.fleet.groups[f"{real['kind']}/{namespace}/{real['metadata']['name'][:-6]}"].state.group
        assert group.labels == real["metadata"]["labels"]
        assert group.annotations.items() <= real["metadata"]["annotations"].items()
        machine = real["spec"]["template"]["spec"]
        for ours, theirs in (
            (group.template.infrastructure, machine["infrastructureRef"]),
            (group.template.bootstrap, machine["bootstrap"]["configRef"]),
        ):
            predicted = snapshot.source.manifest(resource_kind(ours), namespace, ours.name)
            assert predicted["spec"] == api.get(kind_of(theirs), theirs["name"], namespace)["spec"]
        from_files = node(run("explain", group.id.name, "-o", "json", "-f", tmp_path / "all.yaml"))
        assert from_files == node(
            run("explain", real["metadata"]["name"], "-o", "json", "--kubeconfig", live.kubeconfig())
        )
    clusters = [each for each in objects if each["kind"] == "Cluster"]
    for files in (objects, clusters):  # the cluster supplies a class that the files lack
        same = run_on(files, "diff", "--kubeconfig", live.kubeconfig(), "-n", namespace)
        assert (same.out, "ClusterClass" in same.err) == ("no differences\n", False)


def test_a_class_is_reported_exactly_if_the_webhook_rejects_it(live, tmp_path):
    def is_rejected(objects):
        try:
            live.api.request(
                "POST", f"/apis/{crds.GROUP}/v1beta2/namespaces/default/clusterclasses?dryRun=All", objects[0]
            )
        except ApiError:
            return True
        return False

    def is_reported(objects):
        return any("will reject ClusterClass" in each.message for _, each in offline(objects, tmp_path).findings())

    wanted = (f"{crds.GROUP}/v1beta2", "ClusterClass")
    cases = {name: each for name, (each, _) in FINDINGS.items() if (each[0]["apiVersion"], each[0]["kind"]) == wanted}
    del cases["a placeholder that an external patch may replace"]  # It needs the RuntimeSDK gate, which is off here.
    eventually(lambda: is_rejected(cases["index in a replace"]))

    assert {name for name in cases if is_reported(cases[name])} == {name for name in cases if is_rejected(cases[name])}


def node(explained):
    """Less its name, which comes from the group's."""
    result = explained.json["node"]
    del result["metadata"]["name"], result["metadata"]["labels"]["kubernetes.io/hostname"]
    return result
