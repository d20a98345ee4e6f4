"""What one partition remembers of its idempotent producers, so that it stores each batch once and in order."""

from collections.abc import Container
from typing import Final

from headrace_core.errors import ErrorCode, Refusal
from headrace_core.records.batch import MAX_SEQUENCE, Batch

REMEMBERED_BATCHES: Final = 5
"""As many as a Kafka client may have in flight."""


class Appended:
    """Where a batch was stored. `append_time_ms` is -1 unless the broker gave it its timestamp."""

    def __init__(self, base_offset: int, end_offset: int, append_time_ms: int) -> None:
        self.base_offset: Final = base_offset
        self.end_offset: Final = end_offset
        self.append_time_ms: Final = append_time_ms


class SequencedBatch:
    def __init__(self, base_sequence: int, last_sequence: int, appended: Appended) -> None:
        self.base_sequence: Final = base_sequence
        self.last_sequence: Final = last_sequence
        self.appended: Final = appended


class Marker:
    def __init__(self, offset: int, coordinator_epoch: int) -> None:
        self.offset: Final = offset
        self.coordinator_epoch: Final = coordinator_epoch


class Producer:
    def __init__(
        self, epoch: int, last_append_ms: int, last_timestamp: int, batches: list[SequencedBatch], marker: Marker | None
    ) -> None:
        self.epoch = epoch
        self.last_append_ms = last_append_ms  # By the broker's clock: a producer may send any timestamps.
        self.last_timestamp = last_timestamp
        self.batches = batches  # The latest of this epoch, oldest first. Empty if a marker began the epoch.
        self.marker = marker  # The latest.
        # Of the latest transaction that this replica ended as the leader. It need not be stored: it guards against
        # delayed calls, and those name a leader epoch.
        self.ended_number = 0

    @property
    def last_sequence(self) -> int:
        return self.batches[-1].last_sequence if self.batches else -1

    @property
    def coordinator_epoch(self) -> int:
        return -1 if self.marker is None else self.marker.coordinator_epoch


class Producers:
    def __init__(self) -> None:
        self.by_id: Final[dict[int, Producer]] = {}
        # A producer with a higher id has never lost its state here. If it is unknown, it has never written here.
        self.highest_forgotten_id = -1
        # In a coordinator's shard a producer id is an owner's epoch. The highest refuses all others, and never expires.
        self.highest_fences = False

    def check(self, batch: Batch) -> Appended | None:
        """None if the batch may be appended; its first outcome if it is a duplicate; otherwise a `Refusal`."""
        producer_id = batch.producer_id
        if producer_id < 0 or batch.is_control:
            return None
        if self.highest_fences and producer_id < max(self.by_id, default=0):
            raise Refusal(ErrorCode.INVALID_PRODUCER_EPOCH, "The shard has a newer owner.")
        sequence = batch.base_sequence
        producer = self.by_id.get(producer_id)
        if producer is None:
            # Otherwise a second batch could overtake a first that was refused, and the first would be lost for good.
            if sequence != 0 and producer_id > self.highest_forgotten_id:
                raise _out_of_order(batch, 0)
            return None

        epoch = batch.producer_epoch
        if epoch < producer.epoch:
            message = f"Producer {producer_id} is at epoch {producer.epoch}, but sent a batch of epoch {epoch}."
            raise Refusal(ErrorCode.INVALID_PRODUCER_EPOCH, message)
        if epoch > producer.epoch:
            if sequence != 0:
                raise _out_of_order(batch, 0)
            return None

        expected = (producer.last_sequence + 1) & MAX_SEQUENCE
        if sequence == expected:
            return None
        for earlier in producer.batches:
            if earlier.base_sequence == sequence and earlier.last_sequence == batch.last_sequence:
                return earlier.appended
        raise _out_of_order(batch, expected)

    def apply(self, batch: Batch, appended: Appended, now_ms: int) -> None:
        """Takes note of a batch that is in the log."""
        if batch.producer_id < 0:
            return
        producer = self._at_epoch_of(batch, now_ms)
        if len(producer.batches) == REMEMBERED_BATCHES:
            producer.batches.pop(0)
        producer.batches.append(SequencedBatch(batch.base_sequence, batch.last_sequence, appended))

    def apply_marker(self, marker: Batch, coordinator_epoch: int, now_ms: int) -> None:
        self._at_epoch_of(marker, now_ms).marker = Marker(marker.base_offset, coordinator_epoch)

    def expire(self, cutoff_ms: int, in_transaction: Container[int]) -> None:
        """Forgets the producers that have not appended after `cutoff_ms`."""
        for producer_id in [key for key, producer in self.by_id.items() if producer.last_append_ms <= cutoff_ms]:
            if producer_id in in_transaction or (self.highest_fences and producer_id == max(self.by_id)):
                continue
            del self.by_id[producer_id]
            self.highest_forgotten_id = max(self.highest_forgotten_id, producer_id)

    def _at_epoch_of(self, batch: Batch, now_ms: int) -> Producer:
        epoch = batch.producer_epoch
        producer = self.by_id.get(batch.producer_id)
        if producer is None:
            producer = self.by_id[batch.producer_id] = Producer(epoch, now_ms, -1, [], None)
        elif producer.epoch != epoch:
            producer.epoch, producer.batches = epoch, []
        producer.last_append_ms, producer.last_timestamp = now_ms, batch.max_timestamp
        return producer


def _out_of_order(batch: Batch, expected: int) -> Refusal:
    sender = f"Producer {batch.producer_id} at epoch {batch.producer_epoch}"
    message = f"{sender} sent sequence {batch.base_sequence}, where {expected} comes next."
    return Refusal(ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, message)
