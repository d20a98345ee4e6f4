"""DeleteTopics. Names become ids here, so that a repeated call can never delete a newer topic of the same name."""

from collections import Counter

from gateway import admin
from gateway.exchange import Api, Exchange
from gateway.lookup import Lookup
from gateway.protocol.generated import delete_topics as wire
from gateway.protocol.message import ZERO_UUID
from gateway.quotas.mutations import Mutations
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.controller_pb2 import DeleteTopicsRequest
from headrace_core.rpc.methods import DELETE_TOPICS
from headrace_core.security.acls import Operation, Resource

_STRICT_FROM_VERSION = 5
_TWICE = "The request names this topic twice."


async def delete_topics(request: wire.DeleteTopicsRequest, exchange: Exchange) -> wire.DeleteTopicsResponse:
    mentions = Counter[tuple[str | None, bytes]]((name, ZERO_UUID) for name in request.topic_names)
    mentions.update((topic.name, topic.topic_id) for topic in request.topics)
    results = [wire.DeletableTopicResult(name=name, topic_id=topic_id) for name, topic_id in mentions]
    mutations, pending = Mutations(exchange, exchange.version >= _STRICT_FROM_VERSION), []
    try:
        lookup = await admin.fresh_lookup(exchange, Operation.DESCRIBE, request.timeout_ms)
        for result, count in zip(results, mentions.values(), strict=True):
            _resolve(result, count, lookup)
        results = _without_doubles(results)
        topics = exchange.session.cluster.view.image.topics
        for result in (each for each in results if not each.error_code):
            if (throttled := mutations.refusal_of(len(topics[result.topic_id].partitions))) is None:
                pending.append(result)
            else:
                admin.report_refusal([result], throttled)
        deletion = DeleteTopicsRequest(caller=exchange.caller(), topic_ids=[each.topic_id for each in pending])
        await admin.ask(exchange, DELETE_TOPICS, deletion, request.timeout_ms)
    except Refusal as refusal:
        admin.report_refusal(results, refusal)
    mutations.settle([result.error_code for result in pending])
    return wire.DeleteTopicsResponse(responses=results)


def _resolve(result: wire.DeletableTopicResult, mentions: int, lookup: Lookup) -> None:
    """Completes the result with the topic's name and id, or with an error."""
    by_id = result.topic_id != ZERO_UUID
    if by_id == (result.name is not None):
        result.error_code, result.error_message = ErrorCode.INVALID_REQUEST, "Give either a topic's name or its id."
    elif mentions > 1:
        result.error_code, result.error_message = ErrorCode.INVALID_REQUEST, _TWICE
    elif (topic := lookup.topic(result.name or "", result.topic_id)) is None:
        code = ErrorCode.UNKNOWN_TOPIC_ID if by_id else ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        denial = lookup.session.denial(Operation.DELETE, Resource.TOPIC)
        admin.report_refusal([result], denial if lookup.is_denied else Refusal(code, "There is no such topic."))
    elif not lookup.session.may(Operation.DELETE, Resource.TOPIC, topic.name):
        result.name = topic.name
        admin.report_refusal([result], lookup.session.denial(Operation.DELETE, Resource.TOPIC))
    else:
        result.name, result.topic_id = topic.name, topic.id


def _without_doubles(results: list[wire.DeletableTopicResult]) -> list[wire.DeletableTopicResult]:
    """A topic that is given by name and again by id is refused, once."""
    found: dict[bytes, wire.DeletableTopicResult] = {}
    for result in (each for each in results if not each.error_code):
        if result.topic_id in found:
            result.error_code, result.error_message = ErrorCode.INVALID_REQUEST, _TWICE
        found[result.topic_id] = result
    return [each for each in results if each.error_code or found[each.topic_id] is each]


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.DeleteTopicsRequest.read, delete_topics)
