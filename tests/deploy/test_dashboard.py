"""The dashboard's queries in a real Prometheus that scrapes two real servers, as it would two replicas."""

import json
import re
from itertools import combinations

import pytest
from prometheus_client.parser import text_string_to_metric_families

from provider.capi.annotations import HOURLY_PRICE
from provider.drain.workloads import CONTROLLERS, CSI_NODES, NAMESPACES
from provider.fit.workload_objects import CLAIMS, STORAGE_CLASSES, VOLUMES
from provider.kube.api import Api
from provider.kube.client import Client
from provider.sandbox.client import RpcError
from tests.deploy.chart import CHART, grants, render
from tests.deploy.prometheus import Prometheus
from tests.support.builders import ZONES
from tests.support.moves import ON_DEMAND, SPOT, priced_pool, replica_set, running_pod
from tests.support.pools import Offer, pool
from tests.support.waiting import eventually

TEXT = (CHART / "dashboards/capi-provider.json").read_text()
PANELS = json.loads(TEXT)["panels"]


def shown(prometheus, group=".*"):
    """Each panel's values by legend, with the variables filled in as Grafana fills them."""
    variables = {"namespace": ".*", "job": ".*", "group": group, "__rate_interval": "1m"}
    return {
        panel["title"]: {
            re.sub(r"\{\{(\w+)}}", lambda m, labels=labels: labels.get(m[1], ""), target["legendFormat"]): round(
                value, 6
            )
            for target in panel["targets"]
            for labels, value in prometheus.query(re.sub(r"\$(\w+)", lambda m: variables[m[1]], target["expr"]))
        }
        for panel in PANELS
    }


def test_no_panel_covers_another():
    def cells(x, y, w, h):
        return {(column, row) for column in range(x, x + w) for row in range(y, y + h)}

    assert all(cells(**a["gridPos"]).isdisjoint(cells(**b["gridPos"])) for a, b in combinations(PANELS, 2))


def test_every_panel_shows_the_right_figures(world, build, controllers, serve, tmp_path):
    a, b, c = ZONES
    offers = {"spot": Offer(zone=a), "steady": Offer(zone=b, spot=False), "unpriced": Offer("z9.odd", c, spot=False)}
    world.create(pool(build, offers, "web=20", replicas=0, max_size=10))
    for name, price in (("spot", "0.1"), ("steady", "0.5")):
        world.annotate("MachineDeployment", name, {HOURLY_PRICE: price})
    for name, size in (("spot", 3), ("steady", 1)):
        world.scale(size, name)
    controllers.settle()
    servers = [serve(), serve()]
    prometheus = Prometheus(world, tmp_path, *(each.http_address for each in servers))
    controllers.cloud.fail()
    world.scale(1, "unpriced")
    controllers.settle()

    families = text_string_to_metric_families(servers[0].http("/metrics")[1])
    served = {family.name for family in families}
    assert {re.sub("_(total|bucket)$", "", name) for name in re.findall(r"capi_provider_\w+", TEXT)} <= served

    def check():
        with pytest.raises(RpcError):
            servers[0].client.target_size("absent")
        panels = shown(prometheus)
        assert panels.pop("Failed calls")["NodeGroupTargetSize NOT_FOUND"] > 0
        assert panels.pop("Call latency")["NodeGroupTargetSize"] > 0
        assert panels.pop("Findings")["warning max-capped"] == 1
        in_use = {build.id(name): size / 10 for name, size in zip(offers, (3, 1, 1), strict=True)}
        assert panels == {
            "Ready replicas": {"ready": 2},
            "Nodes": {"nodes": 5},
            "Hourly cost now": {"cost": 0.8},
            "Nodes with no known price": {"nodes": 1},
            "Size against bounds": {"size": 5, "min": 0, "max as reported": 21, "own max": 30},
            "Share of the max in use": in_use | {"set test/web": 0.25},
            "Joining machines": {"joining": 0},
            "Nodes by zone": {a: 3, b: 1, c: 1},
            "Launch failures by zone": {f"{c} InsufficientInstanceCapacity": 1},
            "Capped groups by zone": {f"{c} refused": 1},
            "Spot's share": {"spot": 0.6},
            "Hourly cost": {"spot": 0.3, "on-demand": 0.5},
            "Moves": {},
        }
        return True

    eventually(check, ignoring=(KeyError,))
    one_group = shown(prometheus, build.id("unpriced"))
    assert (one_group["Hourly cost now"], one_group["Spot's share"]) == ({}, {"spot": 0})


def test_a_move_needs_just_the_reads_that_the_chart_grants_and_is_shown(world, controllers, install, tmp_path):
    world.create(priced_pool(world.build, {"dear": (ON_DEMAND, 1, 1), "spot": (SPOT, 0.4, 0)}))
    world.callback(world.api.delete, *world.create(replica_set(world.namespace)))
    controllers.settle()
    world.create(running_pod("pod", world.names("Node")[0], world.namespace))
    release = install(moves={"enabled": True, "replaceAfter": "0s", "replaceTimeout": "1h", "maxReplacements": 2})
    client = release.start()
    prometheus = Prometheus(world, tmp_path, release.http_address)

    moves = {"under way: price": 1, "started in the last hour": 1}
    eventually(lambda: client.refresh() or shown(prometheus)["Moves"] == moves, "the move is shown")
    assert "forbidden" not in release.process.output()
    # The server asks for these only when a pod refers to them, which this one does not.
    kinds = (*CONTROLLERS.values(), CLAIMS, VOLUMES, STORAGE_CLASSES, CSI_NODES, NAMESPACES)
    api = Api(Client(str(world.plane.kubeconfig())))
    on_demand = {(kind.group, api.path(kind, "").rpartition("/")[2], "list") for kind in kinds}
    usual = grants(render())
    used = {grant for grant in release.used() if not grant[0].endswith("cluster.x-k8s.io")}
    assert grants(release.manifests()) - usual == (used | on_demand) - usual
