"""How far one follower has been sent each partition, and which of them have news for it."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Final

from data_plane.leader.isr import UNKNOWN, Follower
from data_plane.leader.leadership import Leadership, Subscriber
from data_plane.leader.throttle import Booking
from data_plane.traces import MAX_TRACED_BATCHES, FollowerWait, Traced
from headrace_core.records.batch import Batch

_WATERMARK_DELAY_S: Final = 0.005
# A copy of a small batch costs less than finding it in the log. Together these keep a delivery within its 1 MiB.
_MAX_FRESH_BATCH_BYTES: Final = 32 * 1024
_MAX_FRESH_BATCHES: Final = 32


class Agenda:
    """Batches leave in the next turn of the loop. A high watermark waits a little, for batches that it can ride on."""

    def __init__(
        self, send_batches: Callable[[], None], send_watermarks: Callable[[], None], send_bounds: Callable[[], None]
    ) -> None:
        self.with_batches: Final[deque[Cursor]] = deque()
        self.fresh: Final[dict[int, list[Batch]]] = {}
        """By handle, the next batches if they were stored in this turn of the loop, and so need not be read back."""
        self.with_watermarks: list[Cursor] = []
        self.with_bounds: list[Cursor] = []
        self._send_bounds: Final = send_bounds
        self._send_batches: Final = send_batches
        self._send_watermarks: Final = send_watermarks
        self._loop: Final = asyncio.get_running_loop()
        self._are_batches_due = False
        self._are_watermarks_due = False

    def add_batches(self, cursor: "Cursor") -> None:
        self.with_batches.append(cursor)
        if not self._are_batches_due:
            self._are_batches_due = True
            self._loop.call_soon(self._on_batches_due)

    def add_watermark(self, cursor: "Cursor") -> None:
        self.with_watermarks.append(cursor)
        if not self._are_watermarks_due:
            self._are_watermarks_due = True
            self._loop.call_later(_WATERMARK_DELAY_S, self._on_watermarks_due)

    def add_bounds(self, cursor: "Cursor") -> None:
        if not self.with_bounds:
            self._loop.call_soon(self._send_bounds)
        self.with_bounds.append(cursor)

    def _on_batches_due(self) -> None:
        self._send_batches()
        self.fresh.clear()
        self._are_batches_due = False

    def _on_watermarks_due(self) -> None:
        self._are_watermarks_due = False
        self._send_watermarks()


class Cursor(Subscriber):
    def __init__(self, handle: int, leadership: Leadership, follower: Follower, offset: int, agenda: Agenda) -> None:
        self.handle: Final = handle
        self.leadership: Final = leadership
        self.follower: Final = follower
        self.next_offset = offset
        self.is_open = True
        self.must_check = offset < leadership.replica.log.end_offset
        """A follower that meets a bad batch subscribes again, and so makes the leader look at that batch itself."""
        self.booking: Booking | None = None
        self.bounds = 0, 0, 0
        """The start, clean and settled offsets that the follower has been told, or is about to be."""
        self.waits: Final[list[FollowerWait]] = []
        self._agenda: Final = agenda
        self._told_watermark = 0
        self._is_being_served = False
        self._has_watermark_queued = False

    def note_appended(self, batch: Batch) -> None:
        if batch.size <= _MAX_FRESH_BATCH_BYTES:
            fresh = self._agenda.fresh.get(self.handle)
            if fresh is not None and len(fresh) < _MAX_FRESH_BATCHES and fresh[-1].end_offset == batch.base_offset:
                fresh.append(batch)
            elif not self._is_being_served and self.next_offset == batch.base_offset:
                self._agenda.fresh[self.handle] = [batch]
        self.note_batches()

    def note_batches(self) -> None:
        if not self._is_being_served and self.next_offset < self.leadership.replica.log.end_offset:
            self._is_being_served = True
            self._agenda.add_batches(self)

    def note_traced(self, batch: Traced) -> None:
        follower = self.follower
        if follower.holds_back and follower.stored_offset < batch.end_offset and len(self.waits) < MAX_TRACED_BATCHES:
            self.waits.append(FollowerWait(batch, follower.broker_id))

    def note_progress(self, stored_offset: int) -> None:
        while len(self.waits) > 0 and self.waits[0].batch.end_offset <= stored_offset:
            self.waits.pop(0).span.end()
        self.leadership.note_progress(self.follower, stored_offset)

    def note_commit(self) -> None:
        if not self._has_watermark_queued and self._watermark() > self._told_watermark:
            self._has_watermark_queued = True
            self._agenda.add_watermark(self)

    def note_bounds(self) -> None:
        replica = self.leadership.replica
        bounds = replica.log.state.deleted_offset, replica.log.clean_offset, replica.settled_offset
        if bounds != self.bounds:
            self.bounds = bounds
            self._agenda.add_bounds(self)

    def end(self) -> None:
        self.is_open = False
        self.follower.broker_epoch = UNKNOWN
        while self.waits:
            self.waits.pop().abandon()

    def advance(self, next_offset: int) -> int:
        """Notes a delivery, and returns the high watermark to send with it."""
        self.next_offset, self.must_check, self._is_being_served = next_offset, False, False
        self.note_batches()
        self._told_watermark = self._watermark()
        return self._told_watermark

    def take_watermark(self) -> int:
        """The high watermark if it is still news, or else 0."""
        self._has_watermark_queued = False
        watermark = self._watermark()
        if not self.is_open or watermark <= self._told_watermark:
            return 0
        self._told_watermark = watermark
        return watermark

    def _watermark(self) -> int:
        return min(self.leadership.replica.high_watermark, self.next_offset)
