"""Takes memory back from clients that stop in the middle of a request, or do not read, once others need it."""

import asyncio
from collections.abc import Callable, Collection

from gateway.budgets import Budget
from gateway.connection import ClientConnection

_LOOK_S = 0.5
_LOOKS_TO_MOVE_ALL = 100
"""A client has stalled if, at its pace, it would need more than these to send or read what is held for it."""


async def close_stalled(
    connections: Collection[ClientConnection], budget: Budget, held_by: Callable[[ClientConnection], int]
) -> None:
    """Runs until it is cancelled. The largest go first, and only as many as must."""
    moved_before: dict[ClientConnection, int] = {}
    while True:
        await asyncio.sleep(_LOOK_S)
        held = {each: size for each in connections if (size := held_by(each))} if budget.is_short() else {}
        moved = {each: each.moved_bytes() for each in held}
        for each in sorted(held.keys() & moved_before.keys(), key=held.__getitem__, reverse=True):
            if budget.is_short() and (moved[each] - moved_before[each]) * _LOOKS_TO_MOVE_ALL < held[each]:
                each.close(f"it has stalled with {held[each]} bytes, and '{budget.setting}' is used up")
        moved_before = moved
