import select
import struct

import pytest

from benchmarks.testbed import wait_until
from tests.batches import read_records, split_batches
from tests.transactions import (
    ABORT,
    COMMIT,
    OLD_FLOW,
    VERSION_2,
    Marker,
    TransactionalProducer,
    committed_values,
    last_stable_offset,
    markers,
    on_one_shape,
)
from tests.wire import LATEST, READ_COMMITTED, READ_UNCOMMITTED, PartitionWire, error_of, values_of

NEVER_MS = 120_000
either_outcome = pytest.mark.parametrize("outcome", [COMMIT, ABORT], ids=["commit", "abort"])


def refusal(producer, partition, **header):
    return error_of(producer.produce(partition, producer.batch(b"refused", **header)))


def test_transactions_commit_and_abort_across_brokers(server, wire, producer, flow, name):
    brokers = sorted(wire.addresses())
    assignments = [{"partition_index": 0, "broker_ids": brokers}, {"partition_index": 1, "broker_ids": brokers[::-1]}]
    assert error_of(wire.create(name, -1, -1, assignments=assignments)) == "NONE"
    with PartitionWire(server.bootstrap, name, 0) as first, PartitionWire(server.bootstrap, name, 1) as second:
        for value, outcome in (b"a", COMMIT), (b"b", ABORT), (b"c", COMMIT):
            producer.write(first, value)
            producer.write(second, value)
            assert producer.end(outcome) == "NONE"  # The next transaction starts while the markers are in flight.
        producer.await_state("CompleteCommit")

        epochs = [0, 0, 0] if flow is OLD_FLOW else [1, 2, 3]
        expected = list(map(Marker, [1, 3, 5], [producer.id] * 3, epochs, [COMMIT, ABORT, COMMIT]))
        assert markers(first) == markers(second) == expected
        assert committed_values(first) == committed_values(second) == [b"a", b"c"]
        assert producer.epoch == epochs[-1]


@on_one_shape
def test_every_version_runs_a_transaction(partition, new_producer, name):
    producer = new_producer(OLD_FLOW)
    for version in range(6):
        producer.id = producer.epoch = -1
        assert producer.init(version=version) == "NONE"
        assert producer.add_partitions(name, 0, version=min(version, 3)) == ["NONE"]
        assert error_of(producer.produce(partition, producer.batch(b"%d" % version), version=8 + version)) == "NONE"
        assert producer.end(COMMIT, version=version) == "NONE"
    producer.await_state("CompleteCommit")

    assert committed_values(partition) == [b"%d" % version for version in range(6)]


@on_one_shape
def test_each_new_producer_of_an_id_gets_the_next_epoch(new_producer):
    first, second, other = new_producer(VERSION_2), new_producer(VERSION_2), new_producer(VERSION_2, "-other")

    assert (first.epoch, second.epoch, other.epoch) == (0, 1, 0)
    assert first.id == second.id != other.id
    assert first.init() == "PRODUCER_FENCED"


@on_one_shape
def test_initializing_again_bumps_the_current_epoch_repeats_the_previous_and_fences_others(new_producer):
    producer = new_producer(VERSION_2)

    assert [(producer.init(epoch), producer.epoch) for epoch in (0, 0, 1)] == [("NONE", 1), ("NONE", 1), ("NONE", 2)]
    assert producer.init(epoch=0) == producer.init(epoch=3) == "PRODUCER_FENCED"
    assert producer.init(epoch=0, version=3) == "INVALID_PRODUCER_EPOCH"
    producer.id += 1
    assert producer.init() == "PRODUCER_FENCED"


@on_one_shape
def test_an_unknown_id_starts_afresh_whatever_its_producer_remembers(connect):
    producer = connect(TransactionalProducer, VERSION_2)
    remembered = producer.id = 1 << 40

    assert (producer.init(epoch=5), producer.epoch) == ("NONE", 0)
    assert producer.id != remembered


@on_one_shape
def test_initialization_is_checked(new_producer):
    producer = new_producer(VERSION_2)

    assert {producer.init(timeout_ms=each) for each in (-1, 0, 900_001)} == {"INVALID_TRANSACTION_TIMEOUT"}
    assert producer.init(epoch=-1) == "INVALID_REQUEST"  # A producer id and an epoch come together or not at all.
    assert error_of(producer.call("init_producer_id", transactional_id="")) == "INVALID_REQUEST"
    assert (producer.init(timeout_ms=900_000), producer.epoch) == ("NONE", 1)


def test_a_replaced_producers_transaction_is_aborted(partition, producer, new_producer, flow):
    producer.write(partition, b"zombie")

    successor = new_producer(flow)

    assert (successor.id, successor.epoch) == (producer.id, 2)
    assert markers(partition) == [Marker(1, producer.id, 1, ABORT)]
    assert refusal(producer, partition, sequence=1) == "INVALID_PRODUCER_EPOCH"
    assert producer.end(COMMIT) == producer.end(ABORT) == producer.init() == "PRODUCER_FENCED"
    successor.write(partition, b"successor")
    successor.finish(COMMIT)
    assert committed_values(partition) == [b"successor"]


@on_one_shape
def test_a_replaced_producer_cannot_write_where_no_marker_fenced_it(partition, producer, new_producer, flow):
    assert new_producer(flow).add_partitions(partition.topic, 0) == ["NONE"]

    assert refusal(producer, partition) == "INVALID_PRODUCER_EPOCH"
    assert partition.values() == []


@on_one_shape
def test_versions_before_2_are_fenced_with_invalid_producer_epoch(partition, new_producer, name):
    producer = new_producer(OLD_FLOW)
    new_producer(OLD_FLOW)

    for version, error in (1, "INVALID_PRODUCER_EPOCH"), (2, "PRODUCER_FENCED"):
        assert producer.add_partitions(name, 0, version=version) == [error]
        assert producer.add_group(name, version=version) == producer.end(COMMIT, version=version) == error


@on_one_shape
def test_a_producer_that_initializes_again_aborts_its_own_transaction(partition, producer):
    producer.write(partition, b"given up")

    assert (producer.init(), producer.epoch) == ("NONE", 1)

    assert markers(partition) == [Marker(1, producer.id, 1, ABORT)]
    producer.write(partition, b"kept")
    producer.finish(COMMIT)
    assert committed_values(partition) == [b"kept"]


@on_one_shape
def test_another_producer_id_is_not_the_transactional_ids(partition, producer, name):
    producer.id += 1 << 40

    assert producer.add_partitions(name, 0) == ["INVALID_PRODUCER_ID_MAPPING"]
    assert producer.add_group(name) == producer.end(ABORT) == "INVALID_PRODUCER_ID_MAPPING"
    assert refusal(producer, partition) == "INVALID_PRODUCER_ID_MAPPING"


@on_one_shape
@either_outcome
def test_an_end_may_be_repeated_but_not_reversed(partition, producer, outcome):
    producer.write(partition, b"a")
    producer.finish(outcome)
    epoch = producer.epoch

    assert (producer.end(outcome, epoch=0), producer.epoch) == ("NONE", epoch)
    assert producer.end(not outcome, epoch=0) == "INVALID_TXN_STATE"
    assert producer.end(outcome, epoch=9) == "PRODUCER_FENCED"
    assert markers(partition) == [Marker(1, producer.id, epoch, outcome)]


@on_one_shape
def test_the_old_flow_cannot_end_what_has_not_begun(new_producer):
    producer = new_producer(OLD_FLOW)

    assert producer.end(COMMIT) == producer.end(ABORT) == "INVALID_TXN_STATE"
    assert producer.state() == "Empty"


@on_one_shape
def test_version_2_aborts_with_nothing_open_but_does_not_commit(partition, new_producer):
    producer = new_producer(VERSION_2)
    assert producer.end(COMMIT) == "INVALID_TXN_STATE"
    assert (producer.end(ABORT), producer.epoch) == ("NONE", 1)
    producer.write(partition, b"a")
    producer.finish(COMMIT)

    assert producer.end(COMMIT) == "INVALID_TXN_STATE"
    assert (producer.end(ABORT), producer.epoch) == ("NONE", 3)
    producer.await_state("CompleteAbort")
    assert markers(partition) == [Marker(1, producer.id, 2, COMMIT)]


@on_one_shape
@either_outcome
def test_under_version_2_a_delayed_end_cannot_end_the_next_transaction(partition, new_producer, outcome):
    producer = new_producer(VERSION_2)
    producer.write(partition, b"first")
    producer.finish(outcome)
    producer.write(partition, b"second")

    assert producer.end(outcome, epoch=0) == "PRODUCER_FENCED"
    assert (producer.state(), last_stable_offset(partition)) == ("Ongoing", 2)


@on_one_shape
def test_under_version_2_a_late_batch_cannot_join_the_next_transaction(server, new_partition, new_producer, name):
    partition, producer = new_partition(server, partitions=2), new_producer(VERSION_2)
    producer.write(partition, b"first")
    producer.finish(ABORT)
    assert refusal(producer, partition, epoch=0, sequence=1) == "INVALID_PRODUCER_EPOCH"
    producer.write(partition, b"second")

    assert refusal(producer, partition, epoch=0, sequence=1) == "INVALID_PRODUCER_EPOCH"
    with PartitionWire(server.bootstrap, name, 1) as unmarked:
        assert refusal(producer, unmarked, epoch=0) == "INVALID_PRODUCER_EPOCH"
    producer.finish(COMMIT)
    assert committed_values(partition) == [b"second"]


@on_one_shape
def test_under_version_2_each_transaction_starts_at_sequence_0(partition, new_producer):
    producer = new_producer(VERSION_2)
    assert refusal(producer, partition, sequence=3) == "OUT_OF_ORDER_SEQUENCE_NUMBER"
    producer.write(partition, b"first")
    producer.finish(COMMIT)

    assert refusal(producer, partition, sequence=1) == "OUT_OF_ORDER_SEQUENCE_NUMBER"
    assert producer.write(partition, b"second") == 2


def test_the_old_flow_refuses_a_batch_for_a_partition_outside_the_transaction(partition, new_producer, name):
    producer = new_producer(OLD_FLOW)
    assert producer.add_group(name) == "NONE"
    assert refusal(producer, partition) == "TRANSACTION_ABORTABLE"
    assert error_of(producer.produce(partition, producer.batch(b"refused"), version=10)) == "INVALID_TXN_STATE"
    assert producer.write(partition, b"added") == 0
    producer.finish(ABORT)

    assert refusal(producer, partition, sequence=1) == "TRANSACTION_ABORTABLE"
    assert last_stable_offset(partition) == partition.list_offset(LATEST).offset == 2


@on_one_shape
def test_no_partition_is_added_if_one_is_unknown(partition, new_producer, name):
    producer = new_producer(OLD_FLOW)

    assert producer.add_partitions(name, 0, 1) == ["OPERATION_NOT_ATTEMPTED", "UNKNOWN_TOPIC_OR_PARTITION"]
    assert producer.add_partitions("never-created", 0) == ["UNKNOWN_TOPIC_OR_PARTITION"]
    assert producer.state() == "Empty"


@on_one_shape
def test_a_partition_that_was_added_gets_a_marker_though_it_has_no_records(partition, new_producer, name):
    producer = new_producer(OLD_FLOW)
    assert producer.add_partitions(name, 0) == producer.add_partitions(name, 0) == ["NONE"]

    producer.finish(COMMIT)

    assert markers(partition) == [Marker(0, producer.id, 0, COMMIT)]


@on_one_shape
def test_a_transactional_batch_needs_its_transactional_id(partition, producer):
    def send_without_id(sequence):
        return error_of(producer.produce(partition, producer.batch(b"b", sequence=sequence), transactional_id=None))

    assert send_without_id(0) == "TRANSACTIONAL_ID_AUTHORIZATION_FAILED"
    assert producer.write(partition, b"a") == 0
    assert send_without_id(1) == "TRANSACTIONAL_ID_AUTHORIZATION_FAILED"


@on_one_shape
def test_an_open_transaction_takes_a_retry_once_and_no_plain_batch(partition, producer):
    producer.write(partition, b"a")

    retried = producer.produce(partition, producer.batch(b"a"))

    assert (error_of(retried), retried.base_offset) == ("NONE", 0)
    assert refusal(producer, partition, sequence=1, transactional=False) == "INVALID_TXN_STATE"
    assert refusal(producer, partition, epoch=4) == "INVALID_PRODUCER_EPOCH"
    assert partition.values() == [b"a"]


@on_one_shape
def test_a_transaction_is_aborted_at_its_timeout_and_its_producer_can_recover(partition, new_producer, flow):
    producer = new_producer(flow, timeout_ms=1000)
    producer.write(partition, b"too slow")

    producer.await_state("CompleteAbort")

    assert markers(partition) == [Marker(1, producer.id, 1, ABORT)]
    assert refusal(producer, partition, sequence=1) == "INVALID_PRODUCER_EPOCH"
    # Version 2 cannot tell this epoch from that of a producer which lost the answer to its own abort.
    expected = ["PRODUCER_FENCED"] * 2 if flow is OLD_FLOW else ["INVALID_TXN_STATE", "NONE"]
    assert [producer.end(COMMIT), producer.end(ABORT)] == expected
    assert (producer.init(epoch=0), producer.epoch) == ("NONE", 1)


@on_one_shape
def test_a_transaction_ends_though_one_of_its_topics_was_deleted(server, partition, producer, name):
    with PartitionWire.created(server.bootstrap, f"{name}-deleted") as deleted:
        producer.write(deleted, b"lost")
        producer.write(partition, b"kept")
        deleted.call("delete_topics", topics=[{"name": deleted.topic}])
        wait_until(lambda: not deleted.describe(deleted.topic).partitions, "the topic to go")

    producer.finish(COMMIT)

    assert committed_values(partition) == [b"kept"]


def test_read_committed_stops_at_the_oldest_open_transaction(partition, new_producer):
    older, newer = new_producer(OLD_FLOW, "-older"), new_producer(VERSION_2, "-newer")
    partition.write(b"before")
    older.write(partition, b"older")
    newer.write(partition, b"newer")
    partition.write(b"after")
    newer.finish(COMMIT)

    for isolation_level in READ_UNCOMMITTED, READ_COMMITTED:
        fetched = partition.fetch(0, isolation_level=isolation_level)
        assert (fetched.last_stable_offset, fetched.high_watermark) == (1, 5)
    assert values_of(fetched) == [b"before"]
    beyond = partition.fetch(3, isolation_level=READ_COMMITTED)
    assert (error_of(beyond), beyond.records) == ("NONE", b"")
    older.finish(COMMIT)
    assert committed_values(partition) == [b"before", b"older", b"newer", b"after"]


def test_read_committed_lists_the_aborted_transactions_that_overlap_the_fetch(partition, new_producer):
    long, short = new_producer(OLD_FLOW, "-long"), new_producer(VERSION_2, "-short")
    long.write(partition, b"0")
    short.write(partition, b"1")
    short.finish(ABORT)
    long.write(partition, b"3")
    long.finish(ABORT)
    short.write(partition, b"5")
    short.finish(COMMIT)

    def aborted_from(offset):
        listed = partition.fetch(offset, isolation_level=READ_COMMITTED).aborted_transactions
        return {(each.producer_id, each.first_offset) for each in listed}

    assert aborted_from(0) == aborted_from(2) == {(long.id, 0), (short.id, 1)}
    assert aborted_from(3) == aborted_from(4) == {(long.id, 0)}
    assert aborted_from(5) == set()
    assert not partition.fetch(0, isolation_level=READ_UNCOMMITTED).aborted_transactions
    assert committed_values(partition) == [b"5"]


def test_a_parked_read_committed_fetch_is_woken_by_the_marker(server, partition, new_producer):
    producer = new_producer(VERSION_2)
    with PartitionWire(server.bootstrap, partition.topic) as consumer:
        consumer.send_fetch(0, max_wait=NEVER_MS, min_bytes=1, isolation_level=READ_COMMITTED)
        producer.write(partition, b"a")
        assert partition.values() == [b"a"]
        assert select.select([consumer.socket], [], [], 0)[0] == []

        assert producer.end(COMMIT) == "NONE"

        fetched = consumer.receive_fetched()
        assert (fetched.last_stable_offset, values_of(fetched)[0]) == (2, b"a")


@on_one_shape
@either_outcome
def test_a_marker_is_a_control_batch_of_one_record(partition, new_producer, outcome):
    producer = new_producer(VERSION_2)
    producer.write(partition, b"a")
    producer.finish(outcome)

    (batch,) = split_batches(partition.fetch(1).records)

    attributes, last_offset_delta, *producer_fields, count = struct.unpack_from(">hi16xqhii", batch, 21)
    assert (attributes, last_offset_delta, producer_fields, count) == (0b11_0000, 0, [producer.id, 1, -1], 1)
    (record,) = read_records(batch)
    assert record.key == struct.pack(">hh", 0, outcome)
    version, coordinator_epoch = struct.unpack(">hi", record.value)
    assert (version, coordinator_epoch >= 0) == (0, True)


@on_one_shape
def test_list_offsets_hides_an_open_transaction_from_read_committed(partition, new_producer):
    producer = new_producer(VERSION_2)
    partition.write(b"long ago")
    producer.write(partition, b"now")
    (written,) = read_records(partition.fetch(1).records)

    def offsets(isolation_level):
        times = LATEST, written.timestamp
        return [partition.list_offset(each, isolation_level=isolation_level).offset for each in times]

    assert (offsets(READ_UNCOMMITTED), offsets(READ_COMMITTED)) == ([2, 1], [1, -1])
    producer.finish(ABORT)
    assert offsets(READ_UNCOMMITTED) == offsets(READ_COMMITTED) == [3, 1]


@pytest.mark.parametrize("server", ["separate"], indirect=True)
def test_a_long_transactional_id_limits_the_batches_of_a_request(partition, new_producer):
    producer = new_producer(VERSION_2, "x" * 30_000)
    data = [{"name": partition.topic, "partition_data": [{"index": 0, "records": producer.batch(b"once")}] * 200}]

    answer = partition.call("produce", transactional_id=producer.transactional_id, acks=-1, topic_data=data)

    errors = list(map(error_of, answer.responses[0].partition_responses))
    assert errors == ["NONE"] * 140 + ["INVALID_REQUEST"] * 60
    producer.finish(COMMIT)
    assert committed_values(partition) == [b"once"]
