"""Receives the bodies of POSTs, which hold their room from the first byte until their records are stored."""

import asyncio
from functools import partial

from aiohttp import web

from gateway.http.bodies import Body, expand, read_body
from gateway.http.problems import TOO_LARGE, Problem
from gateway.http.room import Room, Share
from headrace_core.timing import in_thread

_BYTES_PER_RECORD = 100  # Beside its text. Even an empty one becomes several objects.
_EXPANSIONS_AT_ONCE = 2  # What one takes is known only afterwards.


class Uploads:
    """Bytes count as they arrive, so announcing a body takes no room."""

    def __init__(self, max_bytes: int) -> None:
        self.room = Room(max_bytes, "Other uploads have used up 'http.uploads.max.bytes'.")
        self._expanding = asyncio.Semaphore(_EXPANSIONS_AT_ONCE)

    async def receive(self, share: Share, request: web.Request) -> Body:
        """Raises a `Problem`."""
        content = await self._read(share, request)
        if (encoding := request.headers.get("Content-Encoding", "").lower()) not in ("", "identity"):
            async with self._expanding:
                content = await in_thread(partial(expand, encoding, content, request.client_max_size))
            self.room.take(share, len(content))
        # aiohttp's `content_type` parses the parameters too, which is slow for some and raises for others.
        body = read_body(request.headers.get("Content-Type", "").partition(";")[0].strip().lower(), content)
        self.room.take(share, len(body.records) * _BYTES_PER_RECORD)
        return body

    async def _read(self, share: Share, request: web.Request) -> bytes:
        content, announced_bytes = bytearray(), request.content_length or 0
        try:
            async with self.room.at_callers_pace(share):
                while max(announced_bytes, len(content)) <= request.client_max_size:
                    chunk = await request.content.readany()
                    self.room.take(share, len(chunk))
                    if not chunk:
                        return bytes(content)
                    content += chunk
        finally:
            content.clear()  # A traceback may outlive the request.
        raise Problem(TOO_LARGE, f"A body has at most {request.client_max_size} bytes.")
