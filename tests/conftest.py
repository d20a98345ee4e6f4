"""Real clusters that tests share. A test that stops or damages one starts its own."""

import contextlib
import os
import uuid

import pytest

from benchmarks.testbed import ApacheKafka, Headrace

# Its canary would be in every count, and it may move leaders on a busy machine. The tests that want it switch it on.
os.environ["HEADRACE_MONITOR_ENABLE"] = "false"

# No test may see the profiles of whoever runs it. Those that need some name a file of their own.
os.environ["HEADRACE_PROFILES_FILE"] = f"{os.devnull}/profiles.json"
os.environ.pop("HEADRACE_PROFILE", None)

# Tests write records with old timestamps, so only a topic that asks for it loses any.
SETTINGS = {
    "log.retention.ms": -1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    "group.consumer.heartbeat.interval.ms": 200,
    "group.consumer.session.timeout.ms": 6000,
    "log.retention.check.interval.ms": 300,
    "log.cleaner.backoff.ms": 300,
    "log.segment.delete.delay.ms": 200,
}
FOR_KAFKA = SETTINGS | {"group.consumer.min.heartbeat.interval.ms": 200, "offsets.topic.num.partitions": 2}
FOR_KAFKA |= {"group.consumer.min.session.timeout.ms": 6000}
FOR_KAFKA |= {"group.consumer.assignment.interval.ms": 0, "group.consumer.assignor.offload.enable": "false"}
FOR_KAFKA |= {"transaction.state.log.num.partitions": 2}
FOR_KAFKA |= {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 100}
SETTINGS |= {"diskless.flush.interval.ms": 2, "diskless.merge.interval.ms": 300}
DISKLESS = {"diskless.enable": "true"}
SHAPES = {
    "up": {"settings": SETTINGS},
    "separate": {"brokers": 3, "separate": True, "settings": SETTINGS},
    "grpc": {"brokers": 3, "separate": True, "settings": SETTINGS | {"record.transport": "grpc"}},
}


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """One worker has the shared clusters, and only for a while: even idle, their processes slow every other test."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("shared" if _shares_clusters(item) else item.module.__name__))
        if "apache-kafka" in item.name:  # It checks what the test expects, and not Headrace.
            item.add_marker(pytest.mark.interop)
    yield
    items.sort(key=lambda item: not _shares_clusters(item))


def _shares_clusters(item):
    return "shared_clusters" in item.fixturenames


class SharedClusters:
    def __init__(self, directories):
        self._directories = directories
        self._running = {}

    def __call__(self, shape):
        if shape not in self._running:
            directory = self._directories.mktemp(shape) / "data"
            is_kafka = shape == "apache-kafka"
            cluster = ApacheKafka(directory, settings=FOR_KAFKA) if is_kafka else Headrace(directory, **SHAPES[shape])
            self._running[shape] = cluster.__enter__()
        return self._running[shape]

    def stop(self):
        stopped, self._running = self._running, {}
        with contextlib.ExitStack() as stack:
            for cluster in stopped.values():
                stack.push(cluster)
        for cluster in stopped.values():
            assert "Traceback" not in cluster.log_text()


@pytest.fixture(scope="session")
def _pool(tmp_path_factory):
    pool = SharedClusters(tmp_path_factory)
    yield pool
    pool.stop()


@pytest.fixture(autouse=True)
def _stop_shared_clusters_once_unused(request, _pool):
    if not _shares_clusters(request.node):
        _pool.stop()


@pytest.fixture(scope="session")
def shared_clusters(_pool):
    """Returns the cluster of a shape, or "apache-kafka"."""
    return _pool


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
