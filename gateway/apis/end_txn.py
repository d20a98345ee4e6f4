"""EndTxn: answered once the decision is committed. The markers follow."""

from gateway import traces, transactions
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import end_txn as wire
from headrace_core.errors import Refusal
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
                latest = await transactions.peek(exchange, request.transactional_id, is_patient=False)
                call.end.number = latest.number
            reply = await transactions.ask(exchange, call)
    except Refusal as refusal:
        return wire.EndTxnResponse(error_code=transactions.code_of(refusal, exchange.version >= _FENCED_FROM_VERSION))
    return wire.EndTxnResponse(producer_id=reply.producer_id, producer_epoch=reply.producer_epoch)


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.EndTxnRequest.read, end_txn)
