"""Logging in and out: here, at another cluster's console, and here for another console's user."""

import asyncio
import re
from contextlib import suppress

from aiohttp import web

from headrace_core.errors import Refusal
from headrace_core.generated.console_pb2 import LogInRequest
from headrace_core.rpc.methods import LOG_IN
from operations.console.console import Session
from operations.console.peers import SESSION_HEADER
from operations.console.problems import Problem
from operations.console.visit import Visit, see_other

_OWN_PATH = re.compile(r"/(?!/)[A-Za-z0-9._~%/?&=+:,*-]*")


async def show(visit: Visit, problem: Problem | None = None) -> web.Response:
    if (admitted := await visit.admit()).tenant and problem is None:
        return see_other(_destination(visit))
    values = {"takes_passwords": admitted.takes_passwords, "takes_tokens": admitted.takes_tokens}
    return visit.render("login", problem.status if problem else 200, problem=problem, peer="", **values)


async def log_in(visit: Visit) -> web.Response:
    try:
        await _open_session(visit)
    except Refusal as refusal:
        return await show(visit, Problem.of(refusal))
    return see_other(_destination(visit))


async def log_out(visit: Visit) -> web.Response:
    async def leave(name: str, key: str) -> None:
        with suppress(Problem):  # Nobody else has the key, and it expires.
            await visit.console.peers.log_out(name, key)

    visit.console.sessions.remove(visit.browser_id)
    await asyncio.gather(*(leave(*each) for each in visit.session.peer_keys.items()))
    return see_other("/login")


async def show_for_peer(visit: Visit, problem: Problem | None = None) -> web.Response:
    values = {"peer": _peer(visit), "takes_passwords": True, "takes_tokens": True}
    return visit.render("login", problem.status if problem else 200, problem=problem, **values)


async def log_in_at_peer(visit: Visit) -> web.Response:
    """What the user has typed goes to that cluster and no other, and is not kept."""
    name = _peer(visit)
    try:
        key = await visit.console.peers.log_in(name, _proof(visit))
    except Problem as problem:
        return await show_for_peer(visit, problem)
    if visit.console.sessions.get(visit.browser_id) is None:
        visit.open_session(visit.viewer.owner, visit.session)
    visit.session.peer_keys[name] = key
    return see_other("/clusters")


async def open_for_peer(visit: Visit) -> web.Response:
    await _open_session(visit)
    return web.json_response({"key": visit.browser_id})


async def close_for_peer(visit: Visit) -> web.Response:
    visit.console.sessions.remove(visit.request.headers.get(SESSION_HEADER, ""))
    return web.json_response({})


async def _open_session(visit: Visit) -> None:
    ticket = (await visit.console.gateways.ask(LOG_IN, LogInRequest(visitor=visit.visitor, **_proof(visit)))).ticket
    visit.open_session(f"{ticket.tenant}/{ticket.user}", Session(ticket))


def _proof(visit: Visit) -> dict[str, str]:
    return {"user": visit.raw_text("user"), "password": visit.raw_text("password"), "token": visit.text("token")}


def _peer(visit: Visit) -> str:
    if (name := visit.text("cluster")) not in visit.console.peers.urls:
        raise Problem(404, f"'console.clusters' has no cluster {name[:100]!r}.")
    return name


def _destination(visit: Visit) -> str:
    return visit.text("then") if _OWN_PATH.fullmatch(visit.text("then")) else "/"
