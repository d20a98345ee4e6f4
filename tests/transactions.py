"""Transactional producers that do only what a test tells them, request by request."""

import struct
import time
from collections import Counter
from dataclasses import dataclass

import pytest

from benchmarks.testbed import wait_until
from tests.batches import build_batch, end_offset_of, read_records, split_batches
from tests.wire import LATEST, READ_COMMITTED, READ_UNCOMMITTED, Wire, error_of

TRANSACTION_KEY = 1
ABORT, COMMIT = False, True
# Apache Kafka sends the client away while it loads a shard or writes markers.
TRY_AGAIN = {"CONCURRENT_TRANSACTIONS", "COORDINATOR_LOAD_IN_PROGRESS", "COORDINATOR_NOT_AVAILABLE", "NOT_COORDINATOR"}
_CONTROL_BIT = 1 << 5

on_one_shape = pytest.mark.parametrize("server", ["up", "diskless", "apache-kafka"], indirect=True)
"""For a test whose subject does not depend on how Headrace's roles are spread over processes."""


@dataclass(frozen=True)
class Flow:
    """The versions of its requests are all that tells a server which flow a producer follows."""

    produce: int
    txn_offset_commit: int
    end_txn: int


OLD_FLOW = Flow(produce=11, txn_offset_commit=4, end_txn=4)
VERSION_2 = Flow(produce=12, txn_offset_commit=5, end_txn=5)


def retried(attempt, error=error_of):
    answers = []

    def is_final():
        answers.append(attempt())
        return error(answers[-1]) not in TRY_AGAIN

    wait_until(is_final, "an answer that is not to try again")
    return answers[-1]


class TransactionalProducer(Wire):
    """A connection to a transactional id's coordinator. A method's `epoch` stands in for the producer's own."""

    def __init__(self, bootstrap, transactional_id, flow):
        self.transactional_id, self.flow = transactional_id, flow
        self.id, self.epoch = -1, -1
        self._next_sequences = Counter()
        with Wire(bootstrap) as wire:
            found = retried(lambda: wire.call("find_coordinator", 3, key=transactional_id, key_type=TRANSACTION_KEY))
        assert error_of(found) == "NONE"
        super().__init__(f"{found.host}:{found.port}")

    def identity(self, epoch=None):
        epoch = self.epoch if epoch is None else epoch
        return {"transactional_id": self.transactional_id, "producer_id": self.id, "producer_epoch": epoch}

    def init(self, epoch=None, version=None, timeout_ms=60_000):
        fields = self.identity(epoch) | {"transaction_timeout": timeout_ms}
        answer = retried(lambda: self.call("init_producer_id", version, **fields))
        if error_of(answer) == "NONE":
            self.id, self.epoch = answer.producer_id, answer.producer_epoch
        return error_of(answer)

    def add_partitions(self, topic, *indexes, epoch=None, version=None):
        """The errors, in the order of `indexes`."""
        fields = self.identity(epoch) | {"topics": [{"name": topic, "partitions": list(indexes)}]}
        fields = {f"v3_and_below_{key}": value for key, value in fields.items()}

        def attempt():
            (added,) = self.call("add_partitions_to_txn", version, **fields).results_by_topic_v3_and_below
            errors = {each.partition_index: each.partition_error_code for each in added.results_by_partition}
            return [errors[index].name.upper() for index in indexes]

        return retried(attempt, lambda errors: errors[0])

    def add_group(self, group_id, epoch=None, version=None):
        fields = self.identity(epoch) | {"group_id": group_id}
        return error_of(retried(lambda: self.call("add_offsets_to_txn", version, **fields)))

    def batch(self, *values, epoch=None, sequence=0, transactional=True):
        header = {"producer_id": self.id, "producer_epoch": self.epoch if epoch is None else epoch}
        header["timestamp_ms"] = time.time_ns() // 1_000_000  # After an old record, a marker would roll the segment.
        return build_batch(values, base_sequence=sequence, transactional=transactional, **header)

    def produce(self, partition, batch, **fields):
        fields = {"version": self.flow.produce, "transactional_id": self.transactional_id} | fields
        return retried(lambda: partition.produce(batch, **fields))

    def write(self, partition, *values):
        """Stores one batch in the transaction, and returns its offset."""
        if self.flow is OLD_FLOW:
            assert self.add_partitions(partition.topic, partition.index) == ["NONE"]
        key = (self.epoch, partition.topic, partition.index)
        outcome = self.produce(partition, self.batch(*values, sequence=self._next_sequences[key]))
        assert error_of(outcome) == "NONE"
        self._next_sequences[key] += len(values)
        return outcome.base_offset

    def send_offset(self, group, topic, offset, partition=0, epoch=None, version=None, **fields):
        """TxnOffsetCommit alone, in the name of the `GroupWire`."""
        position = {"committed_offset": offset, "committed_leader_epoch": 7, "committed_metadata": "größe"}
        topics = [{"name": topic, "partitions": [{"partition_index": partition} | position]}]
        fields = self.identity(epoch) | group.identity() | {"generation_id": group.generation} | fields
        version = self.flow.txn_offset_commit if version is None else version

        def attempt():
            return group.call("txn_offset_commit", version, topics=topics, **fields).topics[0].partitions[0]

        return error_of(retried(attempt))

    def write_offset(self, group, topic, offset, **fields):
        if self.flow is OLD_FLOW:
            assert self.add_group(group.group) == "NONE"
        return self.send_offset(group, topic, offset, **fields)

    def end(self, outcome, epoch=None, version=None):
        """The markers may be written after the answer."""
        version = self.flow.end_txn if version is None else version
        fields = self.identity(epoch) | {"committed": outcome}
        answer = retried(lambda: self.call("end_txn", version, **fields))
        if error_of(answer) == "NONE" and version >= VERSION_2.end_txn:
            self.id, self.epoch = answer.producer_id, answer.producer_epoch
        return error_of(answer)

    def finish(self, outcome):
        """Ends the transaction, and waits until its markers are written."""
        assert self.end(outcome) == "NONE"
        self.await_state("CompleteCommit" if outcome is COMMIT else "CompleteAbort")

    def await_state(self, state):
        wait_until(lambda: self.state() == state, f"the state {state}")

    def state(self):
        (listed,) = self.listed(producer_id_filters=[self.id]).transaction_states
        return listed.transaction_state

    def listed(self, version=None, **filters):
        return retried(lambda: self.call("list_transactions", version, **filters))

    def described(self):
        """kio cannot read the start time of -1 that an id has before its first transaction."""
        return self.call("describe_transactions", transactional_ids=[self.transactional_id]).transaction_states[0]


@dataclass(frozen=True)
class Marker:
    offset: int
    producer_id: int
    epoch: int
    outcome: bool


def _is_control(batch):
    return bool(int.from_bytes(batch[21:23]) & _CONTROL_BIT)


def _producer_of(batch):
    return struct.unpack_from(">qh", batch, 43)


def _marker_of(batch):
    (record,) = read_records(batch)
    return Marker(record.offset, *_producer_of(batch), bool(int.from_bytes(record.key[2:4])))


def _batches(partition, isolation_level):
    """Each batch that can be read now, with the aborted transactions that its fetch listed."""
    offset = 0
    while (fetched := partition.fetch(offset, isolation_level=isolation_level)).records:
        yield from ((batch, fetched.aborted_transactions) for batch in split_batches(fetched.records))
        offset = end_offset_of(fetched.records)
    assert error_of(fetched) == "NONE"


def markers(partition):
    return [_marker_of(batch) for batch, _ in _batches(partition, READ_UNCOMMITTED) if _is_control(batch)]


def last_stable_offset(partition):
    return partition.list_offset(LATEST, isolation_level=READ_COMMITTED).offset


def committed_values(partition):
    """What a `read_committed` consumer sees."""
    values, aborting = [], set()
    for batch, aborted in _batches(partition, READ_COMMITTED):
        producer_id, _ = _producer_of(batch)
        aborting |= {each.producer_id for each in aborted if each.first_offset == int.from_bytes(batch[:8])}
        if _is_control(batch):
            aborting.discard(producer_id)
        elif producer_id not in aborting:
            values += [record.value for record in read_records(batch)]
    return values
