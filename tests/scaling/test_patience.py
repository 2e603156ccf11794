"""The ten-minute limits, with a clock that the test moves. The passes run in this process."""

import json
import threading
import time

import pytest

from provider.capi.scalables import GroupId
from provider.fleet.settings import Settings
from provider.kube.api import Api
from provider.kube.client import Client
from provider.sandbox.controllers.objects import terminating
from provider.scaling.deadline import Deadline
from provider.scaling.live import Live
from provider.scaling.removal import GroupRemovals
from provider.scaling.reservation import PATIENCE_SECONDS
from provider.sync.keeper import Keeper
from tests.scaling.scene import REMOVING, entries, held
from tests.support.builders import MAX_SIZE, PAUSED


class Removal:
    """Of one Machine out of two, with the controllers stopped."""

    def __init__(self, scene):
        self.scene = scene
        self.name, _ = scene.begin(2)
        scene.controllers.stop()
        scene.controllers.settle()
        self._now = 0
        self._api = Api(Client(str(scene.world.plane.kubeconfig())))
        self._keeper = Keeper(self._api, self._api, Settings.from_environment({}, []), threading.Event())
        self._passes = GroupRemovals(GroupId(*scene.id.split("/")), lambda: self._now)

    @property
    def machine(self):
        return self.scene.world.get("Machine", self.name)

    def reserve(self, seconds_ago=0):
        entry = {self.machine["metadata"]["uid"]: {"name": self.name, "time": int(time.time()) - seconds_ago}}
        self.annotate({REMOVING: json.dumps({"version": 1, "machines": entry})})

    def annotate(self, annotations):
        self.scene.world.annotate(self.scene.kind, "workers", annotations)

    def advance(self, seconds=0):
        self._now += seconds
        return self._passes.advance(Live(self._api, self._keeper, Deadline()), [self.name])

    def commit(self):
        """Leaves the lower replicas unseen by Cluster API."""
        self.reserve()
        self.advance()
        self.scene.controllers.step()
        self.advance()
        assert (self.scene.replicas(), held(self.machine)) == (1, True)


@pytest.fixture
def removal(scene):
    return Removal(scene)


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


def test_a_group_that_is_no_longer_managed_is_released_at_once(removal):
    removal.commit()
    removal.annotate({MAX_SIZE: None})
    assert removal.advance()
    assert not held(removal.machine)


def test_an_old_request_deletes_nothing_since_the_node_may_be_in_use_again(removal, scene):
    removal.reserve(seconds_ago=PATIENCE_SECONDS + 5)
    assert removal.advance()
    assert (scene.replicas(), entries(scene.group()), terminating(removal.machine)) == (2, {}, False)
