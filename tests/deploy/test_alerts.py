"""The chart's alerts in a real Prometheus that scrapes the real server."""

import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from provider.sandbox.client import RpcError
from provider.sandbox.crds import GROUP
from tests.deploy.chart import NAME
from tests.deploy.prometheus import Prometheus, alert_rules
from tests.fleet.scene import SKEW, scaling_up
from tests.support.builders import MAX_SIZE, ZONES
from tests.support.waiting import eventually


def test_the_alerts_name_only_metrics_that_the_server_has(world):
    world.create(world.build.aws())
    families = text_string_to_metric_families(world.serve().http("/metrics")[1])
    served = {family.name + "_total" * (family.type == "counter") for family in families}
    named = [set(re.findall(r"capi_provider_\w+", rule["expr"])) for rule in alert_rules(world.namespace)]
    assert named
    assert all(names and names <= served for names in named)


def test_each_alert_is_quiet_until_its_fault_and_then_is_raised(world, controllers, install, tmp_path):
    groups = {
        "workers": {"replicas": 1, "max_size": 1000},
        "other": {},
        "uncapped": {"zone": ZONES[1]},
        "late": {"zone": ZONES[2]},
    }
    world.create(world.build.aws(groups))
    controllers.settle()
    group, (node,) = world.build.id("workers"), world.all("Node")
    release = install(joinTimeout="1s")
    client = release.start()
    standby = world.serve("--dry-run")  # never called
    prometheus = Prometheus(world, tmp_path, release.http_address, standby.http_address)

    assert "not calling" in prometheus.summary_of("NotCalled")
    eventually(lambda: client.refresh() or not prometheus.raised(), "all is quiet")
    standby.kill()

    world.annotate("MachineDeployment", "other", {MAX_SIZE: "many"})
    assert f"{world.build.id('other')} has the error bad-annotation" in prometheus.summary_of("GroupBroken")

    assert "MachineNotJoining" not in prometheus.raised()
    controllers.cloud.hold(launched=True)
    world.scale(1, "late")
    controllers.settle()
    assert world.build.id("late") in prometheus.summary_of("MachineNotJoining")
    controllers.cloud.release()

    assert "GroupBlocked" not in prometheus.raised()
    world.create(world.build.machine_set("blocked", replicas=1, status=scaling_up(SKEW)))
    assert "/blocked (scale-up-blocked)" in prometheus.summary_of("GroupBlocked")
    world.delete("MachineSet", "blocked")

    def fail_a_launch():
        world.scale(world.replicas() + 1)  # the first failure caps the group for the autoscaler
        controllers.settle()

    controllers.cloud.fail()
    assert "InsufficientInstanceCapacity" in prometheus.summary_of("LaunchesFail", fail_a_launch)

    assert "RemovalStuck" not in prometheus.raised()
    client.delete_nodes(group, [node])
    assert group in prometheus.summary_of("RemovalStuck")

    def fail_to_scale():
        with pytest.raises(RpcError):
            client.increase_size(world.build.id("uncapped"), 1)

    assert "ScalingFails" not in prometheus.raised()
    release.upgrade("--set=dryRun=true")  # takes the writes from the role, while the old pod still runs
    eventually(lambda: not release.may(GROUP, "machinedeployments", "patch"))
    assert "/uncapped keep failing (increase)" in prometheus.summary_of("ScalingFails", fail_to_scale)

    assert prometheus.raised().keys().isdisjoint({"CertificateExpires", "Down"})
    world.delete("Secret", f"{NAME}-server")
    release.upgrade("--set=tls.validityDays=13")
    release.mounts.write("/etc/capi-provider/tls", world.get("Secret", f"{NAME}-server"))
    assert "certificate expires" in prometheus.summary_of("CertificateExpires")

    release.process.kill()
    assert "No replica is ready" in prometheus.summary_of("Down")
