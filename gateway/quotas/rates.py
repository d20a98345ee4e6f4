"""Two ways to tell how long somebody must wait to be within a rate. Neither reads a clock."""

import math
from abc import abstractmethod
from collections import deque
from typing import Final


class Rate:
    def __init__(self) -> None:
        self.limit = math.inf
        """In a second. While there is none, nothing is added and nobody asks for the delay."""

    @abstractmethod
    def add(self, amount: float, now_s: float) -> None: ...

    @abstractmethod
    def delay_s(self, now_s: float) -> float: ...


class Bucket(Rate):
    """Whoever is under the limit saves up for a burst, and whoever is over it runs into debt. So it is exact."""

    def __init__(self, burst_s: float, max_charge_s: float = math.inf) -> None:
        super().__init__()
        self._burst_s: Final = burst_s
        self._max_charge_s: Final = max_charge_s
        self._debt = 0.0
        self._paid_at_s = -math.inf

    def change_limit(self, limit: float, now_s: float) -> None:
        if self.limit < math.inf:
            self._pay(now_s)
        if limit == math.inf:
            self._paid_at_s = -math.inf
        self.limit = limit

    def add(self, amount: float, now_s: float) -> None:
        self._pay(now_s)
        self._debt += min(amount, self._max_charge_s * self.limit)

    def delay_s(self, now_s: float) -> float:
        self._pay(now_s)
        return max(0.0, self._debt / self.limit)

    def _pay(self, now_s: float) -> None:
        self._debt = max(self._debt - (now_s - self._paid_at_s) * self.limit, -self._burst_s * self.limit)
        self._paid_at_s = now_s


class _Window:
    def __init__(self, began_s: float) -> None:
        self.began_s: Final = began_s
        self.amount = 0.0


class SlidingWindows(Rate):
    """As Kafka measures a client: a newcomer counts as idle for all windows but one."""

    def __init__(self, count: int, size_s: float, max_delay_s: float) -> None:
        super().__init__()
        self._count: Final = count
        self._size_s: Final = size_s
        self._max_delay_s: Final = max_delay_s
        self._windows: Final[deque[_Window]] = deque()
        self._total = 0.0

    def add(self, amount: float, now_s: float) -> None:
        self._slide(now_s)
        if not self._windows or now_s - self._windows[-1].began_s >= self._size_s:
            self._windows.append(_Window(now_s))
        self._windows[-1].amount += amount
        self._total += amount

    def delay_s(self, now_s: float) -> float:
        self._slide(now_s)
        if not self._windows:
            return 0.0
        span_s = max(now_s - self._windows[0].began_s, (self._count - 1) * self._size_s)
        return min(max(0.0, self._total / self.limit - span_s), self._max_delay_s)

    def _slide(self, now_s: float) -> None:
        while self._windows and now_s - self._windows[0].began_s >= self._count * self._size_s:
            self._total -= self._windows.popleft().amount
