"""LeaveGroup: a member leaves, or an administrator removes some."""

from gateway import groups
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import leave_group as wire
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated import groups_pb2 as messages
from headrace_core.generated.groups_pb2 import GroupCall

_BATCHED_FROM_VERSION = 3


async def leave_group(request: wire.LeaveGroupRequest, exchange: Exchange) -> wire.LeaveGroupResponse:
    is_batch = exchange.version >= _BATCHED_FROM_VERSION
    named = request.members if is_batch else [wire.MemberIdentity(member_id=request.member_id)]
    leave = messages.Leave(
        members=[
            messages.Identity(member_id=each.member_id, instance_id=each.group_instance_id or "") for each in named
        ],
        reason=next((each.reason for each in named if each.reason), ""),
    )
    try:
        codes = (
            await groups.ask(exchange, GroupCall(group_id=groups.require_id(request.group_id), leave=leave))
        ).error_codes[:]
    except Refusal as refusal:
        if refusal.code != ErrorCode.UNKNOWN_MEMBER_ID:
            return wire.LeaveGroupResponse(error_code=refusal.code)
        codes = [refusal.code] * len(named)
    members = [
        wire.MemberResponse(member_id=each.member_id, group_instance_id=each.group_instance_id, error_code=code)
        for each, code in zip(named, codes, strict=True)
    ]
    return wire.LeaveGroupResponse(error_code=ErrorCode.NONE if is_batch else codes[0], members=members)


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.LeaveGroupRequest.read, leave_group)
