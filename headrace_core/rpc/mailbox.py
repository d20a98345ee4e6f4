"""The send queue of a link that has no socket of its own."""

import asyncio
from collections import deque
from typing import Generic, TypeVar

from headrace_core.rpc.transport import SEND_QUEUE_BYTES

Item = TypeVar("Item")

_ITEM_OVERHEAD_BYTES = 256


class Mailbox(Generic[Item]):
    """A queue that is bounded in bytes by senders who `drain`. Once closed, it gives out what it holds and ends."""

    def __init__(self) -> None:
        self._items: deque[tuple[Item, int]] = deque()
        self._bytes = 0
        self._closed = False
        self._changed = asyncio.Event()

    def put(self, item: Item, size: int) -> None:
        if not self._closed:
            self._items.append((item, size + _ITEM_OVERHEAD_BYTES))
            self._bytes += size + _ITEM_OVERHEAD_BYTES
            self._changed.set()

    def close(self) -> None:
        self._closed = True
        self._changed.set()

    async def drain(self) -> None:
        while self._bytes > SEND_QUEUE_BYTES and not self._closed:
            await self._next_change()

    def __aiter__(self) -> "Mailbox[Item]":
        return self

    async def __anext__(self) -> Item:
        while not self._items:
            if self._closed:
                raise StopAsyncIteration
            await self._next_change()
        item, size = self._items.popleft()
        self._bytes -= size
        self._changed.set()
        return item

    async def _next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()
