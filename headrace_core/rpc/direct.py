"""Calls to a role in the same process."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from google.protobuf.message import Message

from headrace_core.buffers import Chunk, Slice, join_chunks
from headrace_core.errors import Refusal, Unavailable
from headrace_core.rpc.mailbox import Mailbox
from headrace_core.rpc.transport import Link, Request, Response, Routes, Streaming, Unary

_Letter = tuple[Message, Slice] | Refusal


class DirectLink(Link[Any, Any]):
    def __init__(self, outgoing: Mailbox[_Letter], incoming: Mailbox[_Letter]) -> None:
        self._outgoing = outgoing
        self._incoming = incoming

    def send(self, message: Message, records: list[Chunk] | None = None) -> None:
        data = Slice.copy_of(join_chunks(records or []))
        self._outgoing.put((message, data), message.ByteSize() + len(data))

    def refuse(self, refusal: Refusal) -> None:
        self._outgoing.put(refusal, 0)

    async def drain(self) -> None:
        await self._outgoing.drain()

    async def receive(self) -> tuple[Any, Slice]:
        letter = await anext(self._incoming, None)
        if letter is None:
            raise Unavailable("the link is closed")
        if isinstance(letter, Refusal):
            raise letter
        return letter

    def close(self) -> None:
        self._outgoing.close()
        self._incoming.close()


class DirectTransport:
    """Serves every address from one set of routes. The handlers of streaming calls run in `tasks`."""

    def __init__(self, routes: Routes, tasks: asyncio.TaskGroup) -> None:
        self._routes = routes
        self._tasks = tasks
        self._serving: set[asyncio.Task[None]] = set()

    async def call(self, address: str, method: Unary[Request, Response], request: Request, timeout_ms: int) -> Response:
        if method not in self._routes.unary:
            raise Unavailable(f"{address} does not serve {method.path}")
        try:
            async with asyncio.timeout(timeout_ms / 1000):
                response: Response = await self._routes.unary[method](request)
        except TimeoutError:
            raise Unavailable(f"{address} did not answer within {timeout_ms} ms") from None
        return response

    async def open(self, address: str, method: Streaming[Request, Response]) -> Link[Request, Response]:
        if method not in self._routes.streaming:
            raise Unavailable(f"{address} does not serve {method.path}")
        requests, responses = Mailbox[_Letter](), Mailbox[_Letter]()
        task = self._tasks.create_task(_serve(self._routes.streaming[method], DirectLink(responses, requests)))
        self._serving.add(task)
        task.add_done_callback(self._serving.discard)
        return DirectLink(requests, responses)

    async def refuses_connections(self, address: str) -> bool:
        return False

    def close(self) -> None:
        for task in self._serving:
            task.cancel()


async def _serve(handle: Callable[[Link[Any, Any]], Awaitable[None]], link: DirectLink) -> None:
    try:
        await handle(link)
    except Refusal as refusal:
        link.refuse(refusal)
    except Unavailable:
        pass
    finally:
        link.close()
