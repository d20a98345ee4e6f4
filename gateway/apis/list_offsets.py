"""ListOffsets: always answered by the leader, never from a cache, since a latest offset must not move back."""

from collections import Counter

from gateway.apis.fetch import READ_COMMITTED
from gateway.exchange import Api, Exchange
from gateway.lookup import Lookup
from gateway.protocol.generated import list_offsets as wire
from headrace_core.errors import ErrorCode, Unavailable
from headrace_core.generated.data_plane_pb2 import Landmark, OffsetQuery, OffsetResult
from headrace_core.security.acls import Operation

# Each special timestamp: the version that it needs, and what it means here. No offset is ever in tiered storage.
_SPECIAL_TIMESTAMPS = {
    -1: (0, Landmark.LANDMARK_LATEST),
    -2: (0, Landmark.LANDMARK_EARLIEST),
    -3: (7, Landmark.LANDMARK_MAX_TIMESTAMP),
    -4: (8, Landmark.LANDMARK_EARLIEST),
    -5: (9, None),
    -6: (11, None),
}

_OFFSET_NOT_AVAILABLE_FROM = 5

_Pending = list[tuple[OffsetQuery, wire.ListOffsetsPartitionResponse]]


async def list_offsets(request: wire.ListOffsetsRequest, exchange: Exchange) -> wire.ListOffsetsResponse:
    lookup = Lookup(exchange.session, Operation.DESCRIBE)
    response, pending = _plan(request, exchange.version, lookup)
    if lookup.in_doubt:
        await lookup.settle_doubt()
        response, pending = _plan(request, exchange.version, lookup)
    if not pending:
        return response
    try:
        found = await lookup.broker.list_offsets([query for query, _ in pending])
    except Unavailable:
        away = OffsetResult(error_code=ErrorCode.NOT_LEADER_OR_FOLLOWER, offset=-1, timestamp_ms=-1, leader_epoch=-1)
        found = [away] * len(pending)
    for (_, result), each in zip(pending, found, strict=True):
        result.error_code, result.leader_epoch = each.error_code, each.leader_epoch
        if each.error_code == ErrorCode.OFFSET_NOT_AVAILABLE and exchange.version < _OFFSET_NOT_AVAILABLE_FROM:
            result.error_code = ErrorCode.LEADER_NOT_AVAILABLE
        result.offset, result.timestamp = each.offset, each.timestamp_ms
    return response


def _plan(request: wire.ListOffsetsRequest, version: int, lookup: Lookup) -> tuple[wire.ListOffsetsResponse, _Pending]:
    response = wire.ListOffsetsResponse()
    pending: _Pending = []
    mentions = Counter((asked.name, each.partition_index) for asked in request.topics for each in asked.partitions)
    for asked in (each for each in request.topics if each.partitions):
        topic = lookup.topic(asked.name)
        response.topics.append(wire.ListOffsetsTopicResponse(name=asked.name))
        for wanted in {each.partition_index: each for each in asked.partitions}.values():
            index = wanted.partition_index
            result = wire.ListOffsetsPartitionResponse(partition_index=index)
            response.topics[-1].partitions.append(result)
            needed_version, landmark = _SPECIAL_TIMESTAMPS.get(wanted.timestamp, (wire.VERSIONS.stop, None))
            if lookup.is_denied:
                result.error_code = lookup.absence
            elif mentions[asked.name, index] > 1 or not 0 <= request.isolation_level <= READ_COMMITTED:
                result.error_code = ErrorCode.INVALID_REQUEST
            elif wanted.timestamp < 0 and version < needed_version:
                result.error_code = ErrorCode.UNSUPPORTED_VERSION
            elif (error := lookup.error(topic, index, wanted.current_leader_epoch)) is not None:
                result.error_code = error
            elif topic is not None and (wanted.timestamp >= 0 or landmark is not None):
                query = OffsetQuery(
                    topic_id=topic.id, partition=index, leader_epoch=topic.partitions[index].leader_epoch
                )
                query.is_isolated = request.isolation_level == READ_COMMITTED
                if landmark is None:
                    query.timestamp_ms = wanted.timestamp
                else:
                    query.landmark = landmark
                pending.append((query, result))
    return response, pending


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.ListOffsetsRequest.read, list_offsets)
