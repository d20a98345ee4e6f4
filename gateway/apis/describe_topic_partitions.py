"""DescribeTopicPartitions: like Metadata, but in pages, and with the replicas that are eligible to lead."""

from gateway.authorized_operations import operations_on
from gateway.exchange import Api, Exchange
from gateway.lookup import Lookup
from gateway.picture import take_picture
from gateway.protocol.generated import describe_topic_partitions as wire
from headrace_core.errors import ErrorCode
from headrace_core.metadata.image import NO_LEADER, Partition
from headrace_core.metadata.names import is_legal_topic_name
from headrace_core.security.acls import Operation, Resource

_MAX_PARTITIONS = 2000


async def describe_topic_partitions(
    request: wire.DescribeTopicPartitionsRequest, exchange: Exchange
) -> wire.DescribeTopicPartitionsResponse:
    lookup = Lookup(exchange.session, Operation.DESCRIBE)
    await lookup.settle_doubt()
    names = {each.name for each in request.topics}
    cursor = request.cursor or wire.RequestCursor()
    if request.cursor is not None and (cursor.partition_index < 0 or (names and cursor.topic_name not in names)):
        code = ErrorCode.INVALID_REQUEST
        refused = [wire.DescribeTopicPartitionsResponseTopic(error_code=code, name=name) for name in sorted(names)]
        return wire.DescribeTopicPartitionsResponse(topics=refused)

    picture = await take_picture(exchange)
    lookup.refresh()
    response = wire.DescribeTopicPartitionsResponse()
    room = max(1, min(request.response_partition_limit, _MAX_PARTITIONS))
    for name in sorted(names or [topic.name for topic in lookup.all_topics()]):
        if name < cursor.topic_name:
            continue
        if room == 0:
            response.next_cursor = wire.ResponseCursor(topic_name=name)
            break
        if (topic := lookup.topic(name)) is None:
            response.topics.append(_topic(name, _why_absent(name, lookup), lookup))
            continue
        rest = range(cursor.partition_index if name == cursor.topic_name else 0, len(topic.partitions))
        described = _topic(name, ErrorCode.NONE, lookup)
        described.topic_id = topic.id
        described.partitions = [_partition(n, picture.show(topic.partitions[n]), picture.live) for n in rest[:room]]
        response.topics.append(described)
        if len(rest) > room:
            response.next_cursor = wire.ResponseCursor(topic_name=name, partition_index=rest[room])
            break
        room -= len(rest)
    return response


def _why_absent(name: str, lookup: Lookup) -> ErrorCode:
    if lookup.is_denied:
        return lookup.absence
    if not is_legal_topic_name(name):
        return ErrorCode.INVALID_TOPIC_EXCEPTION
    return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION if lookup.confirmed else ErrorCode.LEADER_NOT_AVAILABLE


def _topic(name: str, code: ErrorCode, lookup: Lookup) -> wire.DescribeTopicPartitionsResponseTopic:
    topic = wire.DescribeTopicPartitionsResponseTopic(error_code=code, name=name)
    if not lookup.is_denied:
        topic.topic_authorized_operations = operations_on(lookup.session, Resource.TOPIC, name)
    return topic


def _partition(index: int, partition: Partition, live: set[int]) -> wire.DescribeTopicPartitionsResponsePartition:
    return wire.DescribeTopicPartitionsResponsePartition(
        partition_index=index,
        leader_id=partition.leader if partition.leader in live else NO_LEADER,
        leader_epoch=partition.leader_epoch,
        replica_nodes=list(partition.replicas),
        isr_nodes=list(partition.isr),
        eligible_leader_replicas=list(partition.eligible),
        last_known_elr=list(partition.last_known),
        offline_replicas=[broker for broker in partition.replicas if broker not in live],
    )


API: Api = Api(
    wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.DescribeTopicPartitionsRequest.read, describe_topic_partitions
)
