"""A real S3 server that stands still."""

import contextlib

import pytest

from benchmarks.testbed import Headrace, Topics, wait_until
from benchmarks.testbed.metrics import store_calls
from benchmarks.testbed.s3 import S3Server
from tests.batches import build_batch
from tests.conftest import DISKLESS, SETTINGS
from tests.diskless.observations import errors, send
from tests.wire import LATEST, PartitionWire, error_of, values_of

BATCH = build_batch([bytes(20_000)])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@contextlib.contextmanager
def running(store, tmp_path, settings):
    """Yields the cluster, and a connection each for a diskless and a replicated partition."""
    settings = SETTINGS | store.settings | {"diskless.cache.bytes": 0} | settings
    with (
        Headrace(tmp_path / "data", settings=settings, variables=store.variables) as cluster,
        PartitionWire.created(cluster.bootstrap, "diskless", configs=DISKLESS) as diskless,
        PartitionWire.created(cluster.bootstrap, "replicated") as replicated,
    ):
        wait_until(lambda: error_of(diskless.produce(build_batch([b"before"]))) == "NONE", "the store's first write")
        try:
            yield cluster, diskless, replicated
        finally:
            store.resume()


def test_producers_get_a_retriable_error_and_nothing_of_theirs_appears(store, tmp_path):
    with running(store, tmp_path, {"diskless.store.timeout.ms": 1500}) as (cluster, diskless, replicated):
        store.pause()

        assert error_of(diskless.produce(BATCH)) == "KAFKA_STORAGE_ERROR"
        assert error_of(diskless.fetch(0)) == "NOT_LEADER_OR_FOLLOWER"
        assert replicated.write(b"undisturbed") == 0

        store.resume()
        wait_until(lambda: error_of(diskless.produce(build_batch([b"after"]))) == "NONE", "the store")
        assert diskless.values() == [b"before", b"after"]
        assert "The object store does not take objects" in cluster.log_text()


def test_a_full_buffer_makes_diskless_producers_wait_and_nobody_else(store, tmp_path):
    settings = {"diskless.store.timeout.ms": 600_000, "diskless.buffer.bytes": 50_000}
    with running(store, tmp_path, settings) as (cluster, diskless, replicated):
        Topics(cluster.bootstrap).create("witness")
        with PartitionWire(cluster.bootstrap, "witness") as witness:
            store.pause()
            for _ in range(5):  # A request's replicated batch shows that it has been taken in.
                send(diskless, [(("diskless", 0), BATCH), (("witness", 0), build_batch([b"taken"]))])
            wait_until(lambda: witness.list_offset(LATEST).offset >= 3, "the buffer to fill")

            replicated.write(b"undisturbed")
            wanted = [{"partition": 0, "fetch_offset": 0, "partition_max_bytes": 1 << 20}]
            topics = [{"topic": each, "partitions": wanted} for each in ("diskless", "replicated")]
            both = replicated.call("fetch", replica_id=-1, max_wait=60_000, min_bytes=1, topics=topics).responses
            assert [values_of(each.partitions[0]) for each in both] == [[], [b"undisturbed"]]
            assert witness.list_offset(LATEST).offset == 3

            store.resume()

            assert [errors(diskless) for _ in range(5)] == [["NONE", "NONE"]] * 5
            assert store_calls(cluster, "put") > 1
