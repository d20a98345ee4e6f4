"""What Kafka's config APIs can name: a topic, one broker, or the defaults of all brokers."""

from gateway.lookup import Lookup
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.metadata.image import ALL_BROKERS, Topic
from headrace_core.metadata.names import TOPIC_NAME_RULE, is_legal_topic_name
from headrace_core.security.acls import Operation, Resource

TOPIC = 2
BROKER = 4
RESOURCE_TYPES = frozenset({TOPIC, BROKER, 8, 16, 32})
"""All that Kafka has. The others are a broker's loggers, client metrics and groups."""


def find_resource(lookup: Lookup, operation: Operation, resource_type: int, name: str) -> Topic | int:
    """A topic, a broker id or `ALL_BROKERS`. Raises a `Refusal`."""
    if resource_type == TOPIC:
        lookup.session.require(operation, Resource.TOPIC, name)
        if not is_legal_topic_name(name):
            raise Refusal(ErrorCode.INVALID_TOPIC_EXCEPTION, TOPIC_NAME_RULE)
        if (topic := lookup.topic(name)) is None:
            raise Refusal(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "There is no such topic.")
        return topic
    if resource_type != BROKER:
        raise Refusal(ErrorCode.INVALID_REQUEST, f"Topics and brokers have settings; type {resource_type} has none.")
    lookup.session.require_operator(operation)
    if not name:
        return ALL_BROKERS
    if (broker_id := lookup.broker_named(name)) is None:
        raise Refusal(ErrorCode.INVALID_REQUEST, f"There is no broker {name[:100]!r}.")
    return broker_id
