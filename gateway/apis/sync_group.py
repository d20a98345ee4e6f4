"""SyncGroup: it is answered when the group's leader has assigned."""

from gateway import groups
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import sync_group as wire
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated import groups_pb2 as messages
from headrace_core.generated.groups_pb2 import GroupCall

_NAMES_PROTOCOL_FROM_VERSION = 5


async def sync_group(request: wire.SyncGroupRequest, exchange: Exchange) -> wire.SyncGroupResponse:
    if exchange.version >= _NAMES_PROTOCOL_FROM_VERSION and None in (request.protocol_type, request.protocol_name):
        return wire.SyncGroupResponse(error_code=ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    sync = messages.Sync(
        protocol_type=request.protocol_type,
        protocol_name=request.protocol_name,
        assignments={each.member_id: bytes(each.assignment) for each in request.assignments},
    )
    member = groups.identify(exchange, request.member_id, request.group_instance_id)
    try:
        call = GroupCall(
            group_id=groups.require_id(request.group_id), member=member, generation=request.generation_id, sync=sync
        )
        synced = (await groups.ask(exchange, call, groups.UNTIL_REBALANCED_MS)).synced
    except Refusal as refusal:
        return wire.SyncGroupResponse(error_code=refusal.code)
    return wire.SyncGroupResponse(
        protocol_type=synced.protocol_type, protocol_name=synced.protocol_name, assignment=synced.assignment
    )


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.SyncGroupRequest.read, sync_group)
