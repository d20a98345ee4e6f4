"""DeleteRecords, retention and compaction, as a client sees them."""

import time

import pytest

from benchmarks.testbed import wait_until
from tests.batches import Record
from tests.wire import EARLIEST, LATEST, PartitionWire, error_of


def start_of(partition):
    return partition.list_offset(EARLIEST).offset


def test_delete_records_moves_the_start_even_into_a_batch(partition):
    partition.write(b"a", b"b", timestamps=[900, 100])
    partition.write(b"c", timestamp_ms=200)

    assert partition.trim(1).low_watermark == 1

    assert (start_of(partition), partition.list_offset(0).offset) == (1, 1)
    assert error_of(partition.fetch(0)) == "OFFSET_OUT_OF_RANGE"
    assert partition.fetch(1).log_start_offset == 1
    assert [each.value for each in partition.records()] == [b"b", b"c"]
    assert [partition.trim(offset).low_watermark for offset in (0, -1)] == [1, 3]
    assert (partition.records(), partition.write(b"d")) == ([], 3)


def test_delete_records_refuses_what_it_cannot_do(partition):
    partition.write(b"a")

    assert [error_of(partition.trim(offset)) for offset in (2, -2)] == ["OFFSET_OUT_OF_RANGE"] * 2
    partition.index = 1
    assert error_of(partition.trim(0)) == "UNKNOWN_TOPIC_OR_PARTITION"


@pytest.mark.needs_replicas
def test_delete_records_refuses_a_topic_that_is_only_compacted(server, new_partition):
    partition = new_partition(server, configs={"cleanup.policy": "compact"})

    assert error_of(partition.trim(0)) == "POLICY_VIOLATION"


def test_delete_records_serves_a_topic_with_no_policy(server, new_partition):
    partition = new_partition(server, configs={"cleanup.policy": ""})
    partition.write(b"a")

    assert partition.trim(1).low_watermark == 1


def test_segments_expire_by_their_newest_record(server, new_partition, name):
    partition, now_ms = new_partition(server, configs={"segment.ms": "1000"}), time.time_ns() // 1_000_000
    partition.write(b"old", timestamp_ms=now_ms - 7_200_000)
    partition.write(b"old, beside a new one", b"new", timestamps=[now_ms - 7_200_000, now_ms - 10])

    partition.alter(name, {"retention.ms": "3600000"})
    wait_until(lambda: start_of(partition) == 1, "the old segment to go")
    partition.alter(name, {"retention.ms": "1"})
    wait_until(lambda: start_of(partition) == 3, "the last segment to go")

    assert partition.list_offset(LATEST).offset == partition.write(b"next") == 3


def test_a_log_keeps_at_least_its_size_limit(server, new_partition, name):
    partition = new_partition(server, configs={"segment.bytes": str(1 << 20)})
    for _ in range(5):
        partition.write(bytes(600_000))

    partition.alter(name, {"retention.bytes": "1300000"})

    wait_until(lambda: start_of(partition) > 0, "the oldest segments to go")
    assert start_of(partition) == 2


@pytest.mark.needs_replicas
def test_compaction_keeps_each_keys_last_record_at_its_offset(server, new_partition):
    configs = {"cleanup.policy": "compact", "segment.ms": "1000", "min.cleanable.dirty.ratio": "0"}
    partition = new_partition(server, configs=configs)
    partition.write(Record(b"1", b"a"), Record(b"1", b"b"), Record(b"1", b"c"), codec="zstd", timestamps=[1, 2, 3])
    partition.write(Record(b"2", b"a"), Record(None, b"c"), timestamps=[4, 5])
    partition.write(Record(b"3", b"a"), timestamp_ms=5000)

    wait_until(lambda: len(partition.records()) == 4, "the cleaner")

    assert [(each.offset, each.key, each.value, each.timestamp) for each in partition.records()] == [
        *((1, b"b", b"1", 2), (3, b"a", b"2", 4), (4, b"c", None, 5), (5, b"a", b"3", 5000))
    ]
    assert (start_of(partition), partition.list_offset(3).offset) == (0, 3)


def test_a_trim_reaches_every_replica_before_it_is_answered(shared_clusters, name):
    cluster = shared_clusters("separate")
    with PartitionWire.created(cluster.bootstrap, name, factor=3) as partition:
        partition.write(b"a", b"b")
        partition.trim(1)

    for broker_id in (1, 2, 3):
        with PartitionWire(cluster.bootstrap, name, broker_id=broker_id) as replica:
            assert replica.fetch(1).log_start_offset == 1
