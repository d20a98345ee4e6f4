"""One group's committed offsets, and those that wait for their transaction."""

from collections.abc import Callable, Iterable
from functools import lru_cache

from group_coordinator.context import Context
from headrace_core.errors import ErrorCode
from headrace_core.generated.groups_pb2 import (
    CommittedOffset,
    FetchOffsets,
    GroupKey,
    PendingOffset,
    TopicShare,
    TransactionRef,
)
from headrace_core.metadata.image import PartitionKey

_Transaction = tuple[int, int]
"""A producer id and the transaction's number."""


class Offsets:
    def __init__(self, context: Context) -> None:
        self.committed: dict[PartitionKey, CommittedOffset] = {}
        self.pending: dict[_Transaction, dict[PartitionKey, CommittedOffset]] = {}
        self._context = context
        self._last_serial = 0

    def restore(self, offset: CommittedOffset, transaction: TransactionRef | None = None) -> None:
        offsets = self.committed
        if transaction is not None:
            offsets = self.pending.setdefault((transaction.producer_id, transaction.number), {})
        offsets[offset.topic_id, offset.partition] = offset
        self._last_serial = max(self._last_serial, offset.serial)

    def commit(self, given: CommittedOffset, transaction: TransactionRef | None) -> ErrorCode:
        context, key = self._context, (given.topic_id, given.partition)
        if len(given.metadata) > context.settings.offset_metadata_max_bytes:
            return ErrorCode.OFFSET_METADATA_TOO_LARGE
        if context.effects.image.partition(*key) is None:
            return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        offset = CommittedOffset(committed_ms=context.effects.now_ms(), serial=self._last_serial + 1)
        offset.MergeFrom(given)  # A part of a message would keep the whole of it in memory.
        self.restore(offset, transaction)
        context.store_encoded(_key_of(*key) if transaction is None else _pending_key_of(transaction, key), offset)
        return ErrorCode.NONE

    def end_transaction(self, transaction: TransactionRef, commits: bool) -> None:
        """As in Kafka, the offset that was given last counts, whichever is committed last."""
        for key, offset in self.pending.pop((transaction.producer_id, transaction.number), {}).items():
            is_latest = key not in self.committed or self.committed[key].serial < offset.serial
            if commits and is_latest and self._context.effects.image.partition(*key) is not None:
                self.committed[key] = offset
                self._context.store_encoded(_key_of(*key), offset)
            self._context.store_encoded(_pending_key_of(transaction, key), None)

    def abort_all_transactions(self) -> None:
        for producer_id, number in list(self.pending):
            self.end_transaction(TransactionRef(producer_id=producer_id, number=number), commits=False)

    def is_pending(self, offset: CommittedOffset) -> bool:
        return any((offset.topic_id, offset.partition) in offsets for offsets in self.pending.values())

    def unstable(self) -> list[TopicShare]:
        """The partitions whose offset an open transaction may change."""
        keys = {key: None for offsets in self.pending.values() for key in offsets}
        return [TopicShare(topic_id=topic_id, partitions=[index]) for topic_id, index in keys]

    def find(self, request: FetchOffsets) -> Iterable[CommittedOffset]:
        if not request.HasField("wanted"):
            return self.committed.values()
        wanted = ((each.topic_id, index) for each in request.wanted.topics for index in each.partitions)
        return [self.committed[key] for key in dict.fromkeys(wanted) if key in self.committed]

    def remove(self, key: PartitionKey) -> None:
        for (producer_id, number), offsets in self.pending.items():
            if offsets.pop(key, None) is not None:
                transaction = TransactionRef(producer_id=producer_id, number=number)
                self._context.store_encoded(_pending_key_of(transaction, key), None)
        if self.committed.pop(key, None) is not None:
            self._context.store_encoded(_key_of(*key), None)

    def remove_where(self, is_unwanted: Callable[[CommittedOffset], bool]) -> None:
        for key in [key for key, offset in self.committed.items() if is_unwanted(offset)]:
            self.remove(key)


@lru_cache(maxsize=16_384)
def _key_of(topic_id: bytes, partition: int) -> bytes:
    return GroupKey(offset=TopicShare(topic_id=topic_id, partitions=[partition])).SerializeToString()


def _pending_key_of(transaction: TransactionRef, key: PartitionKey) -> bytes:
    return GroupKey(
        pending=PendingOffset(transaction=transaction, topic_id=key[0], partition=key[1])
    ).SerializeToString()
