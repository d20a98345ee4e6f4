"""Writes one cleaned segment. Its batches span the same offsets as those that it replaces, with no gap."""

from pathlib import Path
from typing import Final

from data_plane.log.checkpoint_format import adopt_summary, summarize
from data_plane.log.layout import segment_path
from data_plane.log.segment import Segment
from headrace_core.disk import Disk
from headrace_core.dotted import INT32_MAX
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.cleaner_pb2 import CleanedSegment
from headrace_core.records.batch import Batch

_WRITE_BYTES: Final = 1 << 20
_SYNC_BYTES: Final = 16 << 20  # One long sync would hold up the appends to every log on the file system.


class Draft:
    def __init__(self, disk: Disk, path: Path, base_offset: int, index_interval_bytes: int, now_ms: int) -> None:
        self._file: Final = disk.open(path, create=True)
        self._segment: Final = Segment(path, base_offset)
        self._index_interval_bytes: Final = index_interval_bytes
        self._now_ms: Final = now_ms
        self._unwritten = bytearray()
        self._synced_size = 0
        # Offsets from the segment's end up to here wait for a filler. One never spans two epochs.
        self._gap_end_offset = base_offset
        self._gap_epoch = 0

    @property
    def size(self) -> int:
        return self._segment.size

    def keep(self, batch: Batch) -> None:
        self._fill_gap()
        self._add(batch)

    def leave_out(self, batch: Batch) -> None:
        if batch.leader_epoch != self._gap_epoch:
            self._fill_gap()
        self._gap_end_offset, self._gap_epoch = batch.end_offset, batch.leader_epoch

    def finish(self) -> CleanedSegment:
        self._fill_gap()
        self._write()
        self._file.sync()
        segment = self._segment
        return CleanedSegment(
            base_offset=segment.base_offset,
            summary=summarize(segment),
            offset_entries=bytes(segment.offsets.entries),
            time_entries=bytes(segment.times.entries),
        )

    def _fill_gap(self) -> None:
        if self._gap_end_offset > self._segment.end_offset:
            self._add(Batch.filler(self._segment.end_offset, self._gap_end_offset, self._gap_epoch))

    def _add(self, batch: Batch) -> None:
        if self.size + batch.size > INT32_MAX:
            raise Refusal(ErrorCode.RECORD_LIST_TOO_LARGE, "a cleaned segment would outgrow 2 GiB")
        self._segment.add(batch, self._index_interval_bytes, self._now_ms)
        self._unwritten += batch.data.view
        if len(self._unwritten) >= _WRITE_BYTES:
            self._write()
        if self.size - self._synced_size >= _SYNC_BYTES:
            self._file.sync()
            self._synced_size = self.size

    def _write(self) -> None:
        self._file.write(self.size - len(self._unwritten), [self._unwritten])
        self._unwritten = bytearray()


def segment_of(cleaned: CleanedSegment, directory: Path) -> Segment:
    """A finished draft as its log is to know it. The next checkpoint writes its indexes."""
    segment = Segment(segment_path(directory, cleaned.base_offset), cleaned.base_offset)
    adopt_summary(segment, cleaned.summary)
    segment.offsets.adopt(cleaned.offset_entries)
    segment.times.adopt(cleaned.time_entries)
    return segment
