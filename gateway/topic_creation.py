"""Asks the controller to create topics, for CreateTopics and for Metadata."""

from gateway import admin
from gateway.exchange import Exchange
from gateway.quotas.mutations import Mutations
from gateway.session import Session
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.controller_pb2 import CreateTopicsRequest, NewTopic, NewTopicResult
from headrace_core.rpc.methods import CREATE_TOPICS
from headrace_core.security.acls import Operation, Resource

_STRICT_FROM_VERSION = 6


def may_create(name: str, session: Session) -> bool:
    return session.may(Operation.CREATE, Resource.CLUSTER) or session.may(Operation.CREATE, Resource.TOPIC, name)


def new_topic(name: str, exchange: Exchange, partition_count: int = -1, replication_factor: int = -1) -> NewTopic:
    topic_id = exchange.session.cluster.environment.random.randbytes(16)
    return NewTopic(
        topic_id=topic_id, name=name, partition_count=partition_count, replication_factor=replication_factor
    )


async def create_topics(
    topics: list[NewTopic], exchange: Exchange, timeout_ms: int, *, validate_only: bool = False, automatic: bool = False
) -> list[NewTopicResult]:
    request = CreateTopicsRequest(caller=exchange.caller(), validate_only=validate_only, automatic=automatic)
    mutations = Mutations(exchange, automatic or exchange.version >= _STRICT_FROM_VERSION, validate_only)
    results: dict[bytes, NewTopicResult] = {}
    for topic in topics:
        refused = _lack_of_a_store(topic, exchange.session)
        if (refused := refused or mutations.refusal_of(_partition_count(topic, exchange.session))) is None:
            request.topics.append(topic)
        else:
            results[topic.topic_id] = _refused(refused)
    try:
        outcomes = list((await admin.ask(exchange, CREATE_TOPICS, request, timeout_ms)).results)
    except Refusal as refusal:
        outcomes = [_refused(refusal)] * len(request.topics)
    mutations.settle([outcome.error_code for outcome in outcomes])
    results |= zip((topic.topic_id for topic in request.topics), outcomes, strict=True)
    return [results[topic.topic_id] for topic in topics]


def _lack_of_a_store(topic: NewTopic, session: Session) -> Refusal | None:
    """The controller cannot tell, since it needs none itself."""
    is_diskless = topic.configs.get("diskless.enable", "").strip().lower() == "true"
    if is_diskless and not session.cluster.settings.diskless_store_url:
        return Refusal(ErrorCode.INVALID_CONFIG, "A diskless topic needs the setting 'diskless.store.url'.")
    return None


def _partition_count(topic: NewTopic, session: Session) -> int:
    given = len(topic.assignments) or topic.partition_count
    return session.cluster.settings.num_partitions if given == -1 else given


def _refused(refusal: Refusal) -> NewTopicResult:
    return NewTopicResult(error_code=refusal.code, error_message=refusal.message)
