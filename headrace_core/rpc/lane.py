"""The record lane: one TCP connection for each streaming call that carries records, at the port after gRPC's.

A frame is `int32 size | int32 message size | protobuf message | record bytes`. The first message is a `LaneHello`.
A message size of -1 says that the rest of the frame is a `LaneRefusal`.
"""

import asyncio
import logging
import socket
import ssl
import struct
from contextlib import suppress
from typing import Any

from google.protobuf.message import DecodeError, Message

from headrace_core.buffers import Chunk, Slice
from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.generated.lane_pb2 import LaneHello, LaneRefusal
from headrace_core.net.addresses import split_address
from headrace_core.net.connection import Connection
from headrace_core.net.inbox import Buffers
from headrace_core.net.sockets import accept_forever, connect
from headrace_core.net.tls import PEER_LEFT, describe_failure, secure
from headrace_core.rpc.secret import ClusterSecret
from headrace_core.rpc.transport import MAX_MESSAGE_BYTES, SEND_QUEUE_BYTES, Link, Request, Response, Routes, Streaming

_HEAD = struct.Struct(">ii")
_MESSAGE_SIZE = struct.Struct(">i")
_REFUSAL = -1
_HANDSHAKE_TIMEOUT_S = 5.0

log = logging.getLogger(__name__)


def lane_address(address: str) -> tuple[str, int]:
    host, port = split_address(address)
    return host, port + 1


class LaneLink:
    def __init__(self, peer: socket.socket, buffers: Buffers, expected: type[Message]) -> None:
        self.expected = expected
        self._connection = Connection(peer, buffers, MAX_MESSAGE_BYTES, self._wake)
        self._loop = asyncio.get_running_loop()
        self._waiters: list[asyncio.Future[None]] = []

    @property
    def has_left_unheard(self) -> bool:
        """Whether the peer has gone without a byte, as a check of the port does."""
        return self._connection.ended and self._connection.received_bytes == 0

    def send(self, message: Message, records: list[Chunk] | None = None) -> None:
        encoded = message.SerializeToString()
        size = _MESSAGE_SIZE.size + len(encoded)
        for chunk in records or ():
            size += len(chunk)
        self._connection.outbox.add([_HEAD.pack(size, len(encoded)) + encoded, *(records or ())])
        self._connection.flush()

    def refuse(self, refusal: Refusal) -> None:
        encoded = LaneRefusal(error_code=refusal.code, error_message=refusal.message).SerializeToString()
        self._connection.outbox.add([_HEAD.pack(_MESSAGE_SIZE.size + len(encoded), _REFUSAL) + encoded])
        self._connection.flush()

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
        except (DecodeError, struct.error) as error:
            raise Unavailable(f"a frame is malformed: {error}") from None

    def close(self) -> None:
        self._connection.close()
        self._wake()

    def _decode(self, frame: Slice) -> tuple[Message, Slice]:
        (size,) = _MESSAGE_SIZE.unpack_from(frame.view)
        start = _MESSAGE_SIZE.size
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


class Lane:
    def __init__(self, secret: ClusterSecret, buffers: Buffers) -> None:
        self._secret = secret
        self._buffers = buffers

    async def open(self, address: str, method: Streaming[Request, Response]) -> Link[Request, Response]:
        try:
            async with asyncio.timeout(_HANDSHAKE_TIMEOUT_S):
                peer = await connect(*lane_address(address))
                if (certificates := self._secret.certificates) is not None:
                    peer = await secure(peer, certificates.current().client_context, split_address(address)[0])
        except OSError as error:
            raise Unavailable(f"the record lane of {address} cannot be reached: {error!r}") from None
        link = LaneLink(peer, self._buffers, method.response)
        link.send(LaneHello(token=self._secret.token, method=method.path))
        return link

    async def serve(self, listener: socket.socket, routes: Routes) -> None:
        """Runs until it is cancelled."""
        async with asyncio.TaskGroup() as calls:

            def admit(peer: socket.socket, source: str) -> None:
                calls.create_task(self._serve_call(peer, source, routes))

            await accept_forever(listener, admit)

    async def _serve_call(self, peer: socket.socket, source: str, routes: Routes) -> None:
        try:
            if (certificates := self._secret.certificates) is not None:
                async with asyncio.timeout(_HANDSHAKE_TIMEOUT_S):
                    peer = await secure(peer, certificates.current().server_contexts[ssl.CERT_REQUIRED])
        except PEER_LEFT:
            return
        except OSError as error:
            log.warning("Closed a record-lane connection from %s: %s.", source, describe_failure(error))
            return
        link = LaneLink(peer, self._buffers, LaneHello)
        try:
            method = await self._greet(link, routes)
            link.expected = method.request
            with suppress(Unavailable):
                await routes.streaming[method](link)
        except Refusal as refusal:
            link.refuse(refusal)
        except Unavailable as error:
            if not link.has_left_unheard:
                log.warning("Closed a record-lane connection from %s: %s.", source, error)
        finally:
            link.close()

    async def _greet(self, link: LaneLink, routes: Routes) -> Streaming[Any, Any]:
        try:
            async with asyncio.timeout(_HANDSHAKE_TIMEOUT_S):
                hello, _ = await link.receive()
        except (TimeoutError, Refusal):
            raise Unavailable("it did not say hello") from None
        if not self._secret.admits(hello.token):
            raise Unavailable("it does not know the cluster secret")
        for method in routes.streaming:
            if method.path == hello.method and method.carries_records:
                return method
        raise Unavailable(f"this process does not serve {hello.method!r:.100}")
