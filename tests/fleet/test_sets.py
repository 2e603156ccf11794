"""The max that each group of a set reports."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fleet.scene import BUILD, Scene
from tests.support.builders import MAX_SIZE, MIN_SIZE
from tests.support.pools import SHARED_MAX, Offer

OFFERS = dict.fromkeys("abc", Offer())
COUNT = st.integers(0, 8)


@given(st.lists(st.tuples(COUNT, COUNT, COUNT), min_size=3, max_size=3), st.integers(0, 25))
def test_each_reports_its_own_max_or_its_size_plus_the_room(groups, limit):
    scene = Scene(OFFERS, f"pool={limit}")
    scene.fleet()
    room, expected = limit - sum(size for size, _, _ in groups), []
    for name, (size, low, span) in zip(OFFERS, groups, strict=True):
        scene.resize(name, size)
        scene.annotate(name, MIN_SIZE, str(low))
        scene.annotate(name, MAX_SIZE, str(low + span + 1))
        expected.append(max(min(low + span + 1, size + max(0, room)), size))
    assert scene.maxes() == expected
    assert all(group.min_size <= group.max_size for group in scene.fleet().groups.values())
    assert bool(scene.findings("a", "shared-max-conflict")) == (sum(low for _, low, _ in groups) > limit)


def test_a_member_below_its_min_reports_only_what_the_set_has_room_for():
    scene = Scene(OFFERS, "pool=5")
    scene.resize("a", 4)
    scene.annotate("b", MIN_SIZE, "3")
    below = scene.group("b")
    assert (below.min_size, below.max_size, below.status) == (1, 1, ["below min"])
    assert "--enforce-node-group-min-size" in scene.findings("b", "below-min")[0]


def test_a_set_is_one_name_in_one_cluster_and_capped_only_when_full():
    scene = Scene(dict.fromkeys("abcde", Offer()), "pool=6")
    scene.add(BUILD.cluster(metadata={"name": "other"}))
    scene.edit("c", {"spec": {"clusterName": "other"}})
    scene.annotate("d", SHARED_MAX, " other = 7 ")
    scene.annotate("e", SHARED_MAX, None)
    scene.resize("a", 4)
    assert (scene.maxes(), scene.having("capped"), scene.findings("b", "max-capped")) == ([6, 2, 6, 7, 10], set(), [])
    scene.resize("b", 2)
    assert (scene.maxes(), scene.having("capped")) == ([4, 2, 6, 7, 10], {"a", "b"})


def test_members_that_disagree_get_a_finding_and_the_lowest_holds():
    scene = Scene(OFFERS, "pool=8")
    scene.annotate("b", SHARED_MAX, "pool=5")
    assert scene.maxes() == [5, 5, 5]
    for name in OFFERS:
        (message,) = scene.findings(name, "shared-max-conflict")
        assert "default/b says 5" in message


@pytest.mark.parametrize("text", ["5", "pool", "pool=", "=5", "pool=-1", "pool=1.5", "a=1,b=2", "pool=${N}", "p=٣"])
def test_a_bad_value_is_an_error_of_that_group_alone(text):
    scene = Scene(OFFERS, "pool=8")
    scene.annotate("a", SHARED_MAX, text)
    assert scene.maxes() == [10, 8, 8]
    assert [len(scene.findings(name, "bad-annotation")) for name in OFFERS] == [1, 0, 0]


def test_a_change_to_one_member_predicts_no_other_again_and_touches_no_outsider():
    scene = Scene(OFFERS, "pool=8")
    scene.annotate("c", SHARED_MAX, "alone=3")
    before = {name: scene.group(name) for name in OFFERS}
    scene.resize("a", 1)
    assert (scene.group("b").max_size, scene.group("b").template is before["b"].template) == (7, True)
    assert scene.group("c") is before["c"]
