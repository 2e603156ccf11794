"""The server recovers by itself, and never passes off an old or empty picture as current."""

import json
import threading

import grpc
import pytest

from provider.capi.nodes import NODES
from provider.kube.api import Api
from provider.kube.client import Client
from provider.kube.store import ALL_NAMESPACES, Store
from provider.kube.watch import Watch
from provider.sandbox.control_plane import PROVIDER
from tests.scaling.scene import Scene, at_once, bounds, refusal
from tests.support.builders import MAX_SIZE, manifest
from tests.support.predictions import SIZED
from tests.support.proxy import Match
from tests.support.waiting import eventually

KINDS = ("nodes", "clusters", "machines", "machinesets", "machinedeployments", "awsmachinetemplates")


@pytest.fixture
def group_id(world):
    world.create(world.build.aws())
    return world.build.id("workers")


def set_max(world, size):
    world.annotate("MachineDeployment", "workers", {MAX_SIZE: str(size)})


def await_max(client, group_id, size):
    eventually(lambda: bounds(client, group_id) == (0, size), f"max is {size}", timeout=90, ignoring=(grpc.RpcError,))


def await_watches(proxy):
    for kind in KINDS:
        eventually(lambda kind=kind: any(r.status == 200 for r in proxy.seen(Match("WATCH", f"/{kind}$"))), kind)


def logged(server, event):
    return [line for line in server.log() if line["event"] == event]


def test_a_restart_of_the_api_server_interrupts_a_removal_but_loses_nothing(world, controllers, serve):
    scene = Scene(world, controllers)
    named, _ = scene.begin(2)
    controllers.stop()
    server = serve()
    scene.delete(server.client, named)
    world.plane.stop_apiserver()
    try:
        eventually(lambda: logged(server, "watch is down"), "the outage is logged")
        status, message = refusal(server.client.increase_size, scene.id, 1)
        assert (status, "cannot reach the API server" in message) == ("UNAVAILABLE", True)
        assert server.client.target_size(scene.id) == 1
    finally:
        world.plane.start_apiserver()
    controllers.start()
    set_max(world, 7)
    await_max(server.client, scene.id, 7)
    scene.await_rest(1, [named])


def test_after_a_410_the_server_lists_again_and_sees_what_it_missed(world, serve, proxy, group_id):
    world.create(world.build.machine_deployment("doomed", annotations=SIZED))
    server = serve(proxy=proxy)
    await_watches(proxy)
    with proxy.block(Match("GET", "/machinedeployments$")) as listing:
        proxy.cut_watches("/machinedeployments$", expired=True)
        listing.wait()
        world.delete("MachineDeployment", "doomed")
        set_max(world, 7)
        assert bounds(server.client, group_id) == (0, 10)
    await_max(server.client, group_id, 7)
    assert [group.id for group in server.client.node_groups()] == [group_id]
    assert logged(server, "watch is down") == []


@pytest.mark.first
def test_a_silent_watch_is_replaced_and_a_minute_of_silence_fails_refresh_and_readiness(world, serve, group_id):
    """The one test that waits out the real limits, with a server for each fault."""
    silent, dead = world.proxy(), world.proxy()
    recovering, cut_off, undisturbed = serve(proxy=silent), serve(proxy=dead), serve()
    for proxy in (silent, dead):
        await_watches(proxy)
        proxy.silence_watches()
    dead.block(Match())
    set_max(world, 7)
    await_max(recovering.client, group_id, 7)

    eventually(lambda: not cut_off.ready(), "/readyz fails", timeout=120)
    assert "watch has been down" in cut_off.http("/readyz")[1]
    assert cut_off.http("/healthz")[0] == 200
    client = cut_off.client
    assert refusal(client.refresh)[0] == "UNAVAILABLE"
    assert refusal(client.decrease_target_size, group_id, -1)[0] == "UNAVAILABLE"
    assert refusal(client.delete_nodes, group_id, ["aws:///i-any"])[0] == "UNAVAILABLE"
    assert [(group.id, group.maxSize) for group in client.node_groups()] == [(group_id, 10)]
    # A cluster that is merely quiet is no outage.
    assert (undisturbed.ready(), logged(undisturbed, "watch is down")) == (True, [])

    dead.release()
    await_max(client, group_id, 7)
    assert cut_off.ready()


@pytest.mark.parametrize("source", ["token", "tokenFile"])
def test_an_expired_token_is_read_again(world, serve, proxy, group_id, tmp_path, source):
    (account,) = world.create(manifest("v1", "ServiceAccount", "provider", world.namespace))
    binding = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "provider", "namespace": world.namespace}],
    }
    (binding,) = world.create(
        manifest("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", world.namespace, None, binding)
    )
    world.callback(world.api.delete, binding)
    kubeconfig, token_file = proxy.kubeconfig(), tmp_path / "token"

    def supply(token):
        token_file.write_text(token)
        config = json.loads(kubeconfig.read_text())
        config["users"][0]["user"] = {source: token if source == "token" else str(token_file)}
        kubeconfig.write_text(json.dumps(config))

    supply(world.api.token("provider", world.namespace))
    server = serve(kubeconfig=kubeconfig)
    world.api.delete(account)

    def rejected():
        proxy.cut_watches("/machinedeployments$")
        return any("rejected the credentials" in line["reason"] for line in logged(server, "watch is down"))

    eventually(rejected, "the token is rejected")
    set_max(world, 7)
    supply(world.plane.tokens[PROVIDER])
    await_max(server.client, group_id, 7)
    server.client.increase_size(group_id, 1)
    assert world.replicas() == 1


@pytest.mark.parametrize("status", [403, 404])
def test_without_a_core_kind_the_server_is_not_ready_rather_than_empty(serve, proxy, group_id, status):
    with proxy.answer(Match(path="/machines$"), status):
        server = serve(proxy=proxy, wait=False)
        eventually(lambda: "cannot read Machine objects" in server.http("/readyz")[1], "/readyz names the kind")
        assert at_once(server.client.refresh, server.client.node_groups) == ["UNAVAILABLE"] * 2
    await_max(server.client, group_id, 10)


@pytest.mark.parametrize("status", [403, 404])
def test_without_a_providers_kind_only_the_template_is_missing(serve, proxy, group_id, status):
    with proxy.answer(Match(path="/awsmachinetemplates$"), status):
        server = serve(proxy=proxy)
        assert refusal(server.client.template_node_info, group_id)[0] == "UNIMPLEMENTED"
        server.client.increase_size(group_id, 1)
        assert bounds(server.client, group_id) == (0, 10)
    eventually(
        lambda: server.client.refresh() or server.client.template_node_info(group_id).status.capacity["cpu"].string,
        "the template is known",
        ignoring=(grpc.RpcError,),
    )


def test_an_object_that_does_not_decode_affects_only_its_group(world, controllers, serve):
    scene = Scene(world, controllers)
    named, broken = scene.begin(2)
    controllers.stop()
    world.create(world.build.machine_deployment("other", annotations=SIZED))
    client, other_id = serve().client, world.build.id("other")

    world.patch("MachineDeployment", "other", {"spec": {"clusterName": ["test"]}})
    eventually(lambda: bounds(client, other_id) is None, "the group is left out")
    assert bounds(client, scene.id) == (0, 10)
    world.patch("MachineDeployment", "other", {"spec": {"clusterName": "test"}})

    world.patch("Machine", broken, {"spec": {"failureDomain": ["a"]}})
    eventually(lambda: (bounds(client, scene.id), bounds(client, other_id)) == ((2, 10), (0, 10)), "one is held")
    status, message = refusal(scene.delete, client, named)
    assert (status, broken in message) == ("FAILED_PRECONDITION", True)
    world.patch("Machine", broken, {"spec": {"failureDomain": "us-east-1a"}})
    eventually(lambda: bounds(client, scene.id) == (0, 10), "it may shrink again")


def test_a_lasting_fault_is_logged_once(serve, proxy, group_id):
    server = serve(proxy=proxy)
    await_watches(proxy)
    rules = []
    for kind, verb, status in (("machines", "GET", 500), ("machinesets", "WATCH", 403)):
        rules.append(proxy.answer(Match(verb, f"/{kind}$"), status))
        proxy.cut_watches(f"/{kind}$", expired=True)
    for rule in rules:
        rule.wait(3)
    assert sorted(line["kind"] for line in logged(server, "watch is down")) == ["Machine", "MachineSet"]
    proxy.release()
    eventually(lambda: len(logged(server, "watch recovered")) == 2, "both recover")


class Pauses(threading.Event):
    """A stop signal that notes each pause instead of making it, and ends the watch at the eighth."""

    def __init__(self):
        super().__init__()
        self.seconds = []

    def wait(self, timeout=None):
        self.seconds.append(timeout)
        if len(self.seconds) == 8:
            self.set()
        return self.is_set()


@pytest.mark.parametrize(("verb", "status"), [("GET", 500), ("GET", 404), ("WATCH", 410), ("WATCH", 200), ("GET", 200)])
def test_no_fault_makes_a_busy_loop(proxy, verb, status):
    """A 200 from the proxy has a body that makes no sense."""
    fault, pauses = proxy.answer(Match(verb, "/nodes$"), status), Pauses()
    Watch(Api(Client(str(proxy.kubeconfig()))), Store(), NODES, ALL_NAMESPACES).start(pauses)
    eventually(pauses.is_set, "eight pauses")
    assert len(fault.hits) == 8
    assert all(2 <= seconds <= 4 for seconds in pauses.seconds[-3:])
    assert len(set(pauses.seconds)) == 8
