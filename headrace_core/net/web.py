"""What the HTTP servers share. aiohttp takes long to import, so a process loads this only with its first caller."""

import asyncio
import logging
import socket
import ssl

from aiohttp import web
from aiohttp.http import HttpProcessingError

_IDLE_TIMEOUT_S = 75
_CALLERS_FAULTS = HttpProcessingError, web.RequestPayloadError, UnicodeError


def hide_callers_faults(log: logging.Logger) -> logging.Logger:
    """aiohttp reports a malformed request with a traceback that quotes it, credentials and all."""
    log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], _CALLERS_FAULTS)))
    return log


class WebConnection(web.RequestHandler):
    """For a server that accepts its own sockets. Its handlers set `has_asked`."""

    def __init__(self, server: web.Server, log: logging.Logger) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(
            server,
            loop=loop,
            keepalive_timeout=_IDLE_TIMEOUT_S,
            access_log=None,  # type: ignore[arg-type]
            logger=log,
            auto_decompress=False,
        )
        self.has_asked = False
        self.has_ended = asyncio.Event()

    async def attend(self, peer: socket.socket, context: ssl.SSLContext | None) -> None:
        """Returns once the socket is closed."""
        loop = asyncio.get_running_loop()
        try:
            await loop.connect_accepted_socket(lambda: self, peer, ssl=context)
        except OSError:  # Its TLS handshake has failed.
            peer.close()
            return
        timer = loop.call_later(_IDLE_TIMEOUT_S, self._close_if_unused)
        await self.has_ended.wait()
        timer.cancel()

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        self.has_ended.set()

    def _close_if_unused(self) -> None:
        """aiohttp's own timeout begins with the first response."""
        if not self.has_asked:
            self.force_close()
