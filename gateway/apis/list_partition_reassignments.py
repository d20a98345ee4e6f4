"""ListPartitionReassignments. What does not exist is not being moved, and is no error."""

from collections.abc import Iterable

from gateway import admin
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import list_partition_reassignments as wire
from headrace_core.errors import Refusal
from headrace_core.metadata.image import Topic
from headrace_core.security.acls import Operation

_Request = wire.ListPartitionReassignmentsRequest
_Response = wire.ListPartitionReassignmentsResponse


async def list_partition_reassignments(request: _Request, exchange: Exchange) -> _Response:
    try:
        exchange.session.require_operator(Operation.DESCRIBE)
        lookup = await admin.fresh_lookup(exchange, None, request.timeout_ms)
    except Refusal as refusal:
        return _Response(
            error_code=refusal.code, error_message=refusal.message, topics=list(map(_echo, request.topics or []))
        )
    if request.topics is None:
        topics = [_ongoing(topic, range(len(topic.partitions))) for topic in lookup.all_topics()]
    else:
        found = [(lookup.topic(asked.name), asked.partition_indexes) for asked in request.topics]
        topics = [_ongoing(topic, indexes) for topic, indexes in found if topic is not None]
    return _Response(error_message=None, topics=[topic for topic in topics if topic.partitions])


def _echo(asked: wire.ListPartitionReassignmentsTopics) -> wire.OngoingTopicReassignment:
    partitions = [wire.OngoingPartitionReassignment(partition_index=index) for index in asked.partition_indexes]
    return wire.OngoingTopicReassignment(name=asked.name, partitions=partitions)


def _ongoing(topic: Topic, indexes: Iterable[int]) -> wire.OngoingTopicReassignment:
    partitions = [
        wire.OngoingPartitionReassignment(
            partition_index=index,
            replicas=list(each.replicas),
            adding_replicas=list(each.adding),
            removing_replicas=list(each.removing),
        )
        for index in indexes
        if 0 <= index < len(topic.partitions) and (each := topic.partitions[index]).is_moving
    ]
    return wire.OngoingTopicReassignment(name=topic.name, partitions=partitions)


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, _Request.read, list_partition_reassignments)
