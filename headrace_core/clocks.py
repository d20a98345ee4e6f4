"""The machine's clocks. Every request reads them several times, so this is compiled."""

import time
from collections.abc import Callable
from typing import Final

monotonic_s: Final[Callable[[], float]] = time.monotonic
"""For how long work has really taken. Timers go by the event loop's time, which a simulation replaces."""
_system_time_ns: Final[Callable[[], int]] = time.time_ns


def system_time_ms() -> int:
    return _system_time_ns() // 1_000_000


class Stopwatch:
    """The time that this process has spent on somebody's behalf, without the time that it has spent waiting."""

    def __init__(self) -> None:
        self.busy_s = 0.0
