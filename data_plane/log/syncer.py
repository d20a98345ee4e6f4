"""Syncs a log's segments in a thread, one sync at a time, each shared by all who wait for it."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Final

from data_plane.log.layout import DIRECTORY_LEVELS
from data_plane.log.segment import Segment
from data_plane.log.state import LogState
from headrace_core.disk import Disk
from headrace_core.errors import ErrorCode, Refusal

log = logging.getLogger(__name__)

_NONE_NAMED: Final = -1


class _Round:
    """One sync, and those who wait for it."""

    def __init__(self) -> None:
        # A future each, so that a waiter that is cancelled takes no other with it.
        self.waiters: Final[list[asyncio.Future[None]]] = []
        self.end_offset = 0
        self.named_offset = _NONE_NAMED
        self.lost_writes = False  # Set by the thread.


class Syncer:
    def __init__(self, disk: Disk, state: LogState, on_lost_writes: Callable[[BaseException], None]) -> None:
        self._on_lost_writes: Final = on_lost_writes
        self._disk: Final = disk
        self._state: Final = state
        # Recovery cannot know whether what it found past the checkpoint is on the device or only in the page cache.
        checkpointed = [segment for segment in state.segments if segment.checkpointed_end_offset > segment.base_offset]
        self.synced_offset = checkpointed[-1].checkpointed_end_offset if checkpointed else state.first_offset
        # The base offset of the last segment that has a durable directory entry.
        self._named_offset = checkpointed[-1].base_offset if checkpointed else _NONE_NAMED
        # The kernel reports a failed write-back once and drops the pages, so a later sync that succeeds proves nothing.
        self.has_failed = False
        self._running: _Round | None = None
        self._next: _Round | None = None

    def wait(self) -> asyncio.Future[None]:
        """Completes once all that the log holds now is durable. Fails with a `Refusal` otherwise."""
        future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        if self.has_failed:
            future.set_exception(_not_durable())
        elif self.synced_offset == self._state.end_offset:
            future.set_result(None)
        elif self._running is not None and self._running.end_offset == self._state.end_offset:
            self._running.waiters.append(future)
        else:
            self._next_round().waiters.append(future)
        return future

    def request(self) -> None:
        """Starts a sync for which nobody waits."""
        if self.synced_offset < self._state.end_offset and not self.has_failed:
            self._next_round()

    def _next_round(self) -> _Round:
        if self._next is None:
            self._next = _Round()
            if self._running is None:
                asyncio.get_running_loop().call_soon(self._start)  # The other appends of this turn of the loop join it.
        return self._next

    def _start(self) -> None:
        started = self._running = self._next
        self._next = None
        if started is None:
            return
        segments = self._state.segments
        started.end_offset = self._state.end_offset
        started.named_offset = segments[-1].base_offset if segments else self._named_offset
        unsynced = segments[self._state.segment_number(self.synced_offset) :]
        directories: list[Path] = []
        if self._named_offset < started.named_offset:
            directories.append(self._state.directory)
        if self._named_offset == _NONE_NAMED:
            directories.extend(self._state.directory.parents[:DIRECTORY_LEVELS])
        work = asyncio.get_running_loop().run_in_executor(None, self._sync, started, unsynced, directories)
        work.add_done_callback(lambda done: self._finish(started, done.exception()))

    def _sync(self, current: _Round, segments: list[Segment], directories: list[Path]) -> None:
        for segment in segments:
            try:
                file = self._disk.open(segment.path)
            except FileNotFoundError:
                if segment.is_dropped:  # It is marked so before its file goes.
                    continue
                raise
            try:
                file.sync()
            except OSError:
                current.lost_writes = True
                raise
        for path in directories:
            self._disk.sync_directory(path)

    def _finish(self, current: _Round, error: BaseException | None) -> None:
        self._running = None
        if error is None:
            self.synced_offset = current.end_offset
            self._named_offset = current.named_offset
        elif current.lost_writes:
            log.error("Cannot sync %s, which takes no more writes: %s", self._state.directory, error)
            self.has_failed = True
            self._on_lost_writes(error)
            if self._next is not None:
                current.waiters.extend(self._next.waiters)
                self._next = None
        else:
            log.error("Cannot sync %s: %s", self._state.directory, error)

        for waiter in current.waiters:
            if waiter.cancelled():
                continue
            if error is None:
                waiter.set_result(None)
            else:
                waiter.set_exception(_not_durable())
        self._start()

    async def finish(self) -> None:
        """Returns when no sync is under way. The log must take no more appends."""
        while (last := self._next or self._running) is not None:
            future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            last.waiters.append(future)
            await asyncio.gather(future, return_exceptions=True)


def _not_durable() -> Refusal:
    # The batch is in the log and may well stay there, so its outcome is unknown, and only this code says so.
    return Refusal(ErrorCode.REQUEST_TIMED_OUT, "The batch was written, but the disk did not confirm it.")
