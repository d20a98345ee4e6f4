"""The console's listener, and the way of every request: past the guards, to a gateway, and then to its page."""

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable
from functools import partial
from hashlib import sha256
from http import HTTPStatus
from importlib.resources import files

from aiohttp import web
from aiohttp.http import HttpProcessingError

from headrace_core.clocks import Stopwatch
from headrace_core.environment import Environment
from headrace_core.errors import Refusal
from headrace_core.security.certificates import Certificates
from headrace_core.services import Services
from headrace_core.settings import Settings
from headrace_core.timing import timed
from operations.console import guards
from operations.console.connections import holding_its_place, take_connections
from operations.console.console import Console, load_templates
from operations.console.pages.routes import OPEN_TO_STRANGERS, ROUTES, Page
from operations.console.peers import Peers
from operations.console.problems import Problem
from operations.console.visit import Visit, see_other

_MAX_FORM_BYTES = 1 << 20
_FORM_TIMEOUT_S = 30
_FORM_TYPE = "application/x-www-form-urlencoded"
_STATIC_TYPES = {"console.css": "text/css", "console.js": "text/javascript", "logo.svg": "image/svg+xml"}


async def serve(
    port: socket.socket,
    settings: Settings,
    environment: Environment,
    services: Services,
    certificates: Certificates | None,
) -> None:
    """Runs until it is cancelled."""
    templates, peers = await asyncio.to_thread(load_templates), await asyncio.to_thread(Peers, settings)
    console = Console(settings, environment, services, templates, peers)
    runner = web.AppRunner(_application(console), shutdown_timeout=0.1)
    await runner.setup()
    mode = settings.verify_mode_of(settings.listener_beside_http)
    assert runner.server is not None

    def current_tls() -> ssl.SSLContext | None:
        return None if certificates is None else certificates.current().server_contexts[mode]

    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(console.chronicle.run())
            await take_connections(port, runner.server, current_tls)
    finally:
        await runner.cleanup()


def _application(console: Console) -> web.Application:
    app = web.Application(client_max_size=_MAX_FORM_BYTES, middlewares=[holding_its_place, _with_headers])
    for name, content_type in _STATIC_TYPES.items():
        body = files("operations.console").joinpath("static", name).read_bytes()
        app.router.add_get(f"/static/{name}", partial(_send_file, body, content_type, f'"{sha256(body).hexdigest()}"'))
    for method, path, page in ROUTES:
        app.router.add_route(method, path, partial(_serve_page, console, page))
    return app


@web.middleware
async def _with_headers(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    response = await handler(request)
    response.headers.update(guards.HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


async def _send_file(body: bytes, content_type: str, tag: str, request: web.Request) -> web.Response:
    headers = {"ETag": tag, "Cache-Control": "no-cache"}
    if request.headers.get("If-None-Match") == tag:
        return web.Response(status=304, headers=headers)
    return web.Response(body=body, content_type=content_type, charset="utf-8", headers=headers)


async def _serve_page(console: Console, page: Page, request: web.Request) -> web.Response:
    try:
        console.guards.check_host(request.headers)
        console.guards.check_site(request.method, request.headers)
    except Problem as problem:  # A hostile page can read this answer, so it has no token and no name.
        return web.json_response({"message": str(problem)}, status=problem.status)
    visit, is_api = Visit(console, request), request.path.startswith("/api/")
    try:
        response = await _enter(visit, page, is_api)
    except (Problem, Refusal) as error:
        failure = Problem.of(error)
        if is_api:
            response = web.json_response({"message": str(failure)}, status=failure.status)
        else:
            response = visit.render("problem", failure.status, title=HTTPStatus(failure.status).phrase, problem=failure)
    if not is_api:
        visit.set_cookie(response)
    return response


async def _enter(visit: Visit, page: Page, is_api: bool) -> web.Response:
    """Other consoles are the callers of /api/. It sets no cookie and changes nothing, so it needs no form's token."""
    request = visit.request
    if request.method == "POST":
        await _read_form(visit)
        if not is_api:
            visit.console.guards.check_form_token(visit.browser_id, visit.text("form_token"))
    if page not in OPEN_TO_STRANGERS and not (await visit.admit()).tenant:
        if is_api:
            raise Problem(401, "It needs a login.")
        return see_other(
            "/login", then=request.rel_url.raw_path_qs.encode(errors="replace") if request.method == "GET" else "/"
        )
    stopwatch = Stopwatch()
    try:
        return await timed(stopwatch, page(visit))
    finally:
        visit.console.gateways.charge(visit.visitor, stopwatch.busy_s)


async def _read_form(visit: Visit) -> None:
    # Any of Python's codecs could be named, and punycode takes quadratic time.
    if visit.request.content_type != _FORM_TYPE or (visit.request.charset or "utf-8").lower() != "utf-8":
        raise Problem(415, f"A form is of the type {_FORM_TYPE}, in UTF-8.")
    try:
        async with asyncio.timeout(_FORM_TIMEOUT_S):
            visit.fields = await visit.request.post()
    except web.HTTPRequestEntityTooLarge:
        raise Problem(413, f"A form has at most {_MAX_FORM_BYTES} bytes, so nothing was changed.") from None
    except (web.HTTPError, web.RequestPayloadError, HttpProcessingError, OSError, ValueError, LookupError):
        raise Problem(400, "The form is cut short, or is not in its encoding.") from None
