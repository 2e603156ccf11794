"""Paging, batching and errors of the AWS look-ups, with botocore's Stubber."""

import threading
from datetime import UTC, datetime

import boto3
import pytest
from botocore.stub import ANY, Stubber
from structlog.testing import capture_logs

from provider.kube.store import Store, View
from provider.model import ec2
from provider.model.supervisor import Backoff
from provider.sync import aws, lookups
from tests.support.predictions import aws as aws_group
from tests.support.waiting import eventually

REGION = "us-east-1"


class StubbedAws(aws.Aws):
    def __init__(self):
        session = boto3.Session("dummy", "dummy", region_name=REGION)
        self.ec2 = session.client("ec2", endpoint_url="http://127.0.0.1:1")
        self.stub = Stubber(self.ec2)
        self.stub.activate()

    def client(self, service, region):
        return self.ec2


@pytest.fixture
def cloud():
    return StubbedAws()


def instance_type(name, **more):
    return {"InstanceType": name, "VCpuInfo": {"DefaultVCpus": 2}, "MemoryInfo": {"SizeInMiB": 4096}, **more}


def subnets(free):
    return {"Subnets": [{"SubnetId": "subnet-1", "AvailabilityZone": "us-east-1a", "AvailableIpAddressCount": free}]}


def test_types_are_asked_for_together_by_filter_and_across_pages(cloud):
    names = ["t2.small", "no.such", "g4ad.xlarge"]
    asked = {"Filters": [{"Name": "instance-type", "Values": names}]}
    old = instance_type("t2.small", ProcessorInfo={"SupportedArchitectures": ["i386", "x86_64"]})
    gpu = instance_type(
        "g4ad.xlarge", GpuInfo={"Gpus": [{"Manufacturer": "AMD", "Count": 1}, {"Manufacturer": "AMD", "Count": 2}]}
    )
    cloud.stub.add_response("describe_instance_types", {"InstanceTypes": [old], "NextToken": "2"}, asked)
    cloud.stub.add_response("describe_instance_types", {"InstanceTypes": [gpu]}, asked | {"NextToken": "2"})

    first, unknown, last = cloud.answer([ec2.TypeQuery(REGION, name) for name in names])

    assert (first.architecture, unknown, last.devices) == ("amd64", None, {"amd.com/gpu": 3})


def test_the_newest_spot_price_of_each_zone_counts(cloud):
    def entry(zone, price, day):
        return {"AvailabilityZone": zone, "SpotPrice": price, "Timestamp": datetime(2026, 1, day, tzinfo=UTC)}

    asked = {
        "InstanceTypes": ["m5.large"],
        "ProductDescriptions": ["Windows", "Windows (Amazon VPC)"],
        "StartTime": ANY,
    }
    history = [entry("a", "0.2", 2), entry("a", "0.1", 1), entry("b", "0", 1)]
    cloud.stub.add_response("describe_spot_price_history", {"SpotPriceHistory": history}, asked)

    assert cloud.answer([ec2.SpotPriceQuery(REGION, "m5.large", windows=True)]) == [{"a": 0.2}]


def test_batches_keep_regions_and_filters_apart_and_hold_at_most_a_hundred():
    queries = [ec2.TypeQuery(region, f"t{n}") for region, count in (("a", 150), ("b", 1)) for n in range(count)]
    queries += [ec2.SubnetQuery("a", f"subnet-{n}") for n in range(3)]
    queries += [ec2.SubnetQuery("a", filters=(ec2.Filter("tag:x", (value,)),)) for value in "12"]

    assert [len(batch) for batch in aws.batches(queries)] == [100, 50, 1, 3, 1, 1]


def test_throttling_keeps_the_last_answer_marks_it_old_and_is_said_once(cloud, monkeypatch):
    monkeypatch.setitem(aws.CALLS, ec2.SubnetQuery, aws.CALLS[ec2.SubnetQuery]._replace(refresh_seconds=0.05))
    monkeypatch.setattr(lookups, "Backoff", lambda *_: Backoff(0.02, 0.02))
    cloud.stub.add_response("describe_subnets", subnets(7))
    for _ in range(10):
        cloud.stub.add_client_error("describe_subnets", "RequestLimitExceeded", http_status_code=503)
    cloud.stub.add_response("describe_subnets", subnets(3))
    store, stop, query, facts = Store(), threading.Event(), ec2.SubnetQuery(REGION, "subnet-1"), []

    def record(query, fact):
        Store.set_fact(store, query, fact)
        facts.append((fact.value[0].free_addresses, fact.current is not None))
        if facts[-1][0] == 3:
            stop.set()

    store.set_fact = record
    with capture_logs() as logs:
        lookups.Lookups(store, cloud, stop).want({query})
        eventually(stop.is_set)

    assert list(dict.fromkeys(facts)) == [(7, True), (7, False), (3, True)]
    assert View(store).fact(query).current[0].free_addresses == 3
    assert [line["event"] for line in logs] == ["cloud look-up failed", "cloud look-ups recovered"]
    assert "RequestLimitExceeded" in logs[0]["reason"]


def test_without_credentials_it_says_so_once_and_goes_on(world, build, serve):
    world.create(build.aws({"a": {}, "b": {"instance_type": "c6i.large"}}))
    server = serve()

    assert server.client.template_node_info(build.id("b")).status.capacity["cpu"].string == "2"
    assert server.process.output().count("no AWS credentials") == 1


def test_an_unreachable_ec2_leaves_the_manifests_answer_and_caps_nothing(world, build, serve):
    world.create(aws_group(build))
    server = serve(
        env={"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "AWS_ACCESS_KEY_ID": "x", "AWS_SECRET_ACCESS_KEY": "x"}
    )

    assert eventually(lambda: server.client.template_node_info(build.id("workers")), ignoring=(Exception,))
    assert server.client.node_groups()[0].maxSize == 10
    assert "cannot ask AWS in us-east-1" in server.process.output()
