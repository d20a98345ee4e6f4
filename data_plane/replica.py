"""One partition on this broker: its log, who may write to it, and how much of it is committed."""

import asyncio
from collections import deque
from functools import partial
from typing import Final

from data_plane.log import Appended, PartitionLog
from headrace_core.broker.interface import Append
from headrace_core.errors import ErrorCode, Refusal

NOT_LEADING: Final = -1


class Replica:
    """A record is committed once it is in the log, and synced if the topic's flush settings demand that."""

    def __init__(self, log: PartitionLog) -> None:
        self.log: Final = log
        self.leader_epoch: int = NOT_LEADING
        self.high_watermark = log.end_offset
        self.parked_reads: Final[set[asyncio.Future[None]]] = set()
        """Woken when the high watermark moves or the leadership ends. Whoever adds one removes it."""
        self._uncommitted: Final[deque[tuple[Append, Appended]]] = deque()
        self._syncs_awaited = 0

    def lead(self, leader_epoch: int) -> None:
        if leader_epoch != self.leader_epoch:
            self.resign()
            self.leader_epoch = leader_epoch
            self.log.begin_epoch(leader_epoch)

    def resign(self) -> None:
        self.leader_epoch = NOT_LEADING
        self._abandon_uncommitted("The leader changed")
        self._wake_reads()

    def append(self, append: Append) -> None:
        try:
            appended = self.log.append(append.batch, self.leader_epoch)
        except Refusal as refusal:
            append.fail(refusal)
            return
        sync = self.log.sync_due()
        if sync is None and self._syncs_awaited == 0:
            self._commit(self.log.end_offset)
            append.succeed(appended.base_offset, appended.append_time_ms, self.log.start_offset)
            return
        self._uncommitted.append((append, appended))
        if sync is not None:
            self._syncs_awaited += 1
            sync.add_done_callback(partial(self._on_synced, self.log.end_offset))

    def _on_synced(self, synced_offset: int, sync: asyncio.Future[None]) -> None:
        self._syncs_awaited -= 1
        if sync.cancelled() or sync.exception() is not None:
            self._abandon_uncommitted("The log could not be synced")
            return
        self._commit(synced_offset if self._syncs_awaited > 0 else self.log.end_offset)
        while self._uncommitted and self._uncommitted[0][1].end_offset <= self.high_watermark:
            append, appended = self._uncommitted.popleft()
            append.succeed(appended.base_offset, appended.append_time_ms, self.log.start_offset)

    def _commit(self, end_offset: int) -> None:
        if end_offset > self.high_watermark:
            self.high_watermark = end_offset
            self._wake_reads()

    def _abandon_uncommitted(self, event: str) -> None:
        while self._uncommitted:
            append, _ = self._uncommitted.popleft()
            append.fail(Refusal(ErrorCode.REQUEST_TIMED_OUT, f"{event}, so the batch may or may not be kept."))

    def _wake_reads(self) -> None:
        for parked in self.parked_reads:
            wake(parked)


def wake(parked: asyncio.Future[None]) -> None:
    if not parked.done():
        parked.set_result(None)
