"""Writes batches at the end of a log, and starts a new segment when the last one is due."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Final

from data_plane.log.index import OFFSET_ENTRY_BYTES, TIME_ENTRY_BYTES
from data_plane.log.open_files import OpenFiles
from data_plane.log.segment import Segment
from data_plane.log.state import LogState
from data_plane.producers import Appended
from headrace_core.environment import Environment
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.records.batch import Batch
from headrace_core.topic_config import TopicConfig

_logger = logging.getLogger(__name__)

_MAX_RELATIVE_OFFSET: Final = 0x7FFF_FFFF
# Writing into reserved room takes ext4 a tenth to a quarter less time. A segment gets up to a quarter of its size.
_RESERVES_FROM_BYTES: Final = 1 << 20
_MAX_RESERVED_BYTES: Final = 8 << 20


class Appender:
    def __init__(
        self,
        state: LogState,
        environment: Environment,
        files: OpenFiles,
        on_roll: Callable[[], None],
        on_error: Callable[[OSError], None],
    ) -> None:
        self._state: Final = state
        self._environment: Final = environment
        self._now_ms: Final = environment.now_ms
        self._files: Final = files
        self._on_roll: Final = on_roll
        self._on_error: Final = on_error
        self.appended_bytes = 0
        self._is_failing = False  # Keeps a full disk to one log line.
        self._reserved_up_to = 0  # In the last segment.

        # Copied out of the topic's settings, which are slow to read.
        self._stamps_append_time = False
        self._preallocates = False
        self._index_interval_bytes = 0
        self._segment_bytes = 0
        self._segment_index_bytes = 0
        self._segment_ms = 0
        self._max_jitter_ms = 0
        self._jitter_ms = 0

    def configure(self, config: TopicConfig) -> None:
        self._stamps_append_time = config.message_timestamp_type == "LogAppendTime"
        self._preallocates = config.preallocate
        self._index_interval_bytes = config.index_interval_bytes
        self._segment_bytes = config.segment_bytes
        self._segment_index_bytes = config.segment_index_bytes
        self._segment_ms = config.segment_ms
        self._max_jitter_ms = min(config.segment_jitter_ms, config.segment_ms)
        self._draw_jitter()

    def append(self, batch: Batch, leader_epoch: int) -> Appended:
        state = self._state
        if batch.size > self._segment_bytes:
            message = f"The batch has {batch.size} bytes, and segment.bytes is {self._segment_bytes}."
            raise Refusal(ErrorCode.RECORD_LIST_TOO_LARGE, message)
        duplicate = state.producers.check(batch)
        if duplicate is not None:  # Kafka answers a repeat with its timestamp, whoever gave it that.
            timestamp_ms = batch.max_timestamp if duplicate.append_time_ms < 0 else duplicate.append_time_ms
            return Appended(duplicate.base_offset, duplicate.end_offset, timestamp_ms)
        if state.transactions.open and not batch.is_transactional and batch.producer_id in state.transactions.open:
            raise Refusal(ErrorCode.INVALID_TXN_STATE, "The batch is not transactional, but a transaction is open.")

        now_ms = self._now_ms()
        batch.set_base_offset(state.end_offset)
        batch.set_leader_epoch(leader_epoch)
        if self._stamps_append_time:
            batch.set_max_timestamp(now_ms, log_append_time=True)
        self.appended_bytes += batch.size
        return self.store(batch, now_ms)

    def store(self, batch: Batch, now_ms: int) -> Appended:
        """Writes a batch as it is. It must have the next offset."""
        state = self._state
        try:
            if not state.segments or self._is_due(state.segments[-1], batch, now_ms):
                self._roll()
            self._write(state.segments[-1], batch)
        except OSError as error:
            raise self._note_failure(error) from None
        self._is_failing = False
        return state.apply(batch, self._index_interval_bytes, now_ms)

    def roll(self) -> None:
        """Closes the last segment, which must not be empty, ahead of its time."""
        try:
            self._roll()
        except OSError as error:
            raise self._note_failure(error) from None

    def _note_failure(self, error: OSError) -> Refusal:
        if not self._is_failing:
            _logger.error("Cannot append to %s: %s", self._state.directory, error)
        self._is_failing = True
        self._on_error(error)
        return Refusal(ErrorCode.KAFKA_STORAGE_ERROR, f"The log cannot be written: {error.strerror}.")

    def _is_due(self, segment: Segment, batch: Batch, now_ms: int) -> bool:
        timestamp = batch.max_timestamp
        return segment.size > 0 and (
            segment.size + batch.size > self._segment_bytes
            or (timestamp if timestamp >= 0 else now_ms) - segment.first_timestamp > self._segment_ms - self._jitter_ms
            or segment.offsets.size + OFFSET_ENTRY_BYTES > self._segment_index_bytes
            or segment.times.size + TIME_ENTRY_BYTES > self._segment_index_bytes
            or batch.last_offset - segment.base_offset > _MAX_RELATIVE_OFFSET
        )

    def _roll(self) -> None:
        state = self._state
        if not state.segments:
            self._environment.disk.make_directory(state.directory)
        elif self._preallocates or state.segments[-1].size >= _RESERVES_FROM_BYTES:
            self._files.file_of(state.segments[-1]).truncate(state.segments[-1].size)
        segment = state.next_segment()
        file = self._files.file_of(segment, create=True)
        self._reserved_up_to = self._segment_bytes if self._preallocates else 0
        if self._preallocates:
            file.reserve(0, self._segment_bytes)
        state.segments.append(segment)
        self._draw_jitter()
        if len(state.segments) > 1:
            self._on_roll()

    def _write(self, segment: Segment, batch: Batch) -> None:
        file = self._files.file_of(segment)
        if segment.size >= _RESERVES_FROM_BYTES and segment.size + batch.size > self._reserved_up_to:
            ahead = min(segment.size // 4, _MAX_RESERVED_BYTES)
            file.reserve(segment.size, ahead)
            self._reserved_up_to = segment.size + ahead
        try:
            file.write(segment.size, [batch.data.view])
        except OSError:
            # No reader knows of these bytes. If they cannot be removed, the next append or recovery disposes of them.
            with suppress(OSError):
                file.truncate(segment.size)
            raise

    def _draw_jitter(self) -> None:
        self._jitter_ms = self._environment.random.randrange(self._max_jitter_ms) if self._max_jitter_ms else 0
