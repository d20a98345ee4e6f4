"""OffsetCommit."""

from gateway import coordinators, groups
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import offset_commit as wire
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.groups_pb2 import GroupCall
from headrace_core.security.acls import Operation, Resource

_GROUP_NOT_FOUND_FROM_VERSION = 9
_MEMBER_EPOCHS_FROM_VERSION = 9
_BY_TOPIC_ID_FROM_VERSION = 10


async def offset_commit(request: wire.OffsetCommitRequest, exchange: Exchange) -> wire.OffsetCommitResponse:
    response = wire.OffsetCommitResponse()
    request.topics = [asked for asked in request.topics if asked.partitions]
    for asked in request.topics:
        results = [
            wire.OffsetCommitResponsePartition(partition_index=each.partition_index) for each in asked.partitions
        ]
        response.topics.append(
            wire.OffsetCommitResponseTopic(name=asked.name, topic_id=asked.topic_id, partitions=results)
        )
    try:
        await _commit(request, response, exchange)
    except Refusal as refusal:
        is_old = refusal.code == ErrorCode.GROUP_ID_NOT_FOUND and exchange.version < _GROUP_NOT_FOUND_FROM_VERSION
        for result in (result for topic in response.topics for result in topic.partitions):
            result.error_code = result.error_code or (ErrorCode.ILLEGAL_GENERATION if is_old else refusal.code)
    return response


async def _commit(request: wire.OffsetCommitRequest, response: wire.OffsetCommitResponse, exchange: Exchange) -> None:
    if exchange.session.is_restricted:
        exchange.session.require(Operation.READ, Resource.GROUP, request.group_id)
    named = (
        (asked.name, asked.topic_id, each.partition_index) for asked in request.topics for each in asked.partitions
    )
    lookup = await coordinators.look_up(exchange, Operation.READ, named, exchange.version >= _BY_TOPIC_ID_FROM_VERSION)
    call = GroupCall(group_id=request.group_id, generation=request.generation_id_or_member_epoch)
    call.member.member_id, call.member.instance_id = request.member_id, request.group_instance_id or ""
    call.commit.predates_member_epochs = exchange.version < _MEMBER_EPOCHS_FROM_VERSION
    pending = []
    for asked, answered in zip(request.topics, response.topics, strict=True):
        topic = lookup.topic(asked.name, asked.topic_id)
        for each, result in zip(asked.partitions, answered.partitions, strict=True):
            if topic is None or not 0 <= each.partition_index < len(topic.partitions):
                result.error_code = lookup.absence if topic is None else ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
                continue
            pending.append(result)
            call.commit.offsets.add(
                topic_id=topic.id,
                partition=each.partition_index,
                offset=each.committed_offset,
                leader_epoch=each.committed_leader_epoch,
                metadata=each.committed_metadata or "",
            )
    if pending:
        for result, code in zip(pending, (await groups.ask(exchange, call)).error_codes, strict=True):
            result.error_code = code


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.OffsetCommitRequest.read, offset_commit)
