"""ElectLeaders."""

from gateway import admin
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import elect_leaders as wire
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.controller_pb2 import ElectLeadersRequest
from headrace_core.rpc.methods import ELECT_LEADERS
from headrace_core.security.acls import Operation

_PREFERRED = 0
_UNCLEAN = 1


async def elect_leaders(request: wire.ElectLeadersRequest, exchange: Exchange) -> wire.ElectLeadersResponse:
    response = _unanswered(request.topic_partitions or [])
    election = ElectLeadersRequest(caller=exchange.caller(), unclean=request.election_type == _UNCLEAN)
    pending = []
    try:
        if request.election_type not in (_PREFERRED, _UNCLEAN):
            raise Refusal(ErrorCode.INVALID_REQUEST, f"There is no election type {request.election_type}.")
        exchange.session.require_operator(Operation.ALTER)
        lookup = await admin.fresh_lookup(exchange, None, request.timeout_ms)
        if request.topic_partitions is None:
            response = _unanswered(
                [
                    wire.TopicPartitions(topic=each.name, partitions=list(range(len(each.partitions))))
                    for each in lookup.all_topics()
                ]
            )
        for results in response.replica_election_results:
            topic = lookup.topic(results.topic)
            for result in results.partition_result:
                if topic is None:
                    admin.report_unknown_topic(result)
                else:
                    election.partitions.add(topic_id=topic.id, partition=result.partition_id)
                    pending.append(result)
        admin.report(pending, (await admin.ask(exchange, ELECT_LEADERS, election, request.timeout_ms)).outcomes)
    except Refusal as refusal:
        response.error_code = refusal.code
        for results in response.replica_election_results:  # Version 0 has no error but theirs.
            admin.report_refusal(results.partition_result, refusal)
    if request.topic_partitions is None:
        for results in response.replica_election_results:
            needed = [each for each in results.partition_result if each.error_code != ErrorCode.ELECTION_NOT_NEEDED]
            results.partition_result = needed
    return response


def _unanswered(topics: list[wire.TopicPartitions]) -> wire.ElectLeadersResponse:
    return wire.ElectLeadersResponse(
        replica_election_results=[
            wire.ReplicaElectionResult(
                topic=topic.topic,
                partition_result=[wire.PartitionResult(partition_id=index) for index in topic.partitions],
            )
            for topic in topics
        ]
    )


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.ElectLeadersRequest.read, elect_leaders)
