"""The log of one partition, as the data plane uses it."""

import asyncio
import errno
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Final, TypeVar

from data_plane.log import timestamps
from data_plane.log.appender import Appender
from data_plane.log.checkpoint import needs_checkpoint, take_checkpoint
from data_plane.log.cold import ColdReader
from data_plane.log.copies import checked_batch
from data_plane.log.open_files import OpenFiles
from data_plane.log.scanner import Damage, WouldBlock
from data_plane.log.segment import Segment
from data_plane.log.state import LogState
from data_plane.log.syncer import Syncer
from data_plane.log.timestamps import TimestampedOffset
from data_plane.log.truncation import Cut
from data_plane.log.warm import LogRange, find_range
from data_plane.producers import Appended
from headrace_core.buffers import Slice
from headrace_core.environment import Environment
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.records.batch import Batch
from headrace_core.tasks import finish_in_thread
from headrace_core.topic_config import TopicConfig

_logger = logging.getLogger(__name__)
_Result = TypeVar("_Result")

_NEVER_MS: Final = 1 << 40  # 35 years.


class PartitionLog:
    """Reads take a `limit_offset`, such as the high watermark, and see only the batches that lie wholly below it."""

    def __init__(
        self,
        state: LogState,
        config: TopicConfig,
        environment: Environment,
        files: OpenFiles,
        on_roll: Callable[["PartitionLog"], None],
        on_disk_error: Callable[[BaseException], None],
    ) -> None:
        self.damaged_from: int | None = None
        """The offset from which the log would have to be copied anew to be whole."""
        self.on_damage: Callable[[], None] | None = None
        self._on_disk_error: Final = on_disk_error
        self._now_ms: Final = environment.now_ms
        self._state: Final = state
        self._disk: Final = environment.disk
        self._files: Final = files
        self._index_files: Final = asyncio.Lock()  # Held while they are written or rebuilt.
        self._is_closed = False
        self._is_retired = False
        self._config = config
        self._flush_messages = 0
        self._flush_ms = 0
        self._flush_timer: asyncio.TimerHandle | None = None
        self._syncer: Final = Syncer(environment.disk, state, self._note_lost_writes)
        self._cold: Final = ColdReader(environment.disk, self._index_files, self._note_bad_batch)
        self._appender: Final = Appender(state, environment, files, lambda: on_roll(self), self._note_failed_write)
        self._configure(config)

    @property
    def config(self) -> TopicConfig:
        return self._config

    @config.setter
    def config(self, config: TopicConfig) -> None:
        if config is not self._config:
            self._configure(config)

    @property
    def start_offset(self) -> int:
        return self._state.start_offset

    @property
    def end_offset(self) -> int:
        return self._state.end_offset

    @property
    def last_epoch(self) -> int:
        """Of the last batch, or -1."""
        return self._state.epochs.at(self._state.end_offset - 1)

    @property
    def size_bytes(self) -> int:
        return sum(segment.size for segment in self._state.segments)

    @property
    def is_writable(self) -> bool:
        return not self._is_closed and not self._syncer.has_failed

    @property
    def is_durable(self) -> bool:
        return self._syncer.synced_offset == self._state.end_offset and self.damaged_from is None

    def append(self, batch: Batch, leader_epoch: int) -> Appended:
        """Stores a validated batch, which it patches in place, unless it has it already. A `Refusal` stores nothing."""
        self._check_writable()
        appended = self._appender.append(batch, leader_epoch)
        self._set_flush_timer()
        return appended

    def append_copies(self, records: Slice, leader_epoch: int) -> None:
        """Stores a leader's batches of one epoch as they are, up to the first that raises `Damage` or a `Refusal`."""
        self._check_writable()
        self._set_flush_timer()
        now_ms = self._now_ms()
        position = 0
        while position < len(records):
            batch = checked_batch(records, position, self._state.end_offset, leader_epoch)
            self._appender.store(batch, now_ms)
            position += len(batch.data)

    def note_committed(self, offset: int) -> None:
        self._state.committed_offset = offset

    def note_damage(self, offset: int) -> None:
        self.damaged_from = offset if self.damaged_from is None else min(self.damaged_from, offset)
        if self.on_damage is not None:
            self.on_damage()

    def sync_due(self) -> asyncio.Future[None] | None:
        """What to await before acknowledging an append, if anything. It fails with a `Refusal` if the sync does."""
        if self._state.end_offset - self._syncer.synced_offset < self._flush_messages:
            return None
        return self.sync()

    def sync(self) -> asyncio.Future[None]:
        return self._syncer.wait()

    def admit_producers_below(self, producer_id: int) -> None:
        """Lets those that are unknown here start at any sequence, as if their state had expired."""
        producers = self._state.producers
        producers.highest_forgotten_id = max(producers.highest_forgotten_id, producer_id - 1)

    def begin_epoch(self, leader_epoch: int) -> None:
        self._state.epochs.begin(leader_epoch, self._state.end_offset)

    def end_of_epoch(self, epoch: int) -> tuple[int, int]:
        """The answer to OffsetForLeaderEpoch: an epoch and its end offset."""
        return self._state.epochs.end_of(epoch, self._state.end_offset)

    def epoch_at(self, offset: int) -> int:
        return self._state.epochs.at(offset)

    def read(self, offset: int, limit_offset: int, max_bytes: int, at_least_one: bool) -> LogRange | None:
        """Whole batches of one segment, from the one with `offset` on. After `WouldBlock`, use `read_cold`."""
        segment = self._segment_to_read(offset, limit_offset)
        if segment is None:
            return None
        # Finding damage has brought it into the page cache, so from then on only checked reads are safe.
        if segment.damaged_positions or not self._files.may_pin():
            raise WouldBlock
        try:
            return find_range(segment, self._files.file_of(segment), offset, limit_offset, max_bytes, at_least_one)
        except OSError:
            raise WouldBlock from None  # The cold read meets the error again and reports it.

    async def read_cold(self, offset: int, limit_offset: int, max_bytes: int, at_least_one: bool) -> bytes | None:
        segment = self._segment_to_read(offset, limit_offset)
        if segment is None:
            return None
        return await self._from_disk(self._cold.read(segment, offset, limit_offset, max_bytes, at_least_one))

    async def read_for_follower(self, offset: int, limit_offset: int, max_bytes: int) -> tuple[memoryview, int]:
        """Batches of one epoch that have passed a follower's own checks, and their end. Raises a `Refusal`."""
        records = Slice.copy_of(await self.read_cold(offset, limit_offset, max_bytes, True) or b"")
        epoch, position = self.epoch_at(offset), 0
        try:
            while position < len(records):
                batch = checked_batch(records, position, offset, epoch)
                offset, position = batch.end_offset, position + batch.size
        except Damage:
            segment = self._state.segments[self._state.segment_number(offset)]
            self._note_bad_batch(segment, Damage(segment.estimate_position(offset), "has a wrong leader epoch"))
        if position == 0:
            raise Refusal(ErrorCode.CORRUPT_MESSAGE, f"The log is damaged at offset {offset}.")
        return records.view[:position], offset

    def bytes_after(self, offset: int, limit_offset: int) -> int:
        """Exact near the end of the log and an estimate before it. It does no I/O."""
        return self._state.estimate_bytes(offset, limit_offset)

    async def find_timestamp(self, timestamp_ms: int, limit_offset: int) -> TimestampedOffset | None:
        """The first record at or after a time."""
        segments = self._state.segments
        return await self._from_disk(timestamps.find_timestamp(self._cold, segments, timestamp_ms, limit_offset))

    async def find_max_timestamp(self, limit_offset: int) -> TimestampedOffset | None:
        """The first record with the greatest timestamp."""
        return await self._from_disk(timestamps.find_max_timestamp(self._cold, self._state.segments, limit_offset))

    # The methods from here to `close` are for `LogStore`.

    def needs_checkpoint(self) -> bool:
        return not self._syncer.has_failed and not self._is_retired and needs_checkpoint(self._state)

    async def checkpoint(self) -> None:
        """A failure is only logged: the previous checkpoint still holds."""
        async with self._index_files:
            if self.needs_checkpoint():
                try:
                    await take_checkpoint(self._disk, self._state, self._syncer)
                except (OSError, Refusal) as error:
                    _logger.error("Cannot take a checkpoint of %s: %s", self._state.directory, error)

    def rest(self, producer_cutoff_ms: int) -> None:
        """Gives up the memory and files that were not needed since the last call, and forgets silent producers."""
        self._state.producers.expire(producer_cutoff_ms)
        for segment in self._state.segments:
            if segment.rest():
                self._files.close(segment)

    def cut_at(self, offset: int, is_for_damage: bool) -> Cut:
        return Cut.of(self._state, offset, is_for_damage)

    async def retire(self, work: Callable[[Path], _Result]) -> _Result:
        """Closes the log for good, and runs `work` on its directory in a thread, once no other writes there."""
        self.close()
        self._is_retired = True
        async with self._index_files:
            await self._syncer.finish()
            return await finish_in_thread(partial(work, self._state.directory))

    async def finish_writing(self) -> None:
        """Returns once no thread writes to this closed log's directory."""
        async with self._index_files:
            await self._syncer.finish()

    def close(self) -> None:
        """Refuses appends and reads from now on. A range that was read before stays valid."""
        self._is_closed = True
        self._cancel_flush_timer()
        for segment in self._state.segments:
            self._files.close(segment)

    def _configure(self, config: TopicConfig) -> None:
        self._config = config
        self._appender.configure(config)
        self._cold.index_interval_bytes = config.index_interval_bytes
        self._flush_messages = 1 if config.flush_ms == 0 else config.flush_messages
        flush_ms = min(config.flush_ms, _NEVER_MS)
        if flush_ms != self._flush_ms:
            self._flush_ms = flush_ms
            self._cancel_flush_timer()
        if self._syncer.synced_offset < self._state.end_offset:
            self._set_flush_timer()

    def _set_flush_timer(self) -> None:
        if self._flush_timer is None and 0 < self._flush_ms < _NEVER_MS:
            self._flush_timer = asyncio.get_running_loop().call_later(self._flush_ms / 1000, self._flush)

    def _cancel_flush_timer(self) -> None:
        if self._flush_timer is not None:
            self._flush_timer.cancel()
            self._flush_timer = None

    def _flush(self) -> None:
        self._flush_timer = None
        self._syncer.request()

    def _note_bad_batch(self, segment: Segment, damage: Damage) -> None:
        if not self._is_closed and damage.position not in segment.damaged_positions:
            segment.damaged_positions.append(damage.position)
            _logger.error("%s is damaged: %s. That batch is not served.", segment.path, damage)
            self.note_damage(segment.base_offset)

    def _note_failed_write(self, error: OSError) -> None:
        """A fault of this log's own files would outlast every probe of the disk, so the log is copied anew."""
        if error.errno not in (errno.ENOENT, errno.EACCES):
            self._on_disk_error(error)
        if error.errno in (errno.ENOENT, errno.EACCES, errno.EIO):
            self.note_damage(self._state.segments[-1].base_offset if self._state.segments else 0)

    def _note_lost_writes(self, error: BaseException) -> None:
        self._on_disk_error(error)
        self.note_damage(self._state.segments[self._state.segment_number(self._syncer.synced_offset)].base_offset)

    def _check_writable(self) -> None:
        self._check_open()
        if self._syncer.has_failed:
            raise Refusal(ErrorCode.KAFKA_STORAGE_ERROR, "The log takes no writes, because a sync has failed.")

    def _check_open(self) -> None:
        if self._is_closed:
            raise Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER, "The log is closed.")

    def _segment_to_read(self, offset: int, limit_offset: int) -> Segment | None:
        self._check_open()
        state = self._state
        if offset < state.start_offset:
            raise Refusal(ErrorCode.OFFSET_OUT_OF_RANGE, f"The log starts at offset {state.start_offset}.")
        if offset >= limit_offset or offset >= state.end_offset:
            return None
        segment = state.segments[state.segment_number(offset)]
        segment.was_read = True
        return segment

    async def _from_disk(self, reading: Awaitable[_Result]) -> _Result:
        try:
            return await reading
        except OSError as error:
            self._check_open()  # The files of a deleted topic vanish under its last readers.
            _logger.error("Cannot read %s: %s", self._state.directory, error)
            raise Refusal(ErrorCode.KAFKA_STORAGE_ERROR, f"The log cannot be read: {error.strerror}.") from None
