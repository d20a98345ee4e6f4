"""Where batches lie, and which objects are therefore still needed."""

from dataclasses import dataclass, field, replace

from headrace_core.generated import diskless_pb2 as messages
from headrace_core.metadata.image import PartitionKey
from headrace_core.records.batch import NO_TIMESTAMP

MAX_EXTENT_BYTES = 1 << 20
"""Unless one batch is larger. An extent is read whole, and this is what a consumer takes of a partition by default."""

ObjectKey = tuple[int, int]
"""The two numbers of an `ObjectId`."""


@dataclass(eq=False, slots=True)
class StoredObject:
    key: ObjectKey
    size: int
    live_bytes: int = 0
    extents: dict["Extent", None] = field(default_factory=dict)
    rests_until_ms: int = 0
    """It could not be read for a merge, and must not hold up the others."""
    failed_reads: int = 0
    """Each doubles its rest, or else many unreadable objects would take turns at failing every round."""

    @property
    def id(self) -> messages.ObjectId:
        return messages.ObjectId(time_ms=self.key[0], nonce=self.key[1])


@dataclass(frozen=True, eq=False, slots=True)
class Extent:
    """`Extent` in `proto/headrace/v1/diskless.proto` explains the fields."""

    partition: PartitionKey
    base_offset: int
    end_offset: int
    max_timestamp: int
    committed_ms: int
    size: int
    stored: StoredObject | None = None
    position: int = 0
    marker: bytes = b""

    @property
    def newest_ms(self) -> int:
        return self.committed_ms if self.max_timestamp == NO_TIMESTAMP else self.max_timestamp

    def extended_by(self, following: "Extent") -> "Extent":
        return replace(
            self,
            end_offset=following.end_offset,
            max_timestamp=max(self.max_timestamp, following.max_timestamp),
            committed_ms=following.committed_ms,
            size=self.size + following.size,
        )

    def encode(self) -> messages.Extent:
        encoded = messages.Extent(
            base_offset=self.base_offset,
            end_offset=self.end_offset,
            max_timestamp=self.max_timestamp,
            committed_ms=self.committed_ms,
            size=self.size,
            position=self.position,
            marker=self.marker,
        )
        if self.stored is not None:
            encoded.object_id.time_ms, encoded.object_id.nonce = self.stored.key
            encoded.object_size = self.stored.size
        return encoded


class Objects:
    """An object that has lost its last extent never gets another."""

    def __init__(self) -> None:
        self.live: dict[ObjectKey, StoredObject] = {}
        self.garbage: list[StoredObject] = []

    def get(self, object_id: messages.ObjectId, size: int) -> StoredObject:
        key = object_id.time_ms, object_id.nonce
        return self.live.get(key) or StoredObject(key, size)

    def decode(self, partition: PartitionKey, each: messages.Extent) -> Extent:
        stored = None if each.marker else self.get(each.object_id, each.object_size)
        offsets, times = (each.base_offset, each.end_offset), (each.max_timestamp, each.committed_ms)
        return Extent(partition, *offsets, *times, each.size, stored, each.position, each.marker)

    def hold(self, extent: Extent) -> None:
        if (stored := extent.stored) is not None:
            self.live[stored.key] = stored
            stored.extents[extent] = None
            stored.live_bytes += extent.size

    def release(self, extent: Extent) -> None:
        if (stored := extent.stored) is not None:
            del stored.extents[extent]
            stored.live_bytes -= extent.size
            self.discard_if_unused(stored)

    def discard_if_unused(self, stored: StoredObject) -> None:
        if not stored.extents:
            self.live.pop(stored.key, None)
            self.garbage.append(stored)
