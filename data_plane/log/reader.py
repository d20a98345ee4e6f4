"""Reads one log, for consumers and for followers."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Final, TypeVar

from data_plane.log import timestamps
from data_plane.log.cold import ColdReader, Superseded
from data_plane.log.copies import checked_batch
from data_plane.log.open_files import OpenFiles
from data_plane.log.scanner import Damage, Wanted, WouldBlock
from data_plane.log.segment import Segment
from data_plane.log.state import LogState
from data_plane.log.timestamps import TimestampedOffset
from data_plane.log.warm import LogRange, find_range
from headrace_core.buffers import Slice
from headrace_core.disk import Disk
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.topic_config import TopicConfig

_logger = logging.getLogger(__name__)
_Result = TypeVar("_Result")


class LogReader:
    """Reads take a `limit_offset`, such as the high watermark, and see only the batches that lie wholly below it.

    A consumer's read starts with records if any follow, because not every client moves past an empty batch by itself.
    """

    def __init__(
        self, disk: Disk, state: LogState, files: OpenFiles, lock: asyncio.Lock, on_damage: Callable[[int], None]
    ) -> None:
        self._state: Final = state
        self._files: Final = files
        self._on_damage: Final = on_damage
        self._cold: Final = ColdReader(disk, lock, self._note_bad_batch)

    def configure(self, config: TopicConfig) -> None:
        self._cold.index_interval_bytes = config.index_interval_bytes

    def read(self, offset: int, limit_offset: int, max_bytes: int, at_least_one: bool) -> LogRange | None:
        """Whole batches of one segment, from the one with `offset` on. After `WouldBlock`, use `read_cold`."""
        return self._read_warm(self._plan(offset, limit_offset, max_bytes, at_least_one, True))

    async def read_cold(self, offset: int, limit_offset: int, max_bytes: int, at_least_one: bool) -> bytes | None:
        return await self._from_disk(
            lambda: self._read_cold(self._plan(offset, limit_offset, max_bytes, at_least_one, True))
        )

    def read_copies(self, offset: int, limit_offset: int, max_bytes: int) -> LogRange | None:
        """Like `read`, but it passes over nothing. After `WouldBlock`, use `read_copies_cold`."""
        return self._read_warm(self._plan(offset, limit_offset, max_bytes, True, False))

    async def read_copies_cold(self, offset: int, limit_offset: int, max_bytes: int) -> tuple[memoryview, int]:
        """Batches of one epoch that have passed a follower's own checks, and their end. Raises a `Refusal`."""
        found = await self._from_disk(lambda: self._read_cold(self._plan(offset, limit_offset, max_bytes, True, False)))
        records = Slice.copy_of(found or b"")
        epoch, position, end_offset = self._state.epochs.at(offset), 0, offset
        try:
            while position < len(records):
                batch = checked_batch(records, position, end_offset, epoch, position == 0)
                end_offset, position = batch.end_offset, position + batch.size
        except Damage:
            segment = self._state.segments[self._state.segment_number(end_offset)]
            self._note_bad_batch(segment, Damage(segment.estimate_position(end_offset), "has a wrong leader epoch"))
        if position == 0:
            raise Refusal(ErrorCode.CORRUPT_MESSAGE, f"The log is damaged at offset {offset}.")
        return records.view[:position], end_offset

    async def find_timestamp(self, timestamp_ms: int, limit_offset: int) -> TimestampedOffset | None:
        """The first record at or after a time."""
        state = self._state
        return await self._from_disk(
            lambda: timestamps.find_timestamp(
                self._cold, state.segments, timestamp_ms, range(state.start_offset, limit_offset)
            )
        )

    async def find_max_timestamp(self, limit_offset: int) -> TimestampedOffset | None:
        """The first record with the greatest timestamp."""
        state = self._state
        return await self._from_disk(
            lambda: timestamps.find_max_timestamp(self._cold, state.segments, range(state.start_offset, limit_offset))
        )

    def _plan(
        self, offset: int, limit_offset: int, max_bytes: int, at_least_one: bool, skips_empty: bool
    ) -> Wanted | None:
        state = self._state
        state.check_open()
        if offset < state.start_offset:
            raise Refusal(ErrorCode.OFFSET_OUT_OF_RANGE, f"The log starts at offset {state.start_offset}.")
        if offset >= limit_offset or offset >= state.end_offset:
            return None
        if skips_empty:
            offset = state.skip_empty_segments(offset, limit_offset)
        return Wanted(offset, limit_offset, max_bytes, at_least_one, skips_empty)

    def _segment_of(self, wanted: Wanted) -> Segment:
        segment = self._state.segments[self._state.segment_number(wanted.offset)]
        segment.was_read = True
        return segment

    def _read_warm(self, wanted: Wanted | None) -> LogRange | None:
        if wanted is None:
            return None
        segment = self._segment_of(wanted)
        # Finding damage has brought it into the page cache, so from then on only checked reads are safe.
        if segment.damaged_positions or not self._files.may_pin():
            raise WouldBlock
        try:
            return find_range(segment, self._files.file_of(segment), wanted)
        except OSError:
            raise WouldBlock from None  # The cold read meets the error again and reports it.

    async def _read_cold(self, wanted: Wanted | None) -> bytes | None:
        return None if wanted is None else await self._cold.read(self._segment_of(wanted), wanted)

    async def _from_disk(self, attempt: Callable[[], Awaitable[_Result]]) -> _Result:
        while True:
            try:
                return await attempt()
            except Superseded:
                continue
            except OSError as error:
                self._state.check_open()  # The files of a deleted topic vanish under its last readers.
                _logger.error("Cannot read %s: %s", self._state.directory, error)
                raise Refusal(ErrorCode.KAFKA_STORAGE_ERROR, f"The log cannot be read: {error.strerror}.") from None

    def _note_bad_batch(self, segment: Segment, damage: Damage) -> None:
        if not self._state.is_closed and damage.position not in segment.damaged_positions:
            segment.damaged_positions.append(damage.position)
            _logger.error("%s is damaged: %s. That batch is not served.", segment.path, damage)
            self._on_damage(segment.base_offset)
