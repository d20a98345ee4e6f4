"""The HTTP listener: its connections, under the limits and the security of the Kafka listener that it stands beside."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from importlib.resources import files
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from gateway.cluster import Cluster
from gateway.http.callers import Caller
from gateway.http.downloads import Downloads
from gateway.http.problems import MALFORMED, TRY_AGAIN, Problem
from gateway.http.routes import DOWNLOADS, ROUTES, UPLOADS, respond
from gateway.http.uploads import Uploads
from gateway.quotas.doorman import Doorman
from gateway.security.authenticator import Authenticator
from gateway.session import Session, host_of
from headrace_core.net.sockets import accept
from headrace_core.net.web import WebConnection, hide_callers_faults
from headrace_core.timing import timed

_REQUEST_TIMEOUT_S = 120
_CLIENT_ID = "X-Client-Id"

_Handle = Callable[[web.Request, Session], Coroutine[Any, Any, web.Response]]

log = hide_callers_faults(logging.getLogger(__name__))


class _Connection(WebConnection):
    def __init__(self, server: web.Server, caller: Caller) -> None:
        super().__init__(server, log)
        self.caller = caller


class HttpServer:
    def __init__(self, cluster: Cluster, authenticator: Authenticator, doorman: Doorman) -> None:
        self._cluster = cluster
        self._authenticator = authenticator
        self._doorman = doorman
        self._listener = cluster.settings.listener_beside_http
        self.requests_in_flight = 0

    async def run(self, port: socket.socket) -> None:
        """Runs until it is cancelled."""
        app = web.Application(client_max_size=self._cluster.settings.http_request_max_bytes, middlewares=[_explain])
        app[UPLOADS] = Uploads(self._cluster.settings.http_uploads_max_bytes)
        app[DOWNLOADS] = Downloads(self._cluster.settings.queued_max_response_bytes)
        app.add_routes([web.route(method, path, partial(self._serve, handle)) for method, path, handle in ROUTES])
        app.add_routes([web.get("/openapi.json", _describe)])
        runner = web.AppRunner(app, shutdown_timeout=0.1)
        await runner.setup()
        assert runner.server is not None
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    peer, source = await accept(port)
                    if (delay_s := await self._doorman.admit(self._listener.name, host_of(source))) is None:
                        peer.close()
                    else:
                        tasks.create_task(self._attend(runner.server, peer, source, delay_s))
        finally:
            await runner.cleanup()

    async def _attend(self, server: web.Server, peer: socket.socket, source: str, delay_s: float) -> None:
        caller = Caller(self._cluster, self._authenticator, self._listener, source)
        connection, context = _Connection(server, caller), self._authenticator.context_for(self._listener)
        try:
            await asyncio.sleep(delay_s)
            await connection.attend(peer, context)
        finally:
            caller.close()
            self._doorman.leave(self._listener.name, host_of(source))

    async def _serve(self, handle: _Handle, request: web.Request) -> web.Response:
        connection = request.protocol
        assert isinstance(connection, _Connection)
        connection.has_asked = True
        client_id = request.headers.get(_CLIENT_ID, "http").encode(errors="replace").decode()
        self.requests_in_flight += 1
        try:
            async with asyncio.timeout(_REQUEST_TIMEOUT_S):
                tls = request.get_extra_info("ssl_object")
                session = await connection.caller.session_for(request.headers.get("Authorization", ""), tls, client_id)
                response = await timed(session.throttle.stopwatch, handle(request, session))
            if self._cluster.is_draining:
                response.force_close()
            await request.app[DOWNLOADS].send_if_large(request, response)
            return response
        finally:
            self.requests_in_flight -= 1
            if connection.has_ended.is_set():  # It may have left while it was logging in.
                connection.caller.close()


async def _describe(request: web.Request) -> web.Response:
    return web.Response(
        body=files("gateway.http").joinpath("openapi.json").read_bytes(), content_type="application/json"
    )


@web.middleware
async def _explain(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    try:
        return await handler(request)
    except Problem as raised:
        problem = raised.with_traceback(None)  # Its frames hold the body, and this one would close a cycle.
    except web.HTTPError as error:
        problem = Problem(100 * error.status, f"{error.reason}: /openapi.json lists what there is.")
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        problem = Problem(MALFORMED, "The body is cut short.")
    except TimeoutError:  # A 4xx would promise that nothing is stored.
        problem = Problem(TRY_AGAIN, f"The request has taken {_REQUEST_TIMEOUT_S} s. Some records may be stored.")
    return respond({"error_code": problem.code, "message": str(problem)}, problem.status, problem.headers)
