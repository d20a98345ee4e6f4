"""The three transports keep one contract."""

import asyncio
import pkgutil
import socket
from contextlib import AsyncExitStack, asynccontextmanager, closing
from importlib import import_module

import pytest

from headrace.local.ports import pick_ports
from headrace_core import generated
from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.generated.controller_pb2 import LatestOffsetRequest, LatestOffsetResponse
from headrace_core.generated.data_plane_pb2 import ReadRequest, ReadResponse
from headrace_core.net.inbox import Buffers
from headrace_core.net.sockets import listen
from headrace_core.rpc import methods
from headrace_core.rpc.direct import DirectTransport
from headrace_core.rpc.grpc_client import GrpcTransport
from headrace_core.rpc.grpc_server import serving_grpc
from headrace_core.rpc.lane import Lane, lane_address
from headrace_core.rpc.router import Router
from headrace_core.rpc.secret import ClusterSecret, WrongSecret
from headrace_core.rpc.transport import Routes, Streaming, Unary

every_transport = pytest.mark.parametrize("kind", ["direct", "grpc", "lane"])


async def echo(link):
    while True:
        request, records = await link.receive()
        if request.cancel:
            raise Refusal(ErrorCode.INVALID_REQUEST, "Nein, größer nicht.")
        link.send(ReadResponse(call_id=request.call_id), [records.view])


@asynccontextmanager
async def connected(kind, streaming=echo, unary=None, client_secret="right"):
    routes, address, secret = Routes(), f"127.0.0.1:{pick_ports(2)}", ClusterSecret("right")
    routes.add_streaming(methods.READ, streaming)
    routes.add_unary(methods.LATEST_OFFSET, unary)
    async with asyncio.TaskGroup() as tasks, AsyncExitStack() as stack:
        listener = stack.enter_context(listen(*lane_address(address)))
        await stack.enter_async_context(serving_grpc(address, routes, secret))
        serving = tasks.create_task(Lane(secret, Buffers()).serve(listener, routes))
        stack.push_async_callback(asyncio.wait, [serving])
        stack.callback(serving.cancel)
        remote = GrpcTransport(ClusterSecret(client_secret), tasks)
        stack.push_async_callback(remote.close)
        lane = Lane(ClusterSecret(client_secret), Buffers()) if kind == "lane" else None
        yield Router(address if kind == "direct" else "", DirectTransport(routes, tasks), remote, lane), address


@every_transport
async def test_a_stream_carries_records_in_order_and_then_a_refusal(kind):
    payloads = [b"", b"small", bytes(range(256)) * 40_000]
    async with connected(kind) as (transport, address):
        with closing(await transport.open(address, methods.READ)) as link:
            for call_id, payload in enumerate(payloads):
                link.send(ReadRequest(call_id=call_id), [payload[:3], payload[3:]])
            answers = [await link.receive() for _ in payloads]
            assert [(each.call_id, bytes(records.view)) for each, records in answers] == list(enumerate(payloads))

            link.send(ReadRequest(cancel=True))

            with pytest.raises(Refusal, match="größer") as refused:
                await link.receive()
            assert refused.value.code == ErrorCode.INVALID_REQUEST


@every_transport
async def test_a_handler_ends_when_its_caller_leaves(kind):
    ended = asyncio.Event()

    async def handle(link):
        try:
            await echo(link)
        finally:
            ended.set()

    async with connected(kind, handle) as (transport, address):
        with closing(await transport.open(address, methods.READ)) as link:
            link.send(ReadRequest())
            await link.receive()

        await ended.wait()
        with pytest.raises(Unavailable):
            await link.receive()


async def test_a_handler_that_ends_while_its_first_answer_is_being_written_ends_the_stream_cleanly(caplog):
    async def handle(link):
        await link.receive()
        link.send(ReadResponse())
        raise Refusal(ErrorCode.INVALID_REQUEST, "Enough.")

    async def read_all(link):
        while True:
            await link.receive()

    async with connected("grpc", handle) as (transport, address):
        with closing(await transport.open(address, methods.READ)) as link:
            link.send(ReadRequest())

            with pytest.raises(Refusal, match="Enough"):
                await asyncio.wait_for(read_all(link), 30)

    assert "Traceback" not in caplog.text


@pytest.mark.parametrize("kind", ["direct", "grpc"])
async def test_a_call_has_a_deadline(kind):
    async with connected(kind, unary=lambda request: asyncio.Event().wait()) as (transport, address):
        with pytest.raises(Unavailable):
            await transport.call(address, methods.LATEST_OFFSET, LatestOffsetRequest(), 50)


@pytest.mark.parametrize("kind", ["grpc", "lane"])
async def test_a_wrong_secret_reaches_no_handler(kind):
    reached = []

    async def handle(request):
        reached.append(request)
        return LatestOffsetResponse()

    async with connected(kind, handle, handle, client_secret="wrong") as (transport, address):
        with pytest.raises(WrongSecret):
            await transport.call(address, methods.LATEST_OFFSET, LatestOffsetRequest(), 5000)
        with closing(await transport.open(address, methods.READ)) as link, pytest.raises(Unavailable):
            await link.receive()
    assert reached == []


async def test_the_lane_warns_of_a_stranger_but_not_of_a_check_of_its_port(caplog):
    async with connected("lane") as (_, address):
        for said, warnings in (b"", 0), (b"GET", 1):
            incoming, outgoing = await asyncio.open_connection(*lane_address(address))
            with closing(outgoing):
                outgoing.write(said)
                outgoing.write_eof()
                await incoming.read()

            assert caplog.text.count("Closed a record-lane connection") == warnings


async def test_only_a_closed_port_refuses_connections():
    async with connected("grpc") as (transport, address):
        assert not await transport.refuses_connections(address)
    assert await transport.refuses_connections(address)


def test_the_methods_are_exactly_those_of_the_proto_files():
    modules = [import_module(each.name) for each in pkgutil.iter_modules(generated.__path__, f"{generated.__name__}.")]
    declared = {
        (f"/{service.full_name}/{method.name}", method.input_type, method.output_type, method.client_streaming)
        for module in modules
        for service in module.DESCRIPTOR.services_by_name.values()
        for method in service.methods
    }

    assert declared == {
        (each.path, each.request.DESCRIPTOR, each.response.DESCRIPTOR, isinstance(each, Streaming))
        for each in vars(methods).values()
        if isinstance(each, Unary | Streaming)
    }


async def test_a_stream_that_is_closed_before_it_connects_leaves_no_task():
    async with asyncio.timeout(20), connected("grpc") as (transport, _):
        for turns in range(6):
            with closing(await transport.open(f"127.0.0.1:{pick_ports(1)}", methods.READ)) as link:
                link.send(ReadRequest())
                for _ in range(turns):
                    await asyncio.sleep(0)

    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_a_channel_is_given_up_if_its_name_moved_while_it_connected(monkeypatch):
    answers = iter(["127.0.0.1", "127.0.0.3"])
    monkeypatch.setattr(socket, "gethostbyname_ex", lambda host: (host, [], [next(answers)]))
    async with connected("grpc") as (transport, address):
        link = await transport.open(address.replace("127.0.0.1", "localhost"), methods.READ)
        with closing(link), pytest.raises(Unavailable):
            await asyncio.wait_for(link.receive(), 30)


@every_transport
async def test_messages_are_handled_in_order_up_to_one_that_is_declined_or_fails(kind):
    handled = []

    def handle(response, records):
        if response.call_id == 4:
            raise KeyError("a bug")
        handled.append((response.call_id, bytes(records.view)))
        return response.call_id != 2

    async with connected(kind) as (transport, address):
        with closing(await transport.open(address, methods.READ)) as link:
            for call_id in range(1, 6):
                link.send(ReadRequest(call_id=call_id), [b"%d" % call_id])
            link.send(ReadRequest(cancel=True))

            assert (await link.receive_unhandled(handle))[0].call_id == 2
            assert handled == [(1, b"1"), (2, b"2")]
            with pytest.raises(KeyError):
                await link.receive_unhandled(handle)
            with pytest.raises(Refusal, match="größer"):
                await link.receive_unhandled(handle)

    assert [call_id for call_id, _ in handled] == [1, 2, 3, 5]


async def test_the_lane_handles_nothing_for_a_task_that_is_cancelled_and_wakes_one_when_it_is_closed():
    handled = []
    async with connected("lane") as (transport, address):
        link = await transport.open(address, methods.READ)
        cancelled = asyncio.create_task(link.receive_unhandled(lambda response, _: handled.append(response)))
        await asyncio.sleep(0)
        link.send(ReadRequest(call_id=1))
        cancelled.cancel()
        assert ((await link.receive())[0].call_id, handled) == (1, [])

        asyncio.get_running_loop().call_soon(link.close)
        with pytest.raises(Unavailable):
            await link.receive_unhandled(lambda *_: True)


async def test_the_lane_does_not_let_a_cancellation_hide_the_bug_of_a_handler():
    def handle(response, records):
        asyncio.get_running_loop().call_soon(handling.cancel)  # Before the task learns of the failure.
        raise KeyError("a bug")

    async with connected("lane") as (transport, address):
        with closing(await transport.open(address, methods.READ)) as link:
            handling = asyncio.create_task(link.receive_unhandled(handle))
            link.send(ReadRequest())

            with pytest.raises(KeyError):
                await handling
