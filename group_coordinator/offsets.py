"""One group's committed offsets."""

from collections.abc import Callable, Iterable
from functools import lru_cache

from group_coordinator.context import Context
from headrace_core.errors import ErrorCode
from headrace_core.generated.groups_pb2 import CommittedOffset, FetchOffsets, GroupKey, TopicShare
from headrace_core.metadata.image import PartitionKey


class Offsets:
    def __init__(self, context: Context) -> None:
        self.committed: dict[PartitionKey, CommittedOffset] = {}
        self._context = context

    def restore(self, offset: CommittedOffset) -> None:
        self.committed[offset.topic_id, offset.partition] = offset

    def commit(self, given: CommittedOffset) -> ErrorCode:
        context = self._context
        if len(given.metadata.encode()) > context.settings.offset_metadata_max_bytes:
            return ErrorCode.OFFSET_METADATA_TOO_LARGE
        if context.effects.image.partition(given.topic_id, given.partition) is None:
            return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        offset = CommittedOffset(committed_ms=context.effects.now_ms())
        offset.MergeFrom(given)  # A part of a message would keep the whole of it in memory.
        self.restore(offset)
        context.store_encoded(_key_of(offset.topic_id, offset.partition), offset)
        return ErrorCode.NONE

    def find(self, request: FetchOffsets) -> Iterable[CommittedOffset]:
        if not request.HasField("wanted"):
            return self.committed.values()
        wanted = ((each.topic_id, index) for each in request.wanted.topics for index in each.partitions)
        return [self.committed[key] for key in dict.fromkeys(wanted) if key in self.committed]

    def remove(self, key: PartitionKey) -> None:
        if self.committed.pop(key, None) is not None:
            self._context.store_encoded(_key_of(*key), None)

    def remove_where(self, is_unwanted: Callable[[CommittedOffset], bool]) -> None:
        for key in [key for key, offset in self.committed.items() if is_unwanted(offset)]:
            self.remove(key)


@lru_cache(maxsize=16_384)
def _key_of(topic_id: bytes, partition: int) -> bytes:
    return GroupKey(offset=TopicShare(topic_id=topic_id, partitions=[partition])).SerializeToString()
