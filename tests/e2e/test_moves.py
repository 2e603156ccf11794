"""Moves under a real autoscaler, scheduler, workload controllers and Cluster API. Only the cloud is simulated."""

import time
from collections import Counter

import pytest

from provider.capi.last_failure import LAST_FAILURE, FailureClass, Market, Refusal, write_last_failure
from provider.sandbox.api import dig
from provider.sandbox.autoscaler import Autoscaler
from provider.sandbox.controllers.objects import labels, terminating
from tests.support import pods
from tests.support.builders import ZONES, manifest
from tests.support.moves import ON_DEMAND, SPOT, VACATE_ZONES, open_moves, priced_pool, recorded_moves
from tests.support.pools import Offer, last_failure, let_end_soon
from tests.support.real_workloads import RealWorkloads
from tests.support.waiting import eventually

# These only save time: the autoscaler would not try a Node again for five minutes once its pods did not fit.
NO_RECHECK_WAIT = ["--unremovable-node-recheck-timeout=1s", "--node-delete-delay-after-taint=0s"]
MARKET = "node.cluster.x-k8s.io/capacity-type"


@pytest.fixture
def flavour():
    return "real"


class Cluster:
    def __init__(self, world, controllers, groups):
        self.world, self.controllers = world, controllers
        self.most_nodes, self.fewest_pods = 0, float("inf")
        objects = priced_pool(world.build, groups, max_size=20)
        for each in objects:
            if each["kind"] == "MachineDeployment":
                spot = groups[each["metadata"]["name"]][0].spot
                each["spec"]["template"]["metadata"]["labels"][MARKET] = "spot" if spot else "on-demand"
        world.create(objects)
        world.callback(self._remove_workloads)
        RealWorkloads(world).running(world)
        controllers.start(0.5)
        nodes = sum(replicas for _, _, replicas in groups.values())
        eventually(lambda: time.sleep(0.5) or len(world.all("Node", MARKET)) == nodes, "the Nodes join", timeout=180)

    def deploy(self, name, replicas, cpu, **spec):
        """With a disruption budget of one."""
        world, selector = self.world, {"matchLabels": {"app": name}}
        budget = {"spec": {"maxUnavailable": 1, "selector": selector}}
        before = len(self.running())
        world.create(
            pods.workload("Deployment", name, pods.spec({"cpu": cpu}, **spec), world.namespace, replicas=replicas),
            manifest("policy/v1", "PodDisruptionBudget", name, world.namespace, budget),
        )
        eventually(lambda: time.sleep(0.5) or len(self.running()) == before + replicas, "the pods run", timeout=120)

    def running(self):
        return [
            pod for pod in self.world.all("Pod") if dig(pod, "status", "phase") == "Running" and not terminating(pod)
        ]

    def until(self, sizes, timeout=120):
        """Waits for these sizes, with no move or removal under way, and keeps the extremes that it saw."""

        def reached():
            time.sleep(1)
            machines = self.world.all("Machine")
            self.most_nodes = max(self.most_nodes, sum(not terminating(each) for each in machines))
            self.fewest_pods = min(self.fewest_pods, len(self.running()))
            assert Counter(labels(each)["cluster.x-k8s.io/deployment-name"] for each in machines) == sizes
            return not open_moves(self.world)

        eventually(reached, f"the sizes are {sizes}", timeout=timeout)
        assert self.controllers.victims == []

    def _remove_workloads(self):
        for kind in ("Deployment", "ReplicaSet", "PodDisruptionBudget"):
            for each in self.world.all(kind):
                self.world.api.delete(each)


def moves(server):
    return Counter(line["event"] for line in server.log() if line["event"].startswith("move "))


@pytest.mark.timeout(1200)
def test_twelve_nodes_return_to_spot_after_an_outage(autoscaler_binary, world, controllers):
    cluster = Cluster(world, controllers, {"on-demand": (ON_DEMAND, 0.19, 12), "spot": (SPOT, 0.07, 0)})
    cluster.deploy("app", 12, "2667m")
    outage = Refusal("Unsupported", FailureClass.STOCK, int(time.time()), SPOT.type, SPOT.zone, Market.SPOT)
    world.annotate("MachineDeployment", "spot", {LAST_FAILURE: write_last_failure(outage)})
    server = world.serve("--replace-after=1s")
    with Autoscaler(autoscaler_binary, world.plane, server, NO_RECHECK_WAIT) as autoscaler:
        autoscaler.wait_loops(2, pause=0.5)
        assert not moves(server)
        let_end_soon(world, "spot")
        cluster.until({"spot": 12}, timeout=900)
    assert (cluster.most_nodes, cluster.fewest_pods >= 11) == (13, True)
    assert moves(server) == {"move started": 12, "move done": 12}


def test_a_large_node_gives_way_to_a_small_one_and_a_zone_is_emptied(autoscaler_binary, world, controllers):
    large, small, other_zone = (
        Offer("m6i.4xlarge", spot=False),
        Offer("m6i.large", spot=False),
        Offer("m6i.large", ZONES[1], spot=False),
    )
    cluster = Cluster(
        world, controllers, {"large": (large, 0.77, 1), "small": (small, 0.1, 0), "b": (other_zone, 0.1, 0)}
    )
    cluster.deploy("app", 1, "1200m")
    server = world.serve("--replace-after=1s")
    with Autoscaler(autoscaler_binary, world.plane, server, NO_RECHECK_WAIT):
        cluster.until({"small": 1})
        world.annotate("Cluster", "test", {VACATE_ZONES: ZONES[0]})
        cluster.until({"b": 1})
    assert (len(cluster.running()), moves(server)) == (1, {"move started": 2, "move done": 2})


@pytest.mark.timeout(600)
def test_a_pod_that_insists_on_on_demand_causes_no_launch_and_a_refusal_midway_loses_nothing(
    autoscaler_binary, world, controllers
):
    cluster = Cluster(world, controllers, {"on-demand": (ON_DEMAND, 0.19, 3), "spot": (SPOT, 0.07, 0)})
    cluster.deploy("insists", 1, "2667m", nodeSelector={MARKET: "on-demand"})
    cluster.deploy("app", 2, "2667m")
    server = world.serve("--replace-after=1s")
    with Autoscaler(autoscaler_binary, world.plane, server, NO_RECHECK_WAIT) as autoscaler:
        eventually(lambda: time.sleep(0.3) or world.all("Node", f"{MARKET}=spot"), "a spot Node joins", timeout=120)
        controllers.cloud.fail("spot")
        eventually(lambda: time.sleep(0.5) or last_failure(world, "spot"), "the next is refused", timeout=120)
        cluster.until({"on-demand": 2, "spot": 1}, timeout=200)
        assert [move["ending"] for move in recorded_moves(world.get("MachineDeployment", "spot"))] == ["no-launch"]
        assert cluster.fewest_pods == 3

        controllers.cloud.release()
        let_end_soon(world, "spot")
        cluster.until({"on-demand": 1, "spot": 2})
        autoscaler.wait_loops(6, pause=0.5)
    assert moves(server) == {"move started": 3, "move given up": 1, "move done": 2}


def test_the_autoscaler_needs_no_special_flag(autoscaler_binary, world, controllers):
    cluster = Cluster(world, controllers, {"on-demand": (ON_DEMAND, 0.19, 1), "spot": (SPOT, 0.07, 0)})
    cluster.deploy("app", 1, "2667m")
    with Autoscaler(autoscaler_binary, world.plane, world.serve("--replace-after=1s"), ["--scan-interval=10s"]):
        cluster.until({"spot": 1}, timeout=200)
    assert len(cluster.running()) == 1
