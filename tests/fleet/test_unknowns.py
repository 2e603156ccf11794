"""What `check` says is not known."""

import re

import pytest

from tests.support.commands import run_on
from tests.support.in_process import one_group, predicted, with_flags
from tests.support.predictions import ARCH, CAPACITY, OURS, SIZED

GPU, RESOURCES = "nvidia.com/gpu", OURS + "resources"


@pytest.mark.parametrize(
    ("kind", "min_size", "severity", "words"),
    [
        ("Metal3", 0, "error", "never reports"),
        ("Unheard", 0, "error", "not known to report"),
        ("Metal3", 1, "info", "until the group has a Node"),
        ("OpenStack", 0, "warning", "off by default"),
    ],
)
def test_an_unknown_size_asks_for_the_annotations_and_invents_no_figure(kind, min_size, severity, words):
    [finding] = [
        f for f in predicted(one_group(kind=kind, min_size=min_size)).group.findings if f.code == "unknown-size"
    ]

    assert (finding.severity, words in finding.message) == (severity, True)
    assert re.findall(rf"{CAPACITY}(\w+): ", finding.message) == ["cpu", "memory"]
    assert not re.search(r"\d", finding.message.replace("k8s", ""))


def test_amd64_is_said_to_be_assumed_only_while_nothing_tells():
    def assumed(annotations=None, status=None, **environment):
        objects = one_group(kind="Unheard", annotations=SIZED | (annotations or {}), status=status)
        return "arch-assumed" in predicted(objects, **environment).codes

    assert assumed()
    assert not assumed({CAPACITY + "labels": f"{ARCH}=amd64"})
    assert not assumed(status={"nodeInfo": {"architecture": "amd64"}})
    assert not assumed(CAPI_SCALE_ZERO_DEFAULT_ARCH="amd64")


@pytest.mark.parametrize(("resources", "warned"), [("", True), (f"{GPU}=1", False), (f"{GPU}=0", False)])
def test_a_type_with_gpus_that_the_template_lacks(resources, warned):
    seen = predicted(one_group({"instanceType": "g99.xlarge"}, annotations=SIZED | {RESOURCES: resources}))

    assert (RESOURCES in seen.message("unknown-gpus")) == warned


@pytest.mark.parametrize(
    ("config", "resources", "gpus", "warned"),
    [
        ("all-1g.5gb", "", {}, True),
        ("all-1g.5gb", "nvidia.com/mig-1g.5gb=56", {"nvidia.com/mig-1g.5gb": 56}, False),
        ("all-1g.5gb", f"{GPU}=56", {GPU: 56}, False),
        ("all-disabled", "", {GPU: 8}, False),
    ],
)
def test_partitioned_gpus_are_left_out(config, resources, gpus, warned):
    labels = with_flags({"node-labels": f"cluster-api/accelerator=a100,nvidia.com/mig.config={config}"})
    seen = predicted(one_group({"instanceType": "p4d.24xlarge"}, labels, annotations={RESOURCES: resources}))

    assert {name: count for name, count in seen.capacity.items() if "nvidia" in name} == gpus
    assert (seen.codes, RESOURCES in seen.message("gpus-partitioned")) == (
        {"gpus-partitioned"} if warned else set(),
        warned,
    )


@pytest.mark.parametrize(
    ("annotations", "bootstrap", "warned"),
    [
        ({}, "Unheard", True),
        ({RESOURCES: f"{GPU}=0"}, "Kubeadm", False),
        ({CAPACITY + "labels": "cluster-api/accelerator=a10"}, "Kubeadm", True),
        ({CAPACITY + "labels": "cluster-api/accelerator=a10"}, "Unheard", False),
    ],
)
def test_the_gpu_label_is_asked_for_only_where_the_answer_can_be_seen(annotations, bootstrap, warned):
    seen = predicted(one_group({"instanceType": "g5.xlarge"}, bootstrap=bootstrap, annotations=annotations))

    assert ("gpu-label-missing" in seen.codes) == warned


def test_groups_does_not_show_ok_for_a_group_with_an_error():
    objects = one_group(kind="Unheard", name="faulty") + one_group()[2:]

    assert [line.split()[-1] for line in run_on(objects, "groups").out.splitlines()] == ["STATE", "error", "ok"]
    assert [row["state"] for row in run_on(objects, "groups", "-o", "json").json] == [["error"], []]
