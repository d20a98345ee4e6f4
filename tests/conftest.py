"""Real clusters that tests share. A test that stops or damages one starts its own."""

import uuid

import pytest

from benchmarks.testbed import Headrace

# Tests write records with old timestamps, so only a topic that asks for it loses any.
SETTINGS = {
    "log.retention.ms": -1,
    "log.retention.check.interval.ms": 300,
    "log.cleaner.backoff.ms": 300,
    "log.segment.delete.delay.ms": 200,
}
SHAPES = {
    "up": {"settings": SETTINGS},
    "separate": {"brokers": 3, "separate": True, "settings": SETTINGS},
    "grpc": {"brokers": 3, "separate": True, "settings": SETTINGS | {"record.transport": "grpc"}},
}


@pytest.fixture(scope="session")
def shared_clusters(tmp_path_factory):
    running = {}

    def get(shape):
        if shape not in running:
            running[shape] = Headrace(tmp_path_factory.mktemp(shape) / "data", **SHAPES[shape])
            running[shape].start()
        return running[shape]

    yield get
    for each in running.values():
        each.stop()
    for each in running.values():
        assert "Traceback" not in each.log_text()


@pytest.fixture(scope="session")
def cluster(shared_clusters):
    """`headrace up`."""
    return shared_clusters("up")


@pytest.fixture(scope="session", params=SHAPES)
def any_cluster(request, shared_clusters):
    """One process; a process for each role with the record lane; and the same with gRPC alone."""
    return shared_clusters(request.param)


@pytest.fixture
def name():
    """A topic's name that no other test uses."""
    return f"topic-{uuid.uuid4().hex[:8]}"
