"""Which objects the server watches, and when."""

import threading

import grpc
import pytest

from provider.capi.nodes import NODES
from provider.fleet.settings import Selector, Settings
from provider.kube.api import Api
from provider.kube.client import Client
from provider.kube.store import ALL_NAMESPACES, Store, View
from provider.kube.watch import Watch
from provider.sync import watches
from provider.sync.cache import FleetCache
from tests.scaling.scene import refusal
from tests.support.builders import Builder
from tests.support.predictions import SIZED, other_cloud
from tests.support.proxy import Match
from tests.support.waiting import eventually

LABEL = "cluster.x-k8s.io/cluster-name"


@pytest.fixture
def stop(world):
    stop = threading.Event()
    world.callback(stop.set)
    return stop


@pytest.fixture
def keep(world, proxy, stop):
    def start(*cluster_names):
        api = Api(Client(str(proxy.kubeconfig())))
        selectors = [Selector(world.namespace, name) for name in cluster_names or [""]]
        cache = FleetCache(api, api, Settings(selectors), stop)
        cache.start()
        eventually(lambda: not cache.problem(), "it is ready")
        return cache

    return start


def test_a_watch_counts_as_listed_only_once_its_objects_are_stored(plane, stop):
    class Noting(Store):
        def replace(self, *arguments):
            super().replace(*arguments)
            listed_while_storing.append(watch.listed)

    listed_while_storing = []
    watch = Watch(Api(Client(str(plane.kubeconfig()))), Noting(), NODES, ALL_NAMESPACES)
    watch.start(stop)
    eventually(lambda: watch.listed)
    watch.end()
    assert listed_while_storing[0] is False


def test_a_kind_is_watched_only_while_a_group_needs_it(world, build, keep, monkeypatch):
    def watched():
        threads = [thread.name for thread in threading.enumerate()]
        return "AWSMachineTemplate" in [watch.kind.name for watch in cache.watches], threads.count(name) - others

    monkeypatch.setattr(watches, "UNNEEDED_SECONDS", 0.3)
    name = "watch AWSMachineTemplate"
    others = [thread.name for thread in threading.enumerate()].count(name)
    world.create(build.aws())
    cache = keep()
    (kind,) = [watch.kind for watch in cache.watches if watch.kind.name == "AWSMachineTemplate"]
    assert watched() == (True, 1)

    world.delete("MachineDeployment", "workers")
    eventually(lambda: not watched()[0] and watched()[1] <= 0, "the watch and its thread end")
    assert View(cache.store).get(kind, world.namespace, "workers") is None

    world.delete("AWSMachineTemplate", "workers")
    world.create(build.aws_machine_template("workers", "m7g.large"), build.machine_deployment())
    eventually(lambda: [g.template.label("kubernetes.io/arch") for g in cache.latest().groups.values()] == ["arm64"])
    assert cache.supervisor.problem() == ""


def test_one_kinds_hanging_list_holds_up_only_the_groups_that_need_it(world, build, serve, proxy):
    machine = other_cloud(build, "GCP", {"instanceType": "n2-standard-2"})[1]
    world.create(build.aws(), machine, build.machine_deployment("hung", infrastructure=machine, annotations=SIZED))
    with proxy.block(Match("GET", "/gcpmachinetemplates$")) as listing:
        server = serve(proxy=proxy)
        assert len(listing.hits) == 1, "it was served before the list's own time limit"
        assert [group.id for group in server.client.node_groups()] == [build.id("workers")]
        assert server.client.template_node_info(build.id("workers")).status.capacity["cpu"].string == "4"
        assert refusal(server.client.template_node_info, build.id("hung"))[0] == "UNIMPLEMENTED"
        assert [line["kind"] for line in server.log() if line["event"] == "list is slow"] == ["GCPMachineTemplate"]
    eventually(lambda: server.client.refresh() or len(server.client.node_groups()) == 2, ignoring=(grpc.RpcError,))


def machines(cache):
    with cache.store.lock:
        return sorted(m.machine.name for group in cache.latest().groups.values() for m in group.state.members)


def holds(cache, world, name):
    with cache.store.lock:
        return View(cache.store).get(cache.settings.kinds.machines, world.namespace, name) is not None


@pytest.fixture
def owner(world, build):
    """Of the Machine `a`, beside another cluster's Machine `foreign`."""
    other = Builder(world.namespace, cluster_name="other")
    ours, theirs = world.create(build.machine_set("workers", replicas=1), other.machine_set("others", replicas=1))
    world.create(build.machine("a", ours), other.machine("foreign", theirs))
    return ours


@pytest.mark.parametrize(("names", "selector"), [(["test"], "=test"), (["test", "third"], " in (test,third)")])
def test_other_clusters_machines_are_not_even_sent(world, build, keep, proxy, owner, names, selector):
    cache = keep(*names)
    world.create(build.machine("b", owner))
    world.delete("Machine", "a")
    eventually(lambda: machines(cache) == ["b"])

    assert not holds(cache, world, "foreign")
    eventually(lambda: len(proxy.seen(Match("WATCH", "/awsmachines$"))) >= 2)
    for plural in ("machines", "awsmachines", "machinesets", "machinedeployments", "machinepools"):
        asked = [request.query for request in proxy.seen(Match("GET|WATCH", f"/{plural}$"))]
        selectors = {query.get("labelSelector", [""])[0] for query in asked if "fieldSelector" not in query}
        assert selectors == {LABEL + selector, f"!{LABEL}"}


def test_a_new_machine_does_not_wait_until_deletions_are_confirmed(world, build, keep, proxy, owner):
    def confirms(request):
        return "fieldSelector" in request.query

    world.create(build.machine("recreated", owner))
    cache = keep("test")
    with proxy.block(confirms) as confirming:
        world.delete("Machine", "a")
        world.delete("Machine", "recreated")
        confirming.wait()
        world.create(build.machine("b", owner), build.machine("recreated", owner))
        eventually(lambda: "b" in machines(cache), timeout=20)
    eventually(lambda: machines(cache) == ["b", "recreated"] and len(proxy.seen(confirms)) == 2)
    assert not holds(cache, world, "foreign")


@pytest.mark.parametrize("names", [["test", ""], ["test", "no label value"]])
def test_all_are_watched_unless_every_flag_names_a_cluster(world, keep, owner, names):
    assert holds(keep(*names), world, "foreign")


def test_a_group_is_not_missed_for_its_label(world, build, keep, owner):
    cache, group = keep("test"), build.machine_deployment()
    del group["metadata"]["labels"]
    world.create(group)
    eventually(lambda: build.id("workers") in cache.latest().groups)


@pytest.mark.parametrize("fault", ["absent at the start", "created without", "removed", "changed"])
def test_a_machine_is_not_missed_for_its_label(world, build, keep, owner, fault):
    def relabel(value):
        world.patch("Machine", "a", {"metadata": {"labels": {LABEL: value}}})

    if fault == "absent at the start":
        relabel(None)
    cache = keep("test")
    assert machines(cache) == ["a"]
    later = build.machine("b", owner)
    if fault == "created without":
        later["metadata"]["labels"] = {}
    elif fault in ("removed", "changed"):
        relabel("other" if fault == "changed" else None)
    world.create(later)

    seen = []
    eventually(lambda: seen.append(machines(cache)) or (seen[-1] == ["a", "b"] and holds(cache, world, "foreign")))
    assert all("a" in names for names in seen)
    assert (machines(cache), cache.problem()) == (["a", "b"], "")
