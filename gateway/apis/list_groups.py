"""ListGroups."""

from gateway import coordinators
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import list_groups as wire
from headrace_core.errors import Refusal
from headrace_core.generated import groups_pb2 as messages
from headrace_core.generated.groups_pb2 import GroupCall
from headrace_core.security.acls import Operation, Resource


async def list_groups(request: wire.ListGroupsRequest, exchange: Exchange) -> wire.ListGroupsResponse:
    shards, found = exchange.session.cluster.groups, list[messages.GroupDescription]()
    call = GroupCall(tenant=exchange.session.tenant, list=messages.Plain()).SerializeToString()
    try:
        for shard in await coordinators.own_shards(exchange, shards):
            found += messages.GroupReply.FromString(await shards.call(shard, call)).groups
    except Refusal as refusal:
        return wire.ListGroupsResponse(error_code=refusal.code)
    states = {each.strip().lower() for each in request.states_filter}
    kinds = {each.lower() for each in request.types_filter}
    if not exchange.session.may(Operation.DESCRIBE, Resource.CLUSTER):
        found = [each for each in found if exchange.session.may(Operation.DESCRIBE, Resource.GROUP, each.group_id)]
    listed = [
        wire.ListedGroup(
            group_id=each.group_id, protocol_type=each.protocol_type, group_state=each.state, group_type=each.kind
        )
        for each in found
        if (not states or each.state.lower() in states) and (not kinds or each.kind in kinds)
    ]
    return wire.ListGroupsResponse(groups=listed)


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.ListGroupsRequest.read, list_groups)
