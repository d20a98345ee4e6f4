"""Lets whoever waits for the cleaner's core have it."""

import os
import time
from typing import Final

from mypy_extensions import i64

_RECORDS_PER_TURN: Final = 32  # About a tenth of a millisecond.
_MIN_SHARE_OF_A_CORE: Final = 0.25


class Courtesy:
    """A low priority is not enough: a thread that wakes may still wait for the scheduler's next tick, some 4 ms.

    Yielding also forfeits time, so it stops while the cleaner is short of that, or a busy machine would starve it.
    """

    def __init__(self) -> None:
        self._records: i64 = 0
        self._began_at: Final = time.monotonic()
        self._cpu_before_s: Final = time.thread_time()

    def note_record(self) -> None:
        self._records += 1
        if self._records % _RECORDS_PER_TURN == 0:
            cpu_s = time.thread_time() - self._cpu_before_s
            if cpu_s > _MIN_SHARE_OF_A_CORE * (time.monotonic() - self._began_at):
                os.sched_yield()
