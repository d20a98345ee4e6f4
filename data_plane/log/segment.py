"""What is known about one segment file. It only keeps the books; others do the I/O."""

from pathlib import Path
from typing import Final

from data_plane.log.index import OFFSET_ENTRY_BYTES, TIME_ENTRY_BYTES, Index
from data_plane.log.scanner import Landmark
from headrace_core.disk import File
from headrace_core.records.batch import NO_TIMESTAMP, Batch

_RECENT_BATCHES: Final = 1024
NO_HORIZON: Final = -1


class Segment:
    """The first `size` bytes of the file are whole batches, and they never change: `sendfile` may be reading them."""

    def __init__(self, path: Path, base_offset: int) -> None:
        self.path: Final = path
        self.base_offset: Final = base_offset
        self.end_offset = base_offset
        self.size = 0
        self.checkpointed_end_offset = base_offset  # Behind `end_offset` while the segment needs a checkpoint.

        self.first_timestamp = NO_TIMESTAMP  # Where `segment.ms` counts from.
        self.max_timestamp = NO_TIMESTAMP
        self.max_timestamp_offset = base_offset  # The last offset of the first batch that has it.
        self.written_ms = 0  # When its last batch was stored here.

        self.records_end_offset = base_offset  # Only empty batches follow it.
        # Of the first batch that has a delete horizon.
        self.horizon_ms: int = NO_HORIZON
        self.horizon_end_offset = base_offset

        self.offsets: Final = Index(".index", OFFSET_ENTRY_BYTES)
        self.times: Final = Index(".timeindex", TIME_ENTRY_BYTES)
        self.indexed_position = 0  # Of the batch with the latest entry in `offsets`.

        # Every boundary between the latest batches, up to (end_offset, size). They spare tail reads all I/O.
        self.recent_offsets = [base_offset]
        self.recent_positions = [0]
        self._size_at_last_rest = 0

        self.file: File | None = None  # Belongs to `OpenFiles`.
        self.was_read = False  # Since the last `rest`.
        self.damaged_positions: list[int] = []

        # These belong to `Pruner`.
        self.held_file: File | None = None  # While its name is being given to its cleaned successor.
        self.is_dropped = False
        self.revision = 0  # Rises when `path` may come to mean another file, or none.
        self.has_swap_mark = False

    @property
    def has_records(self) -> bool:
        return self.records_end_offset > self.base_offset

    @property
    def newest_ms(self) -> int:
        """What its age is counted from."""
        return self.max_timestamp if self.max_timestamp >= 0 else self.written_ms

    def add(self, batch: Batch, index_interval_bytes: int, now_ms: int) -> None:
        """Takes note of the batch at position `size`, of which it needs only the header."""
        position = self.size
        last_offset = batch.last_offset
        has_records = batch.record_count > 0
        timestamp = batch.max_timestamp if has_records else NO_TIMESTAMP
        if position == 0:
            self.first_timestamp = timestamp if timestamp >= 0 else now_ms
        if timestamp > self.max_timestamp:
            self.max_timestamp = timestamp
            self.max_timestamp_offset = last_offset
        if position - self.indexed_position > index_interval_bytes:
            self.indexed_position = position
            self.offsets.add(last_offset - self.base_offset, position)
            self.times.add(self.max_timestamp, self.max_timestamp_offset - self.base_offset)
        self.size = position + batch.size
        self.end_offset = last_offset + 1
        self.written_ms = now_ms
        if not has_records:
            self.forget_all_recent()  # A read that starts at an empty batch must look at it, to pass over it.
            return
        self.records_end_offset = self.end_offset
        if batch.has_delete_horizon and self.horizon_ms == NO_HORIZON:
            self.horizon_ms, self.horizon_end_offset = batch.base_timestamp, self.end_offset

        if len(self.recent_offsets) > _RECENT_BATCHES:
            self._forget_recent(_RECENT_BATCHES // 2)
        self.recent_offsets.append(self.end_offset)
        self.recent_positions.append(self.size)

    def repair_indexes(self, rebuilt: "Segment") -> None:
        self.offsets.repair(rebuilt.offsets)
        self.times.repair(rebuilt.times)
        self.checkpointed_end_offset = self.base_offset

    def forget_all_recent(self) -> None:
        self.recent_offsets = [self.end_offset]
        self.recent_positions = [self.size]

    def rest(self) -> bool:
        """Frees the memory that was not needed since the last call. Returns whether the segment was idle all along."""
        idle = not self.was_read and self.size == self._size_at_last_rest
        if not self.was_read:
            self.offsets.unload()
            self.times.unload()
        self._forget_recent(last_up_to(self.recent_positions, self._size_at_last_rest))
        self._size_at_last_rest = self.size
        self.was_read = False
        return idle

    def _forget_recent(self, batches: int) -> None:
        if batches > 0:
            self.recent_offsets = self.recent_offsets[batches:]
            self.recent_positions = self.recent_positions[batches:]

    def landmark(self, offset: int) -> Landmark | None:
        """A batch at or before the one with `offset`. None if that takes index entries that are not in memory."""
        number = last_up_to(self.recent_offsets, offset)
        if number >= 0:
            return Landmark(self.recent_positions[number], self.recent_offsets[number])
        number = self.offsets.last_with_key_up_to(offset - self.base_offset)
        if number >= 0:
            return self.indexed_landmark(number)
        return Landmark(0, self.base_offset) if self.offsets.unloaded.size == 0 else None

    def indexed_landmark(self, number: int) -> Landmark:
        return Landmark(self.offsets.value(number), self.base_offset + self.offsets.key(number), is_last=True)

    def estimate_position(self, offset: int) -> int:
        """Exact among the recent batches. Before them, it takes all records to be of one size."""
        if offset <= self.base_offset:
            return 0
        number = last_up_to(self.recent_offsets, offset)
        if number >= 0:
            return self.recent_positions[number]
        return self.recent_positions[0] * (offset - self.base_offset) // (self.recent_offsets[0] - self.base_offset)


def last_up_to(rising: list[int], bound: int) -> int:
    """The index of the last number that is at most `bound`, or -1. Compiled, it is several times faster than bisect."""
    low = 0
    high = len(rising)
    while low < high:
        middle = (low + high) >> 1
        if rising[middle] <= bound:
            low = middle + 1
        else:
            high = middle
    return low - 1
