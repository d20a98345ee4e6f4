"""What groups and transactions share at the gateway. Everything here raises a `Refusal` if nobody answers."""

from collections.abc import Iterable

from gateway import admin
from gateway.broker_view import Endpoint
from gateway.exchange import Exchange
from gateway.lookup import Lookup
from gateway.picture import agents_for
from gateway.rendezvous import choose
from headrace_core.coordinator.client import ShardClient
from headrace_core.coordinator.kinds import Kind
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.controller_pb2 import CreateTopicsRequest, NewTopic
from headrace_core.metadata.image import INTERNAL_TENANT, PartitionKey
from headrace_core.rpc.methods import CREATE_TOPICS
from headrace_core.security.acls import Operation

_CREATION_TIMEOUT_MS = 3000


def front_of(exchange: Exchange, shard: PartitionKey) -> Endpoint | None:
    """The broker that clients take for a shard's coordinator. Any port would serve them."""
    if exchange.session.is_agent:
        agents = {each.broker: each for each in agents_for(exchange)}
        chosen = choose(agents, shard)
        return None if chosen is None else agents[chosen]
    fronts = exchange.session.cluster.fronts(exchange.session.listener_name)
    return fronts[shard[1] % len(fronts)] if fronts else None


async def own_shards(exchange: Exchange, coordinators: ShardClient) -> list[PartitionKey]:
    """Those that this port stands for. Clients ask every broker for a listing, and some join the answers unchecked."""
    if not coordinators.all_shards():
        await exchange.session.cluster.freshness.catch_up()
    if exchange.session.listener_name in exchange.session.cluster.balanced_listeners:
        return coordinators.all_shards()  # It cannot know for which gateway the client takes it.
    return [
        shard
        for shard in coordinators.all_shards()
        if (front := front_of(exchange, shard)) is not None and front.broker.id == exchange.session.broker_id
    ]


async def ensure_state_topic(exchange: Exchange, kind: Kind) -> None:
    cluster = exchange.session.cluster
    if kind.topic(cluster.view.image) is not None:
        return
    if not any(kind.role in node.roles for node in cluster.view.image.nodes.values()):
        raise Refusal(ErrorCode.COORDINATOR_NOT_AVAILABLE, f"No process has the role '{kind.role}'.")
    wish = NewTopic(topic_id=cluster.environment.random.randbytes(16), name=kind.topic_name, configs=kind.topic_configs)
    wish.partition_count, wish.replication_factor = kind.topic_shape(cluster.settings)
    request = CreateTopicsRequest(caller=exchange.caller(), topics=[wish], automatic=True)
    request.caller.tenant = INTERNAL_TENANT
    try:
        reason = (await admin.ask(exchange, CREATE_TOPICS, request, _CREATION_TIMEOUT_MS)).results[0].error_message
    except Refusal as refusal:
        reason = refusal.message
    if kind.topic(cluster.view.image) is None:
        raise Refusal(ErrorCode.COORDINATOR_NOT_AVAILABLE, f"{kind.topic_name} cannot be created. {reason}")


async def look_up(
    exchange: Exchange, operation: Operation, partitions: Iterable[tuple[str, bytes, int]], by_id: bool = False
) -> Lookup:
    """One that is right about those partitions, each a topic's name or id and an index."""
    lookup = Lookup(exchange.session, operation, by_id)
    for name, topic_id, index in partitions:
        topic = lookup.topic(name, topic_id)
        if not lookup.is_denied and (topic is None or index >= len(topic.partitions)):
            await lookup.settle_doubt()
            if not lookup.confirmed:  # Being behind must never look like a missing topic, or a missing offset.
                raise Refusal(ErrorCode.COORDINATOR_NOT_AVAILABLE, "No controller answers.")
            break
    return lookup
