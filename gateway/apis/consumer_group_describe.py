"""ConsumerGroupDescribe: groups of the consumer protocol."""

from gateway import admin, groups
from gateway.authorized_operations import operations_on
from gateway.exchange import Api, Exchange
from gateway.lookup import Lookup
from gateway.protocol.generated import consumer_group_describe as wire
from headrace_core.errors import Refusal
from headrace_core.generated import groups_pb2 as messages
from headrace_core.security.acls import Operation, Resource

_CONSUMER_PROTOCOL = 1


async def consumer_group_describe(
    request: wire.ConsumerGroupDescribeRequest, exchange: Exchange
) -> wire.ConsumerGroupDescribeResponse:
    response = wire.ConsumerGroupDescribeResponse()
    for group_id in dict.fromkeys(request.group_ids):
        result = wire.DescribedGroup(group_id=group_id)
        response.groups.append(result)
        try:
            group = await groups.describe(exchange, groups.require_id(group_id), "consumer")
            lookup = Lookup(exchange.session, Operation.DESCRIBE)
            result.members = [_member(each.consumer, lookup) for each in group.members]
        except Refusal as refusal:
            admin.report_refusal([result], refusal)
            continue
        result.group_state, result.assignor_name = group.state, group.protocol_name
        result.group_epoch, result.assignment_epoch = group.generation, group.assignment_epoch
        if request.include_authorized_operations:
            result.authorized_operations = operations_on(exchange.session, Resource.GROUP, group_id)
    return response


def _member(member: messages.ConsumerMember, lookup: Lookup) -> wire.Member:
    identity = member.identity
    return wire.Member(
        member_id=identity.member_id,
        instance_id=identity.instance_id or None,
        rack_id=member.rack or None,
        member_epoch=member.epoch,
        client_id=identity.client_id,
        client_host=identity.client_host,
        subscribed_topic_names=member.topics[:],
        subscribed_topic_regex=member.regex,
        assignment=_assignment(member.assigned, lookup),
        target_assignment=_assignment(member.target, lookup),
        member_type=_CONSUMER_PROTOCOL,
    )


def _assignment(share: messages.Share, lookup: Lookup) -> wire.Assignment:
    topics = []
    for each in share.topics:
        if (topic := lookup.topic("", each.topic_id)) is not None:
            topics.append(wire.TopicPartitions(topic_id=topic.id, topic_name=topic.name, partitions=each.partitions[:]))
        elif lookup.is_denied:
            raise Refusal(lookup.absence, "The group reads a topic that this client may not describe.")
    return wire.Assignment(topic_partitions=topics)


API: Api = Api(
    wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.ConsumerGroupDescribeRequest.read, consumer_group_describe
)
