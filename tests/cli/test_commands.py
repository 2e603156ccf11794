"""groups, explain and check, on files and on a live API server."""

import os
import pty
import re
import subprocess
import sys

import pytest
import yaml

from tests.support.builders import MAX_SIZE, MIN_SIZE, PAUSED, Builder, subnet
from tests.support.commands import EXAMPLES, run, run_on
from tests.support.predictions import CAPACITY, POD_SUBNET, SIZED, ZONE, aws, other_cloud

BUILD = Builder()
GPU = {CAPACITY + "gpu-count": "1", CAPACITY + "gpu-type": "nvidia.com/gpu"}
UNSIZED = {"inner": {"instanceType": "m99.xlarge"}, "template": {"status": None}}


def topology(**entry):
    worker = {"name": "md-0", "class": "default", "metadata": {"annotations": {MIN_SIZE: "0", MAX_SIZE: "4"}}} | entry
    return {"topology": {"workers": {"machineDeployments": [worker]}}}


def group(**arguments):
    return aws(BUILD, **{"replicas": None} | arguments)


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        (group(), {}),
        (group(min_size="x"), {"bad-annotation": "error"}),
        (group(annotations={CAPACITY + "cpu": "x"}), {"bad-annotation": "error"}),
        (
            group(inner={"subnet": {"id": "subnet-us-east-1b"}}),
            {"zone-subnet-conflict": "error", "max-capped": "warning"},
        ),
        (
            group(subnets=[subnet("us-east-1a", tags=POD_SUBNET)]),
            {"pod-subnets-only": "error", "max-capped": "warning"},
        ),
        ([each for each in group() if each["kind"] != "KubeadmConfigTemplate"], {"missing-template": "error"}),
        (group()[2:], {"missing-cluster": "info"}),
        (group(template={"status": None}), {}),
        (group(**UNSIZED), {"unknown-size": "info", "unknown-instance-type": "warning", "arch-assumed": "info"}),
        (
            other_cloud(BUILD, "GCP", {}, replicas=None),
            {"unknown-size": "error", "zone-not-known-yet": "info", "missing-cluster": "info", "arch-assumed": "info"},
        ),
        (
            other_cloud(BUILD, "GCP", {}, replicas=None, zone="us-east1-b", min_size=1),
            {"unknown-size": "info", "missing-cluster": "info", "arch-assumed": "info"},
        ),
        (group(replicas=0), {"replicas-pinned": "warning"}),
        (group(replicas=0, metadata={"uid": "from-a-dump"}), {}),
        (group(annotations=GPU), {"gpu-label-missing": "warning"}),
        (
            group(
                annotations=GPU,
                bootstrap=BUILD.kubeadm_config_template(kubelet={"node-labels": "cluster-api/accelerator=t4"}),
            ),
            {},
        ),
        (group(min_size=None, max_size=None), {"no-groups": "warning"}),
        (group() + Builder(cluster_name="second").aws({"more": {"replicas": None}}), {"several-clusters": "info"}),
        ([BUILD.cluster(spec=topology())], {"needs-live-cluster": "info"}),
        ([BUILD.cluster(spec=topology(replicas=1))], {"needs-live-cluster": "info", "replicas-pinned": "warning"}),
        (
            [BUILD.cluster(spec=topology(metadata={"annotations": {MIN_SIZE: "one"}}))],
            {"needs-live-cluster": "info", "bad-annotation": "error"},
        ),
    ],
)
def test_check_on_files(objects, expected):
    result = run_on(objects, "check", "-o", "json")

    assert {finding["code"]: finding["severity"] for finding in result.json} == expected
    assert all(list(finding) == ["group", "code", "severity", "message", "file", "line"] for finding in result.json)
    assert result.status == int("error" in expected.values())


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
def test_the_examples_are_clean_and_fit_80_columns(example):
    first = run("groups", "-o", "json", "-f", example).json[0]["id"]
    results = [run(*command, "-f", example, COLUMNS="80") for command in (["check"], ["groups"], ["explain", first])]

    assert results[0].out.endswith(" 0 errors, 0 warnings\n")
    assert max(len(line) for result in results for line in result.out.splitlines()) <= 80


@pytest.mark.parametrize("output", [[], ["-o", "json"]], ids=["table", "json"])
def test_groups_points_to_check_when_a_group_has_errors(output):
    faulty = run_on(group(inner={"rootVolume": {"size": "80"}}), "groups", *output)

    assert faulty.status == 0
    assert "1 of these groups have errors; `capi-provider check` shows them" in faulty.err
    assert "errors" not in run_on(group(), "groups", *output).err


def test_check_prints_the_balancing_flags_that_the_fleet_needs():
    pools = {
        name: {"zone": f"us-east-1{name}", "machine_labels": {"node.cluster.x-k8s.io/pool": name}} for name in "ab"
    }

    assert re.findall(r"--balancing-ignore-label=(\S+)", run_on(BUILD.aws(pools), "check").out) == [
        "topology.ebs.csi.aws.com/zone",
        "topology.k8s.aws/zone-id",
    ]


def test_explain_gives_sources_arithmetic_and_subnets():
    bootstrap = BUILD.kubeadm_config_template(
        kubelet={"kube-reserved": "memory=1Gi", "register-with-taints": "a=b:NoSchedule"}
    )
    objects = group(
        bootstrap=bootstrap, subnets=[subnet("us-east-1a", id="subnet-pods", tags=POD_SUBNET), subnet("us-east-1a")]
    )
    words, shape = (
        run_on(objects, "explain", "workers").words,
        run_on(objects, "explain", BUILD.id("workers"), "-o", "json").json,
    )

    assert f"{ZONE}=us-east-1a from MachineDeployment/workers spec.template.spec.failureDomain" in words
    assert "a=b:NoSchedule from KubeadmConfigTemplate/workers" in words
    assert re.search(
        r"16384Mi from .* - 975Mi VM overhead .* = 15409Mi capacity "
        r"- 1024Mi kube-reserved .* - 100Mi eviction .* = 14285Mi",
        words,
    )
    assert "subnet-us-east-1a: chosen" in words
    assert "subnet-pods: passed over, a pod subnet" in words
    assert (list(shape), shape["node"]["kind"], shape["node"]["status"]["allocatable"]["memory"]) == (
        ["node", "sources"],
        "Node",
        "14285Mi",
    )
    assert shape["sources"]["labels"].keys() == shape["node"]["metadata"]["labels"].keys()
    assert shape["sources"]["resources"]["cpu"] == "AWSMachineTemplate/workers status.capacity.cpu"


def test_the_printed_annotations_alone_give_the_same_template():
    bootstrap = BUILD.kubeadm_config_template(
        kubelet={"node-labels": "on=y", "register-with-taints": "a:NoExecute", "max-pods": "9"}
    )
    objects = group(bootstrap=bootstrap, inner={"rootVolume": {"size": 30}}, annotations=GPU)
    annotations = yaml.safe_load(run_on(objects, "explain", "workers", "-o", "annotations").out)
    alone = [BUILD.machine_deployment(annotations=annotations)]
    before, after = (run_on(each, "explain", "workers", "-o", "json").json["node"] for each in (objects, alone))

    assert (after["metadata"], after["spec"]) == (before["metadata"], before["spec"])
    assert after["status"]["allocatable"] == before["status"]["allocatable"]


def test_a_group_of_unknown_size_still_shows_its_labels():
    result = run_on(group(**UNSIZED), "explain", "workers")

    assert (result.status, f"{ZONE}=us-east-1a" in result.out, "size is not known" in result.out) == (0, True, True)


def test_a_name_must_be_one_groups():
    objects = group() + Builder("second").aws({"workers": {}, "plain": {"max_size": None}})

    for name, status, words in [("workers", 2, "could be"), ("work", 2, "no group"), ("plain", 1, "not autoscaled")]:
        result = run_on(objects, "explain", name)
        assert (result.status, words in result.err) == (status, True)
    assert run_on(objects, "explain", "workers", "-n", "second").out.startswith("MachineDeployment/second/workers")


def test_on_a_live_cluster_nothing_is_changed(world, build, plane, controllers):
    groups = {
        "busy": {"replicas": 1},
        "failing": {"replicas": 1, "zone": "us-east-1b"},
        "paused": {"annotations": {PAUSED: ""}},
        "capped": {"zone": "1"},
        "plain": {"max_size": None},
        "owned": {"labels": {"topology.cluster.x-k8s.io/deployment-name": "md-0"}},
    }
    world.create(build.aws(groups))
    world.patch("Cluster", "test", {"spec": topology(replicas=2)})
    controllers.cloud.fail("us-east-1b")
    controllers.settle()
    world.patch("Node", world.names("Node")[0], {"metadata": {"labels": {"daemon": "yes"}}})
    before, kubeconfig = len(plane.requests()), str(plane.kubeconfig("capi-provider"))

    table = run("groups", KUBECONFIG=kubeconfig).words
    assert table.startswith(
        "NAME ZONE TYPE MIN SIZE MAX READY JOINING STATE busy us-east-1a m6i.xlarge 0 1 10 1 0 ok "
        "capped - m6i.xlarge 0 0 0 0 0 capped"
    )
    assert "0 1 1 0 0 capped, failing" in table
    assert "0 0 0 paused" in table
    assert f"Left out {build.id('plain')} not autoscaled" in table
    source = ("--kubeconfig", kubeconfig, "--context", "sandbox", "-n", world.namespace)
    assert re.search(
        r"PREDICTED NODE daemon - yes .*allocatable memory 15309Mi \(-2\.0%\) 15629Mi",
        run("explain", "busy", *source).words,
    )
    checked = run("check", "-o", "json", *source)
    found = {(finding["group"].rpartition("/")[2], finding["code"]) for finding in checked.json}
    assert found >= {("capped", "invalid-zone"), ("failing", "launch-failed"), ("owned", "replicas-pinned")}
    assert (checked.status, ("busy", "replicas-pinned") in found) == (1, False)
    assert {verb for verb, _ in plane.requests()[before:]} == {"get", "list"}


def test_an_unknown_size_is_an_error_on_a_live_cluster(world, build, plane):
    world.create(aws(build, **UNSIZED))
    source = ("--kubeconfig", plane.kubeconfig(), "-n", world.namespace)
    assert run("check", *source).status == 1

    world.annotate("MachineDeployment", "workers", SIZED)
    assert run("check", *source).status == 0


def on_terminal(*arguments, **env):
    controller, terminal = pty.openpty()
    command = [sys.executable, "-m", "provider", *map(str, arguments)]
    subprocess.run(command, stdout=terminal, env=os.environ | {"NO_COLOR": ""} | env, check=False)
    output = os.read(controller, 65536).decode()
    os.close(controller)
    os.close(terminal)
    return output


def test_colour_only_on_a_terminal_and_never_from_an_object(tmp_path):
    path = tmp_path / "hostile.yaml"
    path.write_text(yaml.safe_dump_all(BUILD.aws({"[red]x\x1b[2J\ny": {"zone": "\x1b[31m"}})))

    assert "\x1b[31m  error" in on_terminal("check", "-f", path)
    for output in (
        on_terminal("check", "-f", path, NO_COLOR="1"),
        run("check", "-f", path).out,
        run("groups", "-f", path).out,
    ):
        assert "\x1b" not in output
        assert r"[red]x\x1b[2J\ny" in output


def test_a_table_too_wide_for_the_terminal_is_stacked_not_cut():
    name = "n" * 63
    lines = run_on(BUILD.aws({name: {}}), "groups", COLUMNS="80").out.splitlines()

    assert (lines[2], max(map(len, lines))) == (name, 63)


@pytest.mark.parametrize("command", ["", "serve", "demo", "groups", "explain", "check", "split"])
def test_help_has_an_example_and_imports_nothing_heavy(command):
    result = run(*command.split(), "--help", PYTHONPROFILEIMPORTTIME="1")

    assert (result.status, "Example" in result.out) == (0, True)
    assert max(map(len, result.out.splitlines())) <= 80
    assert not {"boto3", "grpc", "kubernetes"} & set(result.err.split())


def test_version():
    assert re.fullmatch(r"capi-provider, version \d+\.\d+\.\d+\n", run("--version").out)
