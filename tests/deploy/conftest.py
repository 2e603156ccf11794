import pytest

from tests.deploy.chart import Release


@pytest.fixture
def install(world, tmp_path):
    """Installs the chart for the test's namespace only, unless `namespaces` says otherwise."""
    return lambda **values: Release(world, tmp_path, {"namespaces": [world.namespace]} | values)
