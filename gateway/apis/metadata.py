"""Metadata: the brokers or gateways, and the topics asked for, which it may create."""

from gateway.agent_view import departed_agents
from gateway.authorized_operations import operations_on
from gateway.broker_view import endpoints
from gateway.exchange import Api, Exchange
from gateway.lookup import Lookup
from gateway.picture import Picture, take_picture
from gateway.protocol.generated import metadata as wire
from gateway.protocol.message import ZERO_UUID
from gateway.topic_creation import create_topics, may_create, new_topic
from headrace_core.errors import ErrorCode
from headrace_core.fixed_settings import MAX_PARTITIONS_PER_REQUEST
from headrace_core.metadata.image import NO_LEADER, Partition, Topic
from headrace_core.metadata.names import is_legal_topic_name
from headrace_core.security.acls import Operation, Resource

_BY_ID_FROM_VERSION = 12
_AUTO_CREATION_TIMEOUT_MS = 3000
_MAX_AUTO_CREATED_AT_ONCE = 100


async def metadata(request: wire.MetadataRequest, exchange: Exchange) -> wire.MetadataResponse | None:
    session = exchange.session
    lists_all = request.topics is None or (exchange.version == 0 and not request.topics)
    ids = [topic.topic_id for topic in request.topics or [] if topic.topic_id != ZERO_UUID]
    names = [] if ids else [topic.name for topic in request.topics or []]
    if None in names or (ids and exchange.version < _BY_ID_FROM_VERSION):
        return _invalid(request.topics or [])
    wanted = list(dict.fromkeys([("", each) for each in ids] + [(each or "", ZERO_UUID) for each in names]))
    lookup = Lookup(session, Operation.DESCRIBE)
    failures: dict[str, int] = {}
    if not wanted or any(lookup.topic(name, topic_id) is None for name, topic_id in wanted):
        await lookup.settle_doubt()
        if (
            lookup.confirmed
            and request.allow_auto_topic_creation
            and session.cluster.settings.auto_create_topics_enable
        ):
            missing = [
                name
                for name, _ in wanted
                if is_legal_topic_name(name) and lookup.topic(name) is None and not lookup.is_denied
            ]
            failures = await auto_create(missing, exchange)

    picture, image = await take_picture(exchange), session.cluster.view.image
    lookup.refresh()
    # A client that is told of no broker forgets every address, and librdkafka then never connects again.
    listed = picture.listed or endpoints(image, session.listener_name, include_fenced=True)
    if session.listener_name in session.cluster.balanced_listeners:
        # Their connections may lead to a live gateway. librdkafka drops those of an id that leaves the list, with
        # whatever is in flight.
        listed = listed + [each for each in departed_agents(image, session.listener_name) if each not in listed]
    if not listed:
        exchange.hang_up("there is no broker to name yet")
        return None
    response = wire.MetadataResponse(
        brokers=[
            wire.MetadataResponseBroker(
                node_id=each.broker.id, host=each.host, port=each.port, rack=each.broker.rack or None
            )
            for each in listed
        ],
        cluster_id=image.cluster_id_of(session.tenant),
        controller_id=picture.controller_id,
    )
    if lists_all:
        response.topics = [_describe(topic, picture) for topic in lookup.all_topics()]
    for name, topic_id in wanted:
        topic = lookup.topic(name, topic_id)
        response.topics.append(
            _absent(name, topic_id, lookup, failures) if topic is None else _describe(topic, picture)
        )
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = operations_on(session, Resource.CLUSTER)
    if request.include_topic_authorized_operations:
        for described in response.topics:
            if described.error_code != ErrorCode.TOPIC_AUTHORIZATION_FAILED:
                described.topic_authorized_operations = operations_on(session, Resource.TOPIC, described.name or "")
    return response


def _invalid(topics: list[wire.MetadataRequestTopic]) -> wire.MetadataResponse:
    code = ErrorCode.INVALID_REQUEST
    refused = [
        wire.MetadataResponseTopic(error_code=code, name=each.name or "", topic_id=each.topic_id) for each in topics
    ]
    return wire.MetadataResponse(error_code=code, topics=refused)


async def auto_create(names: list[str], exchange: Exchange) -> dict[str, int]:
    """The error for each name, should its topic still be absent afterwards."""
    failures: dict[str, int] = dict.fromkeys(names, ErrorCode.TOPIC_AUTHORIZATION_FAILED)
    if names := [name for name in names if may_create(name, exchange.session)]:
        failures |= dict.fromkeys(names, ErrorCode.LEADER_NOT_AVAILABLE)
        fitting = MAX_PARTITIONS_PER_REQUEST // exchange.session.cluster.settings.num_partitions
        wishes = [new_topic(name, exchange) for name in names[: min(fitting, _MAX_AUTO_CREATED_AT_ONCE)]]
        results = await create_topics(wishes, exchange, _AUTO_CREATION_TIMEOUT_MS, automatic=True)
        for wish, result in zip(wishes, results, strict=True):
            if result.error_code in (ErrorCode.INVALID_TOPIC_EXCEPTION, ErrorCode.POLICY_VIOLATION):
                failures[wish.name] = result.error_code
    return failures


def _absent(name: str, topic_id: bytes, lookup: Lookup, failures: dict[str, int]) -> wire.MetadataResponseTopic:
    by_id = topic_id != ZERO_UUID
    code: int
    if lookup.is_denied:
        code = lookup.absence
    elif not by_id and not is_legal_topic_name(name):
        code = ErrorCode.INVALID_TOPIC_EXCEPTION
    elif not lookup.confirmed:
        code = ErrorCode.LEADER_NOT_AVAILABLE
    else:
        code = ErrorCode.UNKNOWN_TOPIC_ID if by_id else failures.get(name, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
    return wire.MetadataResponseTopic(error_code=code, name=None if by_id else name, topic_id=topic_id)


def _describe(topic: Topic, picture: Picture) -> wire.MetadataResponseTopic:
    shown = map(picture.show, topic.partitions)
    partitions = [_describe_partition(index, partition, picture.live) for index, partition in enumerate(shown)]
    return wire.MetadataResponseTopic(name=topic.name, topic_id=topic.id, partitions=partitions)


def _describe_partition(index: int, partition: Partition, live: set[int]) -> wire.MetadataResponsePartition:
    has_leader = partition.leader in live
    return wire.MetadataResponsePartition(
        error_code=ErrorCode.NONE if has_leader else ErrorCode.LEADER_NOT_AVAILABLE,
        partition_index=index,
        leader_id=partition.leader if has_leader else NO_LEADER,
        leader_epoch=partition.leader_epoch,
        replica_nodes=list(partition.replicas),
        isr_nodes=list(partition.isr),
        offline_replicas=[broker for broker in partition.replicas if broker not in live],
    )


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.MetadataRequest.read, metadata)
