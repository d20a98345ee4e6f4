"""Counts the memory that all of a gateway's connections hold for requests, and for responses."""

import heapq
from collections.abc import Callable
from typing import Final

_LEAST_FETCH_BYTES: Final = 1024 * 1024
_FETCH_GROWTH: Final = 4


class Budget:
    """What does not fit waits, the smallest first. Size prefixes cost nothing, so large ones must not block the way."""

    def __init__(self, setting: str, limit_bytes: int) -> None:
        self.setting: Final = setting
        self.limit_bytes: Final = limit_bytes
        self.used_bytes = 0
        self._arrivals = 0
        self._waiting: Final[list[tuple[int, int, Holding]]] = []

    def is_full(self) -> bool:
        return self.used_bytes >= self.limit_bytes

    def is_short(self) -> bool:
        return self.is_full() or len(self._waiting) > 0

    def fits(self, size: int) -> bool:
        """The largest request gets in whatever the limit is, once little else is held."""
        return self.used_bytes + min(size, self.limit_bytes - self.limit_bytes // 4) <= self.limit_bytes

    def enqueue(self, size: int, holding: "Holding") -> None:
        self._arrivals += 1
        heapq.heappush(self._waiting, (size, self._arrivals, holding))

    def serve_waiting(self) -> None:
        while len(self._waiting) > 0:
            size, _, holding = self._waiting[0]
            on_reserved = holding.on_reserved
            if on_reserved is not None and not self.fits(size):
                return
            heapq.heappop(self._waiting)
            if on_reserved is not None:
                holding.on_reserved = None
                holding.add(size)
                on_reserved()


class Holding:
    """One connection's part of a budget."""

    def __init__(self, budget: Budget) -> None:
        self.budget: Final = budget
        self.size = 0
        self.on_reserved: Callable[[], None] | None = None
        """While it waits."""

    def add(self, size: int) -> None:
        """For what is in memory already."""
        self.size += size
        self.budget.used_bytes += size

    def reserve(self, size: int, otherwise: Callable[[], None]) -> bool:
        """Returns whether it has the room now. If not, `otherwise` is called once it has."""
        if self.budget.fits(size):
            self.add(size)
            return True
        self.on_reserved = otherwise
        self.budget.enqueue(size, self)
        return False

    def release(self, size: int) -> None:
        self.add(-size)
        self.budget.serve_waiting()

    def close(self) -> None:
        self.on_reserved = None
        self.release(self.size)


def fetch_allowance(responses: Budget, fetches: int, last_fetch_bytes: int) -> int:
    """The most that one of so many `fetches` in progress may return.

    A fetch can reserve nothing, since it may wait long and return little. So each gets a part of what is free, or more
    if its consumer has shown that it reads that much.
    """
    free_bytes = responses.limit_bytes - responses.used_bytes
    wanted_bytes = max(free_bytes // (_FETCH_GROWTH * fetches), _FETCH_GROWTH * last_fetch_bytes)
    return max(_LEAST_FETCH_BYTES, min(wanted_bytes, free_bytes))
