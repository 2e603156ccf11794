"""The three writes on a good day, and with bad input."""

from functools import partial

import pytest

from tests.scaling.scene import (
    CREATING,
    RESIZE,
    RUNNING,
    STEPS,
    at_once,
    instances,
    name_of,
    refusal,
    scaling_write,
)
from tests.support import builders
from tests.support.builders import MAX_SIZE
from tests.support.proxy import WRITE, Match
from tests.support.waiting import eventually


@pytest.mark.parametrize(
    ("flavour", "kind"),
    [
        ("v1beta2", "MachineDeployment"),
        ("v1beta2", "MachineSet"),
        ("v1beta1", "MachineDeployment"),
        ("real", "MachineDeployment"),
        ("real", "MachineSet"),
    ],
)
def test_a_group_goes_from_zero_to_two_and_back(scene, serve, certificates, kind):
    scene.begin(0, kind)
    client = serve(certificates=certificates).client
    client.increase_size(scene.id, 2)
    machines = scene.running(2)
    ids = {node["spec"]["providerID"] for node in scene.nodes.values()}
    eventually(lambda: {each.id for each in instances(client, scene.id, RUNNING)} == ids, "both are reported")

    for count, name in enumerate(machines, 1):
        scene.delete(client, name)
        scene.await_rest(2 - count, machines[:count])
    eventually(lambda: client.refresh() or not client.nodes(scene.id), "no instance is reported")
    assert (client.target_size(scene.id), scene.world.all("Node")) == (0, [])


def test_the_target_size_shows_a_write_at_once_and_a_late_watch_does_not_undo_it(scene, serve, proxy):
    named, _ = scene.begin(2)
    scene.controllers.stop()
    client = serve(proxy=proxy).client
    with proxy.silence_watches():
        client.increase_size(scene.id, 3)
        assert client.target_size(scene.id) == 5
        client.decrease_target_size(scene.id, -1)
        assert client.target_size(scene.id) == 4
        scene.delete(client, named)
        assert client.target_size(scene.id) == 3
        scene.world.annotate(scene.kind, "workers", {MAX_SIZE: "9"})
        proxy.delay_watches(0.1, "/machinedeployments")

    sizes = set()

    def caught_up():
        client.refresh()
        sizes.add(client.target_size(scene.id))
        return client.node_groups()[0].maxSize == 9

    eventually(caught_up)
    assert sizes == {3}


def test_bad_input_gets_its_status_and_changes_nothing(scene, serve, proxy):
    world = scene.world
    mine, also_mine = scene.begin(2, min_size=1, max_size=4)
    other_id, templates = world.build.id("other"), {"infrastructure": world.build.aws_machine_template()}
    bootstrap = world.build.kubeadm_config_template()
    world.create(
        world.build.machine_deployment("other", replicas=1, bootstrap=bootstrap, **templates),
        world.build.machine_deployment("manual", min_size=None, max_size=None),
    )
    (theirs,) = (scene.nodes[name] for name in scene.running(3) if name.startswith("other"))
    (unmanaged,) = world.create(builders.node("unmanaged", "aws:///us-east-1a/i-unmanaged"))
    mine, also_mine = scene.nodes[mine], scene.nodes[also_mine]
    client = serve(proxy=proxy).client
    increase, decrease, delete = client.increase_size, client.decrease_target_size, client.delete_nodes
    their_machine = name_of(world.machines("other")[0])

    cases = [
        *(
            (call, group_id, argument, "NOT_FOUND", "node group")
            for group_id in ("", "workers", world.build.id("absent"), world.build.id("manual"))
            for call, argument in ((increase, 1), (decrease, -1), (delete, [mine]))
        ),
        (increase, scene.id, 0, "INVALID_ARGUMENT", "positive delta"),
        (increase, scene.id, -1, "INVALID_ARGUMENT", "positive delta"),
        (increase, scene.id, 3, "FAILED_PRECONDITION", "max is 4"),
        (increase, scene.id, 2**31 - 1, "FAILED_PRECONDITION", "max is 4"),
        (decrease, scene.id, 0, "INVALID_ARGUMENT", "negative delta"),
        (decrease, scene.id, 1, "INVALID_ARGUMENT", "negative delta"),
        (decrease, scene.id, -1, "FAILED_PRECONDITION", "no replica without a Node"),
        (decrease, scene.id, -(2**31), "FAILED_PRECONDITION", "min is 1"),
        (delete, scene.id, [mine, also_mine], "FAILED_PRECONDITION", "min is 1"),
        (delete, scene.id, [""], "INVALID_ARGUMENT", "neither a provider id nor a name"),
        (delete, scene.id, [mine, theirs], "INVALID_ARGUMENT", "does not belong"),
        (delete, scene.id, [unmanaged], "INVALID_ARGUMENT", "does not belong"),
        (delete, scene.id, [f"capi-provider://{other_id}/{their_machine}"], "INVALID_ARGUMENT", "does not belong"),
        (delete, scene.id, [f"capi-provider://{scene.id}/{their_machine}"], "INVALID_ARGUMENT", "does not belong"),
    ]
    for call, group_id, argument, expected, words in cases:
        status, message = refusal(call, group_id, argument)
        assert (status, words in message) == (expected, True), (call.__name__, group_id, argument, message)

    # Nothing has these ids, so there is nothing left to do.
    delete(scene.id, ["aws:///us-east-1a/i-long-gone", f"capi-provider://{scene.id}/long-gone"])
    delete(scene.id, [])
    assert proxy.seen(scaling_write) == []
    assert client.target_size(scene.id) == 2


def test_a_write_that_the_api_server_turns_down_names_the_cause(scene, serve, proxy):
    named, _ = scene.begin(2)
    client = serve(proxy=proxy).client
    for code, expected in {403: "PERMISSION_DENIED", 422: "FAILED_PRECONDITION", 500: "UNAVAILABLE"}.items():
        with proxy.answer(Match("PATCH", "/machinedeployments/"), code):
            for call in (partial(client.increase_size, scene.id, 1), partial(scene.delete, client, named)):
                status, message = refusal(call)
                assert (status, "from the fault proxy" in message) == (expected, True)
    assert client.target_size(scene.id) == 2
    scene.await_rest(2)


def test_a_node_of_a_hosts_former_machine_does_not_name_its_successor(scene, serve, proxy):
    (machine,) = scene.begin(1)
    former = builders.overridden(scene.nodes[machine], annotations={"cluster.x-k8s.io/machine": "its-predecessor"})
    serve(proxy=proxy).client.delete_nodes(scene.id, [former])
    assert proxy.seen(scaling_write) == []


def test_a_repeated_delete_of_a_replica_without_a_machine_lowers_once(world, serve, proxy):
    world.create(world.build.aws(replicas=4, min_size=1))
    client, group_id = serve(proxy=proxy).client, world.build.id("workers")
    repeat = partial(client.delete_nodes, group_id, [instances(client, group_id, CREATING)[0].id])
    # The first call keeps the turn, so that the repeats are decided together.
    slow = proxy.block(Match("GET", "/machinedeployments/"), times=1)

    def after_the_first(call):
        slow.wait()
        call()

    def release_once_queued():
        slow.wait()
        slow.released.wait(1)
        slow.release()

    first = partial(client.delete_nodes, group_id, [])
    assert at_once(first, release_once_queued, *[partial(after_the_first, repeat)] * 3) == ["OK"] * 5
    assert world.replicas() == 3
    repeat()
    assert world.replicas() == 3


def test_a_removal_that_a_later_release_began_is_left_alone(scene, serve, proxy):
    named, _ = scene.begin(2)
    scene.world.annotate(scene.kind, "workers", {"capi-provider.cluster.x-k8s.io/removing": '{"version": 2}'})
    status, message = refusal(scene.delete, serve(proxy=proxy).client, named)
    assert (status, "later release" in message) == ("FAILED_PRECONDITION", True)
    assert proxy.seen(scaling_write) == []


def test_a_dry_run_logs_each_write_and_makes_none(scene, serve, proxy):
    named, unfinished = scene.begin(2)
    scene.controllers.stop()
    before = serve(proxy=proxy)
    with proxy.drop_request(STEPS["hold"]) as stopped:  # leaves work that a real server would finish
        scene.delete(before.client, unfinished)
        stopped.wait()
        before.client.increase_size(scene.id, 1)
        before.kill()
    assert proxy.seen(RESIZE)
    scene.world.annotate(scene.kind, "workers", {"capi-provider.cluster.x-k8s.io/observed-node": None})

    watched = scene.world.proxy()
    server = serve("--dry-run", proxy=watched)
    (group,) = server.client.node_groups()
    assert group.minSize == server.client.target_size(scene.id) == 2
    server.client.increase_size(scene.id, 1)
    server.client.decrease_target_size(scene.id, -1)
    scene.delete(server.client, named)
    assert refusal(server.client.increase_size, scene.id, 100)[0] == "FAILED_PRECONDITION"

    def patches():
        return [str(line["patch"]) for line in server.log() if line["event"] == "dry run: would patch"]

    wanted = ("'replicas': 4", "'replicas': 2", named, "observed-node")
    eventually(lambda: all(any(words in patch for patch in patches()) for words in wanted), "all four are logged")
    assert server.client.target_size(scene.id) == 2
    assert server.terminate() == 0
    assert watched.seen(Match(WRITE)) == []
