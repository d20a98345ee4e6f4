"""Bounds the memory of all POSTs together, from a body's first byte until its records are stored."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from aiohttp import web

from gateway.http.bodies import Body, expand, read_body
from gateway.http.problems import THROTTLED, TOO_LARGE, Problem
from headrace_core.stopwatch import in_thread

_BYTES_PER_RECORD = 100  # Beside its text. Even an empty one becomes several objects.
_SLOW_AFTER_S = 2
_EXPANSIONS_AT_ONCE = 2  # What one takes is known only afterwards.


@dataclass(eq=False)
class Upload:
    began_s: float
    held_bytes: int = 0


class Uploads:
    """Bytes count as they arrive, so announcing a body takes no room. Its methods raise a `Problem`."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._held_bytes = 0
        self._arriving: dict[Upload, asyncio.Timeout] = {}  # The oldest first.
        self._expanding = asyncio.Semaphore(_EXPANSIONS_AT_ONCE)
        self._loop = asyncio.get_running_loop()

    @contextmanager
    def begin(self) -> Iterator[Upload]:
        upload = Upload(self._loop.time())
        try:
            yield upload
        finally:
            self._release(upload)

    async def receive(self, upload: Upload, request: web.Request) -> Body:
        content = await self._read(upload, request)
        if (encoding := request.headers.get("Content-Encoding", "").lower()) not in ("", "identity"):
            async with self._expanding:
                content = await in_thread(partial(expand, encoding, content, request.client_max_size))
            self._take(upload, len(content))
        # aiohttp's `content_type` parses the parameters too, which is slow for some and raises for others.
        body = read_body(request.headers.get("Content-Type", "").partition(";")[0].strip().lower(), content)
        self._take(upload, len(body.records) * _BYTES_PER_RECORD)
        return body

    async def _read(self, upload: Upload, request: web.Request) -> bytes:
        content, announced_bytes = bytearray(), request.content_length or 0
        try:
            async with asyncio.timeout(None) as self._arriving[upload]:
                while max(announced_bytes, len(content)) <= request.client_max_size:
                    chunk = await request.content.readany()
                    if upload not in self._arriving:  # It lost its room just as more arrived.
                        raise _no_room()
                    if not chunk:
                        return bytes(content)
                    self._take(upload, len(chunk))
                    content += chunk
        except TimeoutError:
            raise _no_room() from None
        finally:
            self._arriving.pop(upload, None)
            content.clear()  # A traceback may outlive the request.
        raise Problem(TOO_LARGE, f"A body has at most {request.client_max_size} bytes.")

    def _take(self, upload: Upload, size: int) -> None:
        """One that is alone always has room, so the bound never refuses a body for good."""
        while self._held_bytes + size > self._max_bytes and self._held_bytes > upload.held_bytes:
            slowest = next((each for each in self._arriving if each.held_bytes), upload)
            if slowest is upload or self._loop.time() - slowest.began_s < _SLOW_AFTER_S:
                raise _no_room()
            self._release(slowest)
            self._arriving.pop(slowest).reschedule(self._loop.time())
        upload.held_bytes += size
        self._held_bytes += size

    def _release(self, upload: Upload) -> None:
        self._held_bytes -= upload.held_bytes
        upload.held_bytes = 0


def _no_room() -> Problem:
    return Problem(THROTTLED, "Other uploads have used up 'http.uploads.max.bytes'.", {"Retry-After": "1"})
