"""The rules of compaction, one batch at a time. No I/O."""

from typing import Final

from mypy_extensions import i64

from data_plane.cleaner.courtesy import Courtesy
from data_plane.cleaner.offset_map import FULL, OffsetMap
from data_plane.cleaner.outcomes import Outcomes
from headrace_core.generated.cleaner_pb2 import CleaningPass
from headrace_core.records.batch import UNCOMPRESSED, Batch
from headrace_core.records.compression import compress
from headrace_core.records.walk import Records, Selection

_BUDGET_PER_BITMAP_BYTE: Final = 16
_LATEST_HORIZON_MS: Final = 1 << 60


class Sieve:
    """First it is shown the dirty batches in order, until it is full. Then it sifts all batches in order."""

    def __init__(self, plan: CleaningPass, end_offset: int) -> None:
        self.outcomes: Final = Outcomes(plan.aborted)
        self._now_ms = 0
        self._courtesy = Courtesy()
        self.mapped_offset: int = plan.clean_offset
        """It knows the latest offset below this of every key that has been written since the log was last cleaned."""
        dirty_offsets = max(0, end_offset - plan.clean_offset)
        # A bit for each of the first dirty offsets, set if its record is displaced. It spares hashing a key twice.
        self._displaced: Final = bytearray(min(dirty_offsets // 8 + 1, plan.map_bytes // _BUDGET_PER_BITMAP_BYTE))
        self._bitmap_start: Final[i64] = plan.clean_offset
        self._bitmap_end: Final[i64] = plan.clean_offset + 8 * len(self._displaced)
        self._latest: Final = OffsetMap(plan.map_bytes - len(self._displaced), plan.map_load_factor, dirty_offsets)
        self._settled_offset: Final[int] = min(plan.settled_offset, plan.clean_offset)
        self._pinned_offsets: Final = set(plan.pinned_offsets)
        self._delete_retention_ms: Final[int] = plan.delete_retention_ms
        self._levels: Final = list(plan.compression_levels)

    def begin_step(self, now_ms: int) -> None:
        self._now_ms, self._courtesy = now_ms, Courtesy()

    def learn(self, batch: Batch) -> bool:
        """Returns False once the map is full."""
        if batch.end_offset <= self.mapped_offset:
            return True
        if not batch.is_control and not self.outcomes.is_aborted(batch):  # A marker's key is not a user's key.
            records = Records(batch)
            while records.advance():
                self._courtesy.note_record()
                is_dirty = records.has_key and records.offset >= self.mapped_offset
                if is_dirty and not self._note(records):
                    self.mapped_offset = records.offset
                    return False
        self.mapped_offset = batch.end_offset
        return True

    def sift(self, batch: Batch) -> Batch | None:
        """The batch itself if it is to stay as it is, and None if a filler can take its place."""
        if batch.base_offset >= self.mapped_offset:
            return batch
        if batch.is_control:
            return self._sift_marker(batch)
        self.outcomes.pass_over(batch)
        if self.outcomes.is_aborted(batch):
            return self._emptied(batch)
        drops_tombstones = self._has_outlived_its_horizon(batch)
        kept = Selection()
        has_tombstones = False
        records = Records(batch)
        while records.advance():
            self._courtesy.note_record()
            is_tombstone = records.is_tombstone
            if not self._is_displaced(records) and not (is_tombstone and drops_tombstones):
                has_tombstones = has_tombstones or is_tombstone
                kept.add(records)

        if kept.count == 0:
            return self._emptied(batch)
        if has_tombstones and not batch.has_delete_horizon and batch.end_offset <= self.mapped_offset:
            return self._stamped(batch, kept)
        if kept.count == batch.record_count:
            return batch
        return self._packed(batch, kept, kept.body(), batch.base_timestamp, batch.has_delete_horizon and has_tombstones)

    def _sift_marker(self, marker: Batch) -> Batch | None:
        """Once it is spent, it goes the way of a tombstone."""
        if not self.outcomes.is_spent(marker):
            return marker
        if marker.has_delete_horizon:
            return None if self._has_outlived_its_horizon(marker) else marker
        if marker.base_offset in self._pinned_offsets:
            return marker
        kept, records = Selection(), Records(marker)
        records.advance()
        kept.add(records)
        return self._stamped(marker, kept)

    def _has_outlived_its_horizon(self, batch: Batch) -> bool:
        is_settled = batch.end_offset <= self._settled_offset
        return is_settled and batch.has_delete_horizon and batch.base_timestamp <= self._now_ms

    def _note(self, records: Records) -> bool:
        previous = self._latest.put(records.key(), records.offset)
        if self._bitmap_start <= previous < self._bitmap_end:
            bit = previous - self._bitmap_start
            self._displaced[bit >> 3] |= 1 << (bit & 7)
        return previous != FULL

    def _is_displaced(self, records: Records) -> bool:
        if self._bitmap_start <= records.offset < self._bitmap_end:
            bit = records.offset - self._bitmap_start
            return self._displaced[bit >> 3] >> (bit & 7) & 1 != 0
        return records.has_key and self._latest.get(records.key()) > records.offset

    def _emptied(self, batch: Batch) -> Batch | None:
        if batch.base_offset not in self._pinned_offsets:
            return None
        if batch.record_count == 0:
            return batch
        return batch.with_records(b"", UNCOMPRESSED, 0, batch.base_timestamp, batch.max_timestamp, False)

    def _stamped(self, batch: Batch, kept: Selection) -> Batch:
        """The horizon takes the place of the base timestamp, so every record's delta changes."""
        horizon_ms = min(self._now_ms + self._delete_retention_ms, _LATEST_HORIZON_MS)
        body = kept.body()
        records = Records(
            batch.with_records(body, UNCOMPRESSED, kept.count, batch.base_timestamp, kept.max_timestamp, False)
        )
        rebased: list[bytes] = []
        while records.advance():
            if (record := records.rebased(horizon_ms)) is None:  # Its tombstones then stay for good.
                return self._packed(batch, kept, body, batch.base_timestamp, False)
            rebased.append(record)
        return self._packed(batch, kept, b"".join(rebased), horizon_ms, True)

    def _packed(self, batch: Batch, kept: Selection, body: bytes, base_timestamp: int, has_horizon: bool) -> Batch:
        packed = compress(body, batch.codec, self._levels[batch.codec])
        return batch.with_records(packed, batch.codec, kept.count, base_timestamp, kept.max_timestamp, has_horizon)
