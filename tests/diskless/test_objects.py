"""What becomes of objects: they are cached, merged, expired and swept."""

import contextlib
import time

import pytest

from benchmarks.testbed import Topics, wait_until
from benchmarks.testbed.metrics import store_calls
from tests.batches import build_batch
from tests.conftest import DISKLESS
from tests.diskless.observations import errors, objects, send
from tests.transactions import ABORT, COMMIT, VERSION_2, TransactionalProducer, committed_values, last_stable_offset
from tests.wire import EARLIEST, LATEST, MAX_TIMESTAMP, PartitionWire, error_of, values_of

NO_MERGES = {"diskless.merge.interval.ms": 3_600_000}
NO_CACHE = {"diskless.cache.bytes": 0}


def created(cluster, topic="orders", **configs):
    return PartitionWire.created(cluster.bootstrap, topic, configs=DISKLESS | configs)


def test_small_objects_become_one_and_all_that_was_known_survives_a_crash(start):
    with start(NO_CACHE) as cluster:
        with created(cluster) as partition, TransactionalProducer(cluster.bootstrap, "t", VERSION_2) as producer:
            repeated = build_batch([b"once"], producer_id=partition.producer_id(), producer_epoch=0, base_sequence=0)
            partition.produce(repeated)
            producer.init()
            for value, outcome in (b"aborted", ABORT), (b"committed", COMMIT):
                producer.write(partition, value)
                producer.finish(outcome)
            producer.write(partition, b"open")
            partition.write(b"behind it")
            before = partition.fetch(0).records
        wait_until(lambda: len(objects(cluster)) == 1, "the objects to be merged and deleted")

        cluster.kill_all()
        cluster.start()

        with PartitionWire(cluster.bootstrap, "orders") as partition:
            assert partition.fetch(0).records == before
            assert (committed_values(partition), last_stable_offset(partition)) == ([b"once", b"committed"], 5)
            assert partition.produce(repeated).base_offset == 0


def test_a_merged_extent_is_read_and_searched_from_its_middle(start):
    with start(NO_CACHE) as cluster, created(cluster) as partition:
        for timestamp_ms in 900, 100, 300, 200, 500:
            partition.write(b"%d" % timestamp_ms, timestamp_ms=timestamp_ms)
        wait_until(lambda: len(objects(cluster)) == 1, "the objects to be merged and deleted")
        assert partition.list_offset(MAX_TIMESTAMP).offset == 0

        partition.trim(1)

        assert values_of(partition.fetch(2, partition_max_bytes=150)) == [b"300", b"200"]
        assert [partition.list_offset(each).offset for each in (0, 150, 400, 600, MAX_TIMESTAMP)] == [1, 2, 4, -1, 4]


def test_expired_and_deleted_records_leave_the_store_even_from_a_shared_object(start):
    with start() as cluster, created(cluster, "kept") as kept, created(cluster, "expiring") as expiring:
        send(kept, [(("kept", 0), build_batch([b"kept"])), (("expiring", 0), build_batch([b"expiring" * 1000]))])
        assert errors(kept) == ["NONE", "NONE"]

        kept.alter("expiring", {"retention.ms": "1"})

        def holds_only_the_kept():
            with contextlib.suppress(FileNotFoundError):
                return [b"expiring" in each.read_bytes() for each in objects(cluster)] == [False]

        wait_until(holds_only_the_kept, "the object to be written anew")
        assert [expiring.list_offset(each).offset for each in (EARLIEST, LATEST)] == [1, 1]
        assert kept.values() == [b"kept"]
        Topics(cluster.bootstrap).delete("kept")
        wait_until(lambda: not objects(cluster), "the last object to be deleted")


def test_an_orphan_is_deleted_and_neither_a_needed_object_nor_a_strangers_file(start):
    with start({"diskless.orphan.age.ms": 1000}) as cluster, created(cluster) as partition:
        partition.write(b"needed")
        (needed,) = objects(cluster)
        orphan, strangers = needed.with_name(f"{time.time_ns() // 10**6:015d}-{'0' * 16}"), needed.with_name("notes")
        for each in orphan, strangers:
            each.write_bytes(needed.read_bytes())

        wait_until(lambda: not orphan.exists(), "the sweep")

        assert objects(cluster) == {needed, strangers}


@pytest.mark.parametrize(
    ("damage", "error", "complaint"),
    [
        (lambda data: data[:-1] + b"\1", "CORRUPT_MESSAGE", "is damaged at offset 1"),
        (lambda data: data[:-1], "NOT_LEADER_OR_FOLLOWER", "is cut short"),
        (lambda data: b"HRDO\0\0\0\2" + data[8:], "NOT_LEADER_OR_FOLLOWER", "not of format version 1"),
    ],
)
def test_a_damaged_object_is_named_and_never_served(start, damage, error, complaint):
    with start(NO_MERGES | NO_CACHE) as cluster, created(cluster) as partition:
        partition.write(b"before")
        earlier = objects(cluster)
        partition.write(b"damaged")
        (path,) = objects(cluster) - earlier
        whole = path.read_bytes()

        path.write_bytes(damage(whole))

        assert (values_of(partition.fetch(0)), error_of(partition.fetch(1))) == ([b"before"], error)
        assert complaint in cluster.log_text()
        assert path.name in cluster.log_text()
        path.write_bytes(whole)
        assert partition.values() == [b"before", b"damaged"]


@pytest.mark.parametrize("transport", ["lane", "grpc"])
def test_the_gateways_of_a_zone_download_each_object_once_and_stand_in_for_each_other(start, transport):
    values = [b"%d" % number for number in range(12)]
    with start(NO_MERGES | {"record.transport": transport}, brokers=3) as cluster:
        with created(cluster) as partition:
            for each in values:
                partition.write(each)
        for each in cluster.processes:  # That empties the caches too.
            cluster.kill(each.name)
            cluster.restart(each.name, {"broker.rack": "one-zone"})
        cluster.wait_until_healthy()

        def read_through(broker_id):
            with PartitionWire(cluster.bootstrap, "orders", broker_id=broker_id) as partition:
                wait_until(lambda: values_of(partition.fetch(0)) == values, "all records")

        for broker_id in [1, 2, 3] * 3:
            read_through(broker_id)
        assert store_calls(cluster, "get") == len(values)

        cluster.kill("node-3")
        read_through(1)


def test_the_cache_keeps_to_its_bound(start):
    with start(NO_MERGES | {"diskless.cache.bytes": 25_000}) as cluster, created(cluster) as partition:
        for _ in range(3):
            partition.write(bytes(10_000))

        partition.fetch(1)
        assert store_calls(cluster, "get") == 0
        partition.fetch(0, partition_max_bytes=1)
        assert store_calls(cluster, "get") == 1
