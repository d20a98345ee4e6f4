import time

import pytest

from benchmarks.testbed import wait_until
from tests.batches import Record, build_batch, encode_record, read_records, wrap_records
from tests.wire import LATEST, PartitionWire, error_of, random_id

ONE_RECORD = encode_record(Record(b"value"))


def with_flipped_last_byte(batch):
    return batch[:-2] + bytes([batch[-2] ^ 1]) + batch[-1:]


BAD_BATCHES = {
    "bad CRC": (with_flipped_last_byte(build_batch([b"value"])), "CORRUPT_MESSAGE"),
    "too few records": (wrap_records(ONE_RECORD, record_count=2), "INVALID_RECORD"),
    "too many records": (wrap_records(ONE_RECORD * 2, record_count=1), "INVALID_RECORD"),
    "no records": (wrap_records(b"", record_count=0), "INVALID_RECORD"),
    "two batches": (build_batch([b"a"]) * 2, "INVALID_RECORD"),
    "control batch": (build_batch([b"a"], control=True), "INVALID_RECORD"),
    "over max.message.bytes": (build_batch([bytes(1_048_588)]), "MESSAGE_TOO_LARGE"),
    "from the future": (build_batch([b"a"], timestamp_ms=2**52), "INVALID_TIMESTAMP"),
}


def test_every_version_appends_in_order(partition):
    for offset, version in enumerate(range(3, 14)):
        outcome = partition.produce(build_batch([b"%d" % version]), version=version, acks=(1, -1)[version % 2])

        assert (error_of(outcome), outcome.base_offset) == ("NONE", offset)
    assert partition.values() == [b"%d" % version for version in range(3, 14)]


def test_a_bad_batch_gets_kafkas_error_and_stores_nothing(partition):
    errors = {fault: error_of(partition.produce(batch)) for fault, (batch, _) in BAD_BATCHES.items()}

    assert errors == {fault: error for fault, (_, error) in BAD_BATCHES.items()}
    assert partition.write(b"good") == 0


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_a_batch_that_expands_past_the_limit_is_refused(cluster, new_partition, codec):
    partition = new_partition(cluster)

    outcome = partition.produce(build_batch([bytes(65 << 20)], codec=codec))

    assert error_of(outcome) == "MESSAGE_TOO_LARGE"
    assert "expands to more than 67108864 bytes" in outcome.error_message
    assert partition.write(bytes(8 << 20), codec=codec) == 0


def test_pipelined_batches_are_stored_and_answered_in_order(partition):
    # A batch that expands a lot is checked in a thread, and the small ones behind it must not overtake it.
    values = [b"%d" % number + bytes(3_000_000 if number % 10 == 0 else 0) for number in range(40)]
    for value in values:
        partition.send_batch(build_batch([value], codec="zstd"))

    assert [partition.receive_outcome().base_offset for _ in values] == list(range(40))
    assert partition.values() == values


def test_acks_0_gets_no_response(partition):
    partition.send_batch(build_batch([b"unanswered"]), acks=0)

    assert partition.write(b"answered") == 1


def test_acks_0_is_stored_though_the_producer_leaves_at_once(any_cluster, new_partition):
    reader = new_partition(any_cluster)
    with PartitionWire(any_cluster.bootstrap, reader.topic) as writer:
        for _ in range(300):
            writer.send_batch(build_batch([b"value"]), acks=0)

    wait_until(lambda: reader.list_offset(LATEST).offset == 300, "all 300 records")


def test_a_failure_with_acks_0_closes_the_connection(partition):
    partition.send_batch(BAD_BATCHES["bad CRC"][0], acks=0)

    assert partition.read_frame() == b""


def test_other_acks_are_refused(partition):
    assert error_of(partition.produce(build_batch([b"a"]), acks=2)) == "INVALID_REQUIRED_ACKS"


def test_zstd_needs_version_7(partition):
    assert error_of(partition.produce(build_batch([b"a"], codec="zstd"), version=6)) == "UNSUPPORTED_COMPRESSION_TYPE"


def test_what_does_not_exist_is_unknown(partition):
    batch = build_batch([b"a"])
    partition.index = 1
    assert error_of(partition.produce(batch)) == "UNKNOWN_TOPIC_OR_PARTITION"
    partition.index, partition.topic, partition.topic_id = 0, "never-created", random_id()
    assert error_of(partition.produce(batch)) == "UNKNOWN_TOPIC_OR_PARTITION"
    assert error_of(partition.produce(batch, version=13)) == "UNKNOWN_TOPIC_ID"


def test_a_port_refuses_partitions_that_its_broker_does_not_lead(shared_clusters, new_partition):
    cluster = shared_clusters("separate")
    topic = new_partition(cluster).topic

    with PartitionWire(cluster.bootstrap, topic, broker_id=2) as other:
        assert error_of(other.produce(build_batch([b"a"]))) == "NOT_LEADER_OR_FOLLOWER"
        assert error_of(other.fetch(0)) == "NOT_LEADER_OR_FOLLOWER"
        assert error_of(other.list_offset(LATEST)) == "NOT_LEADER_OR_FOLLOWER"


def test_log_append_time_replaces_the_producers_timestamps(server, new_partition):
    partition = new_partition(server, configs={"message.timestamp.type": "LogAppendTime"})
    before_ms = time.time_ns() // 1_000_000

    outcome = partition.produce(build_batch([b"a", b"b"]))

    stamped = {record.timestamp for record in read_records(partition.fetch(0).records)}
    assert stamped == {round(outcome.log_append_time.timestamp() * 1000)}
    assert before_ms <= min(stamped) <= time.time_ns() // 1_000_000


def test_an_idempotent_producer_is_deduplicated_ordered_and_fenced(partition):
    producer_id = partition.producer_id()

    def send(sequence, epoch=0):
        batch = build_batch([b"%d" % sequence], producer_id=producer_id, producer_epoch=epoch, base_sequence=sequence)
        outcome = partition.produce(batch)
        return outcome.base_offset if error_of(outcome) == "NONE" else error_of(outcome)

    assert [send(0), send(1), send(0), send(1)] == [0, 1, 0, 1]
    assert send(3) == "OUT_OF_ORDER_SEQUENCE_NUMBER"
    assert send(0, epoch=1) == 2
    assert send(2) == "INVALID_PRODUCER_EPOCH"


def test_a_producer_carries_on_when_its_topic_is_deleted_and_created_again(server, new_partition):
    old = new_partition(server)
    producer = {"producer_id": old.producer_id(), "producer_epoch": 0}
    old.write(b"first", base_sequence=0, **producer)
    old.call("delete_topics", topics=[{"name": old.topic}])
    wait_until(lambda: not old.describe(old.topic).partitions, "the topic to go")

    assert new_partition(server).write(b"second", base_sequence=1, **producer) == 0


def test_a_first_batch_cannot_be_overtaken_on_a_new_partition(any_cluster, new_partition):
    partition = new_partition(any_cluster)  # Apache Kafka takes this batch, and then refuses the first for good.
    batch = build_batch([b"second"], producer_id=partition.producer_id(), producer_epoch=0, base_sequence=1)

    assert error_of(partition.produce(batch)) == "OUT_OF_ORDER_SEQUENCE_NUMBER"


def test_each_producer_gets_an_id_of_its_own(wire):
    assert len({wire.producer_id() for _ in range(1200)}) == 1200
