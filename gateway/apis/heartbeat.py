"""Heartbeat."""

from gateway import groups
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import heartbeat as wire
from headrace_core.errors import Refusal
from headrace_core.generated import groups_pb2 as messages
from headrace_core.generated.groups_pb2 import GroupCall


async def heartbeat(request: wire.HeartbeatRequest, exchange: Exchange) -> wire.HeartbeatResponse:
    member = messages.Identity(member_id=request.member_id, instance_id=request.group_instance_id or "")
    try:
        group_id, generation = groups.require_id(request.group_id), request.generation_id
        await groups.ask(
            exchange, GroupCall(group_id=group_id, member=member, generation=generation, heartbeat=messages.Plain())
        )
    except Refusal as refusal:
        return wire.HeartbeatResponse(error_code=refusal.code)
    return wire.HeartbeatResponse()


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.HeartbeatRequest.read, heartbeat)
