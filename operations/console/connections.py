"""Takes the console's connections, and bounds them and with them the requests under way."""

import asyncio
import logging
import socket
import ssl
from collections import Counter
from collections.abc import Awaitable, Callable

from aiohttp import web

from headrace_core.net.sockets import accept
from headrace_core.net.web import WebConnection, hide_callers_faults

_MAX_CONNECTIONS = 256  # The logs of a broker in this process need descriptors too.
_MAX_CONNECTIONS_OF_AN_ADDRESS = 128

log = hide_callers_faults(logging.getLogger(__name__))


class _Connection(WebConnection):
    def __init__(self, server: web.Server) -> None:
        super().__init__(server, log)
        self.serving = asyncio.Lock()


async def take_connections(
    port: socket.socket,
    server: web.Server,
    current_tls: Callable[[], ssl.SSLContext | None],
    max_of_an_address: int = _MAX_CONNECTIONS_OF_AN_ADDRESS,
) -> None:
    """Runs until it is cancelled. The server has the middleware `holding_its_place`."""
    connections = Counter[str]()

    async def attend(peer: socket.socket, host: str) -> None:
        nonlocal connections
        await (connection := _Connection(server)).attend(peer, current_tls())
        async with connection.serving:  # A request goes on after its caller has left, so that no change is cut short.
            connections -= Counter([host])

    async with asyncio.TaskGroup() as tasks:
        while True:
            peer, source = await accept(port)
            host = source.rpartition(":")[0]
            if connections.total() >= _MAX_CONNECTIONS or connections[host] >= max_of_an_address:
                peer.close()
            else:
                connections[host] += 1
                tasks.create_task(attend(peer, host))


@web.middleware
async def holding_its_place(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    connection = request.protocol
    assert isinstance(connection, _Connection)
    connection.has_asked = True
    async with connection.serving:
        if connection.has_ended.is_set():  # Its place may have been given up.
            raise web.HTTPRequestTimeout
        return await handler(request)
