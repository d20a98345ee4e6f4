"""ConsumerGroupHeartbeat (KIP-848)."""

from gateway import groups
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import consumer_group_heartbeat as wire
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated import groups_pb2 as messages
from headrace_core.generated.groups_pb2 import GroupCall
from headrace_core.security.acls import Operation, Resource


async def consumer_group_heartbeat(
    request: wire.ConsumerGroupHeartbeatRequest, exchange: Exchange
) -> wire.ConsumerGroupHeartbeatResponse:
    heartbeat = messages.ConsumerHeartbeat(
        rack=request.rack_id,
        rebalance_timeout_ms=None if request.rebalance_timeout_ms < 0 else request.rebalance_timeout_ms,
        regex=request.subscribed_topic_regex,
        assignor=request.server_assignor,
    )
    if request.subscribed_topic_names is not None:
        heartbeat.topics.CopyFrom(messages.Names(names=request.subscribed_topic_names))
    if request.topic_partitions is not None:
        owned = [
            messages.TopicShare(topic_id=each.topic_id, partitions=each.partitions) for each in request.topic_partitions
        ]
        heartbeat.owned.CopyFrom(messages.Share(topics=owned))
    session = exchange.session
    if session.is_restricted and request.subscribed_topic_regex:
        heartbeat.viewer.principal, heartbeat.viewer.host = session.principal, session.host
        heartbeat.viewer.is_open_by_default = session.cluster.settings.allow_everyone_if_no_acl_found
    member = groups.identify(exchange, request.member_id, request.instance_id)
    call = GroupCall(
        group_id=request.group_id, member=member, generation=request.member_epoch, consumer_heartbeat=heartbeat
    )
    try:
        session.require(Operation.READ, Resource.GROUP, request.group_id)
        for name in request.subscribed_topic_names or []:
            session.require(Operation.DESCRIBE, Resource.TOPIC, name)
        needs_member_id = exchange.version > 0 or request.member_epoch != 0
        ids = request.group_id, request.instance_id, request.rack_id, request.member_id if needs_member_id else None
        if any(each is not None and not each.strip() for each in ids):
            raise Refusal(ErrorCode.INVALID_REQUEST, "The id of a group, member, instance or rack cannot be blank.")
        assigned = (await groups.ask(exchange, call)).assigned
    except Refusal as refusal:
        return wire.ConsumerGroupHeartbeatResponse(error_code=refusal.code, error_message=refusal.message or None)
    share = [
        wire.ResponseTopicPartitions(topic_id=each.topic_id, partitions=each.partitions[:])
        for each in assigned.share.topics
    ]
    return wire.ConsumerGroupHeartbeatResponse(
        member_id=assigned.member_id,
        member_epoch=assigned.member_epoch,
        heartbeat_interval_ms=assigned.heartbeat_interval_ms,
        assignment=wire.Assignment(topic_partitions=share) if assigned.HasField("share") else None,
    )


API: Api = Api(
    wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.ConsumerGroupHeartbeatRequest.read, consumer_group_heartbeat
)
