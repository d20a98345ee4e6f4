"""InitProducerId: an idempotent producer gets a new id each time that it asks, as in Kafka."""

from gateway.exchange import Api, Exchange
from gateway.protocol.generated import init_producer_id as wire
from headrace_core.errors import ErrorCode, Refusal


async def init_producer_id(request: wire.InitProducerIdRequest, exchange: Exchange) -> wire.InitProducerIdResponse:
    try:
        if request.transactional_id == "" or (request.producer_id == -1) != (request.producer_epoch == -1):
            raise Refusal(ErrorCode.INVALID_REQUEST)
        if request.transactional_id is not None:
            raise Refusal(ErrorCode.COORDINATOR_NOT_AVAILABLE)
        producer_id = await exchange.session.cluster.producer_ids.take()
    except Refusal as refusal:
        return wire.InitProducerIdResponse(error_code=refusal.code, producer_epoch=-1)
    return wire.InitProducerIdResponse(producer_id=producer_id, producer_epoch=0)


# Version 6 is for two-phase commit, which Kafka itself does not advertise.
API: Api = Api(wire.API_KEY, range(6), wire.FLEXIBLE_FROM, wire.InitProducerIdRequest.read, init_producer_id)
