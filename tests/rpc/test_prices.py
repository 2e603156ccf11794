"""Both pricing calls."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import pytest

from provider.rpc.gen import kubernetes_pb2 as k8s
from tests.fleet.scene import BUILD, Scene
from tests.support.aws import moto_ec2
from tests.support.builders import node
from tests.support.commands import run
from tests.support.predictions import OURS, other_cloud
from tests.support.waiting import eventually


def price(client, group_id, seconds=3600):
    return client.node_price(node(f"template-node-for-{group_id}-5577006791947779410"), seconds)


def pod(*containers, init=(), **spec):
    def container(cpu, policy=""):
        return {"resources": {"requests": {"cpu": {"string": cpu}}}, "restartPolicy": policy}

    return k8s.Pod(
        spec={"containers": map(container, containers), "initContainers": [container(*each) for each in init], **spec}
    )


def test_node_prices_without_a_cloud(world, build, serve):
    groups = {
        "md": {},
        "md-1": {"annotations": {OURS + "hourly-price": "0.125"}},
        "large": {"instance_type": "m6i.4xlarge"},
    }
    world.create(build.aws(groups), build.machine_deployment("unknown"))
    world.create(build.aws_machine_template("spot", inner={"spotMarketOptions": {}}), build.machine_deployment("spot"))
    client = serve().client
    md, annotated, large, unknown, spot = (price(client, build.id(name)) for name in (*groups, "unknown", "spot"))

    assert (annotated, price(client, build.id("md-1"), 7200)) == (0.125, 0.25)
    assert 0 < spot < md < large
    assert unknown > 0
    old_fields = {"startTime": {"seconds": 100}, "endTime": {"seconds": 1900}}
    name = f"template-node-for-{build.id('md-1')}-42-upcoming-0"
    assert client.call("PricingNodePrice", node={"name": name}, **old_fields).price == 0.0625
    with pytest.raises(grpc.RpcError) as failure:
        client.node_price("aws:///us-east-1a/i-stranger")
    assert failure.value.code() == grpc.StatusCode.NOT_FOUND


def test_a_pod_is_priced_by_what_it_takes(module_server):
    client = module_server.client
    one = client.pod_price(pod("1"))

    assert 0 < client.pod_price(pod()) < one
    assert client.pod_price(pod("1", "500m", init=[("1",)])) == pytest.approx(1.5 * one)
    assert client.pod_price(pod("1", init=[("1", "Always"), ("3",)])) == pytest.approx(4 * one)
    assert client.pod_price(pod("1", overhead={"cpu": {"string": "1"}}), 1800) == pytest.approx(one)
    assert client.call("PricingPodPrice", pod=pod("1")).price == one
    for bad in ({"pod_bytes": b"\xff"}, {"pod": pod("lots")}):
        with pytest.raises(grpc.RpcError) as failure:
            client.call("PricingPodPrice", **bad)
        assert failure.value.code() == grpc.StatusCode.INVALID_ARGUMENT


class PricingApi(BaseHTTPRequestHandler):
    """moto has none."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        product = {"terms": {"OnDemand": {"t": {"priceDimensions": {"d": {"pricePerUnit": {"USD": "0.777"}}}}}}}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"PriceList": [json.dumps(product)]}).encode())


def test_aws_prices_arrive_in_the_background(world, build, serve):
    world.create(build.aws(instance_type="m5.xlarge"), build.machine_deployment("spot"))
    world.create(build.aws_machine_template("spot", "m5.xlarge", {"marketType": "Spot"}))
    pricing = world.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), PricingApi))
    threading.Thread(target=pricing.serve_forever, daemon=True).start()
    world.callback(pricing.shutdown)
    ec2 = world.enter_context(moto_ec2())
    environment = ec2.environment | {"AWS_ENDPOINT_URL_PRICING": f"http://127.0.0.1:{pricing.server_port}"}
    client = serve(env=environment).client
    history = ec2.client.describe_spot_price_history(InstanceTypes=["m5.xlarge"])["SpotPriceHistory"]

    def prices():
        client.refresh()
        return price(client, build.id("workers")), price(client, build.id("spot"))

    eventually(lambda: prices() == (0.777, float(history[0]["SpotPrice"])))
    source = ("-n", world.namespace, "--kubeconfig", world.plane.kubeconfig())
    assert "0.7770 an hour, on-demand from AWS Pricing" in run("explain", "workers", *source, **environment).words
    shown = run("explain", "spot", "-o", "json", *source, **environment).json["sources"]["price"]
    assert shown == {"hourly": prices()[1], "source": "EC2 DescribeSpotPriceHistory"}


@pytest.mark.parametrize(
    ("prefix", "field", "types", "spot"),
    [
        ("AWS", "instanceType", ("m6i.large", "m6i.xlarge"), {"spotMarketOptions": {}}),
        ("Azure", "vmSize", ("Standard_D2s_v5", "Standard_D4s_v5"), {"spotVMOptions": {}}),
        ("GCP", "instanceType", ("n2-standard-2", "n2-standard-4"), {"provisioningModel": "Spot"}),
    ],
)
def test_prices_put_spot_before_on_demand_and_small_before_large(prefix, field, types, spot):
    prices = []
    for inner in ({field: name} | market for market in (spot, {}) for name in types):
        scene = Scene({})
        scene.add(*other_cloud(BUILD, prefix, inner))
        prices.append(scene.fleet().groups[BUILD.id("workers")].price)
    assert sorted({price.value for price in prices}) == [price.value for price in prices]
    assert ["estimate" in price.source for price in prices] == [True, True, False, False]
