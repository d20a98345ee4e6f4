"""Reads several partitions from one end of a stretch, in windows that grow, until it has a page or its time is up."""

import asyncio
import heapq
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from gateway.apis.fetch import READ_COMMITTED, fetch
from gateway.console.offsets import find_held
from gateway.console.sieve import Sieve
from gateway.http.callers import ask, wait_for_quota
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
from headrace_core.stopwatch import in_thread

_FETCH_VERSION = 12
_TIME_S = 0.4
_BYTES_PER_ROUND = 2 << 20
_MIN_BYTES_PER_OFFSET = 50
_GROWTH = 8
_LAG_WAIT_MS = 300  # A follower that serves the read may be a little behind the end that its leader gave.


@dataclass
class _Course:
    """Through one partition."""

    unread: range
    found: list[BrowsedRecord] = field(default_factory=list)
    window_size: int = 1
    bytes_per_offset: float = _MIN_BYTES_PER_OFFSET


async def browse(session: Session, request: BrowseRequest) -> BrowseResponse:
    """Raises a `Problem`."""
    topic = await find_topic(session, request.topic, Operation.READ)
    require_reader(session)
    await wait_for_quota(session, FETCH)
    held = await _cut(session, topic, request)
    if request.wait_ms and held and not any(held.values()):
        await _fetch(session, topic, {index: (each.stop, 1) for index, each in held.items()}, request.wait_ms)
        held = await _cut(session, topic, request)
    session.reconsider()  # Its ACLs may have changed while it waited.
    courses, clock = {index: _Course(each) for index, each in held.items()}, asyncio.get_running_loop().time
    deadline, page = clock() + _TIME_S, list[BrowsedRecord]()
    while wanting := _wanting(courses, page, request.count):
        for index in await _advance(session, topic, request, wanting):
            del courses[index]
        merged = heapq.merge(*(each.found for each in courses.values()), key=_time_of, reverse=request.newest_first)
        page = list(islice(merged, request.count))
        if clock() > deadline or session.throttle.is_over(FETCH):
            break
    taken = Counter(each.partition for each in page)
    rest = {index: _rest_of(each, taken[index], request.newest_first) for index, each in courses.items()}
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


def _wanting(courses: Mapping[int, _Course], page: list[BrowsedRecord], count: int) -> dict[int, _Course]:
    """Those whose next record could belong on the page."""
    taken = Counter(each.partition for each in page)
    return {index: each for index, each in courses.items() if each.unread and len(each.found) == taken[index] < count}


async def _advance(session: Session, topic: Topic, request: BrowseRequest, courses: Mapping[int, _Course]) -> set[int]:
    """By one window each. Returns the partitions that could not be read."""
    sieves, failed, share = {}, set(), _BYTES_PER_ROUND // len(courses)
    for index, course in courses.items():
        size = course.window_size = max(1, min(course.window_size * _GROWTH, int(share / course.bytes_per_offset)))
        sieves[index] = Sieve(request, index, course.unread[-size:] if request.newest_first else course.unread[:size])
    while reading := {index: each for index, each in sieves.items() if not each.is_done and index not in failed}:
        wanted = {
            index: (each.position, round(courses[index].window_size * courses[index].bytes_per_offset) + share // 16)
            for index, each in reading.items()
        }
        answers = await _fetch(session, topic, wanted, _LAG_WAIT_MS)
        if not answers:
            await wait_for_quota(session, FETCH)
            continue
        await in_thread(partial(_feed, sieves, answers))
        failed |= {each.partition_index for each in answers if each.error_code}
        if all(each.position == wanted[index][0] for index, each in reading.items()):
            failed |= reading.keys()
    for index, sieve in sieves.items():
        course, covered = courses[index], sieve.covered
        course.found += sieve.records()
        course.bytes_per_offset = max(sieve.walked_bytes / course.window_size, _MIN_BYTES_PER_OFFSET)
        start, stop = course.unread.start, course.unread.stop
        course.unread = range(start, covered.start) if request.newest_first else range(covered.stop, stop)
    return failed


def _feed(sieves: Mapping[int, Sieve], answers: list[wire.PartitionData]) -> None:
    for each in answers:
        sieves[each.partition_index].take(each)


async def _fetch(
    session: Session, topic: Topic, wanted: Mapping[int, tuple[int, int]], wait_ms: int
) -> list[wire.PartitionData]:
    """From an offset of each partition, up to so many bytes. Nothing if a quota is used up."""
    partitions = [
        wire.FetchPartition(partition=index, fetch_offset=offset, partition_max_bytes=min(size, _BYTES_PER_ROUND))
        for index, (offset, size) in wanted.items()
    ]
    request = wire.FetchRequest(max_wait_ms=wait_ms, min_bytes=1, max_bytes=_BYTES_PER_ROUND)
    request.isolation_level, request.topics = READ_COMMITTED, [wire.FetchTopic(topic=topic.name, partitions=partitions)]
    response = await ask(session, RequestHeader(ApiKey.FETCH, _FETCH_VERSION, 0, session.client_id), fetch, request)
    return [each for found in response.responses for each in found.partitions]


def _rest_of(course: _Course, taken: int, is_newest_first: bool) -> range:
    if taken == len(course.found):
        return course.unread
    offset = course.found[taken].offset
    return range(course.unread.start, offset + 1) if is_newest_first else range(offset, course.unread.stop)


def _time_of(record: BrowsedRecord) -> int:
    return record.timestamp_ms
