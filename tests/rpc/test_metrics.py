"""/metrics."""

import grpc
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.aws import moto_ec2
from tests.support.commands import ROOT
from tests.support.waiting import eventually


def test_metrics_tell_the_story_and_the_reference_lists_them(world, build, serve, controllers, certificates):
    world.create(build.aws({"workers": {"min_size": 0, "max_size": 5}, "bad": {"max_size": 'x"\n'}}))
    controllers.cloud.fail()
    controllers.start()
    server = serve(certificates=certificates, env=world.enter_context(moto_ec2()).environment)
    group = build.id("workers")
    server.client.increase_size(group, 2)
    with pytest.raises(grpc.RpcError):
        server.client.increase_size(group, 9)

    def families():
        return list(text_string_to_metric_families(server.http("/metrics")[1]))

    def value(name, **labels):
        samples = (sample for family in families() for sample in family.samples)
        return sum(s.value for s in samples if s.name == f"capi_provider_{name}" and labels.items() <= s.labels.items())

    eventually(lambda: value("failed_launches_total", group=group, code="InsufficientInstanceCapacity") == 2)
    call = {"rpc": "NodeGroupIncreaseSize"}
    assert value("rpc_requests_total", **call) == value("rpc_duration_seconds_count", **call) == 2
    assert value("rpc_errors_total", code="FAILED_PRECONDITION", **call) == 1
    assert [value("scale_operations_total", operation="increase", result=each) for each in ("done", "refused")] == [
        1,
        1,
    ]
    assert [value(f"group_{each}_size", group=group) for each in ("min", "target", "max")] == [0, 2, 2]
    assert value("group_findings", group=build.id("bad"), code="bad-annotation", severity="error") == 1
    assert value("watch_age_seconds", kind="Node") > 0
    assert eventually(lambda: value("cloud_data_age_seconds", region="us-east-1", data="type")) > 0
    assert value("certificate_expiry_timestamp_seconds", certificate="server") > 1_800_000_000
    assert value("ready") == 1
    reference = (ROOT / "docs/reference/monitoring.md").read_text()
    names = [family.name.removeprefix("capi_provider_") for family in families() if family.name.startswith("capi_")]
    assert [name for name in names if f"`{name}" not in reference] == []
