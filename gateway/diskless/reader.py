"""Asks the sequencer where records lie, gets those bytes, and gives each batch its offset."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from gateway.diskless.cache import Cache
from headrace_core.broker.interface import Read
from headrace_core.diskless.client import EPOCH, Sequencers
from headrace_core.diskless.objects import name_of, path_of, sound_batches
from headrace_core.diskless.store import StoreFailed
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.data_plane_pb2 import Landmark, OffsetQuery, OffsetResult, ReadRequest
from headrace_core.generated.diskless_pb2 import Extent, Location, OffsetLead, SequencerCall
from headrace_core.metadata.image import PartitionKey
from headrace_core.records.batch import NO_TIMESTAMP, Batch
from headrace_core.records.walk import Records
from headrace_core.tasks import for_each
from headrace_core.timing import in_thread

_MAX_PARKED_MS = 2000  # A sequencer does not hear that a read is cancelled.
_OBJECTS_AT_ONCE = 8
_MAX_BATCHES = 20_000  # Of one read, since each is checked on the loop. It returns its first whatever that takes.
_COMPLAINT_INTERVAL_S = 10

_Piece = bytes | memoryview | None
"""The bytes of an extent, unless the store has failed."""

log = logging.getLogger(__name__)


class Reader:
    """Its methods are those of a `Broker`."""

    def __init__(self, sequencers: Sequencers, cache: Cache) -> None:
        self._sequencers = sequencers
        self._cache = cache
        self._clock = asyncio.get_running_loop().time
        self._quiet_until_s = 0.0

    async def read(self, reads: list[Read], max_wait_ms: int, min_bytes: int, max_bytes: int) -> None:
        shard = self._sequencers.shard_of(reads[0].topic_id)
        locations = await self._locate(shard, reads, max_wait_ms, min_bytes, max_bytes)
        for read, location in zip(reads, locations, strict=True):
            result = location.result
            read.error_code, read.log_start_offset = result.error_code, result.log_start_offset
            read.high_watermark, read.stable_offset = result.high_watermark, result.stable_offset
        pieces = iter(await self._gather(shard, [extent for each in locations for extent in each.extents]))
        returned_bytes, walk = 0, _Walk()
        for read, location in zip(reads, locations, strict=True):
            own = [next(pieces) for _ in location.extents]
            try:
                room = min(read.max_bytes, max_bytes - returned_bytes)
                read.records = _cut(read, walk, location.extents, own, room, returned_bytes == 0)
            except Refusal as refusal:
                read.error_code, read.records = self._report(refusal), b""
            read.aborted = location.result.aborted[:] if len(read.records) > 0 else None
            returned_bytes += len(read.records)

    async def list_offsets(self, queries: list[OffsetQuery]) -> list[OffsetResult]:
        shard, leads = self._sequencers.shard_of(queries[0].topic_id), await self._sequencers.find_leads(queries)
        for query, lead in zip(queries, leads, strict=True):
            if lead.extents:
                pieces = await self._gather(shard, lead.extents)
                try:
                    lead.result.CopyFrom(await in_thread(partial(_search, query, lead, pieces)))
                except Refusal as refusal:
                    lead.result.error_code = self._report(refusal)
        return [lead.result for lead in leads]

    async def _locate(
        self, shard: PartitionKey, reads: list[Read], max_wait_ms: int, min_bytes: int, max_bytes: int
    ) -> Sequence[Location]:
        call = SequencerCall(locate=ReadRequest(min_bytes=min_bytes, max_bytes=max_bytes))
        for each in reads:
            call.locate.partitions.add(
                topic_id=each.topic_id,
                partition=each.partition,
                offset=each.offset,
                max_bytes=each.max_bytes,
                is_isolated=each.is_isolated,
            )
        while True:
            call.locate.max_wait_ms = wait_ms = max(0, min(max_wait_ms, _MAX_PARKED_MS))
            reply = await self._sequencers.ask(shard, call, wait_ms)
            max_wait_ms -= wait_ms
            if not reply.is_short or max_wait_ms <= 0:
                return reply.locations

    async def _gather(self, shard: PartitionKey, extents: Sequence[Extent]) -> list[_Piece]:
        pieces: list[_Piece] = [each.marker or None for each in extents]
        by_path = defaultdict(list)
        for index, each in enumerate(extents):
            if not each.marker:
                by_path[path_of(shard, each.object_id)].append(index)

        async def get(path: str) -> None:
            try:
                found = await self._cache.read(path, [(extents[n].position, extents[n].size) for n in by_path[path]])
            except StoreFailed as failure:
                self._complain(f"The object store does not give {path}: {failure}.")
            else:
                for index, piece in zip(by_path[path], found, strict=True):
                    pieces[index] = piece

        await for_each(reversed(by_path), get, min(len(by_path), _OBJECTS_AT_ONCE))
        return pieces

    def _report(self, refusal: Refusal) -> ErrorCode:
        if refusal.message:
            self._complain(refusal.message)
        return refusal.code

    def _complain(self, message: str) -> None:
        if self._clock() >= self._quiet_until_s:
            self._quiet_until_s = self._clock() + _COMPLAINT_INTERVAL_S
            log.warning("%s", message)


@dataclass
class _Walk:
    batch_count: int = 0
    """With those that were passed over."""


def _cut(
    read: Read, walk: _Walk, extents: Sequence[Extent], pieces: Sequence[_Piece], room: int, at_least_one: bool
) -> bytes:
    """What lies before a failure is returned, and the next read meets the failure."""
    limit_offset = read.stable_offset if read.is_isolated else read.high_watermark
    chosen: list[memoryview] = []
    try:
        for batch in _batches(extents, pieces, limit_offset):
            is_wanted = batch.end_offset > read.offset
            room -= len(batch.data) if is_wanted else 0
            walk.batch_count += 1
            if (room < 0 or walk.batch_count > _MAX_BATCHES) and (chosen or not at_least_one):
                break
            if is_wanted:
                chosen.append(batch.data.view)
    except Refusal:
        if not chosen:
            raise
    return b"".join(chosen)


def _batches(extents: Sequence[Extent], pieces: Sequence[_Piece], limit_offset: int) -> Iterator[Batch]:
    """Raises a `Refusal`."""
    for extent, piece in zip(extents, pieces, strict=True):
        if piece is None:
            raise Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        end_offset = extent.base_offset
        for batch in sound_batches(piece):
            if batch is None:
                name = name_of(extent.object_id)
                where = f"at offset {end_offset}, and reading can resume at {extent.end_offset}"
                raise Refusal(ErrorCode.CORRUPT_MESSAGE, f"The object {name} is damaged {where}.")
            if end_offset >= limit_offset:
                return
            batch.set_base_offset(end_offset)
            batch.set_leader_epoch(EPOCH)
            end_offset = batch.end_offset
            yield batch


def _search(query: OffsetQuery, lead: OffsetLead, pieces: Sequence[_Piece]) -> OffsetResult:
    wants_greatest = query.landmark == Landmark.LANDMARK_MAX_TIMESTAMP
    found = OffsetResult(offset=-1, timestamp_ms=NO_TIMESTAMP, leader_epoch=-1)
    least_ms = query.timestamp_ms
    for batch in _batches(lead.extents, pieces, lead.limit_offset):
        records = Records(batch) if batch.max_timestamp >= least_ms else None
        while records is not None and records.advance():
            if records.timestamp >= least_ms and records.offset >= lead.start_offset:
                found = OffsetResult(offset=records.offset, timestamp_ms=records.timestamp, leader_epoch=EPOCH)
                if not wants_greatest:
                    return found
                least_ms = records.timestamp + 1
    return found
