"""One diskless partition: what a log would know, without the records. Each change is written as it is made."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from operator import attrgetter

from data_plane.log.aborted import ENTRY
from data_plane.log.origin import restored_producer, saved_producer
from data_plane.log.transactions import Transactions
from data_plane.producers import Appended, Producers
from data_plane.sequencer.extents import MAX_EXTENT_BYTES, Extent, Objects, StoredObject
from data_plane.sequencer.keys import Kind, key_of
from headrace_core.generated import diskless_pb2 as messages
from headrace_core.metadata.image import PartitionKey
from headrace_core.records.batch import Batch
from headrace_core.records.markers import read_marker
from headrace_core.topic_config import TopicConfig

Write = Callable[[bytes, bytes | None], None]


class SequencedPartition:
    def __init__(self, key: PartitionKey, first_unseen_producer_id: int, objects: Objects, write: Write) -> None:
        self.key = key
        self.start_offset = 0
        self.extents: list[Extent] = []
        """With no gap between them. The first may begin before the start."""
        self.size_bytes = 0
        self.producers = Producers()
        self.producers.highest_forgotten_id = first_unseen_producer_id - 1
        self.transactions = Transactions()
        self._objects = objects
        self._write = write

    @property
    def end_offset(self) -> int:
        return self.extents[-1].end_offset if self.extents else self.start_offset

    @property
    def stable_offset(self) -> int:
        return max(self.start_offset, min(self.transactions.unstable_offset, self.end_offset))

    def index_of(self, offset: int) -> int:
        """Of the first extent that ends after it."""
        return bisect_right(self.extents, offset, key=attrgetter("end_offset"))

    def load(self, values: Sequence[tuple[Kind, int, bytes]]) -> None:
        """They are in the order of their keys."""
        opened: list[tuple[int, int]] = []
        for kind, number, value in values:
            if kind == Kind.BOUNDS:
                bounds = messages.SequencedBounds.FromString(value)
                self.start_offset = bounds.start_offset
                self.producers.highest_forgotten_id = bounds.highest_forgotten_producer_id
            elif kind == Kind.EXTENT:
                self.extents.append(extent := self._objects.decode(self.key, messages.Extent.FromString(value)))
                self._objects.hold(extent)
                self.size_bytes += extent.size
            elif kind == Kind.PRODUCER:
                saved = messages.SequencedProducer.FromString(value)
                producer = self.producers.by_id[number] = restored_producer(saved.producer)
                producer.ended_number = saved.ended_number
                opened += [(saved.open_offset, number)] if saved.HasField("open_offset") else []
            else:
                self.transactions.aborted.entries += value
        for offset, producer_id in sorted(opened):
            self.transactions.begin(producer_id, offset)
        self._drop_before_start()  # A long trim takes several writes, and the last owner may not have made them all.

    def append(self, header: Batch, stored: StoredObject, position: int, now_ms: int) -> Appended:
        extent = self._extent_of(header, now_ms, stored, position)
        last = self.extents[-1] if self.extents else None
        is_adjacent = last is not None and last.stored is stored and last.position + last.size == position
        if last is not None and is_adjacent and last.size + extent.size <= MAX_EXTENT_BYTES:
            self._replace(len(self.extents) - 1, len(self.extents), last.extended_by(extent))
        else:
            self._replace(len(self.extents), len(self.extents), extent)
        append_time_ms = header.max_timestamp if header.has_log_append_time else -1
        appended = Appended(extent.base_offset, extent.end_offset, append_time_ms)
        if header.producer_id >= 0:
            self.producers.apply(header, appended, now_ms)
            if header.is_transactional:
                self.transactions.begin(header.producer_id, extent.base_offset)
            self._save_producer(header.producer_id)
        return appended

    def append_marker(self, marker: Batch, transaction_number: int, now_ms: int) -> None:
        offset, aborted = self.end_offset, self.transactions.aborted
        marker.set_base_offset(offset)
        self._replace(len(self.extents), len(self.extents), self._extent_of(marker, now_ms, None, 0))
        commits, coordinator_epoch = read_marker(marker)
        self.producers.apply_marker(marker, coordinator_epoch, now_ms)
        producer = self.producers.by_id[marker.producer_id]
        producer.ended_number = max(producer.ended_number, transaction_number)
        self.transactions.end(marker.producer_id, offset, commits)
        self.transactions.note_committed(offset + 1)  # Nobody hears of this before it is committed.
        if aborted.reaches(offset):
            self._write(key_of(Kind.ABORTED, self.key, offset), bytes(aborted.entries[-ENTRY.size :]))
        self._save_producer(marker.producer_id)

    def relocate(self, merged: Extent) -> None:
        """It takes the place of those that it covers, unless they have all been trimmed meanwhile."""
        first, stop = self.index_of(merged.base_offset), self.index_of(merged.end_offset)
        if first < stop:
            self._replace(first, stop, merged)

    def trim(self, offset: int) -> None:
        if offset > self.start_offset:
            self.start_offset = offset
            self._save_bounds()
            self._drop_before_start()

    def apply_retention(self, config: TopicConfig, now_ms: int) -> None:
        excess_bytes = self.size_bytes - config.retention_bytes if config.retention_bytes >= 0 else 0
        start_offset = 0
        for extent in self.extents if config.deletes else []:
            if not (0 <= config.retention_ms < now_ms - extent.newest_ms or extent.size <= excess_bytes):
                break
            start_offset, excess_bytes = extent.end_offset, excess_bytes - extent.size
        self.trim(start_offset)

    def expire_producers(self, cutoff_ms: int) -> None:
        known = list(self.producers.by_id)
        self.producers.expire(cutoff_ms, self.transactions.open)
        if len(known) > len(self.producers.by_id):
            self._save_bounds()
            self._delete(Kind.PRODUCER, [each for each in known if each not in self.producers.by_id])

    def delete(self) -> None:
        self.start_offset = self.end_offset
        self._drop_before_start()
        self._delete(Kind.PRODUCER, list(self.producers.by_id))
        self._delete(Kind.BOUNDS, [0])

    def _extent_of(self, batch: Batch, now_ms: int, stored: StoredObject | None, position: int) -> Extent:
        offsets = self.end_offset, self.end_offset + batch.last_offset_delta + 1
        marker = bytes(batch.data.view) if stored is None else b""
        return Extent(self.key, *offsets, batch.max_timestamp, now_ms, batch.size, stored, position, marker)

    def _replace(self, first: int, stop: int, extent: Extent | None) -> None:
        gone, self.extents[first:stop] = self.extents[first:stop], [] if extent is None else [extent]
        self._delete(Kind.EXTENT, [each.base_offset for each in gone])
        if extent is not None:
            self._write(key_of(Kind.EXTENT, self.key, extent.base_offset), extent.encode().SerializeToString())
            self._objects.hold(extent)
            self.size_bytes += extent.size
        for each in gone:
            self._objects.release(each)
            self.size_bytes -= each.size

    def _drop_before_start(self) -> None:
        self._replace(0, self.index_of(self.start_offset), None)
        aborted = self.transactions.aborted
        before = aborted.entries
        aborted.forget_before(self.start_offset)
        forgotten = ENTRY.iter_unpack(before[: len(before) - len(aborted.entries)])
        self._delete(Kind.ABORTED, [marker_offset for _, _, marker_offset, _ in forgotten])

    def _save_bounds(self) -> None:
        forgotten_id = self.producers.highest_forgotten_id
        bounds = messages.SequencedBounds(start_offset=self.start_offset, highest_forgotten_producer_id=forgotten_id)
        self._write(key_of(Kind.BOUNDS, self.key), bounds.SerializeToString())

    def _save_producer(self, producer_id: int) -> None:
        producer = self.producers.by_id[producer_id]
        saved = messages.SequencedProducer(
            producer=saved_producer(producer_id, producer, self.end_offset),
            open_offset=self.transactions.open.get(producer_id),
            ended_number=producer.ended_number,
        )
        self._write(key_of(Kind.PRODUCER, self.key, producer_id), saved.SerializeToString())

    def _delete(self, kind: Kind, numbers: Sequence[int]) -> None:
        for number in numbers:
            self._write(key_of(kind, self.key, number), None)
