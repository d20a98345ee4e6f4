"""OffsetDelete."""

from gateway import coordinators, groups
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import offset_delete as wire
from gateway.protocol.message import ZERO_UUID
from headrace_core.errors import Refusal
from headrace_core.generated import groups_pb2 as messages
from headrace_core.generated.groups_pb2 import GroupCall
from headrace_core.security.acls import Operation, Resource


async def offset_delete(request: wire.OffsetDeleteRequest, exchange: Exchange) -> wire.OffsetDeleteResponse:
    response, pending = wire.OffsetDeleteResponse(), []
    named = ((asked.name, ZERO_UUID, each.partition_index) for asked in request.topics for each in asked.partitions)
    try:
        call = GroupCall(group_id=groups.require_id(request.group_id), delete_offsets=messages.Offsets())
        exchange.session.require(Operation.DELETE, Resource.GROUP, request.group_id)
        lookup = await coordinators.look_up(exchange, Operation.READ, named)
        for asked in request.topics:
            topic = lookup.topic(asked.name)
            results = [
                wire.OffsetDeleteResponsePartition(partition_index=each.partition_index) for each in asked.partitions
            ]
            response.topics.append(wire.OffsetDeleteResponseTopic(name=asked.name, partitions=results))
            for result in results:
                if topic is None or not 0 <= result.partition_index < len(topic.partitions):
                    result.error_code = lookup.absence
                else:
                    call.delete_offsets.offsets.add(topic_id=topic.id, partition=result.partition_index)
                    pending.append(result)
        reply = await groups.ask(exchange, call, needs=Operation.DELETE)
        for result, code in zip(pending, reply.error_codes, strict=True):
            result.error_code = code
    except Refusal as refusal:
        return wire.OffsetDeleteResponse(error_code=refusal.code)
    return response


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.OffsetDeleteRequest.read, offset_delete)
