"""FindCoordinator. No coordinator runs, but old librdkafka uses lz4 only if this API is listed."""

from gateway.exchange import Api, Exchange
from gateway.protocol.generated import find_coordinator as wire
from headrace_core.errors import ErrorCode

_CODE = ErrorCode.COORDINATOR_NOT_AVAILABLE
_MESSAGE = "This cluster has no group or transaction coordinator."


async def find_coordinator(request: wire.FindCoordinatorRequest, exchange: Exchange) -> wire.FindCoordinatorResponse:
    coordinators = [
        wire.Coordinator(key=key, node_id=-1, port=-1, error_code=_CODE, error_message=_MESSAGE)
        for key in request.coordinator_keys
    ]
    return wire.FindCoordinatorResponse(
        error_code=_CODE, error_message=_MESSAGE, node_id=-1, port=-1, coordinators=coordinators
    )


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.FindCoordinatorRequest.read, find_coordinator)
