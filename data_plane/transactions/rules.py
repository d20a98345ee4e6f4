"""Which transactional batches and markers a partition takes. Each check raises a `Refusal`. No I/O."""

from typing import Protocol

from data_plane.log.transactions import Transactions
from data_plane.producers import Producer, Producers
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.data_plane_pb2 import TransactionTag
from headrace_core.records.batch import Batch
from headrace_core.records.markers import read_marker


class Writers(Protocol):
    """What is known of those who write to a partition: by its log, or by its sequencer."""

    @property
    def producers(self) -> Producers: ...

    @property
    def transactions(self) -> Transactions: ...


def needs_check(log: Writers, batch: Batch) -> bool:
    """Only a transaction's first batch does. One of an older epoch is refused without."""
    producer = log.producers.by_id.get(batch.producer_id)
    if producer is None or batch.producer_epoch > producer.epoch:
        return True
    return batch.producer_epoch == producer.epoch and batch.producer_id not in log.transactions.open


def check_first_batch(log: Writers, batch: Batch, tag: TransactionTag, number: int) -> None:
    """The coordinator has said that the partition is part of the transaction with that number."""
    producer = log.producers.by_id.get(batch.producer_id)
    if producer is None:
        if tag.is_version_2 and batch.base_sequence != 0:
            raise Refusal(ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, "Each transaction starts at sequence 0.")
    elif has_ended(producer, number):
        raise Refusal(ErrorCode.TRANSACTION_ABORTABLE, "The transaction has ended meanwhile.")
    elif batch.producer_id in log.transactions.open:  # It hangs, and must not share the outcome of this one.
        raise Refusal(ErrorCode.TRANSACTION_ABORTABLE, "A transaction of an earlier epoch is still open here.")


def check_marker(log: Writers, marker: Batch, tag: TransactionTag) -> None:
    """With nothing open a repeated marker is harmless, and its sender may still be waiting for an answer."""
    producer, coordinator_epoch = log.producers.by_id.get(marker.producer_id), read_marker(marker)[1]
    if tag.number == 0 and coordinator_epoch > (0 if producer is None else max(0, producer.coordinator_epoch)):
        raise Refusal(ErrorCode.INVALID_REQUEST, "That coordinator epoch could lock the real coordinator out.")
    if producer is None:
        return
    is_open = marker.producer_id in log.transactions.open
    if marker.producer_epoch < producer.epoch or (is_open and is_late(producer, marker, tag)):
        raise Refusal(ErrorCode.INVALID_PRODUCER_EPOCH, "The marker is of an earlier transaction.")
    if is_deposed(producer, coordinator_epoch):
        raise Refusal(ErrorCode.TRANSACTION_COORDINATOR_FENCED, "A newer coordinator has written a marker.")


def has_ended(producer: Producer, number: int) -> bool:
    return 0 < number <= producer.ended_number


def is_late(producer: Producer, marker: Batch, tag: TransactionTag) -> bool:
    return marker.producer_epoch == producer.epoch if tag.is_version_2 else has_ended(producer, tag.number)


def is_deposed(producer: Producer, coordinator_epoch: int) -> bool:
    return coordinator_epoch < producer.coordinator_epoch
