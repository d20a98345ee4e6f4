"""A test that takes `server` also runs against Apache Kafka, which shows that it expects what Kafka does."""

import contextlib

import pytest

from tests.conftest import SHAPES
from tests.wire import PartitionWire, Wire, error_of


@pytest.fixture(scope="session")
def apache_kafka(shared_clusters):
    return shared_clusters("apache-kafka")


@pytest.fixture(params=[*SHAPES, "apache-kafka"])
def server(request, shared_clusters):
    return shared_clusters(request.param)


@pytest.fixture
def wire(server):
    with Wire(server.bootstrap) as connection:
        yield connection


@pytest.fixture
def new_partition(name):
    """Creates the topic `name`, and connects to its leader."""
    opened = []

    def create(server, partitions=1, configs=None):
        with Wire(server.bootstrap) as admin:
            assignments = [{"partition_index": index, "broker_ids": [1]} for index in range(partitions)]
            assert error_of(admin.create(name, -1, -1, configs, assignments=assignments)) == "NONE"
        opened.extend(PartitionWire(server.bootstrap, name, index) for index in reversed(range(partitions)))
        return opened[-1]

    yield create
    for connection in opened:
        connection.close()


@pytest.fixture
def partition(server, new_partition):
    return new_partition(server)


@pytest.fixture
def connect(server, name):
    """Opens a kind of `GroupWire` for the group `name`."""
    with contextlib.ExitStack() as stack:
        yield lambda kind, *arguments, **fields: stack.enter_context(kind(server.bootstrap, name, *arguments, **fields))
