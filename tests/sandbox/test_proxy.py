import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3

from provider.sandbox.api import Api, ApiError
from provider.sandbox.control_plane import PROVIDER
from tests.support.proxy import WRITE, Match


@pytest.fixture
def client(plane, proxy):
    return Api(proxy.url, plane.certificates.ca, plane.tokens[PROVIDER])


@pytest.fixture
def watch(world, proxy):
    response = urllib3.PoolManager(ca_certs=str(world.plane.certificates.ca), timeout=60, retries=False).request(
        "GET",
        f"{proxy.url}{world.api.path('Cluster', world.namespace)}?watch=true",
        headers={"Authorization": f"Bearer {world.plane.tokens[PROVIDER]}"},
        preload_content=False,
    )
    yield map(json.loads, response.read_chunked())
    response.close()


def test_a_status_is_answered_for_just_the_chosen_requests(world, proxy, client):
    proxy.answer(Match("POST", "/clusters"), 403, skip=1, times=1)
    client.create(world.build.cluster(metadata={"name": "a"}))
    with pytest.raises(ApiError, match="403"):
        client.create(world.build.cluster(metadata={"name": "b"}))
    client.create(world.build.cluster(metadata={"name": "c"}))
    assert world.names("Cluster") == ["a", "c"]
    assert [request.status for request in proxy.seen(Match(WRITE))] == [201, None, 201]


@pytest.mark.parametrize(("fault", "landed"), [("drop_reply", ["test"]), ("drop_request", [])])
def test_the_client_cannot_tell_whether_a_dropped_write_landed(world, proxy, client, fault, landed):
    getattr(proxy, fault)(Match(WRITE))
    with pytest.raises(ApiError, match="no answer"):
        client.create(world.build.cluster())
    assert world.names("Cluster") == landed


def test_a_blocked_request_waits_and_hooks_run_around_it(world, proxy, client):
    seen = []
    proxy.before(Match(WRITE), lambda _: seen.append(world.names("Cluster")))
    proxy.after(Match(WRITE), lambda _: seen.append(world.names("Cluster")))
    with ThreadPoolExecutor() as pool, proxy.block(Match(WRITE)) as gate:
        pool.submit(client.create, world.build.cluster())
        assert gate.wait().json["kind"] == "Cluster"
        assert world.names("Cluster") == []
    assert seen == [[], ["test"]]


def test_a_silenced_watch_delivers_on_release(world, proxy, watch):
    with ThreadPoolExecutor() as pool:
        with proxy.silence_watches("/clusters") as silence:
            event = pool.submit(next, watch)
            world.create(world.build.cluster())
            silence.wait()
            assert not event.done()
        assert event.result()["type"] == "ADDED"


def test_a_watch_can_expire(proxy, watch):
    proxy.cut_watches(expired=True)
    assert [(event["type"], event["object"]["code"]) for event in watch] == [("ERROR", 410)]
