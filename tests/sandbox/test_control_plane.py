import pytest

from provider.sandbox import crds
from provider.sandbox.api import Api, ApiError
from provider.sandbox.control_plane import ControlPlane
from provider.sandbox.controllers.simulation import Simulation
from provider.sandbox.process import fetch
from tests.support.builders import manifest
from tests.support.world import World


def test_a_service_account_is_known_refused_and_counted(world):
    plane, user = world.plane, f"system:serviceaccount:{world.namespace}:nobody"
    world.create(manifest("v1", "ServiceAccount", "nobody", world.namespace))
    nobody = Api(plane.url, plane.certificates.ca, world.api.token("nobody", world.namespace))
    with pytest.raises(ApiError, match="403"):
        nobody.request("GET", "/api/v1/nodes")
    assert plane.requests(user) == [("list", "/api/v1/nodes")]


@pytest.mark.api_server
def test_another_api_group_survives_a_restart_and_nothing_is_left():
    with ControlPlane() as plane:
        crds.install(plane.api, group="cluster.example.com")
        with World(plane, "cluster.example.com") as world:
            world.create(world.build.aws(replicas=1))
            plane.restart_apiserver()
            Simulation(world.api, group="cluster.example.com").settle()
            (node,) = world.all("Node")
            assert node["metadata"]["annotations"]["cluster.example.com/machine"] == world.names("Machine")[0]
        assert plane.api.list("Machine") == plane.api.list("Node") == []
    assert not plane.folder.exists()
    assert fetch(plane.url.replace("https", "http")) == (0, "")
