"""Calls and faults in any order, against two real servers and controllers that move only when stepped.

The steps are seeded. The servers' own threads are not, so a failure is reported as found, without shrinking.
"""

import itertools
import traceback
from collections import Counter
from contextlib import contextmanager, suppress

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from provider.sandbox.api import ApiError, dig
from provider.sandbox.client import Client
from provider.sandbox.controllers.objects import annotations, terminating
from tests.scaling.scene import CREATING, at_once, at_rest, bounds, entries, name_of, scaling_write
from tests.support.builders import DELETE_MACHINE, PAUSED
from tests.support.waiting import eventually

KIND = "MachineDeployment"
START = 4
ABANDONED = "v1.99.0"
"""The version of a rollout that is rolled back. Its Machines are Cluster API's to remove."""
servers = st.sampled_from([0, 1])
picks = st.integers(0, 20)


@contextmanager
def shown():
    """Hypothesis replays a failure, and if the threads then differ it reports only that."""
    try:
        yield
    except AssertionError:
        traceback.print_exc()
        raise


class Mix(RuleBasedStateMachine):
    def __init__(self, world, controllers, proxies, name, outcomes):
        super().__init__()
        self.world, self.controllers, self.proxies, self.outcomes = world, controllers, proxies, outcomes
        self.name, self.id = name, world.build.id(name)
        self.ran = {}
        """The Node of each Machine that ever had one."""
        self.named, self.accepted, self.meddled = set(), set(), set()
        self.surged = set()
        self.least = self.most = START
        """The final size lies between these, before the running Machines that were named are subtracted."""
        build = world.build
        templates = {"infrastructure": build.aws_machine_template(), "bootstrap": build.kubeadm_config_template()}
        world.create(build.machine_deployment(name, replicas=START, max_size=9, **templates))
        controllers.settle()
        for server in world.servers:
            eventually(lambda server=server: bounds(server.client, self.id), "the group is found")

    def call(self, server, method, *arguments):
        (status,) = at_once(lambda: method(self.world.servers[server].client, self.id, *arguments))
        assert status in ("OK", "FAILED_PRECONDITION", "UNAVAILABLE", "DEADLINE_EXCEEDED")
        self.outcomes[method.__name__, status] += 1
        return status

    def pick(self, number):
        return list(self.ran)[number % len(self.ran)]

    @initialize(server=servers, number=picks)
    def open_with_each_call(self, server, number):
        """So that no run passes by drawing only faults. The random steps begin with a removal under way."""
        self.only_named_machines_go_and_each_lowers_at_most_once()
        self.grow_in_vain_and_take_it_back(server)
        self.ask_during_a_rollout(server, number)
        self.delete(server, number, repeated=False)

    @rule(server=servers, number=picks, repeated=st.booleans())
    def delete(self, server, number, repeated):
        name = self.pick(number)
        for each in (server, 1 - server)[: 1 + repeated]:
            status = self.call(each, Client.delete_nodes, [self.ran[name]])
            if status != "FAILED_PRECONDITION":
                self.named.add(name)
            if status == "OK":
                self.accepted.add(name)

    @rule(server=servers, delta=st.integers(1, 2))
    def increase(self, server, delta):
        status = self.call(server, Client.increase_size, delta)
        self.least += delta * (status == "OK")
        self.most += delta * (status != "FAILED_PRECONDITION")

    @rule(server=servers)
    def grow_in_vain_and_take_it_back(self, server):
        """The group comes to rest first: a decrease while Cluster API creates a Machine is a known limit."""
        self.controllers.cloud.hold()
        self.increase(server, 1)
        self.come_to_rest()
        client = self.world.servers[server].client
        client.refresh()
        pending = [each.id for each in client.nodes(self.id) if each.status.instanceState == CREATING]
        self.least -= self.call(server, Client.decrease_target_size, -1) != "FAILED_PRECONDITION"
        if len(pending) == 1:
            before = self.target()
            self.call(1 - server, Client.delete_nodes, pending)
            self.least -= self.target() < before
        self.controllers.cloud.release()

    @rule(steps=st.integers(1, 4))
    def step(self, steps):
        for _ in range(steps):
            self.controllers.step()

    @rule(kind=st.sampled_from([KIND, "MachineSet", "Machine"]))
    def lag(self, kind):
        self.controllers.freeze(kind)

    @rule()
    def catch_up(self):
        self.controllers.thaw()
        self.controllers.settle()

    @rule(server=servers, fault=st.sampled_from(["drop_reply", "drop_request"]), skip=st.integers(0, 3))
    def lose_a_write(self, server, fault, skip):
        getattr(self.proxies[server], fault)(scaling_write, times=1, skip=skip)

    @rule(server=servers)
    def silence_watches(self, server):
        self.proxies[server].silence_watches("/machine")

    @rule(number=picks)
    def crash_during_a_delete(self, number):
        self.delete(0, number, repeated=False)
        self.proxies[0].release()
        self.world.servers[0].restart()

    @rule(number=picks, deletes=st.booleans())
    def meddle(self, number, deletes):
        name = self.pick(number)
        with suppress(ApiError):  # it may be gone
            if deletes:
                self.world.delete("Machine", name)
                self.meddled.add(name)
            else:
                self.world.annotate("Machine", name, {DELETE_MACHINE: "yes"})

    @rule(server=servers)
    def ask_while_paused(self, server):
        self.world.annotate(KIND, self.name, {PAUSED: ""})
        assert self.call(server, Client.increase_size, 1) == "FAILED_PRECONDITION"
        self.world.annotate(KIND, self.name, {PAUSED: None})

    @rule(server=servers, number=picks)
    def ask_during_a_rollout(self, server, number):
        self.controllers.cloud.hold()
        group = self.world.get(KIND, self.name)
        self.meddled |= {entry["name"] for entry in entries(group).values()}  # the rollout may overtake these
        self.roll_to(ABANDONED)
        self.surged |= {name_of(m) for m in self.world.machines(self.name) if m["spec"]["version"] == ABANDONED}
        if staying := sorted(self.ran.keys() - self.named - self.meddled):
            node = self.ran[staying[number % len(staying)]]
            assert self.call(server, Client.delete_nodes, [node]) == "FAILED_PRECONDITION"
            self.outcomes["delete_nodes", "rolling out"] += 1
        self.increase(server, 1)
        self.controllers.cloud.release()
        self.roll_to(group["spec"]["template"]["spec"]["version"])

    def roll_to(self, version):
        self.world.patch(KIND, self.name, {"spec": {"template": {"spec": {"version": version}}}})
        self.catch_up()

    def come_to_rest(self):
        def caught_up_and_at_rest():
            self.catch_up()
            machines, group = self.world.machines(self.name), self.world.get(KIND, self.name)
            return at_rest(group, machines)

        eventually(caught_up_and_at_rest, "all removals end")

    def target(self):
        group = self.world.get(KIND, self.name)
        return group["spec"]["replicas"] - len(entries(group))

    @invariant()
    @shown()
    def only_named_machines_go_and_each_lowers_at_most_once(self):
        machines = self.world.machines(self.name)
        nodes = {annotations(node).get("cluster.x-k8s.io/machine"): node for node in self.world.all("Node")}
        joined = {name_of(machine) for machine in machines if dig(machine, "status", "nodeRef")}
        self.ran |= {name: nodes[name] for name in sorted(joined - self.surged) if name in nodes}
        went = self.ran.keys() - {name_of(machine) for machine in machines if not terminating(machine)}
        assert went <= self.named | self.meddled
        assert {name for name in self.controllers.victims if name.startswith(f"{self.name}-")} <= self.surged
        assert self.least - len(self.named) <= self.target() <= self.most

    @shown()
    def teardown(self):
        for proxy in self.proxies:
            proxy.release()
        self.come_to_rest()
        self.only_named_machines_go_and_each_lowers_at_most_once()
        undisturbed = self.accepted - self.meddled
        assert undisturbed.isdisjoint(self.world.names("Machine"))
        assert self.target() <= self.most - len(undisturbed)
        self.world.delete(KIND, self.name)
        self.controllers.settle()


def test_the_invariant_holds_after_every_step(world, controllers):
    build = world.build
    world.create(build.aws({}), build.aws_machine_template(), build.kubeadm_config_template())
    proxies = [world.proxy(), world.proxy()]
    for proxy in proxies:
        world.serve(proxy=proxy)
    names, outcomes = (f"mix-{number}" for number in itertools.count()), Counter()
    run_state_machine_as_test(
        lambda: Mix(world, controllers, proxies, next(names), outcomes),
        settings=settings(
            max_examples=3, stateful_step_count=20, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
        ),
    )
    assert all(outcomes[call, "OK"] for call in ("delete_nodes", "increase_size", "decrease_target_size")), outcomes
    assert outcomes["delete_nodes", "rolling out"], outcomes
