"""`why` against a real API server."""

import json

from provider.sandbox.control_plane import PROVIDER
from tests.support.builders import ZONES, manifest
from tests.support.commands import run
from tests.support.pods import (
    UNSCHEDULABLE,
    ZONE,
    bound,
    claim,
    create_for_now,
    expression,
    mounts,
    pod,
    sized,
    spec,
    terms,
    workload,
)
from tests.support.verdicts import answers, codes, fitting, said
from tests.support.world import World


def pending(world, name, pod_spec=None):
    return pod(name, pod_spec, world.namespace, status=UNSCHEDULABLE)


def only_ours(world):
    return f"--node-group-auto-discovery=clusterapi:namespace={world.namespace}"


def test_a_device_class_can_provide_a_resource_once_the_node_has_a_slice(world, controllers):
    def answer():
        arguments = ("-n", world.namespace, "-o", "json", only_ours(world), "--kubeconfig", world.plane.kubeconfig())
        return codes(answers(run("why", *arguments))["p"]["workers"])

    needy = pending(world, "p", spec(limits={"deviceclass.resource.kubernetes.io/gpus": 1}))
    world.create(world.build.aws(replicas=1), needy)
    controllers.settle()
    before = answer()
    node = world.all("Machine")[0]["status"]["nodeRef"]["name"]
    devices = {
        "driver": "example.com",
        "nodeName": node,
        "pool": {"name": "a", "generation": 1, "resourceSliceCount": 1},
    }
    body = manifest("resource.k8s.io/v1", "ResourceSlice", world.namespace, None, {"spec": devices})
    world.api.request("POST", "/apis/resource.k8s.io/v1/resourceslices", body)

    assert (before, answer()) == (["resources"], ["not-judged"])


def test_it_reads_pods_from_the_workload_cluster_and_writes_nothing(world, planes):
    world.create(world.build.aws({"a": {"zone": ZONES[0]}, "b": {"zone": ZONES[1]}, "c": {}}, annotations=sized()))
    backed_off = {"name": world.build.id("c"), "scaleUp": {"status": "Backoff"}}
    status = json.dumps({"time": "2020-01-01 00:00:00 +0000 UTC", "nodeGroups": [backed_off]})
    with World(planes("v1beta1")) as other:
        namespace = other.namespace
        create_for_now(
            other,
            [
                workload("DaemonSet", "cni", spec({"memory": "1Gi"}), namespace),
                *bound("data", terms([expression(ZONE, "In", ZONES[1])]), namespace),
                claim("unbound", namespace),
                manifest("v1", "ConfigMap", "cluster-autoscaler-status", namespace, {"data": {"status": status}}),
            ],
        )
        other.create(
            pending(other, "db", spec(volumes=mounts("data"))),
            pending(other, "large", spec(limits={"memory": "16Gi"})),
            pending(other, "no-claim", spec(volumes=mounts("absent"))),
            pending(other, "unbound", spec(volumes=mounts("unbound"))),
            pod("new", namespace=namespace),
            pod("placed", spec({"cpu": "9"}, nodeName="n1"), namespace),
            pod("gated", spec(schedulingGates=[{"name": "quota"}]), namespace),
        )
        planes_used = (world.plane, other.plane)
        before = [len(plane.requests()) for plane in planes_used]
        management, workloads = (plane.kubeconfig(PROVIDER) for plane in planes_used)
        source = (only_ours(world), "--kubeconfig", management, "--workload-kubeconfig", workloads)

        every = run("why", "-o", "json", *source)
        placed, gated = run("why", "placed", "-n", namespace, *source), run("why", "gated", *source)
        absent = run("why", "absent", "-n", namespace, *source)

    found = answers(every)
    assert every.status == 1
    assert {name: fitting(each) for name, each in found.items()} == {
        "db": ["b"],
        "large": [],
        "no-claim": [],
        "unbound": [],
    }
    assert "less 1Gi for DaemonSet cni" in said(found["large"]["a"])
    assert (found["large"]["c"]["canGrow"], codes(found["large"]["c"])) == (False, ["resources", "backed-off"])
    assert "last wrote its status at 2020-01-01" in every.words
    assert (placed.status, placed.out.splitlines()[0]) == (0, f"{namespace}/placed: has a node already, n1")
    assert gated.status == 1
    assert "the autoscaler ignores it: it has scheduling gates (quota)" in gated.words
    assert (absent.status, absent.out) == (2, "")
    verbs = {verb for plane, start in zip(planes_used, before, strict=True) for verb, _ in plane.requests()[start:]}
    assert verbs == {"get", "list"}


def test_a_kind_that_may_not_be_listed_is_named_and_the_rest_is_judged(world, controllers):
    namespace = world.namespace
    world.create(
        world.build.aws({"a": {"zone": ZONES[0], "replicas": 1}, "b": {"zone": ZONES[1]}}, annotations=sized())
    )
    controllers.settle()
    groups = [world.build.group, f"infrastructure.{world.build.group}", f"bootstrap.{world.build.group}"]
    rules = [
        {"apiGroups": groups, "resources": ["*"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]},
    ]
    rbac = "rbac.authorization.k8s.io"
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "reader"},
        "subjects": [{"kind": "ServiceAccount", "name": "reader", "namespace": namespace}],
    }
    world.create(
        manifest("v1", "ServiceAccount", "reader", namespace),
        manifest(f"{rbac}/v1", "Role", "reader", namespace, {"rules": rules}),
        manifest(f"{rbac}/v1", "RoleBinding", "reader", namespace, binding),
        pending(world, "db", spec(nodeSelector={ZONE: ZONES[0]}, volumes=mounts("data"))),
    )
    source = (only_ours(world), "--kubeconfig", world.plane.kubeconfig(token=world.api.token("reader", namespace)))

    rows, everywhere = run("why", "-n", namespace, "-o", "json", *source), run("why", *source)
    text = run("why", "db", "-n", namespace, *source)

    found = answers(rows)["db"]
    assert (rows.status, fitting(found), set(codes(found["a"]))) == (0, ["a"], {"not-judged"})
    for kind in ("Node", "DaemonSet", "PersistentVolumeClaim", "PersistentVolume", "StorageClass"):
        assert f"cannot list {kind} objects" in rows.words
    assert "cannot read ConfigMap cluster-autoscaler-status" in rows.words
    assert text.out.startswith(f"{namespace}/db: may wake a\n")
    assert (everywhere.status, everywhere.out) == (1, "")
    assert "name one namespace with -n" in everywhere.words

    # What the server reads and this user may not, here the size and the kubelet's labels, refuses no pod.
    world.create(pending(world, "picky", spec({"cpu": "1"}, nodeSelector={"pool": "web"})))
    world.annotate("MachineDeployment", "b", dict.fromkeys(sized()))
    world.patch("Role", "reader", {"rules": [rules[0] | {"apiGroups": groups[:1]}, rules[1]]})
    blind = run("why", "picky", "-n", namespace, *source)

    assert (blind.status, blind.out.splitlines()[0]) == (0, f"{namespace}/picky: may wake a or b")
    assert "cannot read KubeadmConfigTemplate objects" in blind.words
