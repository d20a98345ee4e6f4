"""Every path of the console."""

from collections.abc import Callable, Coroutine
from typing import Any

from aiohttp import web

from operations.console.pages import (
    brokers,
    changes,
    clusters,
    group,
    groups,
    history,
    login,
    messages,
    overview,
    tenants,
    topics,
    traffic,
    transactions,
)
from operations.console.problems import Problem
from operations.console.visit import Visit

Page = Callable[[Visit], Coroutine[Any, Any, web.Response]]


async def _no_such_page(visit: Visit) -> web.Response:
    raise Problem(404, "The console has no such page.")


ROUTES: list[tuple[str, str, Page]] = [
    ("GET", "/", overview.show),
    ("GET", "/login", login.show),
    ("POST", "/login", login.log_in),
    ("POST", "/logout", login.log_out),
    ("GET", "/traffic", traffic.show),
    ("GET", "/brokers", brokers.show_all),
    ("GET", "/brokers/{broker}", brokers.show),
    ("GET", "/topics", topics.show_all),
    ("GET", "/topics/{topic}", topics.show),
    ("GET", "/topics/{topic}/settings", topics.show_settings),
    ("GET", "/topics/{topic}/messages", messages.show),
    ("GET", "/topics/{topic}/tail", messages.tail),
    ("GET", "/topics/{topic}/download", messages.download),
    ("GET", "/topics/{topic}/produce", changes.show_produce_form),
    ("POST", "/topics/{topic}/produce", changes.propose_record),
    ("GET", "/groups", groups.show),
    ("GET", "/group", group.show),  # A group's id can be anything, such as `..`, so it is no part of the path.
    ("POST", "/group/reset", changes.propose_reset),
    ("POST", "/confirm", changes.confirm),
    ("GET", "/transactions", transactions.show),
    ("GET", "/tenants", tenants.show),
    ("GET", "/history", history.show),
    ("GET", "/clusters", clusters.show),
    ("GET", "/clusters/login", login.show_for_peer),
    ("POST", "/clusters/login", login.log_in_at_peer),
    ("POST", "/api/session", login.open_for_peer),
    ("DELETE", "/api/session", login.close_for_peer),
    ("GET", "/api/summary", clusters.tell_peer),
    ("*", "/{rest:.*}", _no_such_page),
]
OPEN_TO_STRANGERS: set[Page] = {login.show, login.log_in, login.log_out, login.open_for_peer, login.close_for_peer}
