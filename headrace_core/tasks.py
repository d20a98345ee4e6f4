"""Runs coroutines whose lives are tied together."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from headrace_core.errors import Refusal, Unavailable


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
