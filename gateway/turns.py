"""Shares the event loop among a gateway's connections, by start-time fair queueing."""

import asyncio
import heapq
from collections.abc import Callable
from typing import Final

_SLICE_S: Final = 0.001


class Taker:
    """`resume` is called from the event loop when its turn has come."""

    def __init__(self, resume: Callable[[], None]) -> None:
        self.resume: Final = resume
        self.is_waiting = False
        self.due_s = 0.0
        """The time on the queue's own clock at which it has paid for its last request."""


class Turns:
    """Requests start for a slice of time, and then the loop does its other work: heartbeats, replication, new requests.

    Of the connections that had to wait, the one that has lately taken the least goes first. So a modest client waits
    for about one slice, however many others flood the gateway.
    """

    def __init__(self, weigh_s: Callable[[float], float]) -> None:
        self._weigh_s: Final = weigh_s
        self._clock_s = 0.0
        self._spent_s = 0.0
        self._arrivals = 0
        self._waiting: Final[list[tuple[float, float, int, Taker]]] = []
        self._called: Taker | None = None
        self._is_slice_due = False

    def admits(self, taker: Taker) -> bool:
        """Whether it may start one request now. If not, it has joined the queue."""
        if taker is self._called:
            self._called = None
            return True
        if self._spent_s < _SLICE_S and len(self._waiting) == 0:
            return True
        if not taker.is_waiting:
            taker.is_waiting = True
            self._arrivals += 1
            heapq.heappush(self._waiting, (max(taker.due_s, self._clock_s), taker.due_s, self._arrivals, taker))
            self._ask_for_slice()
        return False

    def charge(self, taker: Taker, busy_s: float) -> None:
        """As a request starts. What the one before it took stands for its own cost, which is not known yet."""
        cost_s = self._weigh_s(busy_s)
        if taker.due_s > self._clock_s:
            self._clock_s = taker.due_s
        taker.due_s = self._clock_s + cost_s
        self._spent_s += cost_s
        if self._spent_s >= _SLICE_S / 2:  # So it is renewed before anybody has to queue, unless the loop is flooded.
            self._ask_for_slice()

    def _ask_for_slice(self) -> None:
        if not self._is_slice_due:
            self._is_slice_due = True
            asyncio.get_running_loop().call_soon(self._serve_slice)

    def _serve_slice(self) -> None:
        self._spent_s = 0.0
        while len(self._waiting) > 0 and self._spent_s < _SLICE_S:
            taker = self._called = heapq.heappop(self._waiting)[3]
            taker.is_waiting = False
            taker.resume()
        self._called, self._is_slice_due = None, False
        if len(self._waiting) > 0:
            self._ask_for_slice()
