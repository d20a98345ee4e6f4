"""InitProducerId: without a transactional id, a producer gets a new id each time that it asks, as in Kafka."""

from gateway import transactions
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import init_producer_id as wire
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.transactions_pb2 import InitProducer, TransactionCall
from headrace_core.security.acls import Operation, Resource

_FENCED_FROM_VERSION = 4


async def init_producer_id(request: wire.InitProducerIdRequest, exchange: Exchange) -> wire.InitProducerIdResponse:
    try:
        if (request.producer_id == -1) != (request.producer_epoch == -1):
            raise Refusal(ErrorCode.INVALID_REQUEST)
        if request.transactional_id is None:
            if not exchange.session.may_on_some(Operation.WRITE, Resource.TOPIC):
                exchange.session.require(Operation.IDEMPOTENT_WRITE, Resource.CLUSTER)
            producer_id = await exchange.session.cluster.producer_ids.take()
            exchange.session.throttle.admit_producer(producer_id)
            return wire.InitProducerIdResponse(producer_id=producer_id, producer_epoch=0)
        if exchange.session.may(Operation.WRITE, Resource.TRANSACTIONAL_ID, request.transactional_id):
            exchange.session.throttle.admit_producer(request.transactional_id)
        call = TransactionCall(
            transactional_id=request.transactional_id,
            producer_id=request.producer_id,
            producer_epoch=request.producer_epoch,
            init=InitProducer(timeout_ms=request.transaction_timeout_ms),
        )
        if request.producer_id < 0:
            latest = await transactions.peek(exchange, request.transactional_id, is_patient=True)
            call.init.incarnation = latest.incarnation
        reply = await transactions.ask(exchange, call)
    except Refusal as refusal:
        code = transactions.code_of(refusal, exchange.version >= _FENCED_FROM_VERSION)
        return wire.InitProducerIdResponse(error_code=code, producer_epoch=-1)
    return wire.InitProducerIdResponse(producer_id=reply.producer_id, producer_epoch=reply.producer_epoch)


# Version 6 is for two-phase commit, which Kafka itself does not advertise.
API: Api = Api(wire.API_KEY, range(6), wire.FLEXIBLE_FROM, wire.InitProducerIdRequest.read, init_producer_id)
