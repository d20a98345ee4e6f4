"""DeleteGroups."""

from gateway import groups
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import delete_groups as wire
from headrace_core.errors import Refusal
from headrace_core.generated import groups_pb2 as messages
from headrace_core.generated.groups_pb2 import GroupCall
from headrace_core.security.acls import Operation


async def delete_groups(request: wire.DeleteGroupsRequest, exchange: Exchange) -> wire.DeleteGroupsResponse:
    results = [wire.DeletableGroupResult(group_id=group_id) for group_id in dict.fromkeys(request.groups_names)]
    for result in results:
        try:
            await groups.ask(
                exchange, GroupCall(group_id=result.group_id, delete=messages.Plain()), needs=Operation.DELETE
            )
        except Refusal as refusal:
            result.error_code = refusal.code
    return wire.DeleteGroupsResponse(results=results)


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.DeleteGroupsRequest.read, delete_groups)
