"""AlterPartitionReassignments. Its moves are throttled by `leader.replication.throttled.rate`."""

from gateway import admin
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import alter_partition_reassignments as wire
from headrace_core.errors import Refusal
from headrace_core.generated.controller_pb2 import Move, ReassignRequest, Replicas
from headrace_core.rpc.methods import REASSIGN
from headrace_core.security.acls import Operation

_Request = wire.AlterPartitionReassignmentsRequest
_Response = wire.AlterPartitionReassignmentsResponse


async def alter_partition_reassignments(request: _Request, exchange: Exchange) -> _Response:
    may_resize = request.allow_replication_factor_change
    response = _Response(allow_replication_factor_change=may_resize, error_message=None)
    reassignment = ReassignRequest(caller=exchange.caller(), keep_replication_factor=not may_resize)
    pending = []
    try:
        exchange.session.require_operator(Operation.ALTER)
        lookup = await admin.fresh_lookup(exchange, None, request.timeout_ms)
        for asked in request.topics:
            topic = lookup.topic(asked.name)
            results = [
                wire.ReassignablePartitionResponse(partition_index=wanted.partition_index)
                for wanted in asked.partitions
            ]
            response.responses.append(wire.ReassignableTopicResponse(name=asked.name, partitions=results))
            for wanted, result in zip(asked.partitions, results, strict=True):
                if topic is None:
                    admin.report_unknown_topic(result)
                else:
                    reassignment.moves.append(_move(topic.id, wanted))
                    pending.append(result)
        admin.report(pending, (await admin.ask(exchange, REASSIGN, reassignment, request.timeout_ms)).outcomes)
    except Refusal as refusal:
        return _refused(request, refusal)
    return response


def _refused(request: _Request, refusal: Refusal) -> _Response:
    response = _Response(error_code=refusal.code, error_message=refusal.message)
    for asked in request.topics:
        results = [
            wire.ReassignablePartitionResponse(partition_index=each.partition_index) for each in asked.partitions
        ]
        admin.report_refusal(results, refusal)
        response.responses.append(wire.ReassignableTopicResponse(name=asked.name, partitions=results))
    return response


def _move(topic_id: bytes, wanted: wire.ReassignablePartition) -> Move:
    if wanted.replicas is None:
        return Move(topic_id=topic_id, partition=wanted.partition_index, cancel=True)
    return Move(topic_id=topic_id, partition=wanted.partition_index, replicas=Replicas(broker_ids=wanted.replicas))


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, _Request.read, alter_partition_reassignments)
