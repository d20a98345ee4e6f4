"""Ways to run work beside other work, none of which leaves a task or a thread behind."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from headrace_core.errors import Refusal, Unavailable

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# What the loop's timers can do.
_MIN_WAIT_S = 0.001
_MAX_WAIT_S = 10**9


async def race(*coroutines: Coroutine[Any, Any, object]) -> None:
    """Runs them until the first ends, then cancels the others and waits for them.

    Unlike a `TaskGroup`, it raises a failure as it is, so that a caller can handle a broken link like any other.
    """
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        failures = [outcome for outcome in outcomes if isinstance(outcome, Exception)]
        for failure in failures:
            if not isinstance(failure, Refusal | Unavailable):
                raise failure  # A bug is never hidden, by another failure or by a cancellation.
    if failures:
        raise failures[0]


async def in_task_group(work: Callable[[asyncio.TaskGroup], Awaitable[None]]) -> None:
    """For compiled modules, which must not wait while they handle an exception, as leaving a `TaskGroup` does.

    mypyc leaves that exception set for the whole thread meanwhile. Those of other tasks then chain to it, and are
    never freed.
    """
    async with asyncio.TaskGroup() as tasks:
        await work(tasks)


async def whenever(event: asyncio.Event, work: Callable[[], Awaitable[None]]) -> None:
    while True:
        await event.wait()
        event.clear()
        await work()


async def wait_at_most(event: asyncio.Event, timeout_s: float | None) -> None:
    """Clears the event afterwards."""
    with suppress(TimeoutError):
        async with asyncio.timeout(None if timeout_s is None else min(max(timeout_s, _MIN_WAIT_S), _MAX_WAIT_S)):
            await event.wait()
    event.clear()


async def in_turns(items: Iterable[_Item], per_turn: int) -> AsyncIterator[_Item]:
    """Lets the loop do other work between so many."""
    for count, item in enumerate(items, start=1):
        yield item
        if count % per_turn == 0:
            await asyncio.sleep(0)


async def for_each(items: Iterable[_Item], work: Callable[[_Item], Awaitable[None]], at_once: int) -> None:
    """Raises the first failure as it is, once the work that had begun has ended."""
    waiting = list(items)

    async def worker() -> None:
        try:
            while waiting:
                await work(waiting.pop())
        finally:
            waiting.clear()

    for outcome in await asyncio.gather(*(worker() for _ in range(at_once)), return_exceptions=True):
        if outcome is not None:
            raise outcome


async def finish_in_thread(work: Callable[[], _Result]) -> _Result:
    """A thread cannot be stopped, so a caller that is cancelled waits for it, and holds on to its locks until then."""
    future = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(future)
    finally:
        if not future.done():
            await asyncio.wait([future])
