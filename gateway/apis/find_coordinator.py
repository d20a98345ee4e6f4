"""FindCoordinator."""

from gateway import admin, coordinators
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import find_coordinator as wire
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.security.acls import Operation, Resource

_GROUP = 0
_TRANSACTION = 1
_BATCHED_FROM_VERSION = 4


async def find_coordinator(request: wire.FindCoordinatorRequest, exchange: Exchange) -> wire.FindCoordinatorResponse:
    keys = request.coordinator_keys if exchange.version >= _BATCHED_FROM_VERSION else [request.key]
    found = [wire.Coordinator(key=key, node_id=-1, port=-1) for key in keys]
    session = exchange.session
    shards = {_GROUP: session.cluster.groups, _TRANSACTION: session.cluster.transactions}.get(request.key_type)
    try:
        if shards is None:
            raise Refusal(ErrorCode.INVALID_REQUEST, "This cluster has coordinators only for groups and transactions.")
        resource = Resource.GROUP if request.key_type == _GROUP else Resource.TRANSACTIONAL_ID
        for each in found:
            if not session.may(Operation.DESCRIBE, resource, each.key):
                admin.report_refusal([each], session.denial(Operation.DESCRIBE, resource))
                continue
            await coordinators.ensure_state_topic(exchange, shards.kind)
            if (front := coordinators.front_of(exchange, shards.shard_of(session.tenant, each.key))) is None:
                raise Refusal(ErrorCode.COORDINATOR_NOT_AVAILABLE, "No broker is live.")
            each.node_id, each.host, each.port = front.broker.id, front.host, front.port
    except Refusal as refusal:
        admin.report_refusal(found, refusal)
    if exchange.version >= _BATCHED_FROM_VERSION:
        return wire.FindCoordinatorResponse(coordinators=found)
    (only,) = found
    return wire.FindCoordinatorResponse(
        error_code=only.error_code,
        error_message=only.error_message,
        node_id=only.node_id,
        host=only.host,
        port=only.port,
    )


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.FindCoordinatorRequest.read, find_coordinator)
