"""`cost`, and the monthly totals behind it."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provider.compare.cost import monthly, total
from tests.fleet.scene import BUILD, Scene
from tests.support.builders import node
from tests.support.commands import run, run_on
from tests.support.pods import pod, spec
from tests.support.pools import SHARED_MAX
from tests.support.predictions import OURS

MONTH = 730


def priced(hourly, shared=None, **group):
    return {"annotations": {OURS + "hourly-price": str(hourly), SHARED_MAX: shared}, **group}


def groups_of(written):
    scene = Scene({})
    scene.add(*BUILD.aws(written))
    return list(scene.fleet().groups.values())


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(0, 2), st.integers(1, 3)), min_size=1, max_size=3),
    st.integers(0, 8),
)
def test_the_max_of_a_set_is_that_of_its_dearest_allowed_mix(members, spare):
    limit = sum(low for _, low, _ in members) + spare
    written = {
        f"g{n}": priced(price, f"pool={limit}", min_size=low, max_size=low + more, replicas=low)
        for n, (price, low, more) in enumerate(members)
    }
    mixes = (
        sizes for sizes in product(*(range(low, low + more + 1) for _, low, more in members)) if sum(sizes) <= limit
    )
    costs = [MONTH * sum(size * member[0] for size, member in zip(sizes, members, strict=True)) for sizes in mixes]

    assert total(groups_of(written)) == ((min(costs), min(costs), max(costs)), ())


def test_a_pause_changes_no_bound_and_a_vacated_group_may_only_shrink_to_zero():
    paused, vacated = (priced(1, min_size=1, replicas=2, max_size=5) for _ in range(2))
    paused["annotations"]["cluster.x-k8s.io/paused"] = ""
    vacated["annotations"][OURS + "vacate"] = "true"

    assert list(map(monthly, groups_of({"a": paused, "b": vacated}))) == [(730, 1460, 3650), (0, 1460, 1460)]


def test_an_unknown_price_is_never_counted_as_zero():
    objects = BUILD.aws(
        {
            "a": {"instance_type": "m6i.xlarge", "min_size": 1, "replicas": 2, "annotations": {SHARED_MAX: "web=4"}},
            "b": priced(1, "web=4"),
            "c": {"instance_type": "mac1.metal", "replicas": 1},
            "manual": {"min_size": None, "max_size": None},
        }
    )
    rows, shown = run_on(objects, "cost", "-o", "json").json, run_on(objects, "cost")

    assert [(row["id"], row["hourly"], row["monthly"]) for row in rows] == [
        (BUILD.id("a"), 0.192, {"min": 140.16, "now": 280.32, "max": 560.64}),
        (BUILD.id("b"), 1, {"min": 0, "now": 0, "max": 2920}),
        (BUILD.id("c"), None, {"min": None, "now": None, "max": None}),
    ]
    assert [row["source"].split()[0] for row in rows] == ["AWS's", "annotation", "unknown;"]
    assert shown.status == 0
    for expected in (
        "c mac1.metal - unknown 0/1/10 - - - Total of the priced 140.16 280.32 2,330.16",
        "leaves out 1 group of unknown price: c.",
        "a and b: m5a.xlarge (4 vCPUs, 16 GiB) costs 10% less than m6i.xlarge.",
        "These are list prices",
        "not counted, since they are not node groups: manual",
    ):
        assert expected in shown.words
    assert "Total - - -" in run_on(BUILD.aws(instance_type="mac1.metal"), "cost").words


def test_on_a_cluster_it_shows_what_pods_request(world, build):
    world.create(build.aws({}), build.aws_machine_template(), build.kubeadm_config_template())
    (owner,) = world.create(build.machine_set(replicas=2))
    for name in ("n1", "n2"):
        status = {"allocatable": {"cpu": "4", "memory": "10Gi"}}
        world.create(node(name, f"aws:///z/{name}", status=status))
        world.create(build.machine(name, owner, provider_id=f"aws:///z/{name}", node=name))
    for name, on, phase in (
        ("a", "n1", "Running"),
        ("b", "n2", "Running"),
        ("c", "n2", "Succeeded"),
        ("d", None, "Pending"),
    ):
        requests = spec({"cpu": "1", "memory": "1Gi"}, nodeName=on)
        world.create(pod(name, requests, world.namespace, status={"phase": phase}))

    shown = run("cost", "-n", world.namespace, "--kubeconfig", world.plane.kubeconfig())

    assert "NAME NODES CPU MEMORY workers 2 25% 10%" in shown.words
    assert pytest.approx(0.192 * MONTH * 2) == float(shown.words.partition("Total ")[2].split()[1])
