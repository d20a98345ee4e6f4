import pytest

from tests.simulation.disk import SimulatedDisk


@pytest.fixture
def disk():
    return SimulatedDisk()
