"""A thousand scaling calls and an endless series of moves amid faults, against two servers and the real controllers.

The draws are seeded, by SOAK_SEED. The timing of the other programs is not. SOAK_CALLS makes a shorter run.
"""

import os
import random
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import grpc
import pytest

from provider.sandbox.api import dig
from provider.sandbox.client import Client
from provider.sandbox.controllers.objects import labels, terminating
from tests.scaling.scene import RANCHER, at_once, at_rest, entries, landed, name_of, scaling_write
from tests.support.builders import DELETE_MACHINE, MAX_SIZE
from tests.support.moves import PURCHASE, VACATE, open_moves, replica_set, running_pod
from tests.support.proxy import Match
from tests.support.waiting import eventually

CALLS = int(os.environ.get("SOAK_CALLS", "1000"))
START, MAX = 2, 4
KINDS = ["MachineDeployment"] * 5 + ["MachineSet"]
LAG_SECONDS = {"MachineDeployment": 6, "MachineSet": 6, "Machine": 2}
"""A Machine takes a few seconds to go. A MachineSet that waits long for those it made makes them again."""
REFUSED = ("FAILED_PRECONDITION", "NOT_FOUND")
UNSURE = ("UNAVAILABLE", "DEADLINE_EXCEEDED")
MOVABLE = {"node.cluster.x-k8s.io/movable": "yes"}
END_OF_MOVE = Match("PATCH", "/machinedeployments/", '~1replacing","op":"remove"')
KILLS = (
    "before the purchase",
    "after the purchase",
    "launching",
    "steering",
    "named",
    "before the end",
    "after the end",
)


@dataclass
class Group:
    kind: str
    name: str
    least: int = START
    most: int = START
    """The final size lies between these, before the named Machines that went are subtracted."""
    bounded: bool = True
    machines: list = field(default_factory=list)
    ran: dict = field(default_factory=dict)
    """The provider id of each Machine that ever had a Node."""
    named: set = field(default_factory=set)
    accepted: set = field(default_factory=set)

    @property
    def staying(self):
        return {name_of(machine) for machine in self.machines if not terminating(machine)}

    @property
    def unnamed(self):
        return [name for name in self.ran if name not in self.named]


class Moves:
    """One pod goes back and forth between two groups, which are vacated in turn. Each move has kills at two steps."""

    def __init__(self, soak, templates):
        self.soak, self.world = soak, soak.world
        self.old, self.new = (Group("MachineDeployment", name) for name in ("left", "right"))
        self.done, self.kills, self.due = 0, Counter(), set()
        self.named = None
        for group, replicas in ((self.old, 1), (self.new, 0)):
            arguments = {"replicas": replicas, "machine_labels": MOVABLE, **templates}
            self.world.create(self.world.build.machine_deployment(group.name, **arguments))
        self.world.callback(self.world.api.delete, *self.world.create(replica_set(self.world.namespace)))

    def begin(self):
        self.place_pod(self.old)
        for proxy, server in zip(self.soak.proxies, self.soak.servers, strict=True):
            for what, match in (("the purchase", PURCHASE), ("the end", END_OF_MOVE)):
                proxy.before(match, partial(self.kill, f"before {what}", [server], in_flight=True))
                proxy.after(landed(match), partial(self.kill, f"after {what}", [server]))
        self.next()

    def next(self):
        self.due |= {KILLS[(2 * self.done + each) % len(KILLS)] for each in range(2)}
        self.world.annotate("MachineDeployment", self.new.name, {VACATE: None})
        self.world.annotate("MachineDeployment", self.old.name, {VACATE: "true"})

    def kill(self, step, servers, _request=None, *, in_flight=False):
        if step in self.due:
            self.due.discard(step)
            self.kills[step] += 1
            for server in servers:
                server.kill()
            if in_flight:
                raise ConnectionAbortedError

    def place_pod(self, group):
        (node,) = group.staying
        self.world.create(running_pod(node, node, self.world.namespace, spec={"nodeSelector": MOVABLE}))

    def step(self):
        """Does what the autoscaler would, and fails on a second purchase."""
        world, servers = self.world, self.soak.servers
        purchases = sum(len(proxy.seen(landed(PURCHASE))) for proxy in self.soak.proxies)
        if purchases > self.done + 1 or world.replicas(self.new.name) > 1:
            pytest.fail(f"{purchases} nodes were bought for {self.done + 1} moves")
        source = world.build.id(self.old.name)
        if self.named:
            if not (open_moves(world) or self.old.machines):
                self.old, self.new, self.named, self.done = self.new, self.old, None, self.done + 1
                self.next()
            elif self.named in self.old.staying:  # the call may have been lost
                at_once(
                    partial(self.soak.random.choice(servers).client.delete_nodes, source, [self.old.ran[self.named]])
                )
                self.kill("named", servers)
        elif self.is_steered(source) and self.new.staying & self.new.ran.keys():
            self.kill("steering", servers)
            (self.named,) = self.old.staying
            self.old.named.add(self.named)
            self.place_pod(self.new)
            world.delete("Pod", self.named)
        elif world.replicas(self.new.name):
            self.kill("launching", servers)

    def is_steered(self, source):
        client = self.soak.random.choice(self.soak.servers).client
        try:
            client.refresh()
            return client.get_options(source) is not None
        except grpc.RpcError:
            return False


class Soak:
    def __init__(self, world, controllers, seed):
        self.world, self.controllers, self.random = world, controllers, random.Random(seed)
        self.groups = [Group(kind, f"soak-{number}") for number, kind in enumerate(KINDS)]
        self.calls, self.faults, self.lost = Counter(), Counter(), []
        self.lag = threading.Timer(0, controllers.thaw)
        build = world.build
        templates = {"infrastructure": build.aws_machine_template(), "bootstrap": build.kubeadm_config_template()}
        world.create(build.aws({}), templates.values())
        for group in self.groups:
            own = RANCHER if group is self.groups[0] else {}
            world.create(build.scalable(group.kind, group.name, replicas=START, max_size=MAX, labels=own, **templates))
        self.moves = moves = Moves(self, templates)
        controllers.start(1)
        self.wait(lambda: moves.old.ran and all(len(group.ran) == START for group in self.groups), "all Machines run")
        self.proxies = [world.proxy(), world.proxy()]
        self.servers = [world.serve(proxy=proxy) for proxy in self.proxies]
        moves.begin()

    def run(self):
        while self.calls.total() < CALLS or (len(self.moves.kills) < len(KILLS) and self.calls.total() < 3 * CALLS):
            self.draw({self.lose_a_write: 15, self.fall_behind: 25, self.mark: 5, self.miss_events: 2, None: 53})
            self.draw({self.remove: 30, self.repeat: 40, self.increase: 20, self.decrease: 10})
            if self.random.random() < 0.3:
                self.look()
                self.moves.step()
            self.revive()

    def revive(self):
        """A move may kill a server at any moment, also while it starts."""
        for server in self.servers:
            if not server.process.running:
                server.start(wait=False)
                eventually(lambda: server.ready() or not server.process.running, "it starts")  # noqa: B023

    def draw(self, weights):
        if action := self.random.choices(list(weights), weights.values())[0]:
            action(self.random.choice(self.groups))

    def call(self, group, method, argument, *, copies=1):
        """To one server, or to both at once."""
        if not group.bounded and self.random.random() < 0.6:
            self.set_max(group, str(MAX))
        clients = [server.client for server in self.random.sample(self.servers, copies)]
        at_once(*(client.refresh for client in clients))
        group_id = self.world.build.id(group.name, group.kind)
        statuses = at_once(*(partial(method, client, group_id, argument) for client in clients))
        assert set(statuses) <= {"OK", *REFUSED, *UNSURE}
        self.calls.update((method.__name__, status) for status in statuses)
        return statuses

    def delete(self, group, names):
        statuses = self.call(
            group, Client.delete_nodes, [group.ran[n] for n in names], copies=self.random.randint(1, 2)
        )
        group.named.update(names if set(statuses) - set(REFUSED) else ())
        group.accepted.update(names if "OK" in statuses else ())

    def remove(self, group):
        if len(group.unnamed) < 2:
            self.increase(group)
            time.sleep(0.3)  # for the controllers
            return
        self.delete(group, self.random.sample(group.unnamed, self.random.choice([1, 1, 1, 2])))
        if self.random.random() < 0.3:
            self.set_max(group, self.random.choice([None, "0", "1O", "-1"]))
            self.faults["bounds edited"] += 1
        if self.random.random() < 0.1:
            time.sleep(self.random.random())  # so that it dies at any of the steps
            killed = self.random.sample(self.servers, self.random.choice([1, 1, 2]))
            for server in killed:
                server.kill()
            self.revive()
            self.faults["kills"] += len(killed)

    def repeat(self, group):
        if recent := [name for name in group.ran if name in group.named][-3:]:
            self.delete(group, [self.random.choice(recent)])

    def increase(self, group):
        (status,) = self.call(group, Client.increase_size, 1)
        group.least += status == "OK"
        group.most += status not in REFUSED

    def decrease(self, group):
        """Only when every replica has its Machine: a decrease while Cluster API creates one is a known limit."""
        self.look()
        live = self.world.get(group.kind, group.name)
        leaving = {entry["name"] for entry in entries(live).values()}
        if len(group.staying - leaving) == live["spec"]["replicas"] - len(leaving):
            group.least -= self.call(group, Client.decrease_target_size, -1)[0] not in REFUSED

    def set_max(self, group, value):
        self.world.annotate(group.kind, group.name, {MAX_SIZE: value})
        group.bounded = value == str(MAX)

    def lose_a_write(self, _):
        proxy, skip = self.random.choice(self.proxies), self.random.randint(0, 4)
        fault = self.random.choice([proxy.drop_reply, proxy.drop_reply, proxy.drop_request])
        self.lost.append(fault(scaling_write, times=1, skip=skip))

    def fall_behind(self, _):
        kind = self.random.choice(list(LAG_SECONDS))
        if not self.lag.is_alive():
            self.controllers.freeze(kind)
            self.lag = threading.Timer(LAG_SECONDS[kind], lambda: self.controllers.thaw() or time.sleep(2))
            self.lag.start()
            self.faults["controller lags"] += 1

    def miss_events(self, _):
        threading.Timer(3, self.random.choice(self.proxies).silence_watches("/machine").release).start()
        self.faults["server lags"] += 1

    def mark(self, group):
        """Cluster API would pick this one first."""
        if group.unnamed:
            self.world.annotate("Machine", self.random.choice(group.unnamed), {DELETE_MACHINE: "yes"})
            self.faults["marks"] += 1

    def look(self):
        """Fails on a breach."""
        machines = self.world.all("Machine")
        for group in (*self.groups, self.moves.old, self.moves.new):
            key = f"cluster.x-k8s.io/{'set' if group.kind == 'MachineSet' else 'deployment'}-name"
            group.machines = [machine for machine in machines if labels(machine).get(key) == group.name]
            joined = (each for each in group.machines if dig(each, "status", "nodeRef") and not terminating(each))
            group.ran |= {name_of(machine): machine["spec"]["providerID"] for machine in joined}
            if went := group.ran.keys() - group.staying - group.named:
                pytest.fail(f"after {self.calls.total()} calls {went} went, which nobody named")
        if victims := self.controllers.victims:
            pytest.fail(f"after {self.calls.total()} calls Cluster API chose {victims}")

    def wait(self, probe, what):
        eventually(lambda: time.sleep(0.5) or self.look() or probe(), what, timeout=180)


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("flavour", ["real"])
def test_a_thousand_calls_amid_faults_remove_only_what_was_named(world, controllers, capsys):
    soak = Soak(world, controllers, int(os.environ.get("SOAK_SEED", "1")))
    soak.run()
    for proxy in soak.proxies:
        proxy.release()
    soak.revive()
    soak.wait(lambda: all(at_rest(world.get(g.kind, g.name), g.machines) for g in soak.groups), "all removals end")

    removed = 0
    for group in soak.groups:
        went = group.ran.keys() - group.staying
        assert group.accepted <= went
        assert group.least <= world.replicas(group.name, group.kind) + len(went) <= group.most
        removed += len(went)
    soak.faults["lost writes"] = sum(len(rule.hits) for rule in soak.lost)
    with capsys.disabled():
        print(f"\n{removed} Machines removed; {dict(soak.faults)}; {dict(soak.calls)}")  # noqa: T201
        print(f"{soak.moves.done} moves, with kills {dict(soak.moves.kills)}")  # noqa: T201
    assert removed >= CALLS // 10
    assert (
        min(soak.faults[name] for name in ("kills", "controller lags", "lost writes", "bounds edited")) >= CALLS // 200
    )
    assert set(soak.moves.kills) == set(KILLS)
