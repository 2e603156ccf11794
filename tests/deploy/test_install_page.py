"""What docs/install.md gives users to paste."""

import json
import re
import subprocess
import sys
from types import SimpleNamespace

import boto3
import pytest
import yaml

from provider.model import ec2
from provider.sync.aws import CALLS
from tests.deploy.chart import NAME, ROOT
from tests.support.waiting import eventually


def block(language):
    (text,) = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / "install.md").read_text(), re.DOTALL)
    return text


class CaughtError(Exception):
    """Ends a call before a request is made."""


def test_the_iam_policy_has_exactly_the_calls_that_the_server_makes():
    def catch(model, **_):
        raise CaughtError(f"{model.service_model.service_name}:{model.name}")

    session = boto3.Session("unused", "unused", region_name="us-east-1")
    session.events.register("provide-client-params", catch)
    query = SimpleNamespace(region="us-east-1", instance_type="m6i.xlarge", id="subnet-1", filters=(), windows=False)
    actions = set()
    for kind, call in CALLS.items():
        client = session.client("pricing" if kind is ec2.PriceQuery else "ec2", endpoint_url="http://127.0.0.1:1")
        with pytest.raises(CaughtError) as caught:
            call.fetch(client, [query])
        actions.add(str(caught.value))
    (statement,) = json.loads(block("json"))["Statement"]
    assert set(statement["Action"]) == actions


def test_the_narrowed_roles_are_enough_for_serve_and_check(world, controllers, install):
    world.create(world.build.aws(replicas=1))
    controllers.cloud.fail()
    controllers.settle()
    release = install(**yaml.safe_load(block("yaml")))
    client = release.start()
    assert not release.may("bootstrap.cluster.x-k8s.io", "kubeadmconfigs", "list")

    def error_codes():
        client.refresh()
        return [instance.status.errorInfo.errorCode for instance in client.nodes(world.build.id("workers"))]

    eventually(lambda: error_codes() == ["InsufficientInstanceCapacity"])
    assert "forbidden" not in release.process.output()

    kubeconfig = world.plane.kubeconfig(token=world.api.token(NAME, world.namespace))
    check = [sys.executable, "-m", "provider", "check", "-n", world.namespace, "-ojson", f"--kubeconfig={kubeconfig}"]
    codes = {finding["code"] for finding in json.loads(subprocess.run(check, capture_output=True).stdout)}
    assert "launch-failed" in codes
    assert "kind-unreadable" not in codes
