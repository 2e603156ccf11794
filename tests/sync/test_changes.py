"""What the log says at `info`."""

from itertools import pairwise

from msgspec.structs import replace
from structlog.testing import capture_logs

from provider.fleet.fleet import Fleet
from provider.model.findings import Code, error
from provider.model.places import annotation_place
from provider.sync import changes
from provider.sync.changes import SizeLog, log_changes
from tests.support.builders import MAX_SIZE, ZONES
from tests.support.in_process import BUILD, snapshot_of
from tests.support.pools import Offer, pool
from tests.support.waiting import eventually


def logged(*fleets):
    with capture_logs() as lines:
        for old, new in pairwise(fleets):
            log_changes(old, new)
    return lines


def test_a_finding_is_logged_when_it_appears_and_goes_however_its_wording_changes():
    (group,) = snapshot_of(BUILD.aws()).fleet.groups.values()

    def fleet(**messages):
        findings = (error(Code.BAD_ANNOTATION, message, annotation_place(key)) for key, message in messages.items())
        return Fleet({group.id: replace(group, findings=tuple(findings))})

    lines = logged(fleet(), fleet(a="one"), fleet(a="reworded"), fleet(a="reworded", b="reworded too"), fleet())
    assert [line.get("reason", line["event"]) for line in lines] == ["one", "reworded too", "finding resolved"]


def test_a_set_is_logged_when_it_fills_and_not_at_each_change_of_its_members_max():
    offers = {name: Offer(zone=zone) for name, zone in zip("abc", ZONES, strict=True)}
    lines = logged(*(snapshot_of(pool(BUILD, offers, "web=9", replicas=size)).fleet for size in (1, 2, 3, 2)))
    assert [(line["event"], line["reason"]) for line in lines if "finding" not in line["event"]] == [
        ("set is full", "the groups with shared-max web=9 have 9 of 9 nodes"),
        ("set has room again", "the groups with shared-max web=9 have 6 of 9 nodes"),
    ]


def test_a_size_is_logged_only_if_no_write_of_the_server_s_explains_it(monkeypatch):
    def sizes_logged(*fleets):
        with capture_logs() as lines:
            for fleet in fleets:
                size_log.update(fleet)
        return [(line["previous_size"], line["size"]) for line in lines]

    size_log = SizeLog()
    one, two = (snapshot_of(BUILD.aws(replicas=size)).fleet for size in (1, 2))
    monkeypatch.setattr(changes, "OWN_WRITE_SECONDS", 1000)
    assert sizes_logged(one, two, two) == []  # the watch is ahead of the reply
    size_log.note_own_write(*two.groups.values())
    monkeypatch.setattr(changes, "OWN_WRITE_SECONDS", 0)
    assert sizes_logged(two, one, one) == [(2, 1)]


def test_the_log_tells_a_group_s_story(world, build, serve, controllers):
    def story():
        lines = [line for line in server.log() if line.get("group") == build.id("workers")]
        return [line["event"] for line in lines if not line["event"].startswith(("finding", "observed"))]

    world.create(build.aws())
    server = serve()
    server.client.increase_size(build.id("workers"), 1)
    controllers.settle()
    eventually(lambda: "nodes joined" in story())
    world.annotate("MachineDeployment", "workers", {MAX_SIZE: "7", "cluster.x-k8s.io/paused": ""})
    world.scale(2)
    eventually(lambda: "size changed" in story())

    events = ["group found", "scaled", "nodes joined", "bounds changed", "group cannot scale", "size changed"]
    assert sorted(story()) == sorted(events)
    assert [(line["previous_size"], line["size"]) for line in server.log() if "previous_size" in line] == [(1, 2)]
