"""`/healthz`, `/readyz` and `/metrics` of one process."""

import asyncio
import socket
from collections.abc import Callable

from aiohttp import web

from headrace_core.telemetry.metrics import ReadMetrics
from headrace_core.telemetry.prometheus import Exposition

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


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
            return web.Response(
                body=await asyncio.to_thread(exposition.render), headers={"Content-Type": _METRICS_TYPE}
            )

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()
