"""Removals that outlast their call: `capi-provider finish`, a server that is stopped, and what cannot be acted on."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provider.capi import state
from tests.scaling.scene import REMOVING, STEPS, at_once, bounds, entries, held, scaling_write
from tests.support.builders import MAX_SIZE, PAUSED
from tests.support.commands import EXAMPLES, run
from tests.support.proxy import Match
from tests.support.waiting import eventually


def finish(world, *flags):
    return run("finish", "--kubeconfig", world.plane.kubeconfig(), "-n", world.namespace, *flags)


def reserve(scene, *machines, others=None):
    now = int(time.time())
    named = {scene.world.get("Machine", name)["metadata"]["uid"]: {"name": name, "time": now} for name in machines}
    text = json.dumps({"version": 1, "machines": named | (others or {})})
    scene.world.annotate(scene.kind, "workers", {REMOVING: text})


@pytest.mark.parametrize("flavour", ["v1beta2", "real"])
def test_finish_says_what_is_stuck_and_then_completes_it(scene):
    named, _ = scene.begin(2)
    world = scene.world
    reserve(scene, named)
    world.annotate(scene.kind, "workers", {PAUSED: "", MAX_SIZE: None})
    result = finish(world, "--timeout", "1s")
    assert (result.status, f"{scene.id} is paused" in result.words, len(scene.staying())) == (1, True, 2)

    world.annotate(scene.kind, "workers", {PAUSED: None})
    scene.controllers.settle()
    scene.controllers.freeze("MachineSet")
    eventually(lambda: "saw the lower replicas" in finish(world, "--timeout", "3s").words, "it waits for the set")
    assert (scene.replicas(), held(world.get("Machine", named))) == (1, True)

    mistyped = finish(world, "--node-group-auto-discovery=clusterapi:clusterName=other")
    assert (mistyped.status, "no group or Machine matches" in mistyped.words) == (0, True)

    scene.controllers.thaw()
    result = finish(world)
    assert (result.status, result.out, "note:" in result.err) == (0, "No removal is under way.\n", False)
    assert not any(map(held, world.all("Machine")))
    scene.await_rest(1, [named])


def test_finish_never_calls_it_done_while_something_that_it_cannot_read_is_left(world):
    build = world.build
    later, broken = (build.machine_set(name, annotations={REMOVING: '{"version":2}'}) for name in ("later", "broken"))
    machine = build.machine("odd", later, spec={"providerID": 5}, metadata={"finalizers": [REMOVING]})
    world.create(later, broken, machine)
    world.patch("MachineSet", "broken", {"spec": {"selector": "none"}})
    result = finish(world, "--timeout", "1s")
    assert result.status == 1
    assert all(words in result.words for words in ("later release", "spec.selector")), result.words

    for name in ("later", "broken"):
        world.delete("MachineSet", name)
    result = finish(world, "--timeout", "1s")
    assert (result.status, "Machine/odd: Machine odd: spec.providerID" in result.words) == (1, True)


@pytest.mark.parametrize("flags", [("-f", EXAMPLES / "aws.yaml"), ("--timeout", "soon"), ("--timeout", "-1s")])
def test_finish_refuses_bad_usage(flags):
    result = run("finish", *flags)
    assert (result.status, flags[0] in result.err) == (2, True)


def test_what_cannot_be_acted_on_does_not_stick_or_hold_up_the_rest(scene, serve, proxy):
    named, other, _ = scene.begin(3)
    now = int(time.time())
    impossible = {name: {"name": name, "time": now} for name in ("a/b", "..", ".", "", "%", "x" * 300)}
    mistyped = {"number": {"name": 5, "time": now}, "text": "x", "endless": {"name": other, "time": 10**400}}
    reserve(scene, named, others=impossible | mistyped)

    dry = serve("--dry-run")
    assert dry.client.target_size(scene.id) == 2
    (line,) = eventually(lambda: [line for line in dry.log() if line["event"] == "dry run: a removal is held"])
    scene.world.annotate(scene.kind, "workers", {MAX_SIZE: None})
    eventually(lambda: bounds(dry.client, scene.id) is None, "the group is left out")
    assert f'capi_provider_group_removals{{group="{scene.id}"}} 1.0' in dry.http("/metrics")[1]
    assert (line["group"], line["machines"], dry.terminate()) == (scene.id, [named], 0)

    serve(proxy=proxy)
    scene.await_rest(2, [named])
    for text in ("", "{damaged", '{"version":1,"machines":{}}', json.dumps({"version": 1, "machines": impossible})):
        scene.world.annotate(scene.kind, "workers", {REMOVING: text})
        eventually(lambda: REMOVING not in scene.group()["metadata"]["annotations"], f"{text} goes")
    scene.await_rest(2, [named])
    assert {request.path.rpartition("/")[2] for request in proxy.seen(Match(path="/machines/"))} == {named}


@given(st.text() | st.text("a./-%\n", max_size=4), st.integers() | st.floats(allow_nan=False) | st.text())
def test_an_entry_is_either_usable_or_reported_and_never_spoils_another(name, at):
    machines = {"good": {"name": "m", "time": 1}, "any": {"name": name, "time": at}}
    annotations = {REMOVING: json.dumps({"version": 1, "machines": machines}).replace("Infinity", "1")}
    removals = state.read_removals(annotations)
    assert removals["good"] == state.Removal("m", 1)
    assert ("any" in removals) != bool(state.removals_problem(annotations))
    assert "any" not in removals or (name.strip(".") and not set("/%\n") & set(name))


def test_a_server_that_is_stopped_finishes_its_removals_but_does_not_wait_for_ever(scene, serve, proxy):
    first, second, _ = scene.begin(3)
    server = serve(proxy=proxy)
    with proxy.block(STEPS["hold"]) as hold:
        scene.delete(server.client, first)
        hold.wait()

        def go_on():
            eventually(lambda: server.http("/readyz")[0] == 503, "it is stopping")
            assert server.http("/healthz")[0] == 200
            hold.release()

        statuses = []
        at_once(lambda: statuses.append(server.terminate()), go_on)
    assert (statuses, entries(scene.group()), any(map(held, scene.world.all("Machine")))) == ([0], {}, False)
    scene.await_rest(2, [first])

    server = serve("--shutdown-timeout=1s", proxy=proxy)
    with proxy.answer(STEPS["hold"], 500):
        scene.delete(server.client, second)
        assert server.terminate() == 0
    (line,) = (line for line in server.log() if line["event"] == "removal is left to the next server")
    assert "from the fault proxy" in line["reasons"][second]

    server = serve("--shutdown-timeout=1h", proxy=proxy)
    scene.await_rest(1, [first, second])
    writes = len(proxy.seen(scaling_write))
    assert (server.terminate(), len(proxy.seen(scaling_write))) == (0, writes)


def test_a_machine_that_may_have_joined_a_cluster_whose_nodes_are_not_seen_waits(world, serve):
    """The Nodes here are not those of the Machine's Cluster: there are none, and then only another Cluster's."""
    build = world.build
    group = build.machine_set("workers", replicas=1)
    (group,) = world.create(group)
    (pending,) = world.create(build.machine("pending", group, spec={"providerID": "aws:///eu-west-1a/i-1"}))
    entry = {pending["metadata"]["uid"]: {"name": "pending", "time": int(time.time()), "onlyWithoutNode": True}}
    world.annotate("MachineSet", "workers", {REMOVING: json.dumps({"version": 1, "machines": entry})})
    result = finish(world, "--timeout", "1s")
    assert (result.status, "--workload-kubeconfig" in result.words) == (1, True)

    spec = {"providerID": "aws:///eu-west-1a/i-2", "clusterName": "other"}
    others = build.machine_set("others", spec={"clusterName": "other"})
    world.create(others, build.machine("theirs", others, spec=spec))
    world.create(
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "theirs"}, "spec": {"providerID": spec["providerID"]}}
    )
    server = serve("--shutdown-timeout=1s")
    assert server.terminate() == 0
    (line,) = (line for line in server.log() if line["event"] == "removal is left to the next server")
    assert "the Nodes of Cluster/" in line["reasons"]["pending"]
    assert not world.get("Machine", "pending")["metadata"].get("deletionTimestamp")

    world.delete("Node", "theirs")
    finish(world, "--timeout", "1s", "--workload-kubeconfig", world.plane.kubeconfig())
    assert world.get("Machine", "pending")["metadata"].get("deletionTimestamp")
