"""Takes memory back from clients that stop in the middle of a request, or do not read, once others need it."""

import asyncio
from collections.abc import Callable, Collection

from gateway.budgets import Budget
from gateway.connection import ClientConnection
from headrace_core.tasks import race

_PATIENCE_S = 50
"""A client has stalled if, at its pace, it would need longer than this to send or read what is held for it."""


async def close_stalled(connections: Collection[ClientConnection], requests: Budget, responses: Budget) -> None:
    """Runs until it is cancelled."""
    await race(
        _watch(connections, requests, ClientConnection.request_bytes_left_to_client, look_s=1),
        # A client can also make the server wait, as with a long poll.
        _watch(connections, requests, ClientConnection.request_bytes_besides_writes, look_s=30),
        # A socket takes bytes in steps of up to megabytes, so the pace of a reader shows only over seconds.
        _watch(connections, responses, ClientConnection.count_unsent_bytes, look_s=5),
    )


async def _watch(
    connections: Collection[ClientConnection], budget: Budget, held_by: Callable[[ClientConnection], int], look_s: int
) -> None:
    """The largest go first, and only as many as must."""
    moved_before: dict[ClientConnection, int] = {}
    while True:
        await asyncio.sleep(look_s)
        held = {each: size for each in connections if (size := held_by(each))} if budget.is_short() else {}
        moved = {each: each.moved_bytes() for each in held}
        for each in sorted(held.keys() & moved_before.keys(), key=held.__getitem__, reverse=True):
            if budget.is_short() and (moved[each] - moved_before[each]) / look_s < held[each] / _PATIENCE_S:
                each.close(f"it has stalled with {held[each]} bytes, and '{budget.setting}' is used up")
        moved_before = moved
