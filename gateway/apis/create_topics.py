"""CreateTopics."""

from collections import Counter

from gateway import topic_creation
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import create_topics as wire
from gateway.protocol.message import ZERO_UUID
from headrace_core.dotted import dotted
from headrace_core.errors import ErrorCode
from headrace_core.generated.controller_pb2 import NewTopic, NewTopicResult
from headrace_core.settings import TOPIC_DEFAULTS, Settings

# Where Kafka says that a setting's value came from.
_FROM_TOPIC = 1
_FROM_PROCESS = 4
_FROM_DEFAULT = 5


async def create_topics(request: wire.CreateTopicsRequest, exchange: Exchange) -> wire.CreateTopicsResponse:
    results: dict[str, wire.CreatableTopicResult] = {}
    wishes: list[NewTopic] = []
    mentions = Counter(topic.name for topic in request.topics)
    for topic in request.topics:
        if mentions[topic.name] > 1:
            results[topic.name] = _refused(topic.name, ErrorCode.INVALID_REQUEST, "The request names this topic twice.")
        elif unset := [config.name for config in topic.configs if config.value is None]:
            results[topic.name] = _refused(topic.name, ErrorCode.INVALID_CONFIG, f"The setting {unset[0]!r} is null.")
        else:
            wishes.append(_wish(topic, exchange))
    outcomes = await topic_creation.create_topics(
        wishes, exchange, request.timeout_ms, validate_only=request.validate_only
    )
    for wish, outcome in zip(wishes, outcomes, strict=True):
        results[wish.name] = _result(wish, outcome, exchange.session.cluster.settings)
        if request.validate_only:
            results[wish.name].topic_id = ZERO_UUID
    return wire.CreateTopicsResponse(topics=[results[name] for name in mentions])


def _wish(topic: wire.CreatableTopic, exchange: Exchange) -> NewTopic:
    wish = topic_creation.new_topic(topic.name, exchange, topic.num_partitions, topic.replication_factor)
    for assignment in topic.assignments:
        wish.assignments.add(partition=assignment.partition_index, replicas=assignment.broker_ids)
    wish.configs.update({config.name: config.value or "" for config in topic.configs})
    return wish


def _refused(name: str, code: int, message: str) -> wire.CreatableTopicResult:
    return wire.CreatableTopicResult(name=name, error_code=code, error_message=message)


def _result(wish: NewTopic, outcome: NewTopicResult, settings: Settings) -> wire.CreatableTopicResult:
    if outcome.error_code:
        return _refused(wish.name, outcome.error_code, outcome.error_message)
    configs = []
    for setting, topic_setting in sorted(TOPIC_DEFAULTS.items(), key=lambda pair: pair[1]):
        name = dotted(topic_setting)
        inherited_from = _FROM_PROCESS if setting in settings.model_fields_set else _FROM_DEFAULT
        value = wish.configs.get(name, _as_text(getattr(settings, setting)))
        source = _FROM_TOPIC if name in wish.configs else inherited_from
        configs.append(wire.CreatableTopicConfigs(name=name, value=value, config_source=source))
    return wire.CreatableTopicResult(
        name=wish.name,
        topic_id=wish.topic_id,
        error_message=None,
        num_partitions=outcome.partition_count,
        replication_factor=outcome.replication_factor,
        configs=configs,
    )


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.CreateTopicsRequest.read, create_topics)
