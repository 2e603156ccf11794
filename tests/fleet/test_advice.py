"""Following the fix that a finding gives must not delete Machines."""

import pytest

from tests.fleet.scene import Scene
from tests.support.builders import MAX_SIZE, MIN_SIZE, ZONES, merged
from tests.support.in_process import one_group, reported
from tests.support.pools import Offer

ENTRY = {"topology.cluster.x-k8s.io/deployment-name": "md"}


def messages(objects, code):
    return [each.message for each in reported(objects) if each.code == code]


def as_entry(objects, replicas):
    cluster, *others, group = objects
    topology = {"workers": {"machineDeployments": [{"name": "md", "replicas": replicas}]}}
    return [merged(cluster, {"spec": {"topology": topology}}), *others, merged(group, {"metadata": {"labels": ENTRY}})]


@pytest.mark.parametrize("in_topology", [False, True])
@pytest.mark.parametrize(
    ("bounds", "advice"),
    [
        ({}, "; remove it"),
        ({"min_size": None}, f"First add the annotation {MIN_SIZE}, and only then remove replicas"),
        ({"max_size": 5}, "First raise the max to 8, and only then remove replicas"),
    ],
)
def test_replicas_is_to_be_removed_only_once_cluster_api_would_keep_the_size(bounds, advice, in_topology):
    objects = one_group(spec={"replicas": 8}, **bounds)
    [message] = messages(as_entry(objects, 8) if in_topology else objects, "replicas-pinned")
    assert advice in message


@pytest.mark.parametrize(
    ("low", "high", "code"), [(None, 5, "one-bound"), (0, None, "bad-annotation"), (2, None, "bad-annotation")]
)
def test_one_bound_and_no_replicas_is_told_to_give_a_size_of_one(low, high, code):
    [message] = messages(one_group(min_size=low, max_size=high), code)
    assert "sets the size to 1" in message
    assert "size to 1" not in str(messages(one_group(min_size=low, max_size=high, spec={"replicas": 3}), code))


def test_a_max_of_zero_is_never_advised():
    [message] = messages(one_group(min_size=0, max_size=None), "bad-annotation")
    assert f"Add {MAX_SIZE}, no lower than its size" in message
    assert '"0"' not in message


def test_advice_that_makes_a_max_take_effect_warns_of_its_value():
    mistyped = one_group(max_size=None, annotations={MAX_SIZE.replace("max-size", "maxsize"): "1"})
    misplaced = one_group(max_size=None, spec={"template": {"metadata": {"annotations": {MAX_SIZE: "1"}}}})
    found = messages(mistyped, "unknown-annotation") + messages(misplaced, "misplaced-annotation")
    assert ["scales a group without replicas down to its max" in each for each in found] == [True, True]


@pytest.mark.parametrize("running", [False, True])
def test_advice_that_changes_the_zone_says_that_running_machines_are_replaced(running):
    scene = Scene({"a": Offer()})
    scene.edit("a", {"spec": {"template": {"spec": {"failureDomain": ZONES[1]}}}}, "AWSMachineTemplate")
    if running:
        scene.join("a", "m")
    [message] = scene.findings("a", "misplaced-failure-domain")
    assert ("replaces the group's running Machines" in message) == running
