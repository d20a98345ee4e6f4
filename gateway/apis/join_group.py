"""JoinGroup: it is answered when the group has gathered."""

from gateway import groups
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import join_group as wire
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated import groups_pb2 as messages
from headrace_core.generated.groups_pb2 import GroupCall

_MEMBER_ID_REQUIRED_FROM_VERSION = 4
_NULL_PROTOCOL_FROM_VERSION = 7
_SKIP_ASSIGNMENT_FROM_VERSION = 9


async def join_group(request: wire.JoinGroupRequest, exchange: Exchange) -> wire.JoinGroupResponse:
    join = messages.Join(
        session_timeout_ms=request.session_timeout_ms,
        rebalance_timeout_ms=request.session_timeout_ms if exchange.version == 0 else request.rebalance_timeout_ms,
        protocol_type=request.protocol_type,
        protocols=[messages.Protocol(name=each.name, metadata=bytes(each.metadata)) for each in request.protocols],
        reason=request.reason or "",
        can_fetch_member_id=exchange.version >= _MEMBER_ID_REQUIRED_FROM_VERSION,
        can_skip_assignment=exchange.version >= _SKIP_ASSIGNMENT_FROM_VERSION,
    )
    member = groups.identify(exchange, request.member_id, request.group_instance_id)
    try:
        call = GroupCall(group_id=groups.require_id(request.group_id), member=member, join=join)
        joined = (await groups.ask(exchange, call, groups.UNTIL_REBALANCED_MS)).joined
    except Refusal as refusal:
        is_denied = refusal.code == ErrorCode.GROUP_AUTHORIZATION_FAILED
        return _refused(refusal.code, "" if is_denied else request.member_id, exchange.version)
    if joined.must_rejoin:
        return _refused(ErrorCode.MEMBER_ID_REQUIRED, joined.member_id, exchange.version)
    return wire.JoinGroupResponse(
        generation_id=joined.generation,
        protocol_type=joined.protocol_type,
        protocol_name=joined.protocol_name,
        leader=joined.leader_id,
        skip_assignment=joined.skip_assignment,
        member_id=joined.member_id,
        members=[
            wire.JoinGroupResponseMember(
                member_id=each.identity.member_id,
                group_instance_id=each.identity.instance_id or None,
                metadata=each.metadata,
            )
            for each in joined.members
        ],
    )


def _refused(code: ErrorCode, member_id: str, version: int) -> wire.JoinGroupResponse:
    protocol_name = None if version >= _NULL_PROTOCOL_FROM_VERSION else ""
    return wire.JoinGroupResponse(error_code=code, generation_id=-1, protocol_name=protocol_name, member_id=member_id)


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.JoinGroupRequest.read, join_group)
