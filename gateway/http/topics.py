"""Finds and describes the caller's topics."""

from gateway.apis.metadata import auto_create
from gateway.exchange import InnerExchange
from gateway.http.problems import FORBIDDEN, NO_TOPIC, TRY_AGAIN, Problem
from gateway.lookup import Lookup
from gateway.protocol.generated.api_keys import ApiKey
from gateway.protocol.header import RequestHeader
from gateway.session import Session
from headrace_core.metadata.image import Topic
from headrace_core.metadata.names import is_legal_topic_name
from headrace_core.security.acls import Operation, Resource


async def list_topics(session: Session) -> list[str]:
    lookup = Lookup(session, Operation.DESCRIBE)
    await lookup.settle_doubt()
    return [topic.name for topic in lookup.all_topics()]


async def find_topic(session: Session, name: str, operation: Operation) -> Topic:
    """Raises a `Problem`."""
    if (topic := await look_for_topic(session, name, operation)) is None:
        raise Problem(NO_TOPIC, f"There is no topic {name[:249]!r}.")
    return topic


async def look_for_topic(session: Session, name: str, operation: Operation) -> Topic | None:
    """None only if it surely does not exist. Raises a `Problem`."""
    lookup = Lookup(session, operation)
    if lookup.topic(name) is None and not lookup.is_denied:
        await lookup.settle_doubt()
    if (topic := lookup.topic(name)) is None:
        if lookup.is_denied:
            raise Problem(FORBIDDEN, session.denial(operation, Resource.TOPIC).message)
        if not lookup.confirmed:
            raise Problem(TRY_AGAIN, "No controller answers.")
    return topic


async def create_on_demand(session: Session, name: str) -> Topic:
    """As a Kafka producer's first request would. Raises a `Problem`."""
    if session.cluster.settings.auto_create_topics_enable and is_legal_topic_name(name):
        await auto_create([name], InnerExchange(session, RequestHeader(ApiKey.METADATA, 0, 0, session.client_id), 0))
    return await find_topic(session, name, Operation.WRITE)
