"""Reads committed records from one offset of a partition. It keeps nothing between two requests."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import msgspec

from gateway.apis.fetch import READ_COMMITTED, fetch
from gateway.apis.list_offsets import list_offsets
from gateway.http.callers import ask, over_quota
from gateway.http.problems import FORBIDDEN, NO_PARTITION, NOT_JSON, Problem
from gateway.protocol.generated import fetch as wire
from gateway.protocol.generated import list_offsets as offsets
from gateway.protocol.generated.api_keys import ApiKey
from gateway.protocol.header import RequestHeader
from gateway.session import Session
from headrace_core.buffers import Slice, join_chunks
from headrace_core.metadata.image import Topic
from headrace_core.records.batch import Batch, split_batches
from headrace_core.records.walk import Records
from headrace_core.timing import in_thread

EARLIEST, LATEST = -2, -1

_MAX_BYTES = 1 << 20
_FETCH_VERSION = 12
_LIST_OFFSETS_VERSION = 7


class Fetched(msgspec.Struct, gc=False):
    offset: int
    timestamp: int
    key: bytes | msgspec.Raw | None
    value: bytes | msgspec.Raw | None


class Page(msgspec.Struct):
    records: list[Fetched]
    next_offset: int
    end_offset: int


async def read(
    session: Session, topic: Topic, index: int, offset: int, count: int, wait_ms: int, take_room: Callable[[int], None]
) -> Page:
    """Raises a `Problem`."""
    if not 0 <= index < len(topic.partitions):
        raise Problem(NO_PARTITION, f"The topic has no partition {index}.")
    require_reader(session)
    offset = await _resolve(session, topic, index, offset) if offset < 0 else offset
    wanted = wire.FetchPartition(partition=index, fetch_offset=offset, partition_max_bytes=_MAX_BYTES)
    request = wire.FetchRequest(max_wait_ms=wait_ms, min_bytes=1, max_bytes=_MAX_BYTES, isolation_level=READ_COMMITTED)
    request.topics = [wire.FetchTopic(topic=topic.name, partitions=[wanted])]
    response = await ask(session, RequestHeader(ApiKey.FETCH, _FETCH_VERSION, 0, session.client_id), fetch, request)
    if not response.responses:  # Others have used up the quota meanwhile.
        raise over_quota(session)
    (found,) = response.responses[0].partitions
    if found.error_code:
        raise Problem.of(found.error_code, f"Offset {offset} cannot be read")
    page = Page([], offset, found.last_stable_offset)
    if found.records:
        take_room(len(found.records))
        take_room(await in_thread(partial(_fill, page, found, count)))
    return page


def require_reader(session: Session) -> None:
    """Raises a `Problem`."""
    if not session.may_consume():
        raise Problem(FORBIDDEN, "This is a fronting cluster, which only its routers and its monitor may read.")


def show_as_json(page: Page) -> None:
    """Raises a `Problem`."""
    for each in page.records:
        try:
            each.key, each.value = _as_json(each.key), _as_json(each.value)
        except (msgspec.MsgspecError, RecursionError, UnicodeError):
            raise Problem(NOT_JSON, f"The record at offset {each.offset} is not JSON: ask for format=binary.") from None


def _as_json(content: bytes | msgspec.Raw | None) -> msgspec.Raw | None:
    return None if content is None else msgspec.json.decode(bytes(content).decode(), type=msgspec.Raw)


async def _resolve(session: Session, topic: Topic, index: int, landmark: int) -> int:
    wanted = offsets.ListOffsetsPartition(partition_index=index, timestamp=landmark)
    topics = [offsets.ListOffsetsTopic(name=topic.name, partitions=[wanted])]
    request = offsets.ListOffsetsRequest(isolation_level=READ_COMMITTED, topics=topics)
    header = RequestHeader(ApiKey.LIST_OFFSETS, _LIST_OFFSETS_VERSION, 0, session.client_id)
    (found,) = (await ask(session, header, list_offsets, request)).topics[0].partitions
    if found.error_code:
        raise Problem.of(found.error_code, "The partition's offsets are not known")
    return int(found.offset)


def _fill(page: Page, found: wire.PartitionData, count: int) -> int:
    """Returns the size of the records that it has added."""
    batches, size = split_batches(Slice.copy_of(join_chunks([found.records or b""]))), 0
    for batch, is_visible in sift(batches, found.aborted_transactions or []):
        records = Records(batch) if is_visible else None
        while records is not None and records.advance():
            if records.offset >= page.next_offset:
                key = records.key() if records.has_key else None
                page.records.append(Fetched(records.offset, records.timestamp, key, records.value()))
                page.next_offset, size = records.offset + 1, size + records.stop - records.start
                if len(page.records) == count or size >= _MAX_BYTES:
                    return size
        page.next_offset = batch.end_offset
    return size


def sift(batches: Sequence[Batch], aborted: Sequence[wire.AbortedTransaction]) -> Iterator[tuple[Batch, bool]]:
    upcoming, aborting = list(reversed(aborted)), set()
    for batch in batches:
        while upcoming and upcoming[-1].first_offset < batch.end_offset:
            aborting.add(upcoming.pop().producer_id)
        if batch.is_control:
            aborting.discard(batch.producer_id)
        yield batch, not batch.is_control and not (batch.is_transactional and batch.producer_id in aborting)
