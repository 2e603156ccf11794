"""The builder redoes only what changed, and still always agrees with a build from nothing."""

import json

from hypothesis import given
from hypothesis import strategies as st

from provider.capi.nodes import NODES
from provider.fleet.builder import FleetBuilder
from provider.fleet.settings import Settings
from provider.kube.store import Store
from tests.support.builders import PAUSED, ZONES, Builder, merged, node

SETTINGS = Settings()
BUILD = Builder()
SETS = [
    BUILD.machine_set(
        name,
        zone=zone,
        replicas=1,
        infrastructure=BUILD.aws_machine_template(),
        bootstrap=BUILD.kubeadm_config_template(),
    )
    for name, zone in zip("ab", ZONES, strict=False)
]
OBJECTS = [
    *BUILD.aws()[:-1],
    *SETS,
    *(BUILD.machine(f"m{n}", each, provider_id=f"aws:///z/i-{n}", node=f"n{n}") for n, each in enumerate(SETS)),
    *(node(f"n{n}", f"aws:///z/i-{n}") for n in range(2)),
]
CHANGES = [
    {},
    {"metadata": {"annotations": {PAUSED: ""}}},
    {"metadata": {"labels": {"daemon": "yes"}}},
    {"spec": {"replicas": 3, "region": "us-west-2"}},
    {"spec": {"replicas": "broken", "providerID": 5, "region": [], "template": {"spec": {"instanceType": 1}}}},
    {"spec": {"template": {"spec": {"instanceType": "c7g.large"}}}},
    None,
]


def follow(store, builder, objects):
    """Lists what the builder asks for, as the watches would."""
    for _ in range(3):
        for kind in {NODES, *SETTINGS.kinds.all, *builder.wanted()[0]}:
            store.replace(
                kind, "", [kind.read(json.dumps(o).encode()) for o in objects if o and o["kind"] == kind.name]
            )
        fleet = builder.build()
    return fleet


def new_builder():
    store = Store()
    return store, FleetBuilder(store, SETTINGS)


@given(st.lists(st.tuples(st.integers(0, len(OBJECTS) - 1), st.sampled_from(CHANGES)), max_size=8))
def test_any_history_ends_at_the_fleet_of_its_last_state(history):
    objects, running = list(OBJECTS), new_builder()
    fleet = follow(*running, objects)
    for position, change in history:
        objects[position] = None if change is None else merged(OBJECTS[position], change)
        fleet = follow(*running, objects)

    assert fleet == follow(*new_builder(), objects)
    assert not [left for left in fleet.left_out.values() if "internal error" in left.reason]


def test_a_heartbeat_changes_nothing_and_one_groups_change_no_other():
    running = new_builder()
    before = follow(*running, OBJECTS)
    heartbeat = {"metadata": {"resourceVersion": "9"}, "status": {"images": [{"names": ["new"]}]}}
    assert follow(*running, [*OBJECTS[:-1], merged(OBJECTS[-1], heartbeat)]) is before

    after = follow(*running, [merged(o, {"spec": {"replicas": 2}}) if o is SETS[0] else o for o in OBJECTS])
    first, second = (BUILD.id(name, "MachineSet") for name in "ab")
    assert (after.groups[first].target, after.groups[second] is before.groups[second]) == (2, True)
