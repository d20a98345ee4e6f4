"""Bounds the memory that HTTP callers hold together. Unlike a Kafka client, one can be told to come back."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

from gateway.http.problems import THROTTLED, Problem

_SLOW_AFTER_S = 2


@dataclass(eq=False)
class Share:
    held_bytes: int = 0
    waits_since_s: float = 0
    has_given_way: bool = False


class Room:
    """When it is full, whoever has kept the server waiting the longest gives way. Its methods raise a `Problem`."""

    def __init__(self, max_bytes: int, refusal: str) -> None:
        self._max_bytes = max_bytes
        self._refusal = refusal
        self._held_bytes = 0
        self._waiting: dict[Share, asyncio.Timeout] = {}  # The oldest first.
        self._loop = asyncio.get_running_loop()

    @contextmanager
    def share(self) -> Iterator[Share]:
        share = Share()
        try:
            yield share
        finally:
            self._release(share)

    @asynccontextmanager
    async def at_callers_pace(self, share: Share) -> AsyncIterator[None]:
        """Around sending or receiving, which is broken off if the share gives way."""
        share.waits_since_s = self._loop.time()
        try:
            async with asyncio.timeout(None) as self._waiting[share]:
                yield
        except TimeoutError:
            raise self._no_room() from None
        finally:
            self._waiting.pop(share, None)

    def take(self, share: Share, size: int) -> None:
        """One that is alone always has room, so the bound never refuses a request for good."""
        if share.has_given_way or not self._clear(share, size):
            raise self._no_room()
        self._count(share, size)

    def occupy(self, share: Share, size: int) -> None:
        """For what cannot be refused any more."""
        self._clear(share, size)
        self._count(share, size)

    def _clear(self, share: Share, size: int) -> bool:
        while self._held_bytes + size > self._max_bytes and self._held_bytes > share.held_bytes:
            slowest = next((each for each in self._waiting if each.held_bytes), share)
            if slowest is share or self._loop.time() - slowest.waits_since_s < _SLOW_AFTER_S:
                return False
            slowest.has_given_way = True
            self._release(slowest)
            self._waiting.pop(slowest).reschedule(self._loop.time())
        return True

    def _count(self, share: Share, size: int) -> None:
        share.held_bytes += size
        self._held_bytes += size

    def _release(self, share: Share) -> None:
        self._count(share, -share.held_bytes)

    def _no_room(self) -> Problem:
        return Problem(THROTTLED, self._refusal, {"Retry-After": "1"})
