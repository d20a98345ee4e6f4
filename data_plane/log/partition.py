"""The log of one partition, as the data plane uses it."""

import asyncio
import errno
import logging
from collections.abc import Callable
from typing import Final, TypeVar

from data_plane.log.appender import Appender
from data_plane.log.checkpoint import COMMIT_WAIT_S, needs_checkpoint, take_checkpoint
from data_plane.log.copies import checked_batch
from data_plane.log.open_files import OpenFiles
from data_plane.log.pruner import Pruner
from data_plane.log.reader import LogReader
from data_plane.log.state import LogState
from data_plane.log.syncer import Syncer
from data_plane.log.upkeep import Upkeep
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
    def __init__(
        self,
        state: LogState,
        config: TopicConfig,
        environment: Environment,
        files: OpenFiles,
        upkeep: Upkeep,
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
        self._lock: Final = asyncio.Lock()  # Held while its files change, other than by appends.
        self._config = config
        self._flush_messages = 0
        self._flush_ms = 0
        self._flush_timer: asyncio.TimerHandle | None = None
        self._syncer: Final = Syncer(environment.disk, state, self._note_lost_writes)
        self.reader: Final = LogReader(environment.disk, state, files, self._lock, self.note_damage)
        self._appender: Final = Appender(
            state, environment, files, lambda: upkeep.checkpoint_soon(self), self._note_failed_write
        )
        self.pruner: Final = Pruner(environment.disk, state, files, self._lock, upkeep, self._appender.roll)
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
    def clean_offset(self) -> int:
        return self._state.clean_offset

    @property
    def state(self) -> LogState:
        """For the rules of retention, cleaning and transactions to look at."""
        return self._state

    @property
    def last_epoch(self) -> int:
        """Of the last batch, or -1."""
        return self._state.epochs.at(self._state.end_offset - 1)

    @property
    def appended_bytes(self) -> int:
        """Since it was opened, without copies of a leader's batches."""
        return self._appender.appended_bytes

    @property
    def size_bytes(self) -> int:
        return sum(segment.size for segment in self._state.segments)

    @property
    def is_writable(self) -> bool:
        return not self._state.is_closed and not self._syncer.has_failed

    @property
    def is_durable(self) -> bool:
        durable_offset = max(self._syncer.synced_offset, self.pruner.saved_start_offset)
        return durable_offset >= self._state.end_offset and self.damaged_from is None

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
        state, now_ms = self._state, self._now_ms()
        position = 0
        while position < len(records):
            batch = checked_batch(records, position, state.end_offset, leader_epoch, not state.segments)
            position += len(batch.data)
            if batch.base_offset < state.end_offset:
                if batch.is_filler:
                    batch = Batch.filler(state.end_offset, batch.end_offset, leader_epoch)
                else:  # The log has begun anew at its leader's start, which lies inside this batch.
                    state.end_offset = batch.base_offset
            self._appender.store(batch, now_ms)

    def roll(self) -> None:
        """Closes the last segment, which must not be empty. Raises a `Refusal`."""
        self._check_writable()
        self._appender.roll()

    def note_committed(self, offset: int) -> None:
        self._state.committed_offset = offset
        self._state.transactions.note_committed(offset)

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

    def bytes_after(self, offset: int, limit_offset: int) -> int:
        """Exact near the end of the log and an estimate before it. It does no I/O."""
        return self._state.estimate_bytes(offset, limit_offset)

    # The methods from here to `close` are for the log's keepers: `LogStore` and the cleaner.

    def needs_checkpoint(self) -> bool:
        return not self._syncer.has_failed and not self._state.is_retired and needs_checkpoint(self._state)

    async def checkpoint(self, commit_wait_s: float = COMMIT_WAIT_S) -> None:
        """A failure is only logged: the previous checkpoint still holds."""
        async with self._lock:
            if self.needs_checkpoint():
                try:
                    await take_checkpoint(self._disk, self._state, self._syncer, commit_wait_s)
                except (OSError, Refusal) as error:
                    _logger.error("Cannot take a checkpoint of %s: %s", self._state.directory, error)

    def rest(self, producer_cutoff_ms: int) -> None:
        """Gives up the memory and files that were not needed since the last call, and forgets silent producers."""
        self._state.producers.expire(producer_cutoff_ms, self._state.transactions.open)
        for segment in self._state.segments:
            if segment.rest():
                self._files.close(segment)

    def retire(self) -> None:
        """Closes the log for good: it starts no more writes to its directory."""
        self.close()
        self._state.is_retired = True

    async def dispose(self, work: Callable[[], _Result]) -> _Result:
        """Retires the log, and runs `work` in a thread once no other writes to its directory."""
        self.retire()
        async with self._lock:
            await self._syncer.finish()
            return await finish_in_thread(work)

    async def finish_writing(self) -> None:
        """Returns once no thread writes to this retired log's directory."""
        async with self._lock:
            await self._syncer.finish()

    def close(self) -> None:
        """Refuses appends and reads from now on. A range that was read before stays valid."""
        self._state.is_closed = True
        self._cancel_flush_timer()
        for segment in self._state.segments:
            self._files.close(segment)

    def _configure(self, config: TopicConfig) -> None:
        self._config = config
        self._appender.configure(config)
        self.pruner.delete_delay_ms = config.file_delete_delay_ms
        self.reader.configure(config)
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

    def _note_failed_write(self, error: OSError) -> None:
        """A fault of this log's own files would outlast every probe of the disk, so the log is copied anew."""
        if error.errno not in (errno.ENOENT, errno.EACCES):
            self._on_disk_error(error)
        if error.errno in (errno.ENOENT, errno.EACCES, errno.EIO):
            self.note_damage(self._state.segments[-1].base_offset if self._state.segments else 0)

    def _note_lost_writes(self, error: BaseException) -> None:
        self._on_disk_error(error)
        segments = self._state.segments
        self.note_damage(
            segments[self._state.segment_number(self._syncer.synced_offset)].base_offset if segments else 0
        )

    def _check_writable(self) -> None:
        self._state.check_open()
        if self._syncer.has_failed:
            raise Refusal(ErrorCode.KAFKA_STORAGE_ERROR, "The log takes no writes, because a sync has failed.")
