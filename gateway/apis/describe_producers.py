"""DescribeProducers: any replica that is in sync answers."""

from collections.abc import Iterable

from gateway.exchange import Api, Exchange
from gateway.lookup import Lookup
from gateway.protocol.generated import describe_producers as wire
from headrace_core.errors import ErrorCode, Unavailable
from headrace_core.generated.data_plane_pb2 import ProducerDescription, ProducersQuery, ProducersResult
from headrace_core.metadata.names import TOPIC_NAME_RULE, is_legal_topic_name
from headrace_core.security.acls import Operation, Resource

_Place = tuple[str, int]


async def describe_producers(
    request: wire.DescribeProducersRequest, exchange: Exchange
) -> wire.DescribeProducersResponse:
    places = ((topic.name, index) for topic in request.topics for index in topic.partition_indexes)
    by_topic: dict[str, list[wire.PartitionResponse]] = {topic.name: [] for topic in request.topics}
    for (name, index), found in (await _describe(exchange, places)).items():
        active = list(map(_on_the_wire, found.producers))
        result = wire.PartitionResponse(partition_index=index, error_code=found.error_code, active_producers=active)
        if not is_legal_topic_name(name):
            result.error_code, result.error_message = ErrorCode.INVALID_TOPIC_EXCEPTION, TOPIC_NAME_RULE
        elif found.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
            result.error_message = "There is no such partition."
        elif found.error_code == ErrorCode.TOPIC_AUTHORIZATION_FAILED:
            result.error_message = exchange.session.denial(Operation.READ, Resource.TOPIC).message
        by_topic[name].append(result)
    return wire.DescribeProducersResponse(
        topics=[wire.TopicResponse(name=name, partitions=partitions) for name, partitions in by_topic.items()]
    )


async def _describe(exchange: Exchange, places: Iterable[_Place]) -> dict[_Place, ProducersResult]:
    lookup, results = Lookup(exchange.session, Operation.READ), dict.fromkeys(places, ProducersResult())
    if any(lookup.error(lookup.topic(name), index, follower_will_do=True) for name, index in results):
        await lookup.settle_doubt()
    queries = {}
    for name, index in results:
        topic = lookup.topic(name)
        error = lookup.error(topic, index, follower_will_do=True)
        results[name, index] = ProducersResult(error_code=error or ErrorCode.NOT_LEADER_OR_FOLLOWER)
        if error is None and topic is not None:
            epoch = topic.partitions[index].leader_epoch
            queries[name, index] = ProducersQuery(topic_id=topic.id, partition=index, leader_epoch=epoch)
    if not queries:
        return results
    try:
        found = await lookup.broker.describe_producers(list(queries.values()))
    except Unavailable:
        return results
    return results | dict(zip(queries, found, strict=True))


def _on_the_wire(producer: ProducerDescription) -> wire.ProducerState:
    return wire.ProducerState(
        producer_id=producer.id,
        producer_epoch=producer.epoch,
        last_sequence=producer.last_sequence,
        last_timestamp=producer.last_timestamp,
        coordinator_epoch=producer.coordinator_epoch,
        current_txn_start_offset=producer.open_offset,
    )


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.DescribeProducersRequest.read, describe_producers)
