"""The message browser. Where it stands is all in the URL, so a page can be linked to."""

import re
from collections.abc import Iterable

from aiohttp import web

from headrace_core.dotted import INT32_MAX, INT64_MAX
from headrace_core.errors import Refusal
from headrace_core.generated.console_pb2 import BrowseRequest, BrowseResponse, Stretch
from headrace_core.metadata.image import Topic
from headrace_core.rpc.methods import BROWSE
from operations.console.formats import parse_time
from operations.console.problems import Problem
from operations.console.visit import Visit, parse_number

_MAX_PARTITIONS = 100
_PAGE_SIZE = 50
_SHOWN_BYTES = 8 << 10
_TAIL_WAIT_MS = 5000
_STRETCH = re.compile(r"([0-9]+):([0-9]+)-([0-9]*)")
_STARTS = ("newest", "oldest", "offset", "time")


async def show(visit: Visit) -> web.Response:
    topic, start = visit.topic(), visit.text("from") or "newest"
    values = {"topic": topic, "start": start, "most": _MAX_PARTITIONS}
    try:
        request = _request(visit, topic, _parse_stretches(visit.text("rest")) or _first_stretches(visit, topic, start))
        request.newest_first = start == "newest"
        if start == "time" and not visit.text("rest"):
            request.since_ms = parse_time(visit.text("at"), visit.console.now_ms())
        found = await visit.console.gateways.ask(BROWSE, request)
    except (Problem, Refusal) as error:
        problem = Problem.of(error)
        return visit.render("messages", problem.status, problem=problem, **values)
    if found.unavailable:
        visit.sources.note_gap(f"These partitions cannot be read just now: {', '.join(map(str, found.unavailable))}.")
    return visit.render(
        "messages",
        status=200,
        problem=None,
        found=found,
        rest=_as_text(found.rest),
        unsearched=sum(each.end - each.start for each in found.rest),
        after=_after(request, found) if request.newest_first and not visit.text("rest") else "",
        **values,
    )


async def tail(visit: Visit) -> web.Response:
    """The newest of the records that have come since the last call. It waits a while for one."""
    topic = visit.topic()
    request = _request(visit, topic, _parse_stretches(visit.text("after")))
    request.newest_first, request.wait_ms = True, _TAIL_WAIT_MS
    found = await visit.console.gateways.ask(BROWSE, request)
    skipped = sum(each.end - each.start for each in found.rest)
    return visit.render("tail", topic=topic, found=found, after=_after(request, found), skipped=skipped)


async def download(visit: Visit) -> web.Response:
    topic, partition = visit.topic(), parse_number("partition", visit.text("partition"), INT32_MAX)
    offset = parse_number("offset", visit.text("offset"), INT64_MAX - 1)
    request = _request(visit, topic, [Stretch(partition=partition, start=offset, end=offset + 1)])
    request.max_field_bytes = INT32_MAX
    if not (records := (await visit.console.gateways.ask(BROWSE, request)).records):
        raise Problem(404, f"No committed record can be read at offset {offset} of partition {partition}.")
    headers = {"Content-Disposition": f'attachment; filename="{topic.name}-{partition}-{offset}.bin"'}
    return web.Response(body=records[0].value.start, content_type="application/octet-stream", headers=headers)


def _request(visit: Visit, topic: Topic, stretches: list[Stretch]) -> BrowseRequest:
    request = BrowseRequest(visitor=visit.visitor, topic=topic.name, stretches=stretches, search=visit.text("find"))
    request.count, request.max_field_bytes = _PAGE_SIZE, _SHOWN_BYTES
    return request


def _first_stretches(visit: Visit, topic: Topic, start: str) -> list[Stretch]:
    if start not in _STARTS:
        raise Problem(400, f"Browsing starts from one of {', '.join(_STARTS)}, not from {start[:50]!r}.")
    indexes = range(min(len(topic.partitions), _MAX_PARTITIONS))
    if text := visit.text("partitions"):
        first, has_last, last = text.partition("-")
        bounds = [
            parse_number("partition", each.strip(), len(topic.partitions) - 1)
            for each in (first, last if has_last else first)
        ]
        if not 0 < len(indexes := range(bounds[0], bounds[1] + 1)) <= _MAX_PARTITIONS:
            raise Problem(400, f"A range is like 0-9, and has at most {_MAX_PARTITIONS} partitions.")
    offset = parse_number("offset", visit.text("at")) if start == "offset" else 0
    return [Stretch(partition=index, start=offset, end=INT64_MAX) for index in indexes]


def _parse_stretches(text: str) -> list[Stretch]:
    parts = text.split(",") if text else []
    if len(found := [match for each in parts[:_MAX_PARTITIONS] if (match := _STRETCH.fullmatch(each))]) < len(parts):
        raise Problem(400, "The link's position is malformed. Browse again.")
    return [
        Stretch(
            partition=parse_number("partition", each[1], INT32_MAX),
            start=parse_number("offset", each[2]),
            end=parse_number("offset", each[3]) if each[3] else INT64_MAX,
        )
        for each in found
    ]


def _as_text(stretches: Iterable[Stretch]) -> str:
    return ",".join(f"{each.partition}:{each.start}-{each.end}" for each in stretches)


def _after(request: BrowseRequest, found: BrowseResponse) -> str:
    """Where a live tail goes on. A partition that could not be read stays where it was."""
    starts = {each.partition: each.start for each in request.stretches}
    starts |= {each.partition: each.end for each in found.held if each.partition not in found.unavailable}
    return ",".join(f"{index}:{start}-" for index, start in starts.items())
