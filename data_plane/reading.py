"""Long-poll reads over many partitions. A parked read is woken by the commit that may satisfy it; nothing polls."""

import asyncio
from typing import Final

from data_plane.log import WouldBlock
from data_plane.replica import Replica, wake
from data_plane.replicas import Replicas
from headrace_core.broker.interface import Read
from headrace_core.buffers import Slice
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.records.batch import split_batches

_NOT_LEADER: Final = int(ErrorCode.NOT_LEADER_OR_FOLLOWER)
_OUT_OF_RANGE: Final = int(ErrorCode.OFFSET_OUT_OF_RANGE)
_NOT_AVAILABLE: Final = int(ErrorCode.OFFSET_NOT_AVAILABLE)


async def read_partitions(
    replicas: Replicas, reads: list[Read], max_wait_ms: int, min_bytes: int, max_bytes: int
) -> None:
    if max_wait_ms > 0:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + max_wait_ms / 1000
        while (waited_on := _lacking_bytes(replicas, reads, min_bytes)) is not None:
            parked: asyncio.Future[None] = loop.create_future()
            timer = loop.call_at(deadline, wake, parked)
            _park(parked, waited_on)
            try:
                await parked
            finally:
                timer.cancel()
                _unpark(parked, waited_on)
            if loop.time() + 0.001 >= deadline:  # Timers have a resolution of a millisecond.
                break

    returned_bytes = 0
    for read in reads:
        replica = _check(replicas, read)
        if replica is None or read.offset >= _limit_of(read):
            continue
        room = max(0, min(read.max_bytes, max_bytes - returned_bytes))
        try:
            if not _read_warm(replica, read, room, returned_bytes == 0):
                await _read_cold(replica, read, room, returned_bytes == 0)
        except Refusal as refusal:
            if _check(replicas, read) is not None:  # Or else the start has moved past it meanwhile.
                read.error_code = _NOT_LEADER if replica.has_peers else refusal.code  # A peer is about to take over.
        size = len(read.records)
        returned_bytes += size
        replica.read_bytes += size


def _lacking_bytes(replicas: Replicas, reads: list[Read], min_bytes: int) -> list[Replica] | None:
    """The replicas to wait for, or None if there are bytes enough or an error to report."""
    waited_on: list[Replica] = []
    for read in reads:
        replica = _check(replicas, read)
        if replica is None:
            return None
        if read.offset < _limit_of(read):
            available = replica.log.bytes_after(read.offset, _limit_of(read))
            min_bytes -= max(1, min(available, read.max_bytes))
        if min_bytes <= 0:
            return None
        waited_on.append(replica)
    return waited_on


def _check(replicas: Replicas, read: Read) -> Replica | None:
    """Notes the watermarks or the error in `read`, and returns its replica if there is no error."""
    replica = replicas.serving(read.topic_id, read.partition, read.leader_epoch)
    if replica is None:
        read.error_code = _NOT_LEADER
        return None
    read.high_watermark = replica.high_watermark
    read.stable_offset = replica.stable_offset
    read.log_start_offset = replica.log.start_offset
    if read.offset < read.log_start_offset or read.offset > replica.log.end_offset:
        read.error_code = _OUT_OF_RANGE if replica.key in replicas.led else _NOT_AVAILABLE  # Only a leader knows.
        return None
    return replica


def _limit_of(read: Read) -> int:
    return read.stable_offset if read.is_isolated else read.high_watermark


def _read_warm(replica: Replica, read: Read, room: int, at_least_one: bool) -> bool:
    try:
        records = replica.log.reader.read(read.offset, _limit_of(read), room, at_least_one)
    except WouldBlock:
        return False
    if records is not None:
        read.records = records
        if read.is_isolated:
            read.aborted = replica.log.state.transactions.aborted.overlapping(read.offset, records.end_offset)
        if replica.traced is not None and replica.traced.end_offset > read.offset:
            read.traceparents = replica.traced.within(read.offset, records.end_offset)
    return True


async def _read_cold(replica: Replica, read: Read, room: int, at_least_one: bool) -> None:
    records = await replica.log.reader.read_cold(read.offset, _limit_of(read), room, at_least_one)
    if replica.leader_epoch != read.leader_epoch:
        read.error_code = _NOT_LEADER
    elif records is not None:  # Their segment is still there, so the index has forgotten nothing of them.
        read.records = records
        aborted = replica.log.state.transactions.aborted
        if read.is_isolated and aborted.reaches(read.offset):
            read.aborted = aborted.overlapping(read.offset, _end_of(records))
        if replica.traced is not None and replica.traced.end_offset > read.offset:
            read.traceparents = replica.traced.within(read.offset, _end_of(records))


def _end_of(records: bytes) -> int:
    return split_batches(Slice.copy_of(records))[-1].end_offset


def _park(parked: asyncio.Future[None], replicas: list[Replica]) -> None:
    for replica in replicas:
        replica.parked_reads[parked] = None


def _unpark(parked: asyncio.Future[None], replicas: list[Replica]) -> None:
    for replica in replicas:
        replica.parked_reads.pop(parked, None)
