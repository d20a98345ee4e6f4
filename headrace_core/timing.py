"""Puts the time that a coroutine or a thread works on a stopwatch."""

import asyncio
import time
import types
from collections.abc import Callable, Coroutine, Generator
from contextvars import ContextVar
from typing import Any, TypeVar

from headrace_core.clocks import Stopwatch

_Result = TypeVar("_Result")
_RUNNING: ContextVar[Stopwatch] = ContextVar("stopwatch")


@types.coroutine
def timed(stopwatch: Stopwatch, work: Coroutine[Any, Any, _Result]) -> Generator[Any, Any, _Result]:
    """Awaits it, and counts each of its steps. The rest of its task is on that watch too, for `in_thread`."""
    _RUNNING.set(stopwatch)
    resume: Callable[[Any], Any] = work.send
    given: Any = None
    while True:
        began_s = time.monotonic()
        try:
            awaited = resume(given)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        finally:
            stopwatch.busy_s += time.monotonic() - began_s
        try:
            resume, given = work.send, (yield awaited)
        except BaseException as error:  # noqa: BLE001 - It goes to the work, as it would through `await`.
            resume, given = work.throw, error


async def in_thread(work: Callable[[], _Result]) -> _Result:
    """The thread's time goes on the caller's watch, if it has one."""
    spent_s = 0.0

    def measure() -> _Result:
        nonlocal spent_s
        began_s = time.thread_time()
        try:
            return work()
        finally:
            spent_s = time.thread_time() - began_s

    try:
        return await asyncio.get_running_loop().run_in_executor(None, measure)
    finally:
        if (stopwatch := _RUNNING.get(None)) is not None:
            stopwatch.busy_s += spent_s
