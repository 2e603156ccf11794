"""The `accept` annotation, and the findings on taints."""

import pytest

from tests.support.classes import entry, offline, repository
from tests.support.offline import BUILD, from_files, severity
from tests.support.predictions import CAPACITY, OURS, aws, other_cloud

ACCEPT = OURS + "accept"


def zoneless(accept):
    return from_files(other_cloud(BUILD, "OCI", {}, replicas=None, annotations={ACCEPT: accept}))


def test_an_accepted_warning_becomes_info_and_an_error_stays():
    other, both = zoneless("replicas-pinned"), zoneless("unknown-size, no-single-zone")

    assert (severity(other, "no-single-zone"), severity(other, "bad-annotation")) == ("warning", None)
    assert (severity(both, "no-single-zone"), severity(both, "unknown-size")) == ("info", "error")
    assert both.message("bad-annotation").count("an error cannot be accepted") == 1


def test_a_mistyped_code_is_named():
    seen = zoneless("no-single-zones")

    assert (severity(seen, "no-single-zone"), severity(seen, "bad-annotation")) == ("warning", "warning")
    assert "did you mean no-single-zone?" in seen.message("bad-annotation")


@pytest.mark.parametrize("with_class", [True, False])
def test_a_topology_entry_can_accept_a_warning(with_class, tmp_path):
    bounds = {f"cluster.x-k8s.io/cluster-api-autoscaler-node-group-{end}-size": "2" for end in ("min", "max")}
    objects = repository(entry(replicas=2, annotations=bounds | {ACCEPT: "replicas-pinned"}))
    findings = offline(objects if with_class else objects[-1:], tmp_path).findings()

    assert [each.severity for _, each in findings if each.code == "replicas-pinned"] == ["info"]


def with_taints(*keys, **group):
    taints = [{"key": key, "effect": "NoSchedule", "propagation": "Always"} for key in keys]
    spec = {"template": {"spec": {"taints": taints}}}
    return from_files(aws(BUILD, spec=spec, **group))


def test_a_not_ready_taint_is_left_out_and_its_flag_is_named():
    seen = with_taints("mesh.example.com/not-ready", "node.kubernetes.io/not-ready", "team")
    annotated = with_taints(annotations={CAPACITY + "taints": "example.com/agent-not-ready:NoSchedule"})

    assert seen.taints == ["team:NoSchedule"]
    assert seen.message("startup-taint").count("--startup-taint=") == 1
    assert "--startup-taint=mesh.example.com/not-ready" in seen.message("startup-taint")
    assert "Remove it there" in annotated.message("startup-taint")


def test_gpus_without_a_taint_are_pointed_out_if_other_pods_have_somewhere_to_go(tmp_path):
    def named(groups):
        return [key for key, each in offline(BUILD.aws(groups), tmp_path).findings() if each.code == "gpu-not-tainted"]

    gpus = {CAPACITY + "gpu-count": "1", CAPACITY + "gpu-type": "nvidia.com/gpu"}
    groups = {"bare": {"annotations": gpus}, "tainted": {"annotations": gpus | {CAPACITY + "taints": "a:NoSchedule"}}}

    assert (named(groups), named(groups | {"plain": {}})) == ([], [BUILD.id("bare")])
