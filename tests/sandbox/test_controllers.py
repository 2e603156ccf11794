"""The rules that the safety tests rely on. The "real" flavour shows that Cluster API follows them too."""

import pytest

from provider.sandbox.api import dig
from provider.sandbox.controllers.deployments import REVISION
from provider.sandbox.controllers.objects import condition, terminating
from tests.support.builders import DELETE_MACHINE, MAX_SIZE, PAUSED, PRE_TERMINATE_HOOK, ZONES
from tests.support.waiting import eventually

pytestmark = pytest.mark.parametrize("flavour", ["v1beta2", "v1beta1", "real"])


@pytest.fixture
def until(controllers):
    """Runs the controllers until a state is reached, and then until they rest."""

    def run(reached):
        eventually(lambda: [controllers.step(), reached()][1], timeout=120)
        controllers.settle()
        assert reached()

    return run


@pytest.fixture
def three(world, until):
    """The names of three running Machines, in order."""
    world.create(world.build.aws(replicas=3))
    until(lambda: phases(world) == ["Running"] * 3)
    return world.names("Machine")


def phases(world):
    return [dig(machine, "status", "phase") for machine in world.all("Machine")]


def observed(target):
    return dig(target, "status", "observedGeneration") == target["metadata"]["generation"]


def test_a_group_scales_from_zero_to_two_and_back(world, controllers, until):
    world.create(world.build.aws(replicas=None, zone=ZONES[1], instance_type="m7g.2xlarge"))
    until(lambda: world.all("MachineSet"))
    assert (world.replicas(), world.all("Machine")) == (0, [])

    world.scale(2)
    until(lambda: phases(world) == ["Running"] * 2)
    for machine in world.machines():
        node = world.get("Node", machine["status"]["nodeRef"]["name"])
        assert node["spec"]["providerID"] == machine["spec"]["providerID"]
        assert node["metadata"]["annotations"]["cluster.x-k8s.io/machine"] == machine["metadata"]["name"]
        assert node["metadata"]["labels"]["failure-domain.beta.kubernetes.io/zone"] == ZONES[1]
        assert node["metadata"]["labels"]["kubernetes.io/arch"] == "arm64"
        assert node["status"]["capacity"]["cpu"] == "8"
    (machine_set,) = world.all("MachineSet")
    assert machine_set["metadata"]["annotations"].items() >= {REVISION: "1", MAX_SIZE: "10"}.items()
    assert observed(machine_set)
    assert observed(world.get("MachineDeployment", "workers"))

    names = world.names("Machine")
    world.scale(0)
    until(lambda: not world.all("Machine"))
    assert world.all("Node") == world.all("AWSMachine") == []
    assert sorted(controllers.victims) == names


def test_victims_go_marked_then_unhealthy_then_by_name(world, controllers, until, three):
    first, unhealthy, marked = three
    world.annotate("Machine", marked, {DELETE_MACHINE: ""})
    controllers.cloud.set_ready(unhealthy, False)
    until(lambda: condition(world.get("Machine", unhealthy), "NodeHealthy").get("status") == "False")

    for replicas in (2, 1, 0):
        world.scale(replicas)
        until(lambda replicas=replicas: len(world.all("Machine")) == replicas)
    assert controllers.victims == [marked, unhealthy, first]


def test_a_terminating_machine_is_not_replaced_and_absorbs_a_decrement(world, controllers, until, three):
    world.annotate("Machine", three[0], {DELETE_MACHINE: ""})
    world.annotate("Machine", three[2], {PRE_TERMINATE_HOOK: ""})
    world.delete("Machine", three[2])
    until(lambda: phases(world) == ["Running", "Running", "Deleting"])
    assert world.names("AWSMachine") == three

    world.scale(2)
    until(lambda: observed(world.get("MachineDeployment", "workers")))
    world.annotate("Machine", three[2], {PRE_TERMINATE_HOOK: None})
    until(lambda: world.names("Machine") == three[:2])
    assert controllers.victims == []


def test_a_foreign_finalizer_holds_the_object_but_not_the_instance(world, until, three):
    finalizers = [*world.get("Machine", three[0])["metadata"]["finalizers"], "example.com/hold"]
    world.patch("Machine", three[0], {"metadata": {"finalizers": finalizers}})
    world.delete("Machine", three[0])
    until(lambda: world.get("Machine", three[0])["metadata"]["finalizers"] == ["example.com/hold"])
    assert world.names("Machine") == three
    assert world.names("Node") == world.names("AWSMachine") == three[1:]

    world.patch("Machine", three[0], {"metadata": {"finalizers": None}})
    until(lambda: phases(world) == ["Running"] * 3)


def test_a_late_view_of_machines_withholds_the_phase_and_costs_a_bystander(world, controllers, until, three):
    controllers.freeze("Machine")
    world.delete("Machine", three[2])
    world.scale(2)
    eventually(lambda: [controllers.step(), controllers.victims][1])
    assert controllers.victims == [three[0]]
    assert phases(world)[2] == "Running"

    controllers.thaw()
    until(lambda: phases(world) == ["Running"] * 2)
    assert set(world.names("Machine")) & set(three) == {three[1]}


def test_a_late_view_of_the_group_replaces_a_machine_that_was_subtracted(world, controllers, until, three):
    controllers.freeze("MachineDeployment")
    world.scale(2)
    world.delete("Machine", three[0])
    until(lambda: three[0] not in world.names("Machine") and phases(world) == ["Running"] * 3)
    assert not observed(world.get("MachineDeployment", "workers"))

    controllers.thaw()
    until(lambda: len(world.all("Machine")) == 2)
    assert len(controllers.victims) == 1


@pytest.mark.parametrize(
    ("kind", "name", "pause", "resume"),
    [
        ("Cluster", "test", {"spec": {"paused": True}}, {"spec": {"paused": False}}),
        (
            "MachineDeployment",
            "workers",
            {"metadata": {"annotations": {PAUSED: ""}}},
            {"metadata": {"annotations": {PAUSED: None}}},
        ),
    ],
    ids=["cluster", "annotation"],
)
def test_nothing_is_scaled_while_paused(world, controllers, until, three, kind, name, pause, resume):
    world.patch(kind, name, pause)
    controllers.settle()
    world.scale(2)
    controllers.settle()
    assert not any(map(terminating, world.all("Machine")))
    assert not observed(world.get("MachineDeployment", "workers"))

    world.patch(kind, name, resume)
    until(lambda: world.names("Machine") == three[1:])


def test_a_new_template_rolls_out_and_waits_for_its_machines(world, controllers, until, three):
    def sets():
        return {s["metadata"]["annotations"][REVISION]: s["spec"]["replicas"] for s in world.all("MachineSet")}

    controllers.cloud.hold(ZONES[1])
    world.patch("MachineDeployment", "workers", {"spec": {"template": {"spec": {"failureDomain": ZONES[1]}}}})
    until(lambda: sets() == {"1": 3, "2": 1})

    controllers.cloud.release()
    until(lambda: not set(three) & set(world.names("Machine")) and phases(world) == ["Running"] * 3)
    assert sets() in ({"1": 0, "2": 3}, {"2": 3})  # newer releases delete an emptied set
    assert {machine["spec"]["failureDomain"] for machine in world.machines()} == {ZONES[1]}


def test_launches_can_hang_or_fail_and_then_recover(world, controllers, until):
    controllers.cloud.hold("unlaunched")
    controllers.cloud.hold("unjoined", launched=True)
    controllers.cloud.fail(ZONES[2], "VcpuLimitExceeded")
    world.create(world.build.aws({"refused": {"zone": ZONES[2]}, "unjoined": {}, "unlaunched": {}}, replicas=1))
    until(lambda: phases(world) == ["Provisioning", "Provisioned", "Provisioning"])
    assert world.all("Node") == []
    (refused,) = world.machines("refused")
    instance = world.get("AWSMachine", refused["spec"]["infrastructureRef"]["name"])
    assert "api error VcpuLimitExceeded:" in condition(instance, "InstanceReady")["message"]
    assert "VcpuLimitExceeded" not in str(refused)

    controllers.cloud.release()
    until(lambda: phases(world) == ["Running"] * 3)


def test_deleting_a_group_takes_all_of_it_away(world, until, three):
    world.delete("MachineDeployment", "workers")
    until(lambda: not world.all("MachineDeployment"))
    assert world.all("MachineSet") == world.all("Machine") == world.all("Node") == []


def test_settling_goes_on_after_a_machine_has_gone(world, controllers, three, flavour):
    if flavour == "real":
        pytest.skip("the real controllers move by themselves")
    world.delete("Machine", three[0])
    controllers.settle()
    assert phases(world) == ["Running"] * 3
