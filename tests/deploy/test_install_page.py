"""What the manual gives users to paste."""

import json
import re
import shlex
import subprocess
import sys
from types import SimpleNamespace

import boto3
import pytest
import yaml

from provider.model import ec2
from provider.sync.aws import CALLS
from tests.deploy.chart import CHART, NAME, ROOT, grants, helm, of_kind
from tests.support.waiting import eventually


def block(language):
    (text,) = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/reference/chart.md").read_text(), re.DOTALL)
    return text


def helm_commands(page):
    text = (ROOT / "docs" / page).read_text().replace("\\\n", " ")
    return re.findall(r"^helm (?:install|template) (\S+ deploy/chart [^|>\n]*)", text, re.MULTILINE)


def rendered(command):
    """What the command would make, with the tutorial's values for prod.yaml."""
    (values,) = re.findall(r"<<END\n(.*?)END", (ROOT / "docs/getting-started.md").read_text(), re.DOTALL)
    words = shlex.split(command.replace("--values prod.yaml", ""))
    given = yaml.safe_load(values) if "prod.yaml" in command else None
    printed = helm("template", *(CHART if word == "deploy/chart" else word for word in words), values=given)
    return [each for each in yaml.safe_load_all(printed) if each]


def test_every_helm_command_renders():
    commands = {command for page in (ROOT / "docs").rglob("*.md") for command in helm_commands(page)}
    assert commands
    assert [command for command in commands if not rendered(command)] == []


def test_no_account_of_the_rehearsal_may_disturb_the_working_autoscaler():
    manifests = [each for command in helm_commands("migration.md") for each in rendered(command)]

    written = {resource for _, resource, verb in grants(manifests) if verb not in ("get", "list", "watch")}
    assert written == {"events", "leases", "configmaps"}
    rules = [rule for role in of_kind(manifests, "Role", "ClusterRole") for rule in role["rules"]]
    changed = {name for rule in rules if "update" in rule["verbs"] for name in rule["resourceNames"]}
    assert changed == {"cluster-autoscaler-dry-run", "cluster-autoscaler-dry-run-status"}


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
