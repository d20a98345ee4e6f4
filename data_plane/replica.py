"""One partition on this broker, whether it leads or follows: its log, and how much of that is stored and committed."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Final

from data_plane.log import PartitionLog
from data_plane.traces import RecentlyTraced, Traced
from headrace_core.metadata.image import PartitionKey

NOT_SERVING: Final = -1
_SYNC_RETRY_S: Final = 1.0


class Replica:
    def __init__(self, key: PartitionKey, log: PartitionLog, high_watermark: int) -> None:
        self.key: Final = key
        self.log: Final = log
        self.high_watermark = high_watermark
        self.stored_offset = log.end_offset
        """Behind the end of the log only while the topic's flush settings demand a sync."""
        self.leader_epoch: int = NOT_SERVING
        """The epoch at which it leads or is in sync, and so may be read."""
        self.has_peers = False
        """Whether another replica is in sync."""
        self.settled_offset = 0
        """Every assigned replica has cleaned up to here, so no record is left that a tombstone below it governs."""
        self.leader_clean_offset = 0
        """A follower cleans as far as its leader has, whatever its own dirty ratio, or tombstones could not go."""
        self.on_synced: Callable[[bool], None] | None = None
        """Told whether a sync that `stored_offset` waited for has succeeded."""
        self.parked_reads: Final[dict[asyncio.Future[None], None]] = {}
        """Woken when the high watermark moves or the epoch ends. Whoever adds one removes it."""
        self.traced: RecentlyTraced | None = None
        self.read_bytes = 0
        """By consumers."""
        self._syncs_awaited = 0
        log.note_committed(high_watermark)

    @property
    def stable_offset(self) -> int:
        """Below it every record is committed, and so is the marker of every transaction."""
        state = self.log.state
        return min(self.high_watermark, max(state.transactions.unstable_offset, state.start_offset))

    def serve(self, leader_epoch: int) -> None:
        if leader_epoch != self.leader_epoch:
            self.leader_epoch = leader_epoch
            self._wake_reads()

    def note_write(self) -> None:
        sync = self.log.sync_due()
        if sync is not None:
            self._await_sync(sync)
        elif self._syncs_awaited == 0:
            self.stored_offset = self.log.end_offset

    def note_traced(self, batch: Traced) -> None:
        if self.traced is None:
            self.traced = RecentlyTraced()
        self.traced.add(batch)

    def commit(self, offset: int) -> bool:
        """Returns whether the high watermark rose."""
        if offset <= self.high_watermark:
            return False
        self.high_watermark = offset
        self.log.note_committed(offset)
        self._wake_reads()
        return True

    def _await_sync(self, sync: asyncio.Future[None]) -> None:
        self._syncs_awaited += 1
        sync.add_done_callback(partial(self._finish_sync, self.log.end_offset))

    def _finish_sync(self, synced_offset: int, sync: asyncio.Future[None]) -> None:
        self._syncs_awaited -= 1
        has_succeeded = not sync.cancelled() and sync.exception() is None
        if has_succeeded:
            self.stored_offset = synced_offset if self._syncs_awaited > 0 else self.log.end_offset
        elif self._syncs_awaited == 0:
            asyncio.get_running_loop().call_later(_SYNC_RETRY_S, self._retry_sync)
        if self.on_synced is not None:
            self.on_synced(has_succeeded)

    def _retry_sync(self) -> None:
        """No further batch need come, and without one the replica would stay behind."""
        if self.log.is_writable and self._syncs_awaited == 0 and self.stored_offset < self.log.end_offset:
            self._await_sync(self.log.sync())

    def _wake_reads(self) -> None:
        for parked in self.parked_reads:
            wake(parked)


def wake(parked: asyncio.Future[None]) -> None:
    if not parked.done():
        parked.set_result(None)
