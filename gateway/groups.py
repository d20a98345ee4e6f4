"""Passes a client's request on to its group's coordinator. Everything here raises a `Refusal` if none answers."""

from collections.abc import Iterable
from dataclasses import replace

from gateway import admin
from gateway.broker_view import Endpoint, endpoints
from gateway.exchange import Exchange
from gateway.lookup import Lookup
from headrace_core.coordinator.kinds import GROUPS, STATE_TOPIC_CONFIGS, shard_of
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.controller_pb2 import CreateTopicsRequest, NewTopic
from headrace_core.generated.groups_pb2 import GroupCall, GroupDescription, GroupReply, Identity, Plain
from headrace_core.metadata.image import INTERNAL_TENANT, Topic
from headrace_core.rpc.methods import CREATE_TOPICS

UNTIL_REBALANCED_MS = 3_600_000
"""The other members' timeouts decide how long that takes. A client that gives up closes its connection."""
_CREATION_TIMEOUT_MS = 3000


def identify(exchange: Exchange, member_id: str, instance_id: str | None) -> Identity:
    host = exchange.session.source_address.rpartition(":")[0].strip("[]")
    return Identity(
        member_id=member_id, instance_id=instance_id or "", client_id=exchange.header.client_id, client_host=f"/{host}"
    )


def require_id(group_id: str) -> str:
    if not group_id:
        raise Refusal(ErrorCode.INVALID_GROUP_ID, "A group's id cannot be empty.")
    return group_id


async def ask(exchange: Exchange, call: GroupCall, wait_ms: int = 0) -> GroupReply:
    topic = await state_topic(exchange)
    return await ask_shard(exchange, topic, shard_of(topic, exchange.session.tenant, call.group_id), call, wait_ms)


async def ask_shard(exchange: Exchange, topic: Topic, shard: int, call: GroupCall, wait_ms: int = 0) -> GroupReply:
    call.tenant = exchange.session.tenant
    body = await exchange.session.cluster.groups.call((topic.id, shard), call.SerializeToString(), wait_ms)
    return GroupReply.FromString(body)


def front_of(exchange: Exchange, shard: int) -> Endpoint | None:
    """The broker that clients take for a shard's coordinator. Any port would serve them.

    librdkafka looks up a coordinator's address only when its id changes. So a broker that is advertised elsewhere while
    its own gateway is down stands for no shard, unless all are.
    """
    image, listener_name = exchange.session.cluster.view.image, exchange.session.listener_name
    all_up = {node.id: replace(node, fenced=False, stopping=False) for node in image.nodes.values()}
    usual = {(each.broker.id, each.host, each.port) for each in endpoints(replace(image, nodes=all_up), listener_name)}
    listed = endpoints(image, listener_name)
    listed = [each for each in listed if (each.broker.id, each.host, each.port) in usual] or listed
    return listed[shard % len(listed)] if listed else None


async def state_topic(exchange: Exchange) -> Topic:
    cluster = exchange.session.cluster
    if (topic := GROUPS.topic(cluster.view.image)) is not None:
        return topic
    if not any(GROUPS.role in node.roles for node in cluster.view.image.nodes.values()):
        raise Refusal(ErrorCode.COORDINATOR_NOT_AVAILABLE, f"No process has the role '{GROUPS.role}'.")
    wish = NewTopic(
        topic_id=cluster.environment.random.randbytes(16),
        name=GROUPS.topic_name,
        partition_count=cluster.settings.offsets_topic_num_partitions,
        replication_factor=cluster.settings.offsets_topic_replication_factor,
        configs=STATE_TOPIC_CONFIGS,
    )
    request = CreateTopicsRequest(caller=exchange.caller(), topics=[wish], automatic=True)
    request.caller.tenant = INTERNAL_TENANT
    try:
        reason = (await admin.ask(exchange, CREATE_TOPICS, request, _CREATION_TIMEOUT_MS)).results[0].error_message
    except Refusal as refusal:
        reason = refusal.message
    if (topic := GROUPS.topic(cluster.view.image)) is None:
        raise Refusal(ErrorCode.COORDINATOR_NOT_AVAILABLE, f"{GROUPS.topic_name} cannot be created. {reason}")
    return topic


async def look_up(exchange: Exchange, partitions: Iterable[tuple[str, bytes, int]]) -> Lookup:
    """One that is right about those partitions, each a topic's name or id and an index."""
    lookup = Lookup(exchange.session)
    for name, topic_id, index in partitions:
        if (topic := lookup.topic(name, topic_id)) is None or index >= len(topic.partitions):
            await lookup.settle_doubt()
            if not lookup.confirmed:  # Being behind must never look like a missing topic, or a missing offset.
                raise Refusal(ErrorCode.COORDINATOR_NOT_AVAILABLE, "No controller answers.")
            break
    return lookup


async def describe(exchange: Exchange, group_id: str, kind: str) -> GroupDescription:
    (described,) = (await ask(exchange, GroupCall(group_id=group_id, describe=Plain()))).groups
    if described.kind != kind:
        raise Refusal(ErrorCode.GROUP_ID_NOT_FOUND, f"The group uses the {described.kind} protocol.")
    return described
