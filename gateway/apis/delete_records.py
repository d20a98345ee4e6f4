"""DeleteRecords: moves the start of a log, and answers once every in-sync replica has saved that."""

from gateway.exchange import Api, Exchange
from gateway.lookup import Lookup
from gateway.protocol.generated import delete_records as wire
from headrace_core.errors import ErrorCode, Unavailable
from headrace_core.generated.data_plane_pb2 import PartitionToTrim, TrimResult
from headrace_core.security.acls import Operation

_Pending = list[tuple[PartitionToTrim, wire.DeleteRecordsPartitionResult]]


async def delete_records(request: wire.DeleteRecordsRequest, exchange: Exchange) -> wire.DeleteRecordsResponse:
    lookup = Lookup(exchange.session, Operation.DELETE)
    response, pending = _plan(request, lookup)
    if lookup.in_doubt:
        await lookup.settle_doubt()
        response, pending = _plan(request, lookup)
    if not pending:
        return response
    try:
        outcomes = await lookup.broker.trim([wanted for wanted, _ in pending], max(0, request.timeout_ms))
    except Unavailable:
        outcomes = [TrimResult(error_code=ErrorCode.NOT_LEADER_OR_FOLLOWER, start_offset=-1)] * len(pending)
    for (_, result), outcome in zip(pending, outcomes, strict=True):
        result.error_code, result.low_watermark = outcome.error_code, outcome.start_offset
    return response


def _plan(request: wire.DeleteRecordsRequest, lookup: Lookup) -> tuple[wire.DeleteRecordsResponse, _Pending]:
    response = wire.DeleteRecordsResponse()
    pending: _Pending = []
    for asked in (each for each in request.topics if each.partitions):
        topic = lookup.topic(asked.name)
        response.topics.append(wire.DeleteRecordsTopicResult(name=asked.name))
        for index, each in {each.partition_index: each for each in asked.partitions}.items():
            result = wire.DeleteRecordsPartitionResult(partition_index=index, low_watermark=-1)
            response.topics[-1].partitions.append(result)
            if (error := lookup.error(topic, index)) is not None:
                result.error_code = error
            elif topic is not None:
                epoch = topic.partitions[index].leader_epoch
                wanted = PartitionToTrim(topic_id=topic.id, partition=index, leader_epoch=epoch, offset=each.offset)
                pending.append((wanted, result))
    return response, pending


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.DeleteRecordsRequest.read, delete_records)
