"""What each path does for a caller that is known."""

from collections.abc import Mapping
from functools import partial

import msgspec
from aiohttp import web

from gateway.http import reads, topics, writes
from gateway.http.callers import keeping_access, wait_for_quota
from gateway.http.downloads import Downloads
from gateway.http.problems import MALFORMED, Problem
from gateway.http.uploads import Uploads
from gateway.quotas.ledger import FETCH, PRODUCE, REQUEST
from gateway.session import Session
from headrace_core.dotted import INT32_MAX, INT64_MAX
from headrace_core.security.acls import Operation

UPLOADS = web.AppKey("uploads", Uploads)
DOWNLOADS = web.AppKey("downloads", Downloads)

_RESPONSE_TYPE = "application/vnd.kafka.v2+json"
_MAX_COUNT = 10_000
_MAX_WAIT_MS = 30_000


def respond(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    return web.Response(body=msgspec.json.encode(content), status=status, headers=headers, content_type=_RESPONSE_TYPE)


async def list_topics(request: web.Request, session: Session) -> web.Response:
    await wait_for_quota(session, REQUEST)
    return respond(await topics.list_topics(session))


async def describe_topic(request: web.Request, session: Session) -> web.Response:
    await wait_for_quota(session, REQUEST)
    topic = await topics.find_topic(session, request.match_info["topic"], Operation.DESCRIBE)
    return respond({"name": topic.name, "partitions": [{"partition": n} for n in range(len(topic.partitions))]})


async def produce(request: web.Request, session: Session) -> web.Response:
    name, acks = request.match_info["topic"], _choice(request, "acks", {"all": -1, "1": 1})
    uploads = request.app[UPLOADS]
    with uploads.room.share() as share:
        with keeping_access(session, Operation.WRITE, name):
            await wait_for_quota(session, PRODUCE)
            topic = await topics.look_for_topic(session, name, Operation.WRITE)
            body = await uploads.receive(share, request)
        if topic is None:
            writes.check_for_new_topic(session, body)
        outcomes = await writes.write(session, topic or await topics.create_on_demand(session, name), body, acks)
    status = 200 if any(each.error_code is None for each in outcomes) else 503
    return respond({"offsets": outcomes, "key_schema_id": None, "value_schema_id": None}, status)


async def fetch(request: web.Request, session: Session) -> web.Response:
    index, query = _number("partition", request.match_info["partition"], range(INT32_MAX)), request.query
    text = query.get("offset", "earliest")
    offset = {"earliest": reads.EARLIEST, "latest": reads.LATEST}.get(text) or _number("offset", text, range(INT64_MAX))
    count = _number("count", query.get("count", "100"), range(1, _MAX_COUNT + 1))
    wait_ms = _number("wait_ms", query.get("wait_ms", "0"), range(_MAX_WAIT_MS + 1))
    is_json = _choice(request, "format", {"json": 1, "binary": 0})
    name, room = request.match_info["topic"], request.app[DOWNLOADS].room
    with keeping_access(session, Operation.READ, name), room.share() as share:
        await wait_for_quota(session, FETCH)
        topic = await topics.find_topic(session, name, Operation.READ)
        page = await reads.read(session, topic, index, offset, count, wait_ms, partial(room.take, share))
    if is_json:
        reads.show_as_json(page)
    return respond(page)


def _choice(request: web.Request, name: str, choices: Mapping[str, int]) -> int:
    """The first is the default."""
    if (text := request.query.get(name, next(iter(choices)))) not in choices:
        raise Problem(MALFORMED, f"{name!r} is {' or '.join(choices)}, not {text[:50]!r}.")
    return choices[text]


def _number(name: str, text: str, allowed: range) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 20 and int(text) in allowed):
        raise Problem(MALFORMED, f"{name!r} is a number from {allowed[0]} to {allowed[-1]}, not {text[:50]!r}.")
    return int(text)


ROUTES = [
    ("GET", "/topics", list_topics),
    ("GET", "/topics/{topic}", describe_topic),
    ("POST", "/topics/{topic}", produce),
    ("GET", "/topics/{topic}/partitions/{partition}/records", fetch),
]
