"""Serves a process's routes over gRPC."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import grpc
from grpc import aio

from headrace_core.errors import Refusal, Unavailable
from headrace_core.net.addresses import split_address
from headrace_core.net.sockets import listen
from headrace_core.rpc.grpc_link import COMMON_OPTIONS, ERROR_CODE_KEY, TOKEN_KEY, TRACEPARENT_KEY, GrpcLink
from headrace_core.rpc.grpc_tls import server_credentials
from headrace_core.rpc.health import add_health_and_reflection
from headrace_core.rpc.methods import READ_HISTORY
from headrace_core.rpc.secret import ClusterSecret
from headrace_core.rpc.transport import Link, Routes, Streaming, Unary
from headrace_core.tasks import race
from headrace_core.telemetry import spans

_Context = aio.ServicerContext[Any, Any]


@asynccontextmanager
async def serving_grpc(
    address: str, routes: Routes, secret: ClusterSecret, is_ready: Callable[[], bool] = lambda: True
) -> AsyncIterator[None]:
    """Serves for the length of the block, including routes that are added meanwhile."""
    listen(*split_address(address)).close()  # gRPC would not say why it cannot bind.
    # With `so_reuseport`, gRPC shares a port that another process holds.
    server = aio.server(options=[*COMMON_OPTIONS, ("grpc.so_reuseport", 0)])
    add_health_and_reflection(server, routes, is_ready)
    server.add_generic_rpc_handlers([_Dispatcher(routes, secret)])  # Last, since it turns strangers away.
    if secret.certificates is None:
        server.add_insecure_port(address)
    else:
        server.add_secure_port(address, server_credentials(secret.certificates))
    await server.start()
    try:
        yield
    finally:
        await server.stop(grace=None)


class _Dispatcher(grpc.GenericRpcHandler):
    def __init__(self, routes: Routes, secret: ClusterSecret) -> None:
        self._routes = routes
        self._secret = secret

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        metadata = dict(handler_call_details.invocation_metadata)
        token, only_reads = str(metadata.get(TOKEN_KEY, "")), handler_call_details.method == READ_HISTORY.path
        if not (self._secret.admits(token) or (only_reads and self._secret.admits_reader(token))):
            return grpc.stream_stream_rpc_method_handler(_turn_away)  # It fits any call, and reads no message.
        for unary, handle in self._routes.unary.items():
            if unary.path == handler_call_details.method:
                return _unary_handler(unary, handle, str(metadata.get(TRACEPARENT_KEY, "")))
        for streaming, serve in self._routes.streaming.items():
            if streaming.path == handler_call_details.method:
                return _streaming_handler(streaming, serve)
        return None


async def _turn_away(requests: object, context: _Context) -> None:
    await context.abort(grpc.StatusCode.UNAUTHENTICATED, "the cluster secret is wrong")


def _unary_handler(method: Unary[Any, Any], handle: Callable[[Any], Awaitable[Any]], traceparent: str) -> Any:
    async def handle_in_span(request: Any) -> Any:
        name = method.path.removeprefix("/")
        with spans.within(spans.begin(name, traceparent, {"rpc.system": "grpc"}, is_request=True)):
            return await handle(request)

    async def serve(request: Any, context: _Context) -> Any:
        return await _with_status(handle_in_span(request) if traceparent else handle(request), context)

    return grpc.unary_unary_rpc_method_handler(serve, method.request.FromString, method.response.SerializeToString)


def _streaming_handler(method: Streaming[Any, Any], handle: Callable[[Link[Any, Any]], Awaitable[None]]) -> Any:
    async def serve(requests: object, context: _Context) -> None:
        async def read() -> Any:
            with suppress(aio.BaseError):
                if (message := await context.read()) is not aio.EOF:
                    return message
            raise Unavailable("the caller has closed the stream")

        async def write_all() -> None:
            with suppress(aio.BaseError):
                async for message in link.outgoing:
                    await context.write(message)

        async def converse() -> None:
            await handle(link)

        # gRPC would send the headers with the first message, and if that write were cancelled, fail to send them again.
        with suppress(aio.BaseError):
            await context.send_initial_metadata(())
        link = GrpcLink(read, lambda: None, method.carries_records)
        await _with_status(race(converse(), write_all()), context)

    return grpc.stream_stream_rpc_method_handler(serve, method.request.FromString, method.response.SerializeToString)


async def _with_status(handling: Awaitable[Any], context: _Context) -> Any:
    try:
        return await handling
    except Refusal as refusal:
        context.set_code(grpc.StatusCode.FAILED_PRECONDITION)
        context.set_details(refusal.message)
        context.set_trailing_metadata(((ERROR_CODE_KEY, str(refusal.code.value)),))
    except Unavailable as error:
        context.set_code(grpc.StatusCode.UNAVAILABLE)
        context.set_details(str(error))
    except Exception as error:  # gRPC would log it and carry on.
        asyncio.get_running_loop().call_exception_handler({"message": "A handler failed.", "exception": error})
        raise
    return None
