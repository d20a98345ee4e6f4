"""Answers questions about where things lie in a partition."""

from data_plane.replica import Replica
from data_plane.replicas import Replicas, not_leader
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.data_plane_pb2 import EpochEnd, EpochQuery, Landmark, OffsetQuery, OffsetResult


async def list_offset(replicas: Replicas, query: OffsetQuery) -> OffsetResult:
    try:
        replica = replicas.leading(query.topic_id, query.partition, query.leader_epoch)
        if replica is None:
            raise not_leader()
        result = await _find(replica, query)
        if replica.leader_epoch != query.leader_epoch:
            raise not_leader()
    except Refusal as refusal:
        return OffsetResult(error_code=refusal.code, offset=-1, timestamp_ms=-1, leader_epoch=-1)
    return result


def find_epoch_end(replicas: Replicas, query: EpochQuery) -> EpochEnd:
    replica = replicas.leading(query.topic_id, query.partition, query.leader_epoch)
    if replica is None:
        return EpochEnd(error_code=ErrorCode.NOT_LEADER_OR_FOLLOWER, epoch=-1, end_offset=-1)
    epoch, end_offset = replica.log.end_of_epoch(query.wanted_epoch)
    return EpochEnd(epoch=epoch, end_offset=end_offset)


async def _find(replica: Replica, query: OffsetQuery) -> OffsetResult:
    log = replica.log
    match query.landmark:
        case Landmark.LANDMARK_EARLIEST:
            return OffsetResult(offset=log.start_offset, timestamp_ms=-1, leader_epoch=log.epoch_at(log.start_offset))
        case Landmark.LANDMARK_LATEST:
            return OffsetResult(offset=replica.high_watermark, timestamp_ms=-1, leader_epoch=replica.leader_epoch)
        case Landmark.LANDMARK_MAX_TIMESTAMP:
            found = await log.find_max_timestamp(replica.high_watermark)
        case _:
            found = await log.find_timestamp(query.timestamp_ms, replica.high_watermark)
    if found is None:
        return OffsetResult(offset=-1, timestamp_ms=-1, leader_epoch=-1)
    return OffsetResult(offset=found.offset, timestamp_ms=found.timestamp_ms, leader_epoch=found.leader_epoch)
