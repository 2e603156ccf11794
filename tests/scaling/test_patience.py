"""When a removal waits and when it gives up, with a clock that the test moves. The passes run in this process."""

import json
import threading
import time
from functools import partial

import pytest

from provider.capi import state
from provider.capi.scalables import GroupId
from provider.fleet.settings import Settings
from provider.kube.api import Api
from provider.kube.client import Client
from provider.model.errors import ProviderError
from provider.sandbox.controllers.objects import terminating
from provider.scaling.deadline import Deadline
from provider.scaling.decisions import Size
from provider.scaling.live import ApiWriter
from provider.scaling.removal import GroupRemovals
from provider.scaling.reservation import PATIENCE_SECONDS
from provider.sync.cache import FleetCache
from tests.scaling.scene import REMOVING, entries, held
from tests.support.builders import MAX_SIZE, PAUSED
from tests.support.proxy import Match


class Removal:
    """Of one Machine out of two, with the controllers stopped."""

    def __init__(self, scene, proxy):
        self.scene = scene
        self.name, _ = scene.begin(2)
        scene.controllers.stop()
        scene.controllers.settle()
        self._now = 0
        self._api = Api(Client(str(proxy.kubeconfig())))
        self._cache = FleetCache(self._api, self._api, Settings.from_environment({}, []), threading.Event())
        self.id = GroupId(*scene.id.split("/"))
        self._passes = GroupRemovals(self.id, lambda: self._now)

    @property
    def machine(self):
        return self.scene.world.get("Machine", self.name)

    def reserve(self, seconds_ago=0, **fields):
        entry = {self.machine["metadata"]["uid"]: {"name": self.name, "time": int(time.time()) - seconds_ago, **fields}}
        self.annotate({REMOVING: json.dumps({"version": 1, "machines": entry})})

    def annotate(self, annotations):
        self.scene.world.annotate(self.scene.kind, "workers", annotations)

    def live(self):
        return ApiWriter(self._api, self._cache, Deadline())

    def advance(self, seconds=0):
        self._now += seconds
        return self._passes.advance(self.live(), [self.name])

    def commit(self):
        """Leaves the lower replicas unseen by Cluster API."""
        self.reserve()
        self.advance()
        self.scene.controllers.step()
        self.advance()
        assert (self.scene.replicas(), held(self.machine)) == (1, True)


@pytest.fixture
def removal(scene, proxy):
    return Removal(scene, proxy)


def test_a_deletion_that_is_never_acknowledged_is_given_up_without_lowering(removal, scene):
    removal.reserve()
    assert not any(removal.advance(seconds) for seconds in (0, 0, PATIENCE_SECONDS))
    assert entries(scene.group())
    assert removal.advance(1)
    assert (scene.replicas(), entries(scene.group()), held(removal.machine)) == (2, {}, False)


def test_the_machine_is_released_although_the_lower_replicas_are_never_seen(removal):
    removal.commit()
    assert not removal.advance(PATIENCE_SECONDS)
    assert held(removal.machine)
    assert removal.advance(1)
    assert not held(removal.machine)


def test_a_pause_does_not_use_up_the_patience(removal):
    removal.commit()
    removal.annotate({PAUSED: ""})
    assert not removal.advance(2 * PATIENCE_SECONDS)
    removal.annotate({PAUSED: None})
    assert not removal.advance(1)
    assert held(removal.machine)


def test_an_outage_does_not_use_up_the_patience(removal, proxy):
    removal.commit()
    for path in ("/machinedeployments/", "/machinesets"):
        with proxy.answer(Match("GET", path), 500), pytest.raises(ProviderError):
            removal.advance(2 * PATIENCE_SECONDS)
        assert not removal.advance(1)
        assert held(removal.machine)


def test_no_edit_of_the_group_or_of_ownership_releases_the_machine_early(removal, scene):
    removal.commit()
    world, (machine_set,) = scene.world, scene.world.names("MachineSet")
    orphaned = {"metadata": {"ownerReferences": None}}
    for edit in (
        *(partial(removal.annotate, {MAX_SIZE: value}) for value in ("0", "1O", "-1", None)),
        partial(removal.annotate, {"cluster.x-k8s.io/replicas-managed-by": "another"}),
        partial(removal.annotate, {REMOVING: "{damaged"}),
        partial(world.patch, scene.kind, "workers", {"metadata": {"labels": None}}),
        partial(world.patch, "MachineSet", machine_set, orphaned),
        partial(world.patch, "Machine", removal.name, orphaned),
    ):
        edit()
        assert not removal.advance(), edit
        # Nor does a pass that the store, lacking an owner, has given the Machine to.
        for name in (machine_set, ""):
            assert not GroupRemovals(GroupId("MachineSet", world.namespace, name)).advance(
                removal.live(), [removal.name]
            )
        assert held(removal.machine), edit


def test_a_set_that_outlives_its_deployment_is_still_waited_for(removal, scene):
    removal.commit()
    world, (machine_set,) = scene.world, scene.world.names("MachineSet")
    metadata = {"ownerReferences": None, "annotations": {REMOVING: None}}
    world.patch("MachineSet", machine_set, {"metadata": metadata, "spec": {"replicas": 1}})
    world.patch(scene.kind, "workers", {"metadata": {"finalizers": None}})
    world.delete(scene.kind, "workers")
    assert not removal.advance()
    scene.controllers.step()
    assert removal.advance()


def test_a_late_entry_lowers_nothing_against_a_machine_that_was_deleted_for_an_earlier_one(removal, scene):
    live = removal.live()
    before = live.group(removal.id)
    removal.reserve()
    removal.advance()
    scene.controllers.step()
    removal.annotate({REMOVING: None})  # dropped without lowering, so the Machine may be released at any moment

    entry = {removal.machine["metadata"]["uid"]: state.Removal(removal.name, int(time.time()))}
    live.resize(before, Size(2, entry), busy=True)
    assert entries(scene.group())
    removal.advance()
    assert (scene.replicas(), entries(scene.group())) == (2, {})


def test_a_machine_that_may_have_a_node_waits_for_the_nodes_to_be_listed(removal, scene):
    scene.world.api.patch_status(removal.machine, {"nodeRef": None})
    removal.reserve(onlyWithoutNode=True)
    assert not removal.advance()
    assert (len(entries(scene.group())), terminating(removal.machine)) == (1, False)


def test_an_old_request_deletes_nothing_since_the_node_may_be_in_use_again(removal, scene):
    removal.reserve(seconds_ago=PATIENCE_SECONDS + 5)
    assert removal.advance()
    assert (scene.replicas(), entries(scene.group()), terminating(removal.machine)) == (2, {}, False)
