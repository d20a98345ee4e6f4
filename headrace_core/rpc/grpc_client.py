"""Calls to other processes over gRPC."""

import asyncio
from contextlib import suppress
from typing import Any

import grpc
from grpc import aio

from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.net.addresses import split_address
from headrace_core.net.sockets import connect
from headrace_core.rpc.grpc_link import COMMON_OPTIONS, ERROR_CODE_KEY, TOKEN_KEY, TRACEPARENT_KEY, GrpcLink
from headrace_core.rpc.secret import ClusterSecret, WrongSecret
from headrace_core.rpc.transport import Link, Request, Response, Streaming, Unary
from headrace_core.telemetry.spans import current_traceparent

_PROBE_TIMEOUT_S = 0.2
_CHANNEL_OPTIONS = [
    *COMMON_OPTIONS,
    # By default the back-off grows to two minutes, and a peer that has returned goes unnoticed for that long.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 100),
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
]


class GrpcTransport:
    """Keeps one channel to each address. The writers of streaming calls run in `tasks`."""

    def __init__(self, secret: ClusterSecret, tasks: asyncio.TaskGroup) -> None:
        self._metadata = ((TOKEN_KEY, secret.token),)
        self._tasks = tasks
        self._channels: dict[str, aio.Channel] = {}

    async def call(self, address: str, method: Unary[Request, Response], request: Request, timeout_ms: int) -> Response:
        stub: Any = self._channel(address).unary_unary(
            method.path, method.request.SerializeToString, method.response.FromString
        )
        traceparent = current_traceparent()
        metadata = (*self._metadata, (TRACEPARENT_KEY, traceparent)) if traceparent else self._metadata
        try:
            response: Response = await stub(request, timeout=timeout_ms / 1000, metadata=metadata)
        except aio.AioRpcError as error:
            raise _translate(error, address) from None
        return response

    async def open(self, address: str, method: Streaming[Request, Response]) -> Link[Request, Response]:
        stub: Any = self._channel(address).stream_stream(
            method.path, method.request.SerializeToString, method.response.FromString
        )
        stream = stub(metadata=self._metadata)

        async def read() -> Any:
            try:
                if not stream.cancelled() and (message := await stream.read()) is not aio.EOF:
                    return message
            except aio.AioRpcError as error:
                raise _translate(error, address) from None
            except asyncio.CancelledError:
                if _is_being_cancelled():
                    raise
            raise Unavailable(f"the stream to {address} is closed")

        link = GrpcLink(read, stream.cancel, method.carries_records)
        writer = self._tasks.create_task(_write_all(link, stream))

        def on_done(_: object) -> None:
            link.outgoing.close()
            writer.cancel()  # A write to a stream that ended before it connected would wait for ever.

        stream.add_done_callback(on_done)
        return link

    async def refuses_connections(self, address: str) -> bool:
        try:
            async with asyncio.timeout(_PROBE_TIMEOUT_S):
                (await connect(*split_address(address))).close()
        except OSError as error:
            return isinstance(error, ConnectionRefusedError)
        return False

    async def close(self) -> None:
        for channel in self._channels.values():
            await channel.close()

    def _channel(self, address: str) -> aio.Channel:
        if address not in self._channels:
            self._channels[address] = aio.insecure_channel(f"dns:///{address}", _CHANNEL_OPTIONS)
        return self._channels[address]


async def _write_all(link: GrpcLink, stream: Any) -> None:
    with suppress(aio.AioRpcError, asyncio.InvalidStateError):  # The reader reports why the stream ended.
        async for message in link.outgoing:
            await stream.write(message)


def _is_being_cancelled() -> bool:
    """gRPC raises `CancelledError` in the reader of a stream that was closed, though nobody cancelled its task."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def _translate(error: aio.AioRpcError, address: str) -> BaseException:
    if _is_being_cancelled():  # gRPC swallows the cancellation of a call that has just failed.
        return asyncio.CancelledError()
    if error.code() == grpc.StatusCode.UNAUTHENTICATED:
        return WrongSecret(address)
    code = (error.trailing_metadata() or aio.Metadata()).get(ERROR_CODE_KEY)
    if code is None:
        return Unavailable(f"{address} did not answer ({error.code().name})")
    return Refusal(ErrorCode(int(code)), error.details() or "")
