import time

import pytest

from benchmarks.testbed import wait_until
from tests.batches import TIMESTAMP_MS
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
    retried,
)
from tests.wire import Wire, error_of


def describe_producers(partition):
    topics = [{"name": partition.topic, "partition_indexes": [partition.index]}]
    return partition.call("describe_producers", topics=topics).topics[0].partitions[0]


def producers_of(partition):
    described = describe_producers(partition)
    assert error_of(described) == "NONE"
    return {each.producer_id: each for each in described.active_producers}


def list_everywhere(server, **filters):
    """A broker lists only what it coordinates. Returns pairs of an id and a state."""
    with Wire(server.bootstrap) as wire:
        addresses = wire.addresses()
    listed = []
    for address in addresses.values():
        with Wire(address) as wire:
            answer = retried(lambda: wire.call("list_transactions", **filters))
        assert error_of(answer) == "NONE"
        listed += [(each.transactional_id, each.transaction_state) for each in answer.transaction_states]
    return sorted(listed)


def force_abort(partition, producer_id, epoch, coordinator_epoch, version=None, **fields):
    marker = {"producer_id": producer_id, "producer_epoch": epoch, "coordinator_epoch": coordinator_epoch} | fields
    marker |= {
        "transaction_result": ABORT,
        "topics": [{"name": partition.topic, "partition_indexes": [partition.index]}],
    }
    (written,) = partition.call("write_txn_markers", version, markers=[marker]).markers
    assert written.producer_id == producer_id
    return error_of(written.topics[0].partitions[0])


@on_one_shape
def test_a_partition_describes_its_producers_and_their_open_transactions(partition, producer, flow):
    assert producers_of(partition) == {}
    idempotent = partition.producer_id()
    partition.write(b"a", producer_id=idempotent, producer_epoch=0, base_sequence=0)
    producer.write(partition, b"b")
    producer.write(partition, b"c", b"d")

    def summary(producer_id):
        state = producers_of(partition)[producer_id]
        return state.producer_epoch, state.last_sequence, state.current_txn_start_offset

    assert (summary(idempotent), summary(producer.id)) == ((0, 0, -1), (0, 2, 1))
    assert producers_of(partition)[idempotent].last_timestamp == TIMESTAMP_MS
    assert producers_of(partition)[producer.id].coordinator_epoch == -1  # Only a marker tells it.
    producer.finish(COMMIT)
    assert summary(producer.id) == ((0, 2, -1) if flow is OLD_FLOW else (1, -1, -1))
    assert producers_of(partition)[producer.id].coordinator_epoch >= 0


@on_one_shape
def test_an_unknown_partition_has_no_producers_and_takes_no_marker(partition, name):
    for partition.topic, partition.index in (name, 1), ("never-created", 0):
        assert error_of(describe_producers(partition)) == "UNKNOWN_TOPIC_OR_PARTITION"
        assert force_abort(partition, 1, 0, 0) == "UNKNOWN_TOPIC_OR_PARTITION"


@on_one_shape
def test_a_transaction_is_described_with_its_partitions_until_it_ends(partition, new_producer, flow, name):
    producer = new_producer(flow, timeout_ms=45_000)
    before_s = int(time.time())
    producer.write(partition, b"a")

    ongoing = producer.described()
    assert (error_of(ongoing), ongoing.transactional_id, ongoing.transaction_state) == ("NONE", name, "Ongoing")
    assert (ongoing.producer_id, ongoing.producer_epoch) == (producer.id, 0)
    assert ongoing.transaction_timeout.total_seconds() == 45
    assert before_s <= ongoing.transaction_start_time.timestamp() <= time.time()
    assert [(each.topic, each.partitions) for each in ongoing.topics] == [(name, (0,))]
    producer.finish(ABORT)
    ended = producer.described()
    assert (ended.transaction_state, ended.producer_epoch, ended.topics) == ("CompleteAbort", producer.epoch, ())


@on_one_shape
def test_an_unknown_transactional_id_is_not_found(connect):
    producer = connect(TransactionalProducer, VERSION_2)

    assert error_of(retried(producer.described)) == "TRANSACTIONAL_ID_NOT_FOUND"
    producer.transactional_id = ""
    assert error_of(producer.described()) == "INVALID_REQUEST"


def test_transactions_are_listed_once_and_filtered(server, partition, new_producer, name):
    done, idle, busy = (new_producer(VERSION_2, suffix) for suffix in ("-done", "-idle", "-open"))
    done.write(partition, b"a")
    done.finish(COMMIT)
    busy.write(partition, b"b")
    complete, empty, ongoing = (
        (f"{name}-done", "CompleteCommit"),
        (f"{name}-idle", "Empty"),
        (f"{name}-open", "Ongoing"),
    )

    def listed(**filters):
        return list_everywhere(server, **{"transactional_id_pattern": f"{name}-.*"} | filters)

    assert listed() == [complete, empty, ongoing]
    assert set(listed(version=0)) >= {complete, empty, ongoing}
    assert listed(state_filters=["Ongoing", "Empty"]) == [empty, ongoing]
    assert listed(producer_id_filters=[done.id, idle.id]) == [complete, empty]
    assert listed(producer_id_filters=[done.id, busy.id], state_filters=["Ongoing"]) == [ongoing]
    assert listed(transactional_id_pattern=f"{name}-(done|open)") == [complete, ongoing]
    assert listed(transactional_id_pattern=name) == []  # A pattern must match the whole id.
    assert listed(state_filters=["Ongoing"], duration_filter=600_000) == []
    wait_until(lambda: listed(state_filters=["Ongoing"], duration_filter=1) == [ongoing], "the transaction to age")


@on_one_shape
def test_a_bad_filter_is_reported(new_producer):
    producer = new_producer(VERSION_2)

    answer = producer.listed(state_filters=["Pondering"])

    assert (error_of(answer), answer.unknown_state_filters, answer.transaction_states) == ("NONE", ("Pondering",), ())
    assert error_of(producer.listed(transactional_id_pattern="(")) == "INVALID_REGULAR_EXPRESSION"


def test_a_forced_abort_releases_the_last_stable_offset(partition, producer):
    producer.write(partition, b"stuck")
    partition.write(b"held back")
    assert last_stable_offset(partition) == 0

    assert force_abort(partition, producer.id, producer.epoch, coordinator_epoch=0) == "NONE"

    assert markers(partition) == [Marker(2, producer.id, producer.epoch, ABORT)]
    assert (last_stable_offset(partition), committed_values(partition)) == (3, [b"held back"])


@on_one_shape
def test_a_marker_from_an_older_producer_or_coordinator_is_refused(partition, new_producer):
    producer = new_producer(VERSION_2)
    producer.write(partition, b"a")
    producer.finish(COMMIT)
    producer.write(partition, b"b")
    coordinator_epoch = producers_of(partition)[producer.id].coordinator_epoch

    assert force_abort(partition, producer.id, 0, coordinator_epoch) == "INVALID_PRODUCER_EPOCH"
    assert force_abort(partition, producer.id, 1, coordinator_epoch - 1) == "TRANSACTION_COORDINATOR_FENCED"
    assert last_stable_offset(partition) == 2


@on_one_shape
def test_a_version_2_marker_needs_a_higher_epoch_and_may_be_repeated(partition, new_producer):
    producer = new_producer(VERSION_2)
    producer.write(partition, b"a")

    def abort_at(epoch):
        return force_abort(partition, producer.id, epoch, 0, version=2, transaction_version=2)

    assert (abort_at(0), last_stable_offset(partition)) == ("INVALID_PRODUCER_EPOCH", 0)
    assert abort_at(1) == abort_at(1) == "NONE"
    assert markers(partition)[0] == Marker(1, producer.id, 1, ABORT)


@pytest.mark.parametrize("server", ["up"], indirect=True)
def test_a_forced_abort_cannot_lock_the_coordinator_out(partition, producer):
    producer.write(partition, b"a")

    assert force_abort(partition, producer.id, producer.epoch, coordinator_epoch=1000) == "INVALID_REQUEST"

    producer.finish(COMMIT)
    assert committed_values(partition) == [b"a"]
