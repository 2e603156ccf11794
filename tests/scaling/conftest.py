import pytest

from tests.scaling.scene import Scene


@pytest.fixture
def scene(world, controllers) -> Scene:
    return Scene(world, controllers)
