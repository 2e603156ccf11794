"""A real cluster-autoscaler, given by CLUSTER_AUTOSCALER_BIN, against the server."""

import pytest

from provider.sandbox.autoscaler import Autoscaler
from tests.support.builders import PAUSED, ZONES
from tests.support.waiting import eventually

GROUPS = {
    "a": {"zone": ZONES[0]},
    "b": {"zone": ZONES[1]},
    "c": {"zone": ZONES[2], "instance_type": "m7g.xlarge"},
}
SELECTORS = {
    "a": {"topology.kubernetes.io/zone": ZONES[0]},
    "b": {"failure-domain.beta.kubernetes.io/zone": ZONES[1]},
    "c": {"node.kubernetes.io/instance-type": "m7g.xlarge"},
}
QUICK_SCALE_DOWN = [
    "--scale-down-unneeded-time=1s",
    "--scale-down-delay-after-add=1s",
    "--unremovable-node-recheck-timeout=1s",
]


def sizes(world):
    return {name: world.replicas(name) for name in GROUPS}


@pytest.mark.parametrize("group", SELECTORS, ids=["stable-zone", "deprecated-zone", "instance-type"])
def test_a_pod_wakes_its_group_which_then_returns_to_zero(autoscaler_binary, world, controllers, certificates, group):
    world.create(world.build.aws(GROUPS))
    controllers.start()
    server = world.serve(certificates=certificates)
    with Autoscaler(autoscaler_binary, world.plane, server, QUICK_SCALE_DOWN) as autoscaler:
        world.create(world.build.pending_pod("pod", SELECTORS[group]))
        (node,) = eventually(lambda: world.all("Node"), "a Node joins")
        assert node["metadata"]["labels"].items() >= SELECTORS[group].items()
        autoscaler.wait_loops(2)
        assert sizes(world) == dict.fromkeys(GROUPS, 0) | {group: 1}

        world.delete("Pod", "pod")
        eventually(lambda: not world.all("Machine"), "the Machine goes", timeout=120)
        assert sizes(world) == dict.fromkeys(GROUPS, 0)
        assert controllers.victims == []


def test_the_in_tree_provider_wakes_none_of_them(autoscaler_binary, world, controllers):
    world.create(world.build.aws(GROUPS))
    controllers.settle()
    world.create(world.build.pending_pod(name, selector) for name, selector in SELECTORS.items())
    # At the default rate limit, its requests to the API server stretch each loop to half a minute.
    flags = [f"--node-group-auto-discovery=clusterapi:namespace={world.namespace}", "--kube-client-qps=1000"]
    with Autoscaler(autoscaler_binary, world.plane, flags=flags):

        def given_up_on():
            events = world.all("Event")
            return {event["involvedObject"]["name"] for event in events if event["reason"] == "NotTriggerScaleUp"}

        eventually(lambda: given_up_on() == set(SELECTORS), "it gives up on all three pods")
        assert sizes(world) == dict.fromkeys(GROUPS, 0)

        # The control: it does wake a group for a label that it knows.
        world.create(world.build.pending_pod("control", {"kubernetes.io/arch": "arm64"}))
        eventually(lambda: sizes(world) == {"a": 0, "b": 0, "c": 1}, "it wakes the arm64 group")


def priced(**prices):
    key = "capi-provider.cluster.x-k8s.io/hourly-price"
    return {name: {"zone": GROUPS[name]["zone"], "annotations": {key: price}} for name, price in prices.items()}


def test_the_price_expander_picks_the_cheapest_group(autoscaler_binary, world):
    world.create(world.build.aws(priced(a="0.5", b="0.2", c="0.4")))
    with Autoscaler(autoscaler_binary, world.plane, world.serve(), ["--expander=price"]) as autoscaler:
        world.create(world.build.pending_pod("first", {}, cpu="3"))
        eventually(lambda: any(sizes(world).values()), "a group grows")
        assert sizes(world) == {"a": 0, "b": 1, "c": 0}

        # With the prices in another order, which makes a lucky pick unlikely.
        world.annotate("MachineDeployment", "c", priced(c="0.1")["c"]["annotations"])
        autoscaler.wait_loops(2)
        world.create(world.build.pending_pod("second", {}, cpu="3"))
        eventually(lambda: sum(sizes(world).values()) == 2, "a group grows")
        assert sizes(world) == {"a": 0, "b": 1, "c": 1}


def test_a_pod_leaves_a_sold_out_zone_within_three_loops(autoscaler_binary, world, controllers):
    world.create(world.build.aws(priced(a="0.1", b="0.2", c="0.9")))
    controllers.cloud.fail(ZONES[0])
    with Autoscaler(autoscaler_binary, world.plane, world.serve(), ["--expander=price"]) as autoscaler:
        world.create(world.build.pending_pod("pod", {}))
        eventually(lambda: world.replicas("a") == 1, "the cheapest zone is tried")
        controllers.start()
        eventually(lambda: any(event["reason"] == "LaunchFailed" for event in world.all("Event")), "the launch fails")
        autoscaler.wait_loops(3)
        assert world.replicas("b") == 1

        (node,) = eventually(lambda: world.all("Node"), "a Node joins")
        assert node["metadata"]["labels"]["topology.kubernetes.io/zone"] == ZONES[1]
        eventually(lambda: not world.machines("a"), "the failed Machine goes")
        autoscaler.wait_loops(2)
        assert sizes(world) == {"a": 0, "b": 1, "c": 0}
        assert controllers.victims == []


def test_groups_that_cannot_shrink_do_not_stall_the_others(autoscaler_binary, world, controllers):
    world.create(world.build.aws(GROUPS | {"a": {"replicas": 1, "min_size": 2}, "b": {"replicas": 1}}))
    controllers.settle()
    # Each lacks a Node: one at its min with a failed launch, one paused with no Machine for its replica.
    controllers.cloud.fail(ZONES[0])
    world.annotate("MachineDeployment", "b", {PAUSED: ""})
    for name in "ab":
        world.scale(2, name)
    controllers.settle()
    server = world.serve()
    with Autoscaler(autoscaler_binary, world.plane, server, ["--max-node-provision-time=3s"]) as autoscaler:
        autoscaler.wait_loops(8)  # a second or more each, so the provision time has run out
        world.create(world.build.pending_pod("pod", SELECTORS["c"]))
        eventually(lambda: world.replicas("c") == 1, "the third group wakes")
    assert (world.replicas("a"), world.replicas("b")) == (2, 2)
    assert [line for line in server.log() if line["event"] == "scaling refused"] == []
