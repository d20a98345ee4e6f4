"""Answers questions about where things lie in a partition."""

from data_plane.leader.leadership import Leadership
from data_plane.replicas import Replicas, not_leader
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.data_plane_pb2 import EpochEnd, EpochQuery, Landmark, OffsetQuery, OffsetResult


async def list_offset(replicas: Replicas, query: OffsetQuery) -> OffsetResult:
    try:
        leadership = replicas.leading(query.topic_id, query.partition, query.leader_epoch)
        if leadership is None:
            raise not_leader()
        result = await _find(leadership, query)
        if replicas.leading(query.topic_id, query.partition, query.leader_epoch) is None:
            raise not_leader()
    except Refusal as refusal:
        return OffsetResult(error_code=refusal.code, offset=-1, timestamp_ms=-1, leader_epoch=-1)
    return result


def find_epoch_end(replicas: Replicas, query: EpochQuery) -> EpochEnd:
    leadership = replicas.leading(query.topic_id, query.partition, query.leader_epoch)
    if leadership is None:
        return EpochEnd(error_code=ErrorCode.NOT_LEADER_OR_FOLLOWER, epoch=-1, end_offset=-1)
    log = leadership.replica.log
    epoch, end_offset = log.end_of_epoch(query.wanted_epoch)
    if 0 <= end_offset < log.start_offset:
        epoch, end_offset = query.wanted_epoch, log.start_offset
    return EpochEnd(epoch=epoch, end_offset=end_offset)


async def _find(leadership: Leadership, query: OffsetQuery) -> OffsetResult:
    replica, log = leadership.replica, leadership.replica.log
    limit_offset = replica.stable_offset if query.is_isolated else replica.high_watermark
    may_be_short = not leadership.knows_high_watermark
    match query.landmark:
        case Landmark.LANDMARK_EARLIEST:
            return OffsetResult(offset=log.start_offset, timestamp_ms=-1, leader_epoch=log.epoch_at(log.start_offset))
        case Landmark.LANDMARK_LATEST | Landmark.LANDMARK_MAX_TIMESTAMP if may_be_short:
            raise Refusal(ErrorCode.OFFSET_NOT_AVAILABLE)
        case Landmark.LANDMARK_LATEST:
            return OffsetResult(offset=limit_offset, timestamp_ms=-1, leader_epoch=leadership.epoch)
        case Landmark.LANDMARK_MAX_TIMESTAMP:
            found = await log.reader.find_max_timestamp(limit_offset)
        case _:
            found = await log.reader.find_timestamp(query.timestamp_ms, limit_offset)
    if found is not None:
        return OffsetResult(offset=found.offset, timestamp_ms=found.timestamp_ms, leader_epoch=found.leader_epoch)
    if may_be_short:
        raise Refusal(ErrorCode.OFFSET_NOT_AVAILABLE)
    return OffsetResult(offset=-1, timestamp_ms=-1, leader_epoch=-1)
