"""`/healthz`, `/readyz` and `/metrics` of one process."""

import asyncio
import logging
import socket
from collections.abc import Callable

from aiohttp import web

from headrace_core.net.sockets import accept_forever
from headrace_core.net.web import hide_callers_faults
from headrace_core.tasks import finish_in_thread
from headrace_core.telemetry.metrics import ReadMetrics
from headrace_core.telemetry.prometheus import Exposition

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_MAX_CONNECTIONS = 32

log = hide_callers_faults(logging.getLogger(__name__))


async def serve(listener: socket.socket, why_unready: Callable[[], str | None], read: ReadMetrics) -> None:
    """Runs until it is cancelled."""
    exposition, one_at_a_time = Exposition(read), asyncio.Lock()

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="alive\n")

    async def readyz(_: web.Request) -> web.Response:
        reason = why_unready()
        return web.Response(text="ready\n") if reason is None else web.Response(status=503, text=f"{reason}\n")

    async def metrics(_: web.Request) -> web.Response:
        async with one_at_a_time:  # The disk needs the other threads.
            return web.Response(body=await finish_in_thread(exposition.render), headers={"Content-Type": _METRICS_TYPE})

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, access_log=None, logger=log, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await _accept(listener, runner)
    finally:
        await runner.cleanup()


async def _accept(listener: socket.socket, runner: web.AppRunner) -> None:
    """The oldest connection gives way, so that idle ones neither take the logs' descriptors nor keep a probe out."""
    loop, server = asyncio.get_running_loop(), runner.server
    assert server is not None
    transports: dict[socket.socket, asyncio.Transport] = {}

    async def admit(peer: socket.socket) -> None:
        try:
            # Cancelled, uvloop closes the transport behind the back of the handler that has begun to answer on it.
            transports[peer], _ = await asyncio.shield(loop.connect_accepted_socket(server, peer))
        except OSError:
            peer.close()
        for closed in [each for each in transports if each.fileno() == -1]:
            del transports[closed]
        if len(transports) > _MAX_CONNECTIONS:
            transports.pop(next(iter(transports))).abort()

    async with asyncio.TaskGroup() as tasks:

        def start(peer: socket.socket, _: str) -> None:
            tasks.create_task(admit(peer))

        await accept_forever(listener, start)
