"""Which move is planned, and what the autoscaler is told at each step, from objects and a clock that the test moves."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from provider.capi.last_failure import timestamp
from provider.capi.replacing import Ending, Move, MoveCause, read_moves, write_moves
from provider.drain.workloads import Workloads
from provider.fleet.fleet import Phase
from provider.model.facts import Fact
from provider.replace.candidates import find_candidates
from provider.replace.plan import Planner, explain_nodes
from tests.fleet.scene import BUILD, Scene
from tests.support import builders
from tests.support.builders import MAX_SIZE, MIN_SIZE, PAUSED, ZONES
from tests.support.commands import run_on
from tests.support.moves import (
    AVOID_ZONES,
    ON_DEMAND,
    OURS,
    PRICE,
    REPLACE,
    REPLACING,
    SPOT,
    VACATE,
    VACATE_ZONES,
    priced_pool,
    replica_set,
    running_pod,
)
from tests.support.pools import SHARED_MAX, Offer

HOUR = 3600
ZONE = "topology.kubernetes.io/zone"
TWO_GROUPS = {"dear": (ON_DEMAND, 1.0, 0), "spot": (SPOT, 0.4, 0)}


class Cluster(Scene):
    """It also plays the mover, Cluster API and the autoscaler, each in the simplest way."""

    def __init__(self, groups=TWO_GROUPS, nodes=("dear", "dear"), flags=(), **options):
        super().__init__({}, autoscaler_args=tuple(flags), **options)
        self.settings, self.flags, self.made = self._settings, self._settings.autoscaler_flags, 0
        self.add(*priced_pool(BUILD, groups, kind="MachineSet"), replica_set("default"))
        for group in nodes:
            self.resize(group, self.size(group) + 1)
            self.put_pod(self.join(group, age=HOUR))
        self.answer_queries()

    def answer_queries(self):
        self.fleet()
        for query in self.builder.wanted()[1]:
            self._store.set_fact(query, Fact(problem="there are no credentials"))

    def size(self, group):
        return self.objects["MachineSet", group]["spec"]["replicas"]

    def join(self, group, age=0, **node):
        self.made += 1
        name = f"{group}-{self.made}"
        zone = self.objects["MachineSet", group]["spec"]["template"]["spec"]["failureDomain"]
        self._machine(group, name, age, provider_id=f"aws:///z/i-{name}", node=name)
        metadata = {"creationTimestamp": timestamp(self.now - age), "labels": {ZONE: zone}}
        self.add(builders.node(name, f"aws:///z/i-{name}", metadata=metadata, **node))
        return name

    def put_pod(self, node, **arguments):
        self.add(running_pod(f"on-{node}", node, "default", **arguments))

    def remove(self, node, pods_to=None):
        group = node.rpartition("-")[0]
        del self.objects["Machine", node], self.objects["Node", node]
        if self.objects.pop(("Pod", f"on-{node}"), None) and pods_to:
            self.put_pod(pods_to)
        self.resize(group, self.size(group) - 1)

    def workloads(self):
        def records(kind):
            return [kind.read(json.dumps(each).encode()) for key, each in self.objects.items() if key[0] == kind.name]

        workloads = Workloads.from_records(records)
        workloads.objects.flags = self.flags
        return workloads

    def plan(self):
        fleet = self.fleet()
        ready = [each for each in find_candidates(fleet, self.settings, self.now).nodes if not each.wait]
        return Planner(fleet, self.workloads(), self.flags, self.settings, self.now).choose(ready)

    def why(self, node):
        return explain_nodes(self.fleet(), self.workloads(), self.settings, self.now)[node]

    def start(self):
        move = self.plan()
        holder = name_of(move.holder)
        self.annotate(holder, REPLACING, write_moves([*read_moves(self.group(holder).state.group), move]))
        self.resize(holder, self.size(holder) + bool(move.destination))
        return move

    def record(self):
        fleet = self.fleet()
        for group in fleet.groups.values():
            own = [each for each in fleet.moves if each.move.holder == group.id and each.phase is not Phase.DONE]
            ended = [
                replace(e.move, ending=e.ending, ended=self.now) if e.ending and not e.move.ending else e.move
                for e in own
            ]
            self.annotate(name_of(group.id), REPLACING, write_moves(ended))

    def phases(self):
        return [each.ending or each.phase for each in self.fleet().moves]

    def told(self):
        """Whether `dear` is steered, and the min of `spot`."""
        return self.group("dear").steered, self.group("spot").min_size


def name_of(group_id):
    return group_id.rpartition("/")[2]


def test_a_move_raises_the_min_then_steers_and_is_done_when_any_node_of_the_group_goes():
    cluster = Cluster()
    move = cluster.start()
    assert (move.node, name_of(move.destination), move.saving) == ("dear-1", "spot", 0.6)
    assert (cluster.told(), cluster.plan()) == ((False, 1), None)

    starting = {"taints": [{"key": "node.cluster.x-k8s.io/uninitialized", "effect": "NoSchedule"}]}
    new = cluster.join("spot", spec=starting)
    assert cluster.phases() == [Phase.LAUNCHING]
    cluster.edit(new, {"spec": {"taints": None}}, "Node")
    assert (cluster.told(), cluster.why("dear-1").startswith("being moved")) == ((True, 1), True)

    cluster.resize("dear", 3)
    assert cluster.told() == (False, 1)
    booting = cluster.join("dear", ready=False)
    assert cluster.told() == (False, 1)
    cluster.remove(booting)
    assert cluster.told() == (True, 1)

    cluster.remove("dear-2", pods_to=new)
    assert (cluster.phases(), cluster.told()) == ([Phase.DONE], (False, 0))


def annotated(group, key, value):
    return lambda cluster: cluster.annotate(group, key, value)


def on_cluster(key, value):
    return lambda cluster: cluster.edit("test", {"metadata": {"annotations": {key: value}}}, "Cluster")


def pod_with(**arguments):
    return lambda cluster: cluster.put_pod("dear-1", **arguments)


OBSTACLES = {
    "15% cheaper": annotated("spot", PRICE, "0.851"),
    "has the annotation": annotated("spot", REPLACE, None),
    "of its set": annotated("spot", SHARED_MAX, "others=20"),
    "and zone": lambda c: c.edit("spot", {"spec": {"template": {"spec": {"failureDomain": ZONES[1]}}}}),
    "at its min": annotated("dear", MIN_SIZE, "1"),
    "have 1 of 1 nodes": annotated("spot", SHARED_MAX, "workers=1"),
    "cannot grow (paused)": annotated("spot", PAUSED, ""),
    "cannot shrink (paused)": annotated("dear", PAUSED, ""),
    "was refused": lambda cluster: cluster.refuse("spot"),
    "is joining": lambda cluster: (cluster.resize("spot", 1), cluster.launch("spot", "new")),
    "younger than": lambda c: c.edit("dear-1", {"metadata": {"creationTimestamp": timestamp(c.now - 899)}}, "Node"),
    "safe-to-evict": pod_with(annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}),
    "nodeSelector": pod_with(spec={"nodeSelector": {"capacity-type": "on-demand"}}),
    "too little free cpu": pod_with(cpu="5"),
    "a later release": annotated("spot", REPLACING, '{"version":2}'),
}


@pytest.mark.parametrize("words", OBSTACLES)
def test_each_obstacle_prevents_the_move_and_is_named(words):
    cluster = Cluster(nodes=["dear"])
    cluster.annotate("spot", PRICE, "0.85")
    assert cluster.plan()
    OBSTACLES[words](cluster)
    assert cluster.plan() is None
    assert words in cluster.why("dear-1")


def test_the_autoscalers_flags_and_a_groups_own_max_count():
    local = {"volumes": [{"name": "scratch", "emptyDir": {}}]}
    for flags, moves in ([], False), (["--skip-nodes-with-local-storage=false"], True):
        cluster = Cluster(nodes=["dear"], flags=flags)
        cluster.put_pod("dear-1", spec=local)
        assert bool(cluster.plan()) is moves
    assert "--max-nodes-total" in Cluster(flags=["--max-nodes-total=2"]).why("dear-1")
    cluster = Cluster(nodes=["dear", "spot"])
    cluster.annotate("spot", MAX_SIZE, "1")
    assert "at its max" in cluster.why("dear-1")


@pytest.mark.parametrize(
    "flag", ["--startup-taint=a.io/boot", "--ignore-taint=a.io/boot", "--startup-taint-prefix=a.io/"]
)
def test_steering_waits_until_the_new_node_has_lost_a_taint_that_the_autoscalers_flags_name(flag):
    cluster = Cluster(flags=[flag])
    cluster.start()
    new = cluster.join("spot", spec={"taints": [{"key": "a.io/boot", "effect": "NoSchedule"}]})
    assert (cluster.phases(), cluster.told()) == ([Phase.LAUNCHING], (False, 1))
    cluster.edit(new, {"spec": {"taints": []}}, "Node")
    assert (cluster.phases(), cluster.told()) == ([Phase.STEERING], (True, 1))


def test_the_largest_saving_goes_first_and_nothing_is_bought_for_pods_that_fit_elsewhere():
    small, large = Offer("m6i.large"), Offer("m6i.4xlarge", spot=False)
    groups = TWO_GROUPS | {"small": (small, 0.1, 0), "large": (large, 1.2, 0)}
    cluster = Cluster(groups, ["dear", "large"])
    assert (cluster.plan().node, name_of(cluster.plan().destination)) == ("large-2", "spot")
    cluster.put_pod("dear-1", cpu="1500m")
    assert (cluster.plan().node, name_of(cluster.plan().destination)) == ("dear-1", "small")

    cluster.put_pod("large-2", cpu="1")
    move = cluster.start()
    assert (move.node, move.destination, move.saving) == ("large-2", "", 1.2)
    assert cluster.group("large").steered


def test_vacating_ignores_age_min_and_price_and_prefers_the_same_market():
    elsewhere = {"b-spot": (Offer(zone=ZONES[1]), 0.1, 0), "b": (Offer(zone=ZONES[1], spot=False), 2, 0)}
    cluster = Cluster(TWO_GROUPS | elsewhere | {"c": (Offer(zone=ZONES[2], spot=False), 1.5, 0)}, replace_after=9e9)
    cluster.annotate("dear", MIN_SIZE, "2")
    on_cluster(VACATE_ZONES, ZONES[0])(cluster)
    cluster.put_pod("dear-1", cpu="1")  # it would fit on dear-2, which is to go too
    assert (cluster.group("dear").min_size, name_of(cluster.plan().destination)) == (0, "c")
    on_cluster(AVOID_ZONES, ZONES[2])(cluster)
    assert name_of(cluster.plan().destination) == "b"
    cluster.annotate("b", VACATE, "true")
    assert name_of(cluster.start().destination) == "b-spot"
    on_cluster(VACATE_ZONES, None)(cluster)
    assert (cluster.phases(), cluster.group("dear").min_size) == ([Ending.CAUSE_ENDED], 2)


def test_a_refused_launch_is_reported_despite_the_raised_min_and_does_not_rule_out_the_node():
    cluster = Cluster(nodes=["dear"])
    cluster.start()
    cluster.fail("spot", "refused")
    (instance,) = cluster.group("spot").instances
    assert (instance.failure.code, cluster.told()) == ("InsufficientInstanceCapacity", (False, 0))
    assert cluster.phases() == [Ending.NO_LAUNCH]
    cluster.record()
    cluster.save("spot")
    del cluster.objects["Machine", "refused"]
    cluster.resize("spot", 0)
    assert cluster.plan() is None
    cluster.now += 181
    assert cluster.plan().node == "dear-1"


def fail_to_launch(cluster, code):
    """Plays one move whose launch is refused, and returns the group that was tried."""
    name = name_of(cluster.start().destination)
    cluster.fail(name, "refused", code)
    cluster.record()
    cluster.save(name)
    del cluster.objects["Machine", "refused"]
    cluster.resize(name, 0)
    return name


def test_vacating_leaves_a_misconfigured_group_alone_although_it_has_no_cap():
    cluster = Cluster(nodes=["dear"])
    cluster.annotate("dear", VACATE, "true")
    tried_at = []
    for minute in range(60):
        if cluster.plan():
            tried_at.append(minute)
            fail_to_launch(cluster, "UnauthorizedOperation")
        cluster.now += 60
    assert tried_at == [0, 3, 18, 48]
    assert "4 of its launches for moves failed" in cluster.why("dear-1")


@pytest.mark.parametrize("vacate", [None, "true"])
def test_groups_that_stay_sold_out_do_not_take_every_try(vacate):
    others = {"next": (Offer("m6a.xlarge"), 0.5, 0), "last": (Offer("m5.xlarge"), 0.6, 0)}
    cluster = Cluster(TWO_GROUPS | others, nodes=["dear"])
    cluster.annotate("dear", VACATE, vacate)
    tried = []
    for _ in range(4):
        tried.append(fail_to_launch(cluster, "InsufficientInstanceCapacity"))
        cluster.now += HOUR
    assert [*tried, name_of(cluster.plan().destination)] == ["spot", "spot", "next", "next", "last"]


def test_vacating_buys_no_second_node_while_the_first_may_still_join():
    cluster = Cluster(TWO_GROUPS | {"next": (Offer("m6a.xlarge"), 0.5, 0)}, nodes=["dear"])
    cluster.annotate("dear", VACATE, "true")
    cluster.start()
    cluster.launch("spot", "bought")
    cluster.resize("spot", 2)
    cluster.fail("spot", "of-the-autoscaler")
    cluster.record()
    assert (cluster.phases(), cluster.plan()) == ([Ending.NO_LAUNCH], None)
    del cluster.objects["Machine", "bought"]
    cluster.join("spot")
    assert (cluster.plan().node, cluster.plan().destination) == ("dear-1", "")


def test_no_node_is_bought_in_the_room_that_a_cap_leaves_below_the_min():
    cluster = Cluster(TWO_GROUPS | {"twin": (SPOT, 2, 0)}, nodes=["dear"])
    cluster.annotate("spot", MIN_SIZE, "1")
    cluster.refuse("twin")
    assert (cluster.group("spot").max_size, cluster.plan()) == (1, None)


@pytest.mark.parametrize("for_price", [True, False])
def test_closing_the_zone_that_a_move_leads_into_does_not_leave_its_node_behind(for_price):
    cluster = Cluster(TWO_GROUPS | {"b": (Offer(zone=ZONES[1]), 2, 0)}, nodes=["dear"])
    cluster.annotate("dear", VACATE, None if for_price else "true")
    assert name_of(cluster.start().destination) == "spot"
    on_cluster(VACATE_ZONES, ZONES[0])(cluster)
    cluster.record()
    assert cluster.phases() == [Ending.CAUSE_ENDED]
    assert (cluster.plan().node, name_of(cluster.plan().destination)) == ("dear-1", "b")


def test_a_move_for_price_that_timed_out_does_not_delay_vacating():
    cluster = Cluster(nodes=["dear"])
    cluster.start()
    cluster.join("spot")
    cluster.now += 1800
    cluster.record()
    assert cluster.plan() is None
    cluster.annotate("dear", VACATE, "true")
    assert cluster.plan().node == "dear-1"


def test_vacating_takes_ready_nodes_first_and_buys_last_where_the_zone_is_not_certain():
    cluster = Cluster(TWO_GROUPS | {"b": (Offer(zone=ZONES[1]), 2, 0)}, nodes=["dear"])
    cluster.edit("spot", {"spec": {"template": {"spec": {"failureDomain": None}}}})
    cluster.edit("spot", {"spec": {"template": {"spec": {"subnet": {"id": "subnet-unknown"}}}}}, "AWSMachineTemplate")
    cluster.answer_queries()
    cluster.resize("dear", 2)
    cluster.join("dear", age=2 * HOUR, ready=False)
    on_cluster(VACATE_ZONES, ZONES[0])(cluster)
    assert cluster.findings("spot", "spans-avoided-zone")
    assert (cluster.plan().node, name_of(cluster.plan().destination)) == ("dear-1", "b")


def test_a_vacated_group_for_which_no_node_can_be_bought_has_a_warning():
    cluster = Cluster()
    for name in TWO_GROUPS:
        cluster.annotate(name, REPLACE, None)
    cluster.annotate("spot", SHARED_MAX, "workers=2")
    assert cluster.findings("dear", "cannot-shrink") == []
    cluster.annotate("dear", VACATE, "true")
    assert "have 2 of 2 nodes" in cluster.findings("dear", "cannot-shrink")[0]

    cluster.annotate("spot", SHARED_MAX, "workers=3")
    assert cluster.findings("dear", "cannot-shrink") == []
    cluster.start()
    assert cluster.findings("dear", "cannot-shrink") == [], "the move itself has taken the last room"
    on_cluster(AVOID_ZONES, ZONES[0])(cluster)
    assert "vacated or avoided" in cluster.findings("dear", "cannot-shrink")[0]


def test_a_move_that_bought_nothing_ends_when_its_room_is_taken_but_not_by_its_own_drain():
    def without_room():
        return Planner(cluster.fleet(), cluster.workloads(), cluster.flags, cluster.settings, cluster.now).without_room

    cluster = Cluster(nodes=["dear"])
    cluster.resize("spot", 1)
    empty = cluster.join("spot")
    move = cluster.start()
    assert (move.destination, without_room()) == ("", [])
    cluster.put_pod(empty)
    assert without_room() == [move]
    draining = {"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}
    cluster.edit("dear-1", {"spec": {"taints": [draining]}}, "Node")
    assert without_room() == []


def test_a_machine_that_never_joins_is_not_kept_by_the_raised_min():
    cluster = Cluster()
    cluster.start()
    cluster.launch("spot", "late")
    assert cluster.told() == (False, 1)
    cluster.now += 601
    assert cluster.told() == (False, 0)


def test_a_node_whose_move_timed_out_waits_six_hours_and_repeated_failures_hold_the_set_back():
    cluster = Cluster(nodes=["dear"] * 3)
    cluster.start()
    cluster.join("spot")
    for node in ("dear-2", None):
        cluster.now += 1799
        assert cluster.group("dear").steered
        cluster.now += 1
        assert (set(cluster.phases()), cluster.told()) == ({Ending.TIMEOUT}, (False, 0))
        cluster.record()
        if node:  # the idle node is used, and no other is bought
            assert ((move := cluster.start()).node, move.destination) == (node, "")
    assert (cluster.plan(), "2 moves of the set workers failed" in cluster.why("dear-3")) == (None, True)
    cluster.now += 900
    assert (cluster.plan().node, "given up" in cluster.why("dear-1")) == ("dear-3", True)
    cluster.now += 6 * HOUR - 2700
    assert cluster.plan().node == "dear-1"


ENDED = {
    "no longer has the annotation": annotated("spot", REPLACE, None),
    "no longer cheaper": annotated("spot", PRICE, "1"),
    "at its min": annotated("dear", MIN_SIZE, "2"),
    "now vacated": annotated("spot", VACATE, "true"),
    "something other than": lambda cluster: (cluster.remove("dear-1"), cluster.resize("dear", 2)),
    "taken back": lambda cluster: cluster.resize("spot", 0),
}


@pytest.mark.parametrize("words", ENDED)
def test_a_move_is_given_up_when_its_cause_ends(words):
    cluster = Cluster()
    cluster.start()
    cluster.join("spot")
    ENDED[words](cluster)
    (move,) = cluster.fleet().moves
    assert (move.phase, words in move.detail, cluster.told()) == (Phase.GIVEN_UP, True, (False, 0))


def test_each_removal_ends_one_of_two_moves_of_a_group():
    cluster = Cluster(nodes=["dear"] * 3, max_replacements=2)
    cluster.start()
    first = cluster.join("spot")
    assert cluster.start().destination, "the first move's new Node is not there to be counted on"
    assert (cluster.told(), cluster.plan()) == ((False, 2), None)
    second = cluster.join("spot")
    cluster.remove("dear-2", pods_to=first)
    assert cluster.phases() == [Phase.DONE, Phase.STEERING]
    cluster.record()
    cluster.remove("dear-3", pods_to=second)
    assert cluster.phases() == [Phase.DONE]


@settings(max_examples=15)
@given(
    st.lists(st.sampled_from([0.2, 0.5, 0.55, 1]), min_size=3, max_size=3), st.lists(st.sampled_from("abc"), max_size=3)
)
def test_a_quiet_cluster_comes_to_rest_and_each_move_saves(prices, nodes):
    cluster = Cluster({name: (SPOT, price, 0) for name, price in zip("abc", prices, strict=True)}, nodes)
    for _ in nodes:
        if cluster.plan():
            move = cluster.start()
            cluster.remove(move.node, pods_to=cluster.join(name_of(move.destination), age=HOUR))
            cluster.record()
    assert cluster.plan() is None
    assert all(min(prices) > 0.85 * price for name, price in zip("abc", prices, strict=True) if cluster.size(name))


def test_format_1_of_replacing():
    """This text is on users' objects. Every later release must read it."""
    text = (
        '{"version":1,"moves":[{"node":"n1","from":"MachineSet/default/dear","cause":"price","started":5,"deadline":9,'
        '"fromNodes":3,"doneAt":2,"to":"MachineSet/default/spot","toSize":4,"toReady":3,"saving":0.5},'
        '{"node":"n2","from":"MachineSet/default/spot","cause":"vacate","started":1,"deadline":2,"fromNodes":1,'
        '"doneAt":0,"ended":3,"ending":"timeout"}]}'
    )
    dear, spot = (BUILD.id(name, "MachineSet") for name in TWO_GROUPS)
    moves = [
        Move("n1", dear, MoveCause.PRICE, 5, 9, 3, 2, spot, 4, 3, 0.5),
        Move("n2", spot, MoveCause.VACATE, 1, 2, 1, 0, ended=3, ending=Ending.TIMEOUT),
    ]
    cluster = Cluster()
    for name in TWO_GROUPS:
        cluster.annotate(name, REPLACING, text)
    assert (read_moves(cluster.group("spot").state.group), write_moves(moves)) == (moves, text)
    assert read_moves(cluster.group("dear").state.group) == [], "a copied manifest brings no move along"


def test_a_bad_or_useless_annotation_is_a_finding():
    cluster = Cluster()
    cluster.annotate("dear", REPLACE, "true")
    cluster.annotate("dear", REPLACING, "{damaged")
    cluster.annotate("spot", SHARED_MAX, None)
    assert [len(cluster.findings(name, "bad-annotation")) for name in TWO_GROUPS] == [2, 1]


def test_a_pool_whose_victim_the_cloud_picks_is_never_a_source():
    cluster = Cluster(nodes=[])
    annotations = {VACATE: "true", OURS + "pool-scale-down": "any-node"}
    listed = {"providerIDList": ["aws:///z/i-1"]}
    template = cluster.objects["AWSMachineTemplate", "dear"]
    pool = BUILD.scalable(
        "MachinePool", "pool", replicas=1, infrastructure=template, annotations=annotations, spec=listed
    )
    cluster.add(pool, builders.node("pooled", "aws:///z/i-1"))
    assert (cluster.plan(), "the cloud picks" in cluster.why("pooled")) == (None, True)


def test_the_commands_say_which_node_can_move_and_why_another_cannot():
    cluster = Cluster()
    cluster.put_pod("dear-1", spec={"nodeSelector": {"capacity-type": "on-demand"}})
    for name in ("dear-1", "dear-2"):
        cluster.edit(name, {"metadata": {"creationTimestamp": timestamp(0)}}, "Node")
    objects = list(cluster.objects.values())
    for command in (["groups"], ["cost"], ["why", "--node", "dear-1", "dear-2"]):
        words = run_on(objects, *command).words
        assert "not moved: on a new node of MachineSet/default/spot, pod default/on-dear-1 does not fit" in words
        assert "can be moved to a new node of MachineSet/default/spot, which saves $0.600 an hour" in words
    dear, spot = run_on(objects, "groups", "-o", "json").json
    assert ([each["node"] for each in dear["moves"]], "moves" in spot) == (["dear-1", "dear-2"], False)
