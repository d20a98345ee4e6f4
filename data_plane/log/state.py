"""All that follows from a log's batches. An append and recovery change it through the same `apply`."""

from pathlib import Path
from typing import Final

from data_plane.log.epochs import LeaderEpochs
from data_plane.log.layout import segment_path
from data_plane.log.segment import Segment
from data_plane.log.transactions import Transactions
from data_plane.producers import Appended, Producers
from headrace_core.dotted import INT64_MAX
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.records.batch import Batch
from headrace_core.records.markers import read_marker


class LogState:
    def __init__(self, directory: Path) -> None:
        self.directory: Final = directory
        # Each starts where the one before ends, and only the last may be empty. A log with no files has none.
        self.segments: Final[list[Segment]] = []
        self.epochs: Final = LeaderEpochs()
        self.producers: Final = Producers()
        self.transactions: Final = Transactions()
        self.start_offset = 0  # The first segment may begin before it, and it may lie inside a batch.
        self.end_offset = 0
        self.clean_offset = 0  # Below it no two records have the same key.
        self.has_lost_start = False  # Recovery found the first segments gone, though nothing had deleted them.
        self.is_closed = False
        self.is_retired = False  # Its files are about to be cut or removed, so nothing more may be written.
        self.committed_offset: int = INT64_MAX  # All of the log, unless its owner says otherwise.

    @property
    def deleted_offset(self) -> int:
        """The start, as far as it was meant. Other replicas must not delete what this one has merely lost."""
        return 0 if self.has_lost_start else self.start_offset

    @property
    def first_offset(self) -> int:
        """Where its files begin."""
        return self.segments[0].base_offset if self.segments else self.end_offset

    def check_open(self) -> None:
        if self.is_closed:
            raise Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER, "The log is closed.")

    def next_segment(self) -> Segment:
        """An empty segment at the end of the log, for the caller to add once its file exists."""
        return Segment(segment_path(self.directory, self.end_offset), self.end_offset)

    def apply(self, batch: Batch, index_interval_bytes: int, now_ms: int) -> Appended:
        """Takes note of a batch that has been written at the end of the last segment."""
        appended = Appended(
            batch.base_offset, batch.end_offset, batch.max_timestamp if batch.has_log_append_time else -1
        )
        self.segments[-1].add(batch, index_interval_bytes, now_ms)
        self.epochs.begin(batch.leader_epoch, appended.base_offset)
        if batch.is_control:
            commits, coordinator_epoch = read_marker(batch)
            self.producers.apply_marker(batch, coordinator_epoch, now_ms)
            self.transactions.end(batch.producer_id, appended.base_offset, commits)
        else:
            self.producers.apply(batch, appended, now_ms)
            if batch.is_transactional and batch.record_count > 0:  # The cleaner keeps no marker for an emptied one.
                self.transactions.begin(batch.producer_id, appended.base_offset)
        self.end_offset = appended.end_offset
        return appended

    def forget_aborted_before(self, clean_offset: int) -> None:
        """The cleaner has removed their records. An entry that outlived its marker would hide later transactions."""
        self.transactions.aborted.forget_before(max(clean_offset, self.first_offset))

    def segment_number(self, offset: int) -> int:
        """The index in `segments` of the one that holds `offset`; the nearest, if the offset is outside the log."""
        low = 0
        high = len(self.segments) - 1
        while low < high:
            middle = (low + high + 1) >> 1
            if self.segments[middle].base_offset <= offset:
                low = middle
            else:
                high = middle - 1
        return low

    def skip_empty_segments(self, offset: int, limit_offset: int) -> int:
        """Moves an offset on while no record follows in its segment, and there is more to read in the next."""
        number = self.segment_number(offset)
        while offset >= self.segments[number].records_end_offset:
            end_offset = self.segments[number].end_offset
            if end_offset >= limit_offset or end_offset >= self.end_offset:
                break
            offset, number = end_offset, number + 1
        return offset

    def estimate_bytes(self, offset: int, limit_offset: int) -> int:
        if offset >= limit_offset or offset >= self.end_offset:
            return 0
        total = 0
        for number in range(self.segment_number(offset), self.segment_number(limit_offset) + 1):
            segment = self.segments[number]
            total += segment.estimate_position(limit_offset) - segment.estimate_position(offset)
        return total
