"""Diskless topics on a folder. `tests/gateway/apis` has what they share with any topic, and `tests/faults` has S3."""

import pytest

from benchmarks.testbed import Headrace
from tests.conftest import SETTINGS


@pytest.fixture
def start(tmp_path):
    """Returns a cluster of its own, to be entered."""
    return lambda settings=None, **shape: Headrace(tmp_path / "data", settings=SETTINGS | (settings or {}), **shape)
