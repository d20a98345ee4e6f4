"""Deletes records on request."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from data_plane.leader.leadership import Leadership
from data_plane.replicas import Replicas, not_leader
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.data_plane_pb2 import PartitionToTrim, TrimResult

_HIGH_WATERMARK = -1


async def trim_partitions(replicas: Replicas, wanted: Sequence[PartitionToTrim], timeout_ms: int) -> list[TrimResult]:
    """All are trimmed at once. A trim that times out still holds here, and spreads when the replicas are back."""
    results = []
    for each in wanted:
        try:
            results.append(TrimResult(start_offset=_trim(_leadership(replicas, each), each.offset)))
        except Refusal as refusal:
            results.append(TrimResult(error_code=refusal.code, start_offset=-1))
    deadline = asyncio.get_running_loop().time() + timeout_ms / 1000
    for each, result in zip(wanted, results, strict=True):
        try:
            if not result.error_code:
                await _until_lasting(replicas, each, result.start_offset, deadline)
        except Refusal as refusal:
            result.error_code, result.start_offset = refusal.code, -1
    return results


def _leadership(replicas: Replicas, wanted: PartitionToTrim) -> Leadership:
    if (leadership := replicas.leading(wanted.topic_id, wanted.partition, wanted.leader_epoch)) is None:
        raise not_leader()
    return leadership


def _trim(leadership: Leadership, offset: int) -> int:
    """Returns the new start."""
    replica = leadership.replica
    if replica.log.config.compacts and not replica.log.config.deletes:
        raise Refusal(ErrorCode.POLICY_VIOLATION)
    if not leadership.knows_high_watermark and (offset == _HIGH_WATERMARK or offset > replica.high_watermark):
        raise Refusal(ErrorCode.LEADER_NOT_AVAILABLE)
    if not _HIGH_WATERMARK <= offset <= replica.high_watermark:
        raise Refusal(ErrorCode.OFFSET_OUT_OF_RANGE)
    leadership.trim(replica.high_watermark if offset == _HIGH_WATERMARK else offset)
    return replica.log.start_offset


async def _until_lasting(replicas: Replicas, wanted: PartitionToTrim, start_offset: int, deadline: float) -> None:
    loop = asyncio.get_running_loop()
    while not (leadership := _leadership(replicas, wanted)).promise_start(start_offset):
        parked: asyncio.Future[None] = loop.create_future()
        leadership.parked_trims.append(parked)
        try:
            async with asyncio.timeout_at(deadline):
                await parked
        except TimeoutError:
            raise Refusal(ErrorCode.REQUEST_TIMED_OUT) from None
        finally:
            with suppress(ValueError):
                leadership.parked_trims.remove(parked)
