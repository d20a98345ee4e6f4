"""DescribeGroups: those of the classic protocol."""

from gateway import admin, groups
from gateway.authorized_operations import operations_on
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import describe_groups as wire
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated import groups_pb2 as messages
from headrace_core.security.acls import Resource

_GROUP_NOT_FOUND_FROM_VERSION = 6


async def describe_groups(request: wire.DescribeGroupsRequest, exchange: Exchange) -> wire.DescribeGroupsResponse:
    response = wire.DescribeGroupsResponse()
    for group_id in dict.fromkeys(request.groups):
        result = wire.DescribedGroup(group_id=group_id)
        response.groups.append(result)
        try:
            group = await groups.describe(exchange, group_id, "classic")
        except Refusal as refusal:
            is_absent = refusal.code == ErrorCode.GROUP_ID_NOT_FOUND
            result.group_state = "Dead" if is_absent else ""
            if not is_absent or exchange.version >= _GROUP_NOT_FOUND_FROM_VERSION:
                admin.report_refusal([result], refusal)
        else:
            result.group_state, result.protocol_type = group.state, group.protocol_type
            result.protocol_data, result.members = group.protocol_name, list(map(_member, group.members))
        if request.include_authorized_operations and not result.error_code:
            result.authorized_operations = operations_on(exchange.session, Resource.GROUP, group_id)
    return response


def _member(member: messages.MemberDescription) -> wire.DescribedGroupMember:
    identity = member.identity
    return wire.DescribedGroupMember(
        member_id=identity.member_id,
        group_instance_id=identity.instance_id or None,
        client_id=identity.client_id,
        client_host=identity.client_host,
        member_metadata=member.metadata,
        member_assignment=member.assignment,
    )


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.DescribeGroupsRequest.read, describe_groups)
