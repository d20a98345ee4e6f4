"""Turns one follower's agenda into messages, as far as its credit and the throttle allow."""

import asyncio
from collections import deque
from typing import Final

from data_plane.leader.cursors import Agenda, Cursor
from data_plane.leader.throttle import Throttle
from data_plane.log import WouldBlock
from headrace_core.buffers import Chunk
from headrace_core.errors import Refusal
from headrace_core.generated.data_plane_pb2 import ReplicateRequest, ReplicateResponse, TracedBatch
from headrace_core.records.batch import Batch
from headrace_core.rpc.transport import Link
from headrace_core.telemetry.spans import traceparent_of

_MAX_DELIVERY_BYTES: Final = 1024 * 1024
_FULL_MESSAGE_BYTES: Final = 512 * 1024
_RETRY_S: Final = 1.0


class Sender:
    def __init__(self, link: Link[ReplicateResponse, ReplicateRequest], throttle: Throttle) -> None:
        self._link: Final = link
        self._throttle: Final = throttle
        self._loop: Final = asyncio.get_running_loop()
        self._credit_bytes = 0
        self._cold: Final[deque[Cursor]] = deque()
        self._has_cold: Final = asyncio.Event()
        # The next message.
        self._deliveries: list[int] = []
        self._records: list[Chunk] = []
        self._traced: list[TracedBatch] = []
        self._message_bytes = 0
        self.agenda: Final = Agenda(self._send_batches, self._send, self._send_bounds)

    def grant(self, credit_bytes: int) -> None:
        was_exhausted = self._credit_bytes <= 0
        self._credit_bytes += credit_bytes
        if was_exhausted:
            self._send_batches()

    async def send_cold_batches(self) -> None:
        """Runs until it is cancelled. One read at a time, which leaves the other threads to clients."""
        while True:
            await self._has_cold.wait()
            self._has_cold.clear()
            while self._cold:
                cursor = self._cold.popleft()
                if self._credit_bytes <= 0:
                    self.agenda.add_batches(cursor)
                elif cursor.is_open:
                    await self._deliver_cold(cursor)

    def _send_batches(self) -> None:
        due = self.agenda.with_batches
        while len(due) > 0 and self._credit_bytes > 0:
            cursor = due.popleft()
            fresh = self.agenda.fresh.pop(cursor.handle, None)
            if cursor.is_open and self._may_go(cursor):
                if fresh is None or cursor.booking is not None:
                    self._deliver_warm(cursor)
                else:
                    self._deliver_fresh(cursor, fresh)
            if self._message_bytes >= _FULL_MESSAGE_BYTES:
                self._send()
        if self._message_bytes > 0:
            self._send()

    def _may_go(self, cursor: Cursor) -> bool:
        follower = cursor.follower
        rate = 0 if follower.is_in_sync else self._throttle.rate_for(cursor.leadership, follower.broker_id)
        if rate == 0:
            cursor.booking = None
            return True
        now = self._loop.time()
        if cursor.booking is None or cursor.booking.rate != rate:
            log = cursor.leadership.replica.log
            wanted_bytes = min(log.bytes_after(cursor.next_offset, log.end_offset), _MAX_DELIVERY_BYTES)
            cursor.booking = self._throttle.book(rate, wanted_bytes, now)
        wait_s = cursor.booking.starts_at - now
        if wait_s > 0.001:  # Timers have a resolution of a millisecond. The rate may be changed meanwhile.
            self._loop.call_later(min(wait_s, _RETRY_S), self.agenda.add_batches, cursor)
        return wait_s <= 0.001

    def _deliver_fresh(self, cursor: Cursor, batches: list[Batch]) -> None:
        """As a copy, since a view would pin each batch's whole request for as long as the follower does not read."""
        copy = b"".join([batch.data.view for batch in batches])
        self._add(cursor, copy, cursor.leadership.epoch, batches[-1].end_offset)

    def _deliver_warm(self, cursor: Cursor) -> None:
        log = cursor.leadership.replica.log
        epoch = log.epoch_at(cursor.next_offset)
        try:
            if cursor.must_check:
                raise WouldBlock
            batches = log.reader.read_copies(cursor.next_offset, log.end_of_epoch(epoch)[1], _max_bytes(cursor))
        except (WouldBlock, Refusal):
            batches = None
        if batches is None:
            self._cold.append(cursor)
            self._has_cold.set()
        else:
            self._add(cursor, batches, epoch, batches.end_offset)

    async def _deliver_cold(self, cursor: Cursor) -> None:
        log = cursor.leadership.replica.log
        epoch = log.epoch_at(cursor.next_offset)
        try:
            found = await log.reader.read_copies_cold(
                cursor.next_offset, log.end_of_epoch(epoch)[1], _max_bytes(cursor)
            )
        except Refusal:  # The log has reported damage, or the follower is being told that the start has passed it.
            self._loop.call_later(_RETRY_S, self.agenda.add_batches, cursor)
            return
        if cursor.is_open:
            self._add(cursor, found[0], epoch, found[1])
            self._send()

    def _add(self, cursor: Cursor, batches: Chunk, epoch: int, end_offset: int) -> None:
        size = len(batches)
        if cursor.booking is not None:
            self._throttle.settle(cursor.booking, size)
            cursor.booking = None
        self._deliveries += [cursor.handle, cursor.advance(end_offset), size, epoch]
        self._records.append(batches)
        self._message_bytes += size
        self._credit_bytes -= size
        for wait in cursor.waits:
            if not wait.is_sent and wait.batch.end_offset <= end_offset:
                wait.is_sent = True
                traced = TracedBatch(handle=cursor.handle, traceparent=traceparent_of(wait.span))
                traced.base_offset, traced.end_offset = wait.batch.base_offset, wait.batch.end_offset
                self._traced.append(traced)

    def _send_bounds(self) -> None:
        response = ReplicateResponse()
        for cursor in self.agenda.with_bounds:
            if cursor.is_open:
                start, clean, settled = cursor.bounds
                response.bounds.add(
                    handle=cursor.handle, start_offset=start, clean_offset=clean, settled_offset=settled
                )
        self.agenda.with_bounds = []
        self._link.send(response)

    def _send(self) -> None:
        if self.agenda.with_watermarks:
            for cursor in self.agenda.with_watermarks:
                if (watermark := cursor.take_watermark()) > 0:
                    self._deliveries += [cursor.handle, watermark, 0, 0]
            self.agenda.with_watermarks = []
        if self._deliveries:
            response = ReplicateResponse(deliveries=self._deliveries)
            if self._traced:
                response.traced.extend(self._traced)
                self._traced = []
            self._link.send(response, self._records)
            self._deliveries, self._records, self._message_bytes = [], [], 0


def _max_bytes(cursor: Cursor) -> int:
    return _MAX_DELIVERY_BYTES if cursor.booking is None else cursor.booking.size
