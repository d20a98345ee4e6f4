"""CreatePartitions."""

from collections import Counter

from gateway import admin
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import create_partitions as wire
from gateway.quotas.mutations import Mutations
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.controller_pb2 import AddPartitionsRequest, TopicGrowth
from headrace_core.metadata.image import Topic
from headrace_core.rpc.methods import ADD_PARTITIONS
from headrace_core.security.acls import Operation, Resource

_STRICT_FROM_VERSION = 3


async def create_partitions(request: wire.CreatePartitionsRequest, exchange: Exchange) -> wire.CreatePartitionsResponse:
    mentions = Counter(wanted.name for wanted in request.topics)
    results = {name: wire.CreatePartitionsTopicResult(name=name) for name in mentions}
    addition = AddPartitionsRequest(caller=exchange.caller(), validate_only=request.validate_only)
    mutations = Mutations(exchange, exchange.version >= _STRICT_FROM_VERSION, request.validate_only)
    pending = []
    try:
        lookup = await admin.fresh_lookup(exchange, None, request.timeout_ms)
        for wanted in request.topics:
            result = results[wanted.name]
            if mentions[wanted.name] > 1:
                result.error_code, result.error_message = ErrorCode.INVALID_REQUEST, "The request names it twice."
            elif not exchange.session.may(Operation.ALTER, Resource.TOPIC, wanted.name):
                admin.report_refusal([result], exchange.session.denial(Operation.ALTER, Resource.TOPIC))
            elif (topic := lookup.topic(wanted.name)) is None:
                admin.report_unknown_topic(result)
            elif wanted.assignments == []:
                result.error_code, result.error_message = ErrorCode.INVALID_REPLICA_ASSIGNMENT, "The list is empty."
            elif (throttled := mutations.refusal_of(wanted.count - len(topic.partitions))) is not None:
                admin.report_refusal([result], throttled)
            else:
                addition.topics.append(_growth(topic, wanted))
                pending.append(result)
        admin.report(pending, (await admin.ask(exchange, ADD_PARTITIONS, addition, request.timeout_ms)).outcomes)
    except Refusal as refusal:
        admin.report_refusal(list(results.values()), refusal)
    mutations.settle([result.error_code for result in pending])
    return wire.CreatePartitionsResponse(results=list(results.values()))


def _growth(topic: Topic, wanted: wire.CreatePartitionsTopic) -> TopicGrowth:
    growth = TopicGrowth(topic_id=topic.id, old_count=len(topic.partitions), new_count=wanted.count)
    for index, assignment in enumerate(wanted.assignments or [], start=len(topic.partitions)):
        growth.assignments.add(partition=index, replicas=assignment.broker_ids)
    return growth


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.CreatePartitionsRequest.read, create_partitions)
