"""`why` on manifests, in this process, for tests of its rules."""

import json
import tempfile
from pathlib import Path

from click.testing import CliRunner

from provider.cli.main import commands
from tests.support.builders import Builder
from tests.support.commands import Result
from tests.support.pods import sized

BUILD = Builder()


def fleet(**groups):
    """Each has 4 CPUs and 16Gi, unless its annotations say otherwise."""
    return BUILD.aws(groups or {"workers": {}}, annotations=sized())


def running(*nodes, failure=None):
    """The group `workers`, with these Nodes."""
    *others, deployment = fleet(workers={"replicas": len(nodes) + bool(failure)})
    owner = {"apiVersion": deployment["apiVersion"], "kind": "MachineDeployment", "name": "workers"}
    machine_set = BUILD.machine_set(min_size=None, max_size=None, replicas=1, metadata={"ownerReferences": [owner]})
    machines = [
        BUILD.machine(name, machine_set, provider_id=each["spec"]["providerID"], node=name)
        for each in nodes
        for name in [each["metadata"]["name"]]
    ]
    machines += [BUILD.machine("failed", machine_set, status=failure)] if failure else []
    return [*others, deployment, machine_set, *machines, *nodes]


def why(manifests, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "all.json").write_text(json.dumps(manifests))
        done = CliRunner().invoke(commands, ["why", "-f", folder, *arguments], catch_exceptions=False)
    return Result(done.exit_code, done.stdout, done.stderr)


def answers(result):
    """By the pod's name, then the group's."""
    return {
        row["pod"].partition("/")[2]: {group["id"].rpartition("/")[2]: group for group in row["groups"]}
        for row in result.json
    }


def judged(manifests):
    return answers(why(manifests, "-o", "json"))


def fitting(groups):
    return [name for name, group in groups.items() if group["fits"]]


def codes(group):
    return [reason["code"] for reason in group["reasons"]]


def said(group):
    return " | ".join(reason["message"] for reason in group["reasons"])
