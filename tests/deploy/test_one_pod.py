"""autoscaler.enabled and the three arrangements, on a real API server. It plays both clusters, with two identities."""

import os
import re
import shlex
import signal

import pytest
import yaml

from provider.capi.scalables import REMOVING
from provider.sandbox.control_plane import AUTOSCALER
from provider.sandbox.crds import BOOTSTRAP, GROUP, INFRASTRUCTURE, install_kind
from tests.deploy.chart import (
    CHART,
    NAME,
    ROOT,
    grants,
    helm,
    kubeconfig_secret,
    of_kind,
    one,
    one_pod,
)
from tests.deploy.containers import SERVER, need_mount_namespaces
from tests.support.builders import ZONES, manifest
from tests.support.waiting import eventually

ZONE = "topology.kubernetes.io/zone"
GROUPS = {name: {"zone": zone} for name, zone in zip("abc", ZONES, strict=True)}
QUICK = {
    "scan-interval": "1s",
    "scale-down-unneeded-time": "1s",
    "scale-down-delay-after-add": "1s",
    "unremovable-node-recheck-timeout": "1s",
    "node-delete-delay-after-taint": "0s",
}


@pytest.fixture(autouse=True)
def _in_a_pod():
    need_mount_namespaces()


def management_access(world):
    """The account that docs/tasks/install.md makes in the management cluster: its user, and the chart's value."""
    (command,) = re.findall(r"^helm (template .*?)\|", (ROOT / "docs/tasks/install.md").read_text(), re.M | re.S)
    words = shlex.split(command.replace("\\\n", " ").replace("team-a", world.namespace))
    printed = helm(*(CHART if word == "deploy/chart" else word for word in words))
    objects = world.create(filter(None, yaml.safe_load_all(printed)))
    account = one(objects, "ServiceAccount")["metadata"]["name"]
    value = kubeconfig_secret(world, "management", world.api.token(account, world.namespace))
    return f"system:serviceaccount:{world.namespace}:{account}", {"managementKubeconfig": value}


def arranged(world, arrangement):
    if arrangement == "management":
        return {"workloadKubeconfig": kubeconfig_secret(world, "test-kubeconfig", world.plane.tokens[AUTOSCALER])}
    return management_access(world)[1] if arrangement == "workload" else {}


def annotations(world):
    return world.get("MachineDeployment", "workers")["metadata"]["annotations"]


def sizes(world):
    return [world.replicas(name) for name in GROUPS]


@pytest.mark.parametrize("mode", [one_pod(), {}], ids=["one-pod", "two-releases"])
def test_in_a_workload_cluster_the_pod_reads_only_nodes_and_ends_its_removal(world, controllers, install, mode):
    world.create(world.build.aws(replicas=1))
    controllers.settle()
    remote, values = management_access(world)
    release = install(**mode, **values)
    client = release.start()

    (node,) = world.all("Node")
    assert client.node_group_for_node(node).id == world.build.id("workers")
    client.delete_nodes(world.build.id("workers"), [node])
    os.kill(release.process.pid, signal.SIGTERM)
    release.wait_for_log("stopping")
    assert REMOVING in world.machines()[0]["metadata"].get("finalizers", []) or REMOVING in annotations(world)
    controllers.start()
    assert (release.process.wait(), REMOVING in annotations(world), world.replicas()) == (0, False, 0)
    eventually(lambda: not world.machines())

    assert release.used() == {("", "nodes", "list"), ("", "nodes", "watch")}
    assert (GROUP, "machines", "delete") in release.used(remote)
    assert not [grant for grant in release.used(remote) if grant[1] == "nodes"]
    assert not [grant for grant in grants(release.manifests()) if GROUP in grant[0]]

    printed = re.search(r" -- capi-provider (.*?)(?<!\\)\n", release.notes + "\n", re.S)[1]
    check = release.server.run("check", SERVER, printed.replace("\\", " ").split())
    assert check.wait(60) == 0, check.output()


def test_a_pool_s_finding_names_the_value_that_grants_its_kubeadm_config(world, install):
    build = world.build
    inner = {"spec": {"awsLaunchTemplate": {"instanceType": "m6i.xlarge"}, "minSize": 0, "maxSize": 10}}
    pool = manifest(f"{INFRASTRUCTURE}/v1beta2", "AWSMachinePool", "pool", world.namespace, inner)
    config = manifest(f"{BOOTSTRAP}/v1beta2", "KubeadmConfig", "pool", world.namespace, {"spec": {}})
    world.create(
        build.aws(), pool, config, build.scalable("MachinePool", "pool", infrastructure=pool, bootstrap=config)
    )
    release = install(**one_pod())
    release.start()

    def unreadable():
        lines = [line for line in release.process.output().splitlines() if "kind-unreadable" in line]
        return len(lines) == 1 and lines[0]

    finding = eventually(unreadable)
    assert build.id("pool", "MachinePool") in finding
    release.upgrade("--set", re.search(r"rbac\.\w+=true", finding)[0])
    eventually(lambda: release.may(BOOTSTRAP, "kubeadmconfigs", "list"))


def test_a_release_moves_into_one_pod_which_meets_the_restricted_standard(world, install):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    world.patch("Namespace", world.namespace, {"metadata": {"labels": labels}})
    release = install()

    release.upgrade("--set=autoscaler.enabled=true,autoscaler.image.tag=v1.36.1")

    assert [each for each in world.all("Secret") if not each["type"].startswith("helm.sh/")] == []
    template = world.get("Deployment", NAME)["spec"]["template"]
    (pod,) = world.create(manifest("v1", "Pod", "both", world.namespace, template))
    assert [each["restartPolicy"] for each in pod["spec"]["initContainers"]] == ["Always"]


@pytest.mark.parametrize("arrangement", ["self-managed", "management", "workload"])
def test_a_pending_pod_wakes_an_empty_zone(autoscaler_binary, world, controllers, install, arrangement):
    world.create(world.build.aws(GROUPS))
    controllers.start()
    release = install(**one_pod(), **arranged(world, arrangement))
    server = release.start_server()
    assert (release.pod.volume("socket") / "grpc.sock").is_socket()
    autoscaler = release.start_autoscaler(autoscaler_binary)

    world.create(world.build.pending_pod("pod", {ZONE: ZONES[1]}))

    (node,) = eventually(lambda: world.all("Node"), "a Node joins", timeout=120)
    assert (node["metadata"]["labels"][ZONE], sizes(world)) == (ZONES[1], [0, 1, 0])
    namespace = "kube-system" if arrangement == "management" else world.namespace
    world.api.delete(world.api.get("Lease", "cluster-autoscaler", namespace))
    assert [each.process.terminate() for each in (autoscaler, server)] == [0, 0]
    assert "forbidden" not in autoscaler.process.output() + server.process.output()


def test_zones_are_balanced_and_drained_and_no_request_is_forbidden(autoscaler_binary, world, controllers, install):
    build = world.build
    world.create(build.aws(GROUPS))
    controllers.start()
    release = install(**one_pod(extraArgs=QUICK, expanderPriorities={1: [".*"]}))
    release.start()
    world.create(build.pending_pod(f"big-{number}", {}, cpu="3") for number in range(3))
    autoscaler = release.start_autoscaler(autoscaler_binary)
    nodes = eventually(lambda: len(found := world.all("Node")) == 3 and found, "three Nodes join", timeout=120)
    assert sizes(world) == [1, 1, 1]

    # The first Node's pod fits beside the second's, which cannot move. The third is empty.
    for node, movable in zip(nodes, ("true", "false"), strict=False):
        metadata = {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": movable}}
        spec = {"nodeName": node["metadata"]["name"], "terminationGracePeriodSeconds": 0}
        world.create(build.pending_pod(f"movable-{movable}", {}, cpu="100m", metadata=metadata, spec=spec, status=None))
    for number in range(3):
        world.delete("Pod", f"big-{number}")
    eventually(lambda: len(world.all("Machine")) == 1, "two Machines go", timeout=120)
    assert (world.names("Pod"), controllers.victims) == (["movable-false"], [])
    assert autoscaler.process.terminate() == 0

    roles = of_kind(release.manifests(), "Role", "ClusterRole")
    own = grants(role for role in roles if role["metadata"]["name"].endswith((":autoscaler", ":lease")))
    used = {grant for grant in release.used() if GROUP not in grant[0]}
    assert used <= own
    # Asked for only after a conflict, for a repeated Event, and by newer versions.
    unused = {grant[1:] for grant in own - used if grant[0] != "resource.k8s.io" and grant[1] != "volumeattachments"}
    assert unused <= {("nodes", "get"), ("events", "patch")}
    assert "forbidden" not in autoscaler.process.output() + release.process.output()


def test_a_buffer_and_a_provisioning_request_get_nodes_by_the_chart_s_priorities(
    autoscaler_binary, world, controllers, install
):
    def request(kind, spec):
        install_kind(world.api, kind, "autoscaling.x-k8s.io", versions[kind])
        return manifest(f"autoscaling.x-k8s.io/{versions[kind]}", kind, "wanted", world.namespace, {"spec": spec})

    versions = {"CapacityBuffer": "v1beta1", "ProvisioningRequest": "v1"}
    pods = {"any": world.build.pending_pod("", {}, cpu="3"), "zoned": world.build.pending_pod("", {ZONE: ZONES[0]})}
    buffer = {"provisioningStrategy": "buffer.x-k8s.io/active-capacity", "podTemplateRef": {"name": "any"}}
    provisioning = {
        "provisioningClassName": "best-effort-atomic-scale-up.autoscaling.x-k8s.io",
        "podSets": [{"podTemplateRef": {"name": "zoned"}, "count": 1}],
    }
    world.create(
        world.build.aws(GROUPS),
        manifest("v1", "ServiceAccount", "default", world.namespace, {}),
        (manifest("v1", "PodTemplate", n, world.namespace, {"template": {"spec": p["spec"]}}) for n, p in pods.items()),
        request("CapacityBuffer", buffer | {"replicas": 1}),
    )
    later = request("ProvisioningRequest", provisioning)
    controllers.start()
    features = (
        "enable-provisioning-requests",
        "capacity-buffer-controller-enabled",
        "capacity-buffer-pod-injection-enabled",
    )
    flags = dict.fromkeys(features, True) | {"scan-interval": "1s", "balance-similar-node-groups": False}
    values = one_pod(extraArgs=flags, expanderPriorities={20: ["/c$"], 10: [".*"]})
    release = install(**values, rbac={"capacityRequests": True})
    release.start()
    autoscaler = release.start_autoscaler(autoscaler_binary)

    eventually(lambda: sizes(world) == [0, 0, 1], "the buffer gets a node", timeout=120)
    world.create(later)
    eventually(lambda: sizes(world) == [1, 0, 1], "the request gets a node", timeout=120)
    eventually(lambda: world.get("ProvisioningRequest", "wanted").get("status"))
    assert "forbidden" not in autoscaler.process.output()


def test_a_dry_run_leaves_the_lease_and_the_nodes_alone(autoscaler_binary, world, controllers, install):
    world.create(world.build.aws(GROUPS | {"a": {"zone": ZONES[0], "replicas": 1}}))
    controllers.settle()
    release = install(**one_pod(extraArgs=QUICK), dryRun=True)
    release.start()
    autoscaler = release.start_autoscaler(autoscaler_binary)

    world.create(world.build.pending_pod("pod", {ZONE: ZONES[1]}))

    release.wait_for_log("dry run", "replicas")
    assert (sizes(world), world.names("Lease")) == ([1, 0, 0], ["cluster-autoscaler-dry-run"])
    assert not release.may("", "nodes", "update")
    assert "forbidden" not in autoscaler.process.output()


def test_it_waits_for_an_earlier_autoscaler_and_then_balances_beside_a_running_zone(
    autoscaler_binary, world, controllers, install
):
    world.create(world.build.aws(GROUPS | {"a": {"zone": ZONES[0], "replicas": 1}}))
    controllers.settle()
    (node,) = world.all("Node")
    # Only a Node that has been ready for a while takes the place of its group's template.
    conditions = [each | {"lastTransitionTime": "2020-01-01T00:00:00Z"} for each in node["status"]["conditions"]]
    world.api.patch_status(node, {"conditions": conditions})
    held = {"spec": {"holderIdentity": "in-tree", "leaseDurationSeconds": 3600}}
    (lease,) = world.create(manifest("coordination.k8s.io/v1", "Lease", "cluster-autoscaler", world.namespace, held))
    world.create(world.build.pending_pod(f"big-{number}", {}, cpu="3") for number in range(6))
    release = install(**one_pod(extraArgs={"scan-interval": "1s", "v": 4}))
    release.start()

    autoscaler = release.start_autoscaler(autoscaler_binary)

    eventually(lambda: autoscaler.process.output().lower().count("failed to acquire lease") > 1)
    assert sizes(world) == [1, 0, 0]
    world.api.delete(lease)
    eventually(lambda: sum(sizes(world)) == 6, "five more nodes are asked for")
    assert sizes(world) == [2, 2, 2]
