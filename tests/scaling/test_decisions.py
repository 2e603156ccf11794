import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provider.capi.annotations import Bounds
from provider.model.errors import RejectedError
from provider.scaling import decisions
from provider.scaling.decisions import Size
from tests.scaling.sketches import GROUP, groups, has_node, sketch


def decrease(states, without_machine, count, low=0):
    members, size = sketch(states, without_machine)
    return decisions.decrease(GROUP, size, Bounds(low, 10), count, [m.machine for m in members], has_node, now=1)


def test_an_increase_counts_from_the_target_and_keeps_the_entries():
    _, size = sketch(["running", "reserved"])
    assert decisions.increase(GROUP, size, Bounds(0, 3), 2) == Size(4, size.removals)
    with pytest.raises(RejectedError, match="from 1 by 3: its max is 3"):
        decisions.increase(GROUP, size, Bounds(0, 3), 3)


def test_a_decrease_takes_unfilled_replicas_and_then_the_newest_pending_machine():
    size = decrease(["pending", "pending", "running"], 1, 2)
    assert (size.replicas, list(size.removals)) == (3, ["m1"])


@pytest.mark.parametrize("state", ["running", "draining", "terminating"])
def test_a_decrease_with_nothing_to_take_is_refused(state):
    with pytest.raises(RejectedError, match="no replica without a Node"):
        decrease([state], 0, 1)


@settings(max_examples=300)
@given(groups, st.integers(1, 4), st.integers(0, 3))
def test_a_decrease_never_leaves_cluster_api_a_choice(group, count, low):
    members, before = sketch(*group)
    try:
        after = decrease(*group, count, low)
    except RejectedError:
        takeable = group[1] + sum(state in ("pending", "failed", "drained") for state in group[0])
        assert before.target - count < low or not takeable
        return
    assert max(low, before.target - count) <= after.target < before.target
    assert after.replicas >= sum(not member.machine.acknowledged for member in members)
    added = after.removals.keys() - before.removals.keys()
    assert not any(member.has_node for member in members if member.machine.uid in added)


@settings(max_examples=300)
@given(groups, st.integers(0, 8), st.data())
def test_a_commit_lowers_once_for_each_but_never_below_the_keepers(group, replicas, data):
    machines = [member.machine for member in sketch(*group)[0]]
    leaving = [machine.uid for machine in machines if machine.acknowledged]
    done = leaving[: data.draw(st.integers(0, len(leaving)))]
    before = Size(replicas, dict.fromkeys([*done, "abandoned", "waiting"]))
    after = decisions.commit(before, done, ["abandoned"], machines)

    assert list(after.removals) == ["waiting"]
    assert replicas - len(done) <= after.replicas <= replicas
    assert after.replicas >= min(replicas, len(machines) - len(leaving))
    if replicas >= len(machines):
        assert after.replicas == replicas - len(done)
