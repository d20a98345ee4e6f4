"""A test that takes `server` also runs against Apache Kafka, which shows that it expects what Kafka does.

If it is about records, it also runs on a diskless topic, which must behave alike unless it is marked `needs_replicas`.
"""

import contextlib

import pytest

from tests.conftest import DISKLESS, SHAPES
from tests.transactions import OLD_FLOW, VERSION_2, TransactionalProducer
from tests.wire import PartitionWire, Wire, error_of

_ABOUT_RECORDS = {"test_deletion", "test_fetch", "test_offsets", "test_produce", "test_transactions"}


@pytest.fixture(scope="session")
def apache_kafka(shared_clusters):
    return shared_clusters("apache-kafka")


def pytest_collection_modifyitems(items):
    items[:] = [each for each in items if not _is_diskless(each) or _is_about_records(each)]


def _is_diskless(item):
    return hasattr(item, "callspec") and item.callspec.params.get("server") == "diskless"


def _is_about_records(item):
    is_exempt = item.path.stem not in _ABOUT_RECORDS or item.get_closest_marker("needs_replicas")
    return "new_partition" in item.fixturenames and not is_exempt


@pytest.fixture(params=[*SHAPES, "diskless", "apache-kafka"])
def server(request, shared_clusters):
    return shared_clusters("up" if request.param == "diskless" else request.param)


@pytest.fixture
def wire(server):
    with Wire(server.bootstrap) as connection:
        yield connection


@pytest.fixture
def new_partition(request, name):
    """Creates the topic `name`, and connects to its leader."""
    opened = []

    def create(server, partitions=1, configs=None):
        with Wire(server.bootstrap) as admin:
            assignments = [{"partition_index": index, "broker_ids": [1]} for index in range(partitions)]
            if _is_diskless(request.node):
                assert error_of(admin.create(name, partitions, -1, (configs or {}) | DISKLESS)) == "NONE"
            else:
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
    """Opens a kind of `GroupWire`, or a `TransactionalProducer`, for the id `name`."""
    with contextlib.ExitStack() as stack:
        yield lambda kind, *arguments, **fields: stack.enter_context(kind(server.bootstrap, name, *arguments, **fields))


@pytest.fixture(params=[OLD_FLOW, VERSION_2], ids=["old-flow", "version-2"])
def flow(request):
    return request.param


@pytest.fixture
def new_producer(server, name):
    """Initializes a transactional producer, whose id is `name` and the suffix."""
    with contextlib.ExitStack() as stack:

        def create(flow, suffix="", **options):
            producer = stack.enter_context(TransactionalProducer(server.bootstrap, name + suffix, flow))
            assert producer.init(**options) == "NONE"
            return producer

        yield create


@pytest.fixture
def producer(new_producer, flow):
    return new_producer(flow)
