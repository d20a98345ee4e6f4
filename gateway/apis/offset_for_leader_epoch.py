"""OffsetForLeaderEpoch: where an epoch ended, by which a consumer notices that the log was truncated under it."""

from gateway.exchange import Api, Exchange
from gateway.lookup import Lookup
from gateway.protocol.generated import offset_for_leader_epoch as wire
from headrace_core.errors import ErrorCode, Unavailable
from headrace_core.generated.data_plane_pb2 import EpochEnd, EpochQuery
from headrace_core.security.acls import Operation

_Pending = list[tuple[EpochQuery, wire.EpochEndOffset]]


async def offset_for_leader_epoch(
    request: wire.OffsetForLeaderEpochRequest, exchange: Exchange
) -> wire.OffsetForLeaderEpochResponse:
    lookup = Lookup(exchange.session, Operation.DESCRIBE)
    response, pending = _plan(request, lookup)
    if lookup.in_doubt:
        await lookup.settle_doubt()
        response, pending = _plan(request, lookup)
    if not pending:
        return response
    try:
        ends = await lookup.broker.find_epoch_ends([query for query, _ in pending])
    except Unavailable:
        ends = [EpochEnd(error_code=ErrorCode.NOT_LEADER_OR_FOLLOWER, epoch=-1, end_offset=-1)] * len(pending)
    for (_, result), end in zip(pending, ends, strict=True):
        result.error_code, result.leader_epoch, result.end_offset = end.error_code, end.epoch, end.end_offset
    return response


def _plan(
    request: wire.OffsetForLeaderEpochRequest, lookup: Lookup
) -> tuple[wire.OffsetForLeaderEpochResponse, _Pending]:
    response = wire.OffsetForLeaderEpochResponse()
    pending: _Pending = []
    for asked in request.topics:
        topic = lookup.topic(asked.topic)
        response.topics.append(wire.OffsetForLeaderTopicResult(topic=asked.topic))
        for wanted in asked.partitions:
            index = wanted.partition
            result = wire.EpochEndOffset(partition=index)
            response.topics[-1].partitions.append(result)
            if (error := lookup.error(topic, index, wanted.current_leader_epoch)) is not None:
                result.error_code = error
            elif topic is not None:
                epoch = topic.partitions[index].leader_epoch
                query = EpochQuery(
                    topic_id=topic.id, partition=index, leader_epoch=epoch, wanted_epoch=wanted.leader_epoch
                )
                pending.append((query, result))
    return response, pending


API: Api = Api(
    wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.OffsetForLeaderEpochRequest.read, offset_for_leader_epoch
)
