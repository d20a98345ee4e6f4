"""One connection of the record lane.

A frame is `int32 size | int32 message size | protobuf message | record bytes`. A message size of -1 says that the rest
of the frame is a `LaneRefusal`.
"""

import asyncio
import socket
from collections.abc import Callable
from typing import Any, Final

from google.protobuf.message import DecodeError, Message

from headrace_core.buffers import Chunk, Slice
from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.generated.lane_pb2 import LaneRefusal
from headrace_core.net.connection import Connection
from headrace_core.net.inbox import Buffers
from headrace_core.records.integers import read_int32, write_int32
from headrace_core.rpc.transport import MAX_MESSAGE_BYTES, SEND_QUEUE_BYTES

_SIZE_BYTES: Final = 4
_REFUSAL: Final = -1


class _Handling:
    def __init__(self, handle: Callable[[Any, Slice], bool], unhandled: asyncio.Future[tuple[Any, Slice]]) -> None:
        self.handle: Final = handle
        self.unhandled: Final = unhandled


class LaneLink:
    def __init__(self, peer: socket.socket, buffers: Buffers, expected: type[Message]) -> None:
        self.expected = expected
        self._connection: Final = Connection(peer, buffers, MAX_MESSAGE_BYTES, self._on_event)
        self._loop: Final = asyncio.get_running_loop()
        self._waiters: Final[list[asyncio.Future[None]]] = []
        self._handling: _Handling | None = None

    @property
    def has_left_unheard(self) -> bool:
        """Whether the peer has gone without a byte, as a check of the port does."""
        return self._connection.ended and self._connection.received_bytes == 0

    def send(self, message: Message, records: list[Chunk] | None = None) -> None:
        encoded = message.SerializeToString()
        self._send(len(encoded), encoded, records or [])

    def refuse(self, refusal: Refusal) -> None:
        encoded = LaneRefusal(error_code=refusal.code, error_message=refusal.message).SerializeToString()
        self._send(_REFUSAL, encoded, [])

    async def drain(self) -> None:
        while self._connection.outbox.waiting_bytes > SEND_QUEUE_BYTES and not self._connection.ended:
            await self._next_event()

    async def receive(self) -> tuple[Any, Slice]:
        while (received := self._take()) is None:
            await self._next_event()
        return received

    async def receive_unhandled(self, handle: Callable[[Any, Slice], bool]) -> tuple[Any, Slice]:
        handling = self._handling = _Handling(handle, self._loop.create_future())
        self._offer_messages()
        try:
            return await handling.unhandled
        except asyncio.CancelledError:
            failure = None if handling.unhandled.cancelled() else handling.unhandled.exception()
            if failure is not None and not isinstance(failure, (Refusal, Unavailable)):
                raise failure from None  # A bug is never hidden by a cancellation.
            raise

    def close(self) -> None:
        self._connection.close()
        self._loop.call_soon(self._on_event)  # A handler may be the caller.

    def _on_event(self) -> None:
        self._offer_messages()
        while len(self._waiters) > 0:
            waiter = self._waiters.pop()
            if not waiter.done():
                waiter.set_result(None)

    def _offer_messages(self) -> None:
        handling = self._handling
        if handling is None:
            return
        try:
            while not handling.unhandled.done():  # It also is once its task has been cancelled.
                received = self._take()
                if received is None:
                    return
                if not handling.handle(received[0], received[1]):
                    handling.unhandled.set_result(received)
        except Exception as failure:  # noqa: BLE001 - the waiting task raises it.
            handling.unhandled.set_exception(failure)
        self._handling = None

    def _take(self) -> tuple[Any, Slice] | None:
        frame = self._connection.next_frame()
        if frame is None:
            if self._connection.ended:
                raise Unavailable(self._connection.fault or "the connection is closed")
            return None
        try:
            return self._decode(frame)
        except DecodeError as error:
            raise Unavailable(f"a frame is malformed: {error}") from None

    def _send(self, message_size: int, encoded: bytes, records: list[Chunk]) -> None:
        size = _SIZE_BYTES + len(encoded)
        for chunk in records:
            size += len(chunk)
        head = bytearray(2 * _SIZE_BYTES)
        write_int32(head, 0, size)
        write_int32(head, _SIZE_BYTES, message_size)
        self._connection.outbox.add([head + encoded])
        self._connection.outbox.add(records)
        self._connection.flush()

    def _decode(self, frame: Slice) -> tuple[Message, Slice]:
        start = _SIZE_BYTES
        if len(frame) < start:
            raise DecodeError("it ends before its message begins")
        size = int(read_int32(frame.buffer, frame.start))
        if size == _REFUSAL:
            refusal = LaneRefusal.FromString(bytes(frame.view[start:]))
            raise Refusal(ErrorCode(refusal.error_code), refusal.error_message)
        if not 0 <= size <= len(frame) - start:
            raise DecodeError("its message is longer than the frame")
        stop = start + size
        return self.expected.FromString(bytes(frame.view[start:stop])), frame.part(stop, len(frame) - stop)

    def _next_event(self) -> asyncio.Future[None]:
        waiter: asyncio.Future[None] = self._loop.create_future()
        self._waiters.append(waiter)
        return waiter
