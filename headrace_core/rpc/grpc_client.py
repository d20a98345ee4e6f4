"""Calls to other processes over gRPC."""

import asyncio
from contextlib import suppress
from typing import Any

import grpc
from grpc import aio

from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.net.addresses import split_address
from headrace_core.net.sockets import connect
from headrace_core.rpc.grpc_channels import Channels
from headrace_core.rpc.grpc_link import ERROR_CODE_KEY, TOKEN_KEY, TRACEPARENT_KEY, GrpcLink
from headrace_core.rpc.secret import ClusterSecret, WrongSecret
from headrace_core.rpc.transport import Link, Request, Response, Streaming, Unary
from headrace_core.telemetry.spans import current_traceparent

_PROBE_TIMEOUT_S = 0.2


class GrpcTransport:
    """Keeps one channel to each address. It runs work in `tasks` until `close`."""

    def __init__(self, secret: ClusterSecret, tasks: asyncio.TaskGroup) -> None:
        self._metadata = ((TOKEN_KEY, secret.token),)
        self._tasks = tasks
        self._channels = Channels(tasks, secret.certificates)

    async def call(self, address: str, method: Unary[Request, Response], request: Request, timeout_ms: int) -> Response:
        stub: Any = self._channels.to(address).unary_unary(
            method.path, method.request.SerializeToString, method.response.FromString
        )
        traceparent = current_traceparent()
        metadata = (*self._metadata, (TRACEPARENT_KEY, traceparent)) if traceparent else self._metadata
        try:
            response: Response = await stub(request, timeout=timeout_ms / 1000, metadata=metadata)
        except aio.AioRpcError as error:
            raise _translate(error, address) from None
        except asyncio.CancelledError:
            if _is_being_cancelled():
                raise
            raise Unavailable(f"the connection to {address} is closed") from None
        return response

    async def open(self, address: str, method: Streaming[Request, Response]) -> Link[Request, Response]:
        stub: Any = self._channels.to(address).stream_stream(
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
        """A name that does not resolve proves nothing: the name server may be what has failed."""
        try:
            async with asyncio.timeout(_PROBE_TIMEOUT_S):
                (await connect(*split_address(address))).close()
        except OSError as error:
            return isinstance(error, ConnectionRefusedError)
        return False

    async def close(self) -> None:
        await self._channels.close()


async def _write_all(link: GrpcLink, stream: Any) -> None:
    with suppress(aio.AioRpcError, asyncio.InvalidStateError):  # The reader reports why the stream ended.
        async for message in link.outgoing:
            await stream.write(message)


def _is_being_cancelled() -> bool:
    """gRPC raises `CancelledError` in a caller whose stream or channel was closed, though nobody cancelled it."""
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
