"""Reads several partitions from one end of a stretch each, until it has a page or its time is up."""

import asyncio
import heapq
from collections import Counter
from collections.abc import Mapping
from itertools import islice

from gateway.apis.fetch import READ_COMMITTED, fetch
from gateway.console.course import Course
from gateway.console.offsets import find_held
from gateway.http.callers import ask, keeping_access, wait_for_quota
from gateway.http.reads import require_reader
from gateway.http.topics import find_topic
from gateway.protocol.generated import fetch as wire
from gateway.protocol.generated.api_keys import ApiKey
from gateway.protocol.header import RequestHeader
from gateway.quotas.ledger import FETCH
from gateway.session import Session
from headrace_core.generated.console_pb2 import BrowsedRecord, BrowseRequest, BrowseResponse, Stretch
from headrace_core.metadata.image import Topic
from headrace_core.security.acls import Operation
from headrace_core.timing import in_thread

_FETCH_VERSION = 12
_SEARCH_TIME_S = 0.4
_PAGE_TIME_S = 3.0  # Without a search, only very large records take long.
_BYTES_PER_ROUND = 2 << 20
_LAG_WAIT_MS = 300  # A follower that serves the read may be a little behind the end that its leader gave.


async def browse(session: Session, request: BrowseRequest) -> BrowseResponse:
    """Raises a `Problem`."""
    topic = await find_topic(session, request.topic, Operation.READ)
    require_reader(session)
    with keeping_access(session, Operation.READ, topic.name):
        await wait_for_quota(session, FETCH)
        held = await _cut(session, topic, request)
        if request.wait_ms and held and not any(held.values()):
            await _fetch(session, topic, {index: (each.stop, 1) for index, each in held.items()}, request.wait_ms)
            held = await _cut(session, topic, request)
        courses = {index: Course(request, index, each) for index, each in held.items()}
        page = await _read_page(session, topic, request, courses)
    taken = Counter(each.partition for each in page)
    rest = {index: each.rest_after(taken[index]) for index, each in courses.items()}
    return BrowseResponse(
        records=page,
        held=[Stretch(partition=index, start=each.start, end=each.stop) for index, each in held.items()],
        rest=[Stretch(partition=index, start=each.start, end=each.stop) for index, each in rest.items() if each],
        unavailable=[each.partition for each in request.stretches if each.partition not in courses],
    )


async def _cut(session: Session, topic: Topic, request: BrowseRequest) -> dict[int, range]:
    wanted = {each.partition: each for each in request.stretches}
    held = await find_held(session, topic, list(wanted), request.since_ms if request.HasField("since_ms") else None)
    ends = {index: min(each.stop, wanted[index].end) for index, each in held.items()}
    return {index: range(min(max(held[index].start, wanted[index].start), end), end) for index, end in ends.items()}


async def _read_page(
    session: Session, topic: Topic, request: BrowseRequest, courses: dict[int, Course]
) -> list[BrowsedRecord]:
    """It removes the course of a partition that cannot be read."""
    clock = asyncio.get_running_loop().time
    deadline, page = clock() + (_SEARCH_TIME_S if request.search else _PAGE_TIME_S), list[BrowsedRecord]()
    while wanting := _wanting(courses, page, request.count):
        for index in await _advance(session, topic, wanting):
            del courses[index]
        merged = heapq.merge(*(each.found for each in courses.values()), key=_time_of, reverse=request.newest_first)
        page = list(islice(merged, request.count))
        is_spent = clock() > deadline or session.throttle.is_over(FETCH)
        if is_spent and any(each.has_advanced for each in courses.values()):
            break
    return page


def _wanting(courses: Mapping[int, Course], page: list[BrowsedRecord], count: int) -> dict[int, Course]:
    """Those whose next record could belong on the page."""
    taken = Counter(each.partition for each in page)
    return {index: each for index, each in courses.items() if each.unread and len(each.found) == taken[index] < count}


async def _advance(session: Session, topic: Topic, courses: Mapping[int, Course]) -> list[int]:
    """By one fetch. Returns the partitions that could not be read."""
    share = _BYTES_PER_ROUND // len(courses)
    answers = await _fetch(session, topic, {index: each.wish(share) for index, each in courses.items()}, _LAG_WAIT_MS)
    if not answers:
        await wait_for_quota(session, FETCH)
        return []
    has_news = await in_thread(lambda: [courses[each.partition_index].take(each, share) for each in answers])
    return [each.partition_index for each in answers if each.error_code] or ([] if any(has_news) else list(courses))


async def _fetch(
    session: Session, topic: Topic, wanted: Mapping[int, tuple[int, int]], wait_ms: int
) -> list[wire.PartitionData]:
    """From an offset of each partition, up to so many bytes. Nothing if a quota is used up."""
    partitions = [
        wire.FetchPartition(partition=index, fetch_offset=offset, partition_max_bytes=size)
        for index, (offset, size) in wanted.items()
    ]
    request = wire.FetchRequest(max_wait_ms=wait_ms, min_bytes=1, max_bytes=_BYTES_PER_ROUND)
    request.isolation_level, request.topics = READ_COMMITTED, [wire.FetchTopic(topic=topic.name, partitions=partitions)]
    response = await ask(session, RequestHeader(ApiKey.FETCH, _FETCH_VERSION, 0, session.client_id), fetch, request)
    return [each for found in response.responses for each in found.partitions]


def _time_of(record: BrowsedRecord) -> int:
    return record.timestamp_ms
