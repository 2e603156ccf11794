"""A real autoscaler and Cluster API's real controllers, with groups that cannot get a node."""

import pytest

from provider.capi.annotations import AVOID_ZONES
from provider.sandbox.autoscaler import Autoscaler
from tests.support.builders import ZONES, manifest
from tests.support.commands import run
from tests.support.pools import Offer, last_failure, pool
from tests.support.waiting import eventually

OFFERS = {"first": Offer(), "twin": Offer("m6a.xlarge"), "other": Offer(zone=ZONES[1])}


@pytest.fixture
def flavour():
    return "real"


def in_order(world, *flags):
    """The autoscaler's flags for trying the groups in the order of OFFERS."""
    priorities = str({len(OFFERS) - rank: [f"/{name}$"] for rank, name in enumerate(OFFERS)})
    data = {"data": {"priorities": priorities}}
    world.create(manifest("v1", "ConfigMap", "cluster-autoscaler-priority-expander", world.namespace, data))
    return ["--expander=priority", f"--namespace={world.namespace}", *flags]


def await_sizes(world, controllers, server, **sizes):
    eventually(lambda: world.all("Node"), "a Node joins", timeout=120)
    wanted = dict.fromkeys(OFFERS, 0) | sizes
    eventually(lambda: {name: world.replicas(name) for name in OFFERS} == wanted, f"the sizes are {wanted}", timeout=60)
    eventually(lambda: len(world.all("Machine")) == 1, "the other Machines go", timeout=60)
    assert controllers.victims == []
    # From 1.36 the autoscaler may try a capped group in the very loop in which it gave up, before it reads the cap.
    rejected = (line for line in server.log() if line["event"] in ("scaling refused", "scaling failed"))
    assert [line for line in rejected if line["operation"] != "increase"] == []


def increases(server):
    lines = (line for line in server.log() if (line["event"], line.get("operation")) == ("scaled", "increase"))
    return [line["group"].rpartition("/")[2] for line in lines]


def test_a_pod_does_not_wait_for_a_group_with_version_skew(autoscaler_binary, world, controllers):
    objects = pool(world.build, OFFERS)
    next(each for each in objects if each["kind"] == "MachineDeployment")["spec"]["template"]["spec"]["version"] = (
        "v1.33.5"
    )
    world.create(objects)
    controllers.start(0.3)
    eventually(lambda: world.get("Cluster", "test")["spec"].get("controlPlaneRef"), "it has a control plane")
    checked = run("check", "-o", "json", "-n", world.namespace, "--kubeconfig", world.plane.kubeconfig()).json
    assert [each["group"] for each in checked if each["code"] == "version-skew"] == [world.build.id("first")]

    server = world.serve()
    with Autoscaler(autoscaler_binary, world.plane, server, in_order(world)):
        world.create(world.build.pending_pod("pod", {}, cpu="3"))
        await_sizes(world, controllers, server, twin=1)
    assert (increases(server), last_failure(world, "first")["code"]) == (["first", "twin"], "VersionSkew")
    (blocked,) = (line for line in server.log() if line.get("code") == "scale-up-blocked" and "reason" in line)
    assert '"KubeadmVersionSkew" preflight check failed' in blocked["reason"]


def test_after_a_machine_never_joined_the_next_try_is_in_another_zone(autoscaler_binary, world, controllers):
    world.create(pool(world.build, OFFERS))
    controllers.cloud.hold(ZONES[0], launched=True)
    controllers.start(0.3)
    server = world.serve("--join-timeout=5s")
    with Autoscaler(autoscaler_binary, world.plane, server, in_order(world, "--max-node-provision-time=30s")):
        world.create(world.build.pending_pod("pod", {}, cpu="3"))
        await_sizes(world, controllers, server, other=1)
    assert (increases(server), last_failure(world, "first")["code"]) == (["first", "other"], "MachineNotJoining")


def test_avoiding_a_zone_moves_a_waiting_pods_node_elsewhere(autoscaler_binary, world, controllers):
    world.create(pool(world.build, OFFERS, "pool=1"))
    controllers.cloud.hold(ZONES[0], launched=True)
    controllers.start(0.3)
    server = world.serve()
    with Autoscaler(autoscaler_binary, world.plane, server, in_order(world)):
        world.create(world.build.pending_pod("pod", {}, cpu="3"))
        eventually(lambda: world.all("Machine"), "a Machine is created", timeout=60)
        world.annotate("Cluster", "test", {AVOID_ZONES: ZONES[0]})
        await_sizes(world, controllers, server, other=1)
    assert (increases(server), last_failure(world, "first")) == (["first", "other"], None)
