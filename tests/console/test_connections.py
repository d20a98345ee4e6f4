"""The bound on the console's connections, in front of a page that takes as long as the test wants."""

import asyncio
import socket
from contextlib import closing, suppress

from aiohttp import web

from operations.console.connections import holding_its_place, take_connections


async def test_a_caller_who_has_left_keeps_a_place_until_the_request_ends():
    begun, may_end = asyncio.Queue(), asyncio.Event()

    async def page(request):
        if request.path == "/slow":
            begun.put_nowait(request.protocol)
            await may_end.wait()
        return web.Response()

    async def is_served():
        reader, writer = await asyncio.open_connection(*port.getsockname())
        with closing(writer), suppress(ConnectionError):
            writer.write(b"GET /quick HTTP/1.0\r\n\r\n")
            return b" 200 " in await reader.read()
        return False

    app = web.Application(middlewares=[holding_its_place])
    app.router.add_get("/{any}", page)
    await (runner := web.AppRunner(app, shutdown_timeout=0.1)).setup()
    with socket.create_server(("127.0.0.1", 0)) as port:
        port.setblocking(False)
        async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
            serving = tasks.create_task(take_connections(port, runner.server, lambda: None, max_of_an_address=1))
            _, writer = await asyncio.open_connection(*port.getsockname())
            writer.write(b"GET /slow HTTP/1.0\r\n\r\n")
            connection = await begun.get()
            writer.close()
            await connection.has_ended.wait()

            assert not await is_served()
            may_end.set()
            while not await is_served():
                pass
            serving.cancel()
    await runner.cleanup()
