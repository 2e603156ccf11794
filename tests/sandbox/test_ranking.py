import pytest

from provider.sandbox.controllers.sets import ranked
from tests.support.builders import DELETE_MACHINE, Builder


def order(build, machines, **set_overrides):
    owner = build.machine_set(**set_overrides)
    built = [build.machine(name, owner, **{"node": name} | arguments) for name, arguments in reversed(machines.items())]
    for day, machine in enumerate(reversed(built), 1):
        machine["metadata"]["creationTimestamp"] = f"2026-01-{day:02}T00:00:00Z"
    return "".join(machine["metadata"]["name"] for machine in ranked(owner, built))


def test_the_whole_ranking_and_that_pending_ties_with_unhealthy():
    machines = {
        "a": {},
        "b": {"status": {"conditions": [{"type": "NodeHealthy", "status": "False"}]}},
        "c": {"node": None},
        "d": {"status": {"conditions": [{"type": "HealthCheckSucceeded", "status": "False"}]}},
        "e": {"annotations": {"in-place-updates.internal.cluster.x-k8s.io/update-in-progress": ""}},
        "f": {"annotations": {DELETE_MACHINE: ""}},
        "g": {"metadata": {"deletionTimestamp": "2026-02-01T00:00:00Z"}},
        "h": {"status": {"conditions": [{"type": "NodeHealthy", "status": "Unknown"}]}},
    }
    assert order(Builder(), machines) == "gfebcdah"


@pytest.mark.parametrize(("version", "expected"), [("v1beta1", "ba"), ("v1beta2", "ab")])
def test_failure_fields_count_only_in_v1beta1(version, expected):
    assert order(Builder(version=version), {"a": {}, "b": {"status": {"failureReason": "UpdateError"}}}) == expected


@pytest.mark.parametrize(("policy", "expected"), [("Random", "dabc"), ("Oldest", "dbca"), ("Newest", "dacb")])
def test_age_orders_only_the_healthy(policy, expected):
    oldest_first = {"b": {}, "d": {"node": None}, "c": {}, "a": {}}
    assert order(Builder(), oldest_first, spec={"deletion": {"order": policy}}) == expected
    assert order(Builder(version="v1beta1"), oldest_first, spec={"deletePolicy": policy}) == expected
