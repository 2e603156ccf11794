"""The autoscaler takes back replicas that get no node, through the server and the commands."""

import time

from provider.capi.annotations import AVOID_ZONES
from tests.fleet.scene import SKEW, scaling_up
from tests.scaling.scene import CREATING, bounds, instances, refusal
from tests.support.builders import ZONES
from tests.support.commands import run
from tests.support.pools import Offer, last_failure, pool
from tests.support.waiting import eventually

OFFERS = {"a": Offer(), "twin": Offer("c6i.large"), "b": Offer(zone=ZONES[1]), "c": Offer(zone=ZONES[2])}


def failed(client, group_id):
    return [each for each in instances(client, group_id, CREATING) if each.status.errorInfo.errorCode]


def await_events(world, *reasons):
    eventually(lambda: {each["reason"] for each in world.all("Event")} >= set(reasons), f"the Events {reasons}")


def test_late_machines_are_told_of_and_cap_their_zone_once_given_up(world, build, controllers, serve):
    world.create(pool(build, OFFERS), build.pending_pod("pod", {}))
    controllers.cloud.hold(launched=True)
    controllers.start(0.1)
    server = serve("--join-timeout=1s")
    client, source = server.client, ("-n", world.namespace, "--kubeconfig", world.plane.kubeconfig())
    for name in ("a", "b"):
        client.increase_size(build.id(name), 1)
    late = [f'capi_provider_group_machines_not_joining{{group="{build.id(name)}"}} 1' for name in ("a", "b")]
    eventually(lambda: all(line in server.http("/metrics")[1] for line in late), "both are late")

    assert "on the way" in run("why", "pod", *source).words
    told = run("why", "pod", "--join-timeout=1s", *source).words
    assert ("on the way" in told, "no Node within the join timeout" in told) == (False, True)
    row = run("groups", "-o", "json", "--join-timeout=1s", *source).json[0]
    assert row.items() >= {"ready": 0, "joining": 0, "late": 1, "state": ["not joining"]}.items()

    (instance,) = instances(client, build.id("a"), CREATING)
    assert not instance.status.errorInfo.errorCode
    began = int(time.time())
    client.delete_nodes(build.id("a"), [instance.id])
    client.decrease_target_size(build.id("b"), -1)
    stored = [last_failure(world, name) for name in ("a", "b")]
    assert [(each["code"], each["zone"], each["time"] >= began) for each in stored] == [
        ("MachineNotJoining", zone, True) for zone in ZONES[:2]
    ]
    assert [bounds(client, build.id(name))[1] for name in OFFERS] == [0, 0, 0, 10]
    await_events(world, "MachineNotJoining", "ReplicaGivenUp")


def test_avoiding_a_zone_frees_the_shared_max_and_is_not_remembered(world, build, controllers, serve):
    world.create(pool(build, OFFERS, "pool=2"))
    controllers.cloud.hold(ZONES[0], launched=True)
    controllers.start(0.1)
    client = serve("--join-timeout=0s").client
    client.increase_size(build.id("a"), 2)
    world.annotate("Cluster", "test", {AVOID_ZONES: ZONES[0]})
    eventually(lambda: len(failed(client, build.id("a"))) == 2, "both Machines are reported as failed")
    errors = {each.id: each.status.errorInfo.instanceErrorClass for each in failed(client, build.id("a"))}
    assert set(errors.values()) == {99}

    client.delete_nodes(build.id("a"), errors)
    assert [bounds(client, build.id(name))[1] for name in OFFERS] == [0, 0, 2, 2]
    assert AVOID_ZONES in refusal(client.increase_size, build.id("twin"), 1)[1]
    await_events(world, "ZoneAvoided")
    eventually(lambda: not world.all("Machine"), "the Machines go")
    assert (last_failure(world, "a"), controllers.victims) == (None, [])


def test_replicas_that_version_skew_blocks_are_taken_back_and_remembered(world, build, serve):
    world.create(pool(build, {"a": Offer()}, kind="MachineSet", replicas=3, min_size=1))
    world.api.patch_status(world.get("MachineSet", "a"), scaling_up(SKEW))
    client, group_id = serve().client, build.id("a", "MachineSet")
    ids = [each.id for each in failed(client, group_id)]
    for _ in range(2):
        client.delete_nodes(group_id, ids)
    await_events(world, "ScaleUpBlocked")
    world.api.patch_status(world.get("MachineSet", "a"), {"conditions": []})

    assert world.replicas("a", "MachineSet") == 1
    eventually(lambda: "version skew" in refusal(client.increase_size, group_id, 1)[1], "the cap outlasts the block")
