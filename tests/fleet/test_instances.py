"""The instance list must never provoke a call that the server would refuse."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provider.capi.annotations import Bounds
from provider.fleet.members import MAX_UNFILLED, Placeholder, State, list_instances, parse_placeholder
from provider.scaling import decisions
from tests.scaling.sketches import GROUP, groups, has_node, sketch


def test_each_state_of_a_machine_has_its_id_and_state():
    members, size = sketch(["running", "pending", "reserved", "drained"])
    assert [(each.id, each.state) for each in list_instances(GROUP.id, members, size.target, 3, can_decrease=True)] == [
        ("aws:///us-east-1a/i-m0", State.RUNNING),
        ("capi-provider://MachineDeployment/default/workers/m1", State.CREATING),
        ("aws:///us-east-1a/i-m2", State.DELETING),
        ("capi-provider://MachineDeployment/default/workers/m3", State.DELETING),
    ]


def test_placeholders_lead_back_to_their_group():
    members, size = sketch(["pending"], 1)
    listed = list_instances(GROUP.id, members, size.target, 0, can_decrease=True)
    group = str(GROUP.id)
    assert [parse_placeholder(each.id) for each in listed] == [
        Placeholder(group, "m0", None),
        Placeholder(group, None, 2),
    ]


@pytest.mark.parametrize("text", ["", "aws:///a/b/c/d", "capi-provider://a/b/c", "capi-provider://a/b/c/unfilled/x"])
def test_other_ids_are_no_placeholders(text):
    assert parse_placeholder(text) is None


def test_a_huge_replica_count_does_not_make_a_huge_list():
    assert len(list_instances(GROUP.id, [], 2**31 - 1, 0, can_decrease=True)) == MAX_UNFILLED


@settings(max_examples=500)
@given(groups, st.integers(0, 8))
def test_whatever_the_list_makes_the_autoscaler_do_is_accepted(group, low):
    members, size = sketch(*group)
    room = max(0, size.target - low)
    listed = list_instances(GROUP.id, members, size.target, room, can_decrease=True)
    assert len({each.id for each in listed}) == len(listed)

    failed = [each for each in listed if each.failure]
    assert len(failed) == min(room, group[0].count("failed"))
    assert all(each.state is State.CREATING for each in failed)

    # The autoscaler's size fix. It deletes failed instances first, and waits for a reserved Node to go.
    registered = sum(member.node is not None and not member.reserved for member in members)
    unregistered = sum(each.state is State.CREATING for each in listed)
    if registered < size.target - unregistered:
        machines = [member.machine for member in members]
        after = decisions.decrease(GROUP, size, Bounds(low, 10), size.target - registered, machines, has_node, now=1)
        assert after.target < size.target
