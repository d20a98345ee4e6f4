"""CreateTopics."""

from collections import Counter
from functools import cache, partial

from gateway import topic_creation
from gateway.config_entries import Entries
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import create_topics as wire
from headrace_core.errors import ErrorCode
from headrace_core.generated.controller_pb2 import NewTopic, NewTopicResult
from headrace_core.metadata.image import ALL_BROKERS, Overrides
from headrace_core.security.acls import Operation, Resource
from headrace_core.tasks import in_turns


async def create_topics(request: wire.CreateTopicsRequest, exchange: Exchange) -> wire.CreateTopicsResponse:
    results: dict[str, wire.CreatableTopicResult] = {}
    wishes: list[NewTopic] = []
    session = exchange.session
    mentions = Counter(topic.name for topic in request.topics)
    for topic in request.topics:
        if mentions[topic.name] > 1:
            results[topic.name] = _refused(topic.name, ErrorCode.INVALID_REQUEST, "The request names this topic twice.")
        elif not topic_creation.may_create(topic.name, session):
            denial = session.denial(Operation.CREATE, Resource.TOPIC)
            results[topic.name] = _refused(topic.name, denial.code, denial.message)
        elif unset := [config.name for config in topic.configs if config.value is None]:
            results[topic.name] = _refused(topic.name, ErrorCode.INVALID_CONFIG, f"The setting {unset[0]!r} is null.")
        else:
            wishes.append(_wish(topic, exchange))
    outcomes = await topic_creation.create_topics(
        wishes, exchange, request.timeout_ms, validate_only=request.validate_only
    )
    describe = cache(partial(_describe_settings, exchange))
    async for wish, outcome in in_turns(zip(wishes, outcomes, strict=True), per_turn=10):
        results[wish.name] = _result(wish, outcome)
        if outcome.error_code:
            continue
        if session.may(Operation.DESCRIBE_CONFIGS, Resource.TOPIC, wish.name):
            results[wish.name].configs = describe(tuple(sorted(wish.configs.items())))
        else:
            results[wish.name].topic_config_error_code = ErrorCode.TOPIC_AUTHORIZATION_FAILED
            results[wish.name].num_partitions = results[wish.name].replication_factor = -1
    return wire.CreateTopicsResponse(topics=[results[name] for name in mentions])


def _wish(topic: wire.CreatableTopic, exchange: Exchange) -> NewTopic:
    wish = topic_creation.new_topic(topic.name, exchange, topic.num_partitions, topic.replication_factor)
    for assignment in topic.assignments:
        wish.assignments.add(partition=assignment.partition_index, replicas=assignment.broker_ids)
    wish.configs.update({config.name: config.value or "" for config in topic.configs})
    return wish


def _refused(name: str, code: int, message: str) -> wire.CreatableTopicResult:
    return wire.CreatableTopicResult(name=name, error_code=code, error_message=message)


def _result(wish: NewTopic, outcome: NewTopicResult) -> wire.CreatableTopicResult:
    if outcome.error_code:
        return _refused(wish.name, outcome.error_code, outcome.error_message)
    return wire.CreatableTopicResult(
        name=wish.name,
        topic_id=wish.topic_id,
        error_message=None,
        num_partitions=outcome.partition_count,
        replication_factor=outcome.replication_factor,
    )


def _describe_settings(exchange: Exchange, overrides: Overrides) -> list[wire.CreatableTopicConfigs]:
    cluster = exchange.session.cluster
    entries = Entries(cluster.configs, cluster.view.image, ALL_BROKERS).of_topic(overrides)
    return [wire.CreatableTopicConfigs(name=each.name, value=each.value, config_source=each.source) for each in entries]


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.CreateTopicsRequest.read, create_topics)
