"""TxnOffsetCommit: the transaction's coordinator vouches for the group, and then the group's takes the offsets."""

from gateway import coordinators, groups, transactions
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import txn_offset_commit as wire
from headrace_core.coordinator.kinds import GROUPS
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.groups_pb2 import GroupCall
from headrace_core.security.acls import Operation, Resource

_ABORTABLE_FROM_VERSION = 4
_ADDS_GROUP_FROM_VERSION = 5
_AS_PRODUCERS_EXPECT = {
    ErrorCode.PRODUCER_FENCED: ErrorCode.INVALID_PRODUCER_EPOCH,
    ErrorCode.CONCURRENT_TRANSACTIONS: ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.GROUP_ID_NOT_FOUND: ErrorCode.ILLEGAL_GENERATION,
    ErrorCode.STALE_MEMBER_EPOCH: ErrorCode.ILLEGAL_GENERATION,
}


async def txn_offset_commit(request: wire.TxnOffsetCommitRequest, exchange: Exchange) -> wire.TxnOffsetCommitResponse:
    response = wire.TxnOffsetCommitResponse()
    for asked in request.topics:
        results = [
            wire.TxnOffsetCommitResponsePartition(partition_index=each.partition_index) for each in asked.partitions
        ]
        response.topics.append(wire.TxnOffsetCommitResponseTopic(name=asked.name, partitions=results))
    try:
        await _commit(request, response, exchange)
    except Refusal as refusal:
        code = _AS_PRODUCERS_EXPECT.get(refusal.code, refusal.code)
        if code == ErrorCode.TRANSACTION_ABORTABLE and exchange.version < _ABORTABLE_FROM_VERSION:
            code = ErrorCode.INVALID_TXN_STATE
        for result in (result for topic in response.topics for result in topic.partitions):
            result.error_code = result.error_code or code
    return response


async def _commit(
    request: wire.TxnOffsetCommitRequest, response: wire.TxnOffsetCommitResponse, exchange: Exchange
) -> None:
    exchange.session.require(Operation.WRITE, Resource.TRANSACTIONAL_ID, request.transactional_id)
    exchange.session.require(Operation.READ, Resource.GROUP, request.group_id)
    named = ((asked.name, b"", each.partition_index) for asked in request.topics for each in asked.partitions)
    lookup = await coordinators.look_up(exchange, Operation.READ, named)
    call = GroupCall(group_id=groups.require_id(request.group_id), generation=request.generation_id)
    call.member.member_id, call.member.instance_id = request.member_id, request.group_instance_id or ""
    pending = []
    for asked, answered in zip(request.topics, response.topics, strict=True):
        topic = lookup.topic(asked.name)
        for each, result in zip(asked.partitions, answered.partitions, strict=True):
            if topic is None or not 0 <= each.partition_index < len(topic.partitions):
                result.error_code = lookup.absence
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
        call.commit.transaction.producer_id = request.producer_id
        call.commit.transaction.number = await _vouch(request, exchange)
        for result, code in zip(pending, (await groups.ask(exchange, call)).error_codes, strict=True):
            result.error_code = code


async def _vouch(request: wire.TxnOffsetCommitRequest, exchange: Exchange) -> int:
    """Returns the transaction's number."""
    call = transactions.call_of(request)
    (call.add if exchange.version >= _ADDS_GROUP_FROM_VERSION else call.verify).group_ids.append(request.group_id)
    await coordinators.ensure_state_topic(exchange, GROUPS)  # The marker will need it.
    return (await transactions.ask(exchange, call)).number


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.TxnOffsetCommitRequest.read, txn_offset_commit)
