"""Bounds the memory of all clients together that stop in the middle of a request, or do not read their responses."""

import asyncio
from collections.abc import Collection

from gateway.connection import ClientConnection

_LOOK_S = 0.5
_LEAST_BYTES_PER_LOOK = 8 * 1024


async def close_stalled(connections: Collection[ClientConnection], max_bytes: int) -> None:
    """Runs until it is cancelled. The largest go first, so that a client on a bad link is the last to."""
    earlier: dict[ClientConnection, tuple[int, int]] = {}
    while True:
        await asyncio.sleep(_LOOK_S)
        held = {each: size for each in connections if (size := each.bytes_left_to_the_client())}
        progress = {each: each.progress() for each in held}
        stalled = [each for each in held if each in earlier and _is_stalled(earlier[each], progress[each])]
        excess = sum(held[each] for each in stalled) - max_bytes
        for each in sorted(stalled, key=held.__getitem__, reverse=True):
            if excess > 0:
                excess -= held[each]
                each.close(f"it has stalled with {held[each]} bytes, and 'connections.max.stalled.bytes' is used up")
        earlier = progress


def _is_stalled(before: tuple[int, int], now: tuple[int, int]) -> bool:
    return now[0] == before[0] and abs(now[1] - before[1]) < _LEAST_BYTES_PER_LOOK
