"""EndTxn: answered once the decision is committed. The markers follow."""

from gateway import traces, transactions
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import end_txn as wire
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.groups_pb2 import Plain
from headrace_core.generated.transactions_pb2 import TransactionCall
from headrace_core.telemetry.spans import Subject

_FENCED_FROM_VERSION = 2
_BUMPS_EPOCH_FROM_VERSION = 5


async def end_txn(request: wire.EndTxnRequest, exchange: Exchange) -> wire.EndTxnResponse:
    call = transactions.call_of(request)
    call.end.commits, call.end.bumps_epoch = request.committed, exchange.version >= _BUMPS_EPOCH_FROM_VERSION
    attributes = {
        "headrace.transactional_id": request.transactional_id[: traces.MAX_TEXT],
        "messaging.operation.name": "commit" if request.committed else "abort",
    }
    try:
        with traces.request(exchange, Subject.TRANSACTION, attributes):
            if not call.end.bumps_epoch:
                call.end.number = await _number_meant(request, exchange)
            reply = await transactions.ask(exchange, call)
    except Refusal as refusal:
        return wire.EndTxnResponse(error_code=transactions.code_of(refusal, exchange.version >= _FENCED_FROM_VERSION))
    return wire.EndTxnResponse(producer_id=reply.producer_id, producer_epoch=reply.producer_epoch)


async def _number_meant(request: wire.EndTxnRequest, exchange: Exchange) -> int:
    """Such a request does not say which transaction it ends. It is the latest for as long as its client waits."""
    call = TransactionCall(transactional_id=request.transactional_id, peek=Plain())
    reply = await transactions.ask(exchange, call, is_patient=False)
    if exchange.session.has_left:
        raise Refusal(ErrorCode.COORDINATOR_NOT_AVAILABLE)
    return reply.number


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.EndTxnRequest.read, end_txn)
