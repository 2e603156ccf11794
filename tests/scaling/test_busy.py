"""Large calls, calls that share a write, and groups whose status never holds still."""

from functools import partial

import pytest

from provider.sandbox.client import Client
from tests.scaling.scene import REMOVING, at_once, entries, keep_busy, landed, refusal, scaling_write
from tests.support import builders
from tests.support.builders import MAX_SIZE, PAUSED
from tests.support.proxy import Match
from tests.support.waiting import eventually

TESTED = Match("PATCH", "/machinedeployments/", '"op":"test"')


@pytest.mark.parametrize("flavour", ["v1beta2", "real"])
def test_no_call_starves_while_the_status_changes_before_every_write(scene, serve, proxy):
    *named, _ = scene.begin(3)
    world, client = scene.world, serve(proxy=proxy).client
    keep_busy(world, proxy)
    assert at_once(*(partial(scene.delete, client, name) for name in named)) == ["OK"] * 2
    scene.await_rest(1, named)
    assert REMOVING not in scene.group()["metadata"]["annotations"]
    scene.controllers.cloud.hold()
    client.increase_size(scene.id, 1)
    assert scene.replicas() == client.target_size(scene.id) == 2

    # The same change is never made twice, whichever half of it is lost.
    with proxy.drop_reply(landed(TESTED), times=1):
        assert refusal(client.increase_size, scene.id, 1)[0] == "UNAVAILABLE"
    with proxy.drop_request(TESTED, times=1):
        client.increase_size(scene.id, 1)
    assert scene.replicas() == 4
    with proxy.before(TESTED, lambda _: world.scale(5), times=1):
        client.increase_size(scene.id, 1)
    assert scene.replicas() == 6

    for key, value, words in ((PAUSED, "", "paused"), (MAX_SIZE, "6", "max is 6")):
        with proxy.before(TESTED, lambda _, edit={key: value}: world.annotate(scene.kind, "workers", edit), times=1):
            assert words in refusal(client.increase_size, scene.id, 1)[1]
        world.annotate(scene.kind, "workers", {PAUSED: None, MAX_SIZE: "10"})
    with proxy.answer(TESTED, 422):  # not a failed test, so it is not tried for ever
        assert refusal(client.increase_size, scene.id, 1)[0] == "FAILED_PRECONDITION"
    assert scene.replicas() == 6


def test_a_delete_takes_as_many_requests_for_sixty_nodes_as_for_eleven(world, serve, proxy):
    build, count = world.build, 70
    *_, group = world.create(
        build.aws({}), build.aws_machine_template(), build.machine_set(replicas=count, max_size=99)
    )
    ids = [f"aws:///us-east-1a/i-{number}" for number in range(count)]
    world.create(build.machine(f"m{n}", group, provider_id=each, node=f"m{n}") for n, each in enumerate(ids))
    world.create(builders.node("m0", ids[0]))
    server = serve("--dry-run", proxy=proxy)  # so that no finisher's requests are counted

    def requests(nodes):
        before = len(proxy.seen(Match("GET")))
        server.client.delete_nodes(build.id("workers", "MachineSet"), nodes)
        return len(proxy.seen(Match("GET"))) - before

    placeholders = [f"capi-provider://{build.id('workers', 'MachineSet')}/gone-{n}" for n in range(60)]
    assert requests(ids[:11]) == requests(ids[:60]) == 3
    assert requests(placeholders) == 4
    assert requests([f"{each}-gone" for each in ids]) == 3
    server.kill()

    client = serve(proxy=proxy).client
    with proxy.answer(Match("PATCH", "/machines/"), 500):
        client.delete_nodes(build.id("workers", "MachineSet"), ids[:60])
        assert len(entries(world.get("MachineSet", "workers"))) == 60
    eventually(lambda: len(proxy.seen(landed(Match("DELETE")))) == 60, "all are deleted")
    assert proxy.seen(Match("GET", "/machines/")) == []


def test_a_callers_short_deadline_fails_no_other_in_its_batch(scene, serve, proxy):
    hasty_node, patient_node, _ = scene.begin(3)
    server = serve(proxy=proxy)
    with Client(server.address, deadline=2) as hasty, Client(server.address, deadline=60) as patient:
        hasty.refresh()
        patient.refresh()
        reading = proxy.block(Match("GET", "/clusters/"), times=1)
        writing = proxy.block(scaling_write, times=1)

        def leave():
            try:
                scene.delete(hasty, hasty_node)
            finally:
                writing.released.wait(0.3)
                writing.release()

        def let_both_be_decided():
            reading.wait()
            reading.released.wait(0.5)
            reading.release()

        statuses = at_once(leave, lambda: reading.wait() and scene.delete(patient, patient_node), let_both_be_decided)
    assert statuses == ["DEADLINE_EXCEEDED", "OK", "OK"]
    eventually(lambda: patient_node not in scene.world.names("Machine"), "the patient caller's Machine goes")


def test_a_caller_that_leaves_while_its_write_is_throttled_is_left_out_of_the_next_try(scene, serve, proxy):
    hasty_node, patient_node, _ = scene.begin(3)
    server = serve(proxy=proxy)
    with Client(server.address, deadline=60) as hasty, Client(server.address, deadline=60) as patient:
        reading = proxy.block(Match("GET", "/clusters/"), times=1)
        throttled = proxy.answer(scaling_write, 429)

        def leave_once_both_share_a_write():
            reading.wait()
            reading.released.wait(0.3)
            reading.release()
            eventually(lambda: any(hasty_node.encode() in each.body for each in throttled.hits), "it is throttled")
            hasty.close()
            throttled.release()

        at_once(
            partial(scene.delete, hasty, hasty_node),
            lambda: reading.wait() and scene.delete(patient, patient_node),
            leave_once_both_share_a_write,
        )
    scene.await_rest(2, [patient_node])


def test_a_delete_whose_reply_was_lost_is_never_reported_as_rejected(scene, serve, proxy):
    named, _ = scene.begin(2)
    client, pause = (
        serve(proxy=proxy).client,
        partial(scene.world.patch, "Cluster", scene.group()["spec"]["clusterName"]),
    )
    proxy.after(landed(scaling_write), lambda _: pause({"spec": {"paused": True}}), times=1)
    proxy.drop_reply(landed(scaling_write), times=1)
    status, message = refusal(scene.delete, client, named)
    assert (status, "may or may not have landed" in message, "is paused" in message) == ("UNAVAILABLE", True, True)
    pause({"spec": {"paused": False}})
    scene.await_rest(1, [named])
