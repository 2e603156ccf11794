"""Moves through real servers. The test plays the autoscaler."""

import pytest

from provider.rpc.gen import externalgrpc_pb2 as pb
from provider.sandbox.controllers.objects import annotations
from tests.scaling.scene import bounds, landed, name_of
from tests.support.builders import MIN_SIZE, ZONES
from tests.support.commands import run
from tests.support.moves import (
    ON_DEMAND,
    PURCHASE,
    REPLACING,
    SPOT,
    VACATE,
    open_moves,
    priced_pool,
    recorded_moves,
    replica_set,
    running_pod,
)
from tests.support.pools import Offer, last_failure
from tests.support.proxy import WRITE, Match
from tests.support.waiting import eventually

AT_ONCE = "--replace-after=0s"
POD_LISTS = Match("GET|WATCH", "/pods$")


@pytest.fixture
def old_node(world, controllers):
    """One on-demand Node with a pod that fills most of it, beside two empty spot groups."""
    groups = {"dear": (ON_DEMAND, 1, 1), "spot": (SPOT, 0.4, 0), "far": (Offer(zone=ZONES[1]), 0.1, 0)}
    world.create(priced_pool(world.build, groups))
    world.callback(world.api.delete, *world.create(replica_set(world.namespace)))
    controllers.settle()
    (node,) = world.all("Node")
    world.create(running_pod("pod", name_of(node), world.namespace))
    controllers.start(0.1)
    return node


def calling(probe, *servers):
    """Waits for `probe` while refreshing, as the autoscaler's loop does."""
    return eventually(lambda: [server.client.refresh() for server in servers] and probe())


def events(world):
    return {event["reason"] for event in world.all("Event")}


def test_two_servers_buy_once_although_a_reply_is_lost_and_any_replica_carries_on(world, controllers, proxy, old_node):
    dear, spot = world.build.id("dear"), world.build.id("spot")
    controllers.cloud.hold("spot")
    proxy.drop_reply(landed(PURCHASE), times=1)
    first, second = servers = [world.serve(AT_ONCE, proxy=proxy) for _ in range(2)]
    assert proxy.seen(POD_LISTS) == [], "nobody has called them yet"
    calling(lambda: bounds(first.client, spot) == bounds(second.client, spot) == (1, 10), *servers)
    assert first.client.get_options(dear) is None
    first.kill()

    controllers.cloud.release()
    defaults = pb.NodeGroupAutoscalingOptions(
        ignoreDaemonSetsUtilization=True, MaxNodeProvisionDuration={"seconds": 77}
    )
    options = calling(lambda: second.client.get_options(dear, defaults), second)
    assert min(options.scaleDownUtilizationThreshold, options.scaleDownGpuUtilizationThreshold) > 1
    assert (options.scaleDownUnneededDuration.seconds, options.scaleDownUnneededTime.duration) == (10, 10**10)
    assert (options.ignoreDaemonSetsUtilization, options.MaxNodeProvisionDuration.seconds) == (True, 77)
    assert second.client.get_options(spot) is None
    shown = run("groups", "--kubeconfig", world.plane.kubeconfig(), "-n", world.namespace)
    assert f"{name_of(old_node)}: being moved to a new node of" in shown.words

    second.client.delete_nodes(dear, [old_node])
    assert second.client.get_options(dear) is None
    calling(lambda: "MoveDone" in events(world) and not world.machines("dear"), second)
    assert REPLACING not in annotations(world.get("MachineDeployment", "spot"))
    assert (len(proxy.seen(landed(PURCHASE))), bounds(second.client, spot), controllers.victims) == (1, (0, 10), [])
    assert f'capi_provider_move_hourly_saving_dollars_total{{group="{dear}"}} 0.6' in second.http("/metrics")[1]
    assert proxy.seen(Match("WATCH", "/pods")) == proxy.seen(Match(WRITE, "/pods")) == []


def test_a_dry_run_logs_the_plan_and_what_blocks_every_move_is_a_finding(world, proxy, old_node):
    with proxy.answer(POD_LISTS, 403):
        server = world.serve(AT_ONCE, "--dry-run", proxy=proxy)
        eventually(lambda: 'code="kind-unreadable"' in server.http("/metrics")[1], "there is a finding")
    world.annotate("MachineDeployment", "dear", {VACATE: "true"})
    (line,) = eventually(lambda: [line for line in server.log() if line["event"] == "dry run: would start a move"])
    assert (line["node"], world.build.id("far") in line["reason"]) == (name_of(old_node), True)
    assert ("kind-unreadable" in server.http("/metrics")[1], proxy.seen(Match(WRITE))) == (False, [])

    world.annotate("Pod", "pod", {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"})
    world.annotate("MachineDeployment", "far", {VACATE: "true"})  # other destinations bring a new plan at once
    (line,) = eventually(lambda: [line for line in server.log() if line.get("code") == "cannot-shrink"])
    assert ("safe-to-evict" in line["reason"], 'code="cannot-shrink"' in server.http("/metrics")[1]) == (True, True)


def test_a_purchase_that_the_api_server_denies_is_a_finding_until_it_lands(world, proxy, old_node):
    with proxy.answer(PURCHASE, 403):
        server = world.serve(AT_ONCE, proxy=proxy)
        calling(lambda: "MovesBlocked" in events(world), server)
        (event,) = [each for each in world.all("Event") if each["reason"] == "MovesBlocked"]
        assert f"error while starting the move of Node {name_of(old_node)}" in event["message"]
        assert ('code="cannot-shrink"' in server.http("/metrics")[1], world.replicas("spot")) == (True, 0)
    calling(lambda: world.replicas("spot") == 1 and 'code="cannot-shrink"' not in server.http("/metrics")[1], server)


def test_a_refusal_turns_vacating_to_the_next_group_and_the_min_counts_as_zero(world, controllers, old_node):
    dear, far = world.build.id("dear"), world.build.id("far")
    controllers.cloud.fail("far")
    world.annotate("MachineDeployment", "dear", {VACATE: "true", MIN_SIZE: "1"})
    server = world.serve()
    client = server.client
    (failed,) = calling(lambda: [each for each in client.nodes(far) if each.status.errorInfo.errorCode], server)
    client.delete_nodes(far, [failed.id])
    calling(lambda: client.get_options(dear), server)
    assert last_failure(world, "far")["class"] == "stock"
    assert [move["ending"] for move in recorded_moves(world.get("MachineDeployment", "far"))] == ["no-launch"]

    client.delete_nodes(dear, [old_node])
    calling(lambda: not open_moves(world) and [world.replicas(name) for name in ("dear", "far")] == [0, 0], server)
    eventually(lambda: events(world) >= {"MoveStarted", "MoveGivenUp", "MoveDone"})
    assert (world.replicas("spot"), controllers.victims) == (1, [])
