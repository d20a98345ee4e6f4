"""One Kafka client's connection: requests start in the order that they came, and responses leave in that order."""

import asyncio
import logging
import socket
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, Final

from gateway.apis import sasl_authenticate
from gateway.budgets import Holding
from gateway.dispatch import open_request
from gateway.exchange import Api, Exchange
from gateway.protocol.generated.api_keys import ApiKey
from gateway.protocol.header import read_request_header
from gateway.protocol.message import Response
from gateway.protocol.reader import MalformedRequest, Reader
from gateway.sends import Sender
from gateway.session import Session
from gateway.turns import Taker
from headrace_core.buffers import Slice
from headrace_core.clocks import monotonic_s
from headrace_core.net.connection import Connection
from headrace_core.net.inbox import SMALL_FRAME_BYTES, Buffers
from headrace_core.timing import timed

_MAX_UNANSWERED: Final = 128
_MAX_UNANSWERED_BYTES: Final = 16 * 1024 * 1024
_MAX_UNSENT_BYTES: Final = 1024 * 1024
_TIMER_RESOLUTION_S: Final = 0.001

log = logging.getLogger(__name__)


class ClientConnection:
    """It runs on callbacks. A Produce that needs no waiting is answered before the loop next looks for input."""

    def __init__(
        self,
        peer: socket.socket,
        session: Session,
        buffers: Buffers,
        tasks: asyncio.TaskGroup,
        on_close: Callable[["ClientConnection"], None],
    ) -> None:
        self.session: Final = session
        self._tasks: Final = tasks
        self._on_close: Final = on_close
        self._loop: Final = asyncio.get_running_loop()
        self._unanswered: Final[deque[Exchange]] = deque()
        self._unanswered_bytes = 0
        self._requests_opened = 0
        # A request that has been read, and waits for those before it to be answered.
        self._held: tuple[Api, object, Exchange] | None = None
        # The handler that later requests wait for.
        self._handler: asyncio.Task[None] | None = None
        self._handling: Coroutine[Any, Any, Response | None] | None = None
        # While it is muted, no request starts. Responses still leave.
        self._unmute: asyncio.TimerHandle | None = None
        self._lap_began_s = 0.0
        self._advancing = False
        self._closed = False
        self._was_active = True
        self._on_settled: Final[Callable[[], None]] = self._settled
        self._sender: Final = Sender(self._send, self._resume_after_send)
        # A large request is counted from its size prefix, and a small one from its start, until it is answered.
        self._requests: Final = Holding(session.cluster.request_budget)
        self._unreserved_bytes = 0
        self._responses: Final = Holding(session.cluster.response_budget)
        self._taker: Final = Taker(self._advance)
        self._connection: Final = Connection(peer, buffers, session.max_frame_bytes, self._advance)
        self._on_reserved: Final[Callable[[], None]] = self._connection.unblock
        self._connection.inbox.has_room_for = self._reserve

    def was_idle(self) -> bool:
        """Whether nothing has been asked or awaited since the last call."""
        is_held_back = self._unmute is not None or self._connection.inbox.is_blocked
        is_waiting = len(self._unanswered) > 0 or (is_held_back and not self._connection.ended)
        was_active, self._was_active = self._was_active, is_waiting
        return not was_active

    def request_bytes_besides_writes(self) -> int:
        """The memory of its requests, unless that is little, or they wait for their turn or for a broker."""
        is_owed = self._taker.is_waiting or self.has_writes_in_flight()
        return 0 if self._requests.size <= SMALL_FRAME_BYTES or is_owed else self._requests.size

    def request_bytes_left_to_client(self) -> int:
        return self.request_bytes_besides_writes() if self._handler is None and self._unmute is None else 0

    def count_unsent_bytes(self) -> int:
        """Of the responses that wait in memory. It brings the budget up to date."""
        outbox = self._connection.outbox
        self._responses.add((outbox.bytes_in_memory() if outbox.waiting_bytes > 0 else 0) - self._responses.size)
        return self._responses.size

    def moved_bytes(self) -> int:
        connection = self._connection
        return connection.received_bytes + connection.outbox.added_bytes - connection.outbox.waiting_bytes

    def has_writes_in_flight(self) -> bool:
        return any(each.header.api_key == ApiKey.PRODUCE for each in self._unanswered)

    def is_quiet(self) -> bool:
        """Whether it could close without leaving a request unanswered."""
        is_owed = len(self._unanswered) > 0 or self._has_waiting_requests() or self._connection.inbox.is_blocked
        return not is_owed and self._connection.outbox.waiting_bytes == 0

    def close(self, reason: str | None = None) -> None:
        if self._closed:
            return
        self._closed = True
        if reason is not None:
            log.warning("Closed the connection from %s: %s.", self.session.source_address, reason)
        handling = self._handling
        if self._handler is not None and handling is not None:
            self._handler.cancel()
            self._handler.add_done_callback(lambda _: handling.close())  # The task may not have started it.
        if self._unmute is not None:
            self._unmute.cancel()
        for exchange in self._unanswered:
            exchange.end_spans()
        self._connection.flush()
        self._connection.close()
        self._connection.inbox.clear()  # Or its buffers would wait for the collector of cycles.
        self._held = None
        self._requests.close()
        self._responses.close()
        self._on_close(self)

    def _reserve(self, size: int) -> bool:
        """A request that could not start anyway is left in the socket, where it keeps nobody else waiting."""
        is_busy = self._handler is not None and not self.has_writes_in_flight()
        self._unreserved_bytes = size if is_busy or self._is_muted() else 0
        return self._unreserved_bytes == 0 and self._requests.reserve(size, self._on_reserved)

    def _advance(self) -> None:
        """Starts every request that may start, and queues every response that is ready."""
        self._advancing, self._lap_began_s = True, monotonic_s()
        while self._start_next() or (self._queue_responses() and self._has_waiting_requests()):
            pass
        self._end_lap()
        self._advancing = False
        connection = self._connection
        if self._unreserved_bytes > 0 and not self._closed and self._reserve(self._unreserved_bytes):
            connection.unblock()
        if self._responses.size > 0:
            self.count_unsent_bytes()
        self.session.has_left = connection.ended
        # With acks=0 a client may write and leave at once. What it sent is still served, and counted until then.
        if connection.ended and not self._has_waiting_writes():
            self.close(connection.fault)
        self.session.cluster.sends.make_if_enough()

    def _has_waiting_requests(self) -> bool:
        return self._held is not None or self._connection.inbox.waiting_bytes > 0

    def _has_waiting_writes(self) -> bool:
        return self._has_waiting_requests() or self.has_writes_in_flight()

    def _start_next(self) -> bool:
        if self._closed or self._handler is not None:
            return False
        if self._held is None:
            frame = self._connection.next_frame() if self._may_open() else None
            if frame is None:
                return False
            try:
                self._held = self._open(frame)
            except MalformedRequest as error:
                self._queue_responses()
                self.close(str(error))
                return False
        api, request, exchange = self._held
        if not self._may_start(api):
            return False
        self._held = None
        self._unanswered.append(exchange)
        self._unanswered_bytes += exchange.size
        if exchange.size <= SMALL_FRAME_BYTES:
            self._requests.add(exchange.size)
        self._end_lap()
        self.session.cluster.turns.charge(self._taker, self.session.throttle.stopwatch.busy_s)
        self.session.client_id = exchange.header.client_id
        self.session.throttle.begin_request(self.session.broker_id, exchange.header.client_id)
        handling = api.handle(request, exchange)
        if handling is not None:
            self._handling = handling
            self._handler = self._tasks.create_task(self._await(handling, exchange))
        return True

    def _may_open(self) -> bool:
        is_ready = self._connection.inbox.waiting_bytes > 0 and self._has_room() and not self._is_muted()
        return is_ready and self.session.cluster.turns.admits(self._taker)

    def _may_start(self, api: Api) -> bool:
        if not api.pipelined:
            return not self._unanswered
        if not self.session.throttle.has_written:
            self.session.throttle.hold_first_write()
        return not self._is_muted()

    def _end_lap(self) -> None:
        now_s, connection = monotonic_s(), self._connection
        self.session.throttle.stopwatch.busy_s += now_s - self._lap_began_s + connection.busy_s
        self._lap_began_s, connection.busy_s = now_s, 0.0

    def _is_muted(self) -> bool:
        throttle = self.session.throttle
        if self._unmute is None and throttle.is_held and (remaining_s := throttle.remaining_s()) > 0:
            self._unmute = self._loop.call_later(max(remaining_s, _TIMER_RESOLUTION_S), self._resume)
        return self._unmute is not None

    def _resume(self) -> None:
        self._unmute = None
        self._advance()

    def _has_room(self) -> bool:
        return (
            len(self._unanswered) < _MAX_UNANSWERED
            and self._unanswered_bytes < _MAX_UNANSWERED_BYTES
            and self._connection.outbox.waiting_bytes < _MAX_UNSENT_BYTES
            and (len(self._unanswered) == 0 or not self._requests.budget.is_full())
        )

    def _open(self, frame: Slice) -> tuple[Api, object, Exchange]:
        self._was_active = True
        reader = Reader(frame)
        self._requests_opened += 1
        login = self.session.login
        is_bare_token = login is not None and login.takes_bare_tokens
        header = sasl_authenticate.BARE_HEADER if is_bare_token else read_request_header(reader)
        exchange = Exchange(self.session, self._requests_opened, header, len(frame), self._on_settled)
        if is_bare_token:
            return sasl_authenticate.BARE_API, bytes(frame.view), exchange
        if login is not None and (objection := login.objection_to(header.api_key)) is not None:
            raise MalformedRequest(objection)
        api, request = open_request(header, reader)
        return api, request, exchange

    async def _await(self, handling: Coroutine[Any, Any, Response | None], exchange: Exchange) -> None:
        await timed(self.session.throttle.stopwatch, self._answer(handling, exchange))
        self._advance()

    async def _answer(self, handling: Coroutine[Any, Any, Response | None], exchange: Exchange) -> None:
        response = await handling
        self._handler = self._handling = None
        self._connection.inbox.max_frame_bytes = self.session.max_frame_bytes  # It may have authenticated.
        self._advancing = True
        if response is not None:
            exchange.answer(response)

    def _settled(self) -> None:
        """It may be called from within a broker, which must not be called back, so nothing starts here."""
        if not self._advancing:
            self._queue_responses()

    def _queue_responses(self) -> bool:
        """Returns whether there were any."""
        has_queued = False
        while self._unanswered and not self._closed:
            exchange = self._unanswered[0]
            if exchange.response is None:
                break
            has_queued = True
            self._unanswered.popleft()
            self._unanswered_bytes -= exchange.size
            self._requests.release(exchange.size)
            self._connection.outbox.add(exchange.response)
            exchange.end_spans()
            self.session.refused_partitions.note_sent(exchange.number, self._connection.inbox.frames_received)
            if exchange.reason_to_close is not None:
                self.close(exchange.reason_to_close)
        if has_queued:
            self.session.cluster.sends.add(self._sender)
        return has_queued

    def _resume_after_send(self) -> None:
        if not self._closed and (self._has_waiting_requests() or self._connection.ended):
            self._advance()

    def _send(self) -> None:
        if not self._closed and self._connection.outbox.waiting_bytes > 0:
            self._lap_began_s = monotonic_s()
            self._connection.flush()
            self.count_unsent_bytes()
            self._end_lap()
