"""One connection of the record lane.

A frame is `int32 size | int32 message size | protobuf message | record bytes`. A message size of -1 says that the rest
of the frame is a `LaneRefusal`.
"""

import asyncio
import socket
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


class LaneLink:
    def __init__(self, peer: socket.socket, buffers: Buffers, expected: type[Message]) -> None:
        self.expected = expected
        self._connection: Final = Connection(peer, buffers, MAX_MESSAGE_BYTES, self._wake)
        self._loop: Final = asyncio.get_running_loop()
        self._waiters: Final[list[asyncio.Future[None]]] = []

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
        while (frame := self._connection.next_frame()) is None:
            if self._connection.ended:
                raise Unavailable(self._connection.fault or "the connection is closed")
            await self._next_event()
        try:
            return self._decode(frame)
        except DecodeError as error:
            raise Unavailable(f"a frame is malformed: {error}") from None

    def close(self) -> None:
        self._connection.close()
        self._wake()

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

    def _wake(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
        self._waiters.clear()
