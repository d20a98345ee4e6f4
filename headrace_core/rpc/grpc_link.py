"""What gRPC's client and server share: options, metadata keys, and a `Link` over a stream."""

from collections.abc import Awaitable, Callable
from typing import Any

from google.protobuf.message import Message

from headrace_core.buffers import Chunk, Slice, join_chunks
from headrace_core.net.sockets import PROBE_PEER_AFTER_S, UNANSWERED_TIMEOUT_MS
from headrace_core.rpc.mailbox import Mailbox
from headrace_core.rpc.transport import MAX_MESSAGE_BYTES, Link

TOKEN_KEY = "headrace-token"
TRACEPARENT_KEY = "traceparent"
ERROR_CODE_KEY = "headrace-error-code"

COMMON_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    # Pings find a peer that has lost its address. gRPC's own threads answer them, however busy the loop is.
    ("grpc.keepalive_time_ms", PROBE_PEER_AFTER_S * 1000),
    ("grpc.keepalive_timeout_ms", UNANSWERED_TIMEOUT_MS),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", PROBE_PEER_AFTER_S * 500),
]

_NO_RECORDS = Slice.copy_of(b"")


class GrpcLink(Link[Any, Any]):
    """Record bytes travel in the message's `records` field. Whoever makes the link writes `outgoing` to the stream."""

    def __init__(self, read: Callable[[], Awaitable[Any]], cancel: Callable[[], object], carries_records: bool) -> None:
        self.outgoing = Mailbox[Message]()
        self._read = read
        self._cancel = cancel
        self._carries_records = carries_records

    def send(self, message: Any, records: list[Chunk] | None = None) -> None:
        size = message.ByteSize()
        if records:
            data = join_chunks(records)
            message.records = data
            size += len(data)
        self.outgoing.put(message, size)

    async def drain(self) -> None:
        await self.outgoing.drain()

    async def receive(self) -> tuple[Any, Slice]:
        message = await self._read()
        return message, Slice.copy_of(message.records) if self._carries_records else _NO_RECORDS

    def close(self) -> None:
        self.outgoing.close()
        self._cancel()
