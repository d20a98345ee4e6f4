"""Asks the controller to create and delete topics, and waits until this gateway's image shows it."""

from gateway.exchange import Exchange
from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.generated.controller_pb2 import CreateTopicsRequest, DeleteTopicsRequest, NewTopic, NewTopicResult
from headrace_core.rpc.methods import CREATE_TOPICS, DELETE_TOPICS

_DEFAULT_TIMEOUT_MS = 30_000  # For clients that send none.
_PROPAGATION_TIMEOUT_MS = 5000


def new_topic(name: str, exchange: Exchange, partition_count: int = -1, replication_factor: int = -1) -> NewTopic:
    topic_id = exchange.session.cluster.environment.random.randbytes(16)
    return NewTopic(
        topic_id=topic_id, name=name, partition_count=partition_count, replication_factor=replication_factor
    )


async def create_topics(
    topics: list[NewTopic], exchange: Exchange, timeout_ms: int, *, validate_only: bool = False, automatic: bool = False
) -> list[NewTopicResult]:
    cluster = exchange.session.cluster
    request = CreateTopicsRequest(
        caller=exchange.caller(), topics=topics, validate_only=validate_only, automatic=automatic
    )
    try:
        response = await cluster.controller.call(CREATE_TOPICS, request, _effective(timeout_ms))
    except Refusal as refusal:
        return [NewTopicResult(error_code=refusal.code, error_message=refusal.message)] * len(topics)
    except Unavailable as error:
        unknown = _unknown_outcome(error)
        return [NewTopicResult(error_code=unknown.code, error_message=unknown.message)] * len(topics)
    await cluster.view.reach(response.metadata_offset, _PROPAGATION_TIMEOUT_MS)
    return list(response.results)


async def delete_topics(topic_ids: list[bytes], exchange: Exchange, timeout_ms: int) -> None:
    """Raises a `Refusal`. With no ids it only waits for a controller, and brings the image up to date."""
    cluster = exchange.session.cluster
    request = DeleteTopicsRequest(caller=exchange.caller(), topic_ids=topic_ids)
    try:
        response = await cluster.controller.call(DELETE_TOPICS, request, _effective(timeout_ms))
        if not await cluster.view.reach(response.metadata_offset, _PROPAGATION_TIMEOUT_MS):
            raise Unavailable("the metadata has not reached this gateway")
    except Unavailable as error:
        raise _unknown_outcome(error) from None


def _effective(timeout_ms: int) -> int:
    return timeout_ms if timeout_ms > 0 else _DEFAULT_TIMEOUT_MS


def _unknown_outcome(error: Unavailable) -> Refusal:
    return Refusal(ErrorCode.REQUEST_TIMED_OUT, f"The outcome is unknown: {error}.")
