"""Sends large answers, which hold their room until the caller has taken them."""

from aiohttp import web

from gateway.http.problems import Problem
from gateway.http.room import Room

_PART_BYTES = 64 * 1024  # aiohttp and TLS copy what they are given.


class Downloads:
    def __init__(self, max_bytes: int) -> None:
        self.room = Room(max_bytes, "Unread answers have used up 'queued.max.response.bytes'.")

    async def send_if_large(self, request: web.Request, response: web.Response) -> None:
        """A caller that must give way loses its connection, since the answer's status has already left."""
        if request.method == "HEAD" or not isinstance(body := response.body, bytes) or len(body) <= _PART_BYTES:
            return
        with self.room.share() as share:
            self.room.occupy(share, len(body))
            try:
                async with self.room.at_callers_pace(share):
                    await response.prepare(request)
                    response.body = None  # Or aiohttp would send it too, and keep it until the next request.
                    for start in range(0, len(body), _PART_BYTES):
                        await response.write(body[start : start + _PART_BYTES])
            except (Problem, ConnectionError):
                if request.transport is not None:
                    request.transport.abort()
