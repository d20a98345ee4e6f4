"""EndTxn: answered once the decision is committed. The markers follow."""

from gateway import transactions
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import end_txn as wire
from headrace_core.errors import Refusal

_FENCED_FROM_VERSION = 2
_BUMPS_EPOCH_FROM_VERSION = 5


async def end_txn(request: wire.EndTxnRequest, exchange: Exchange) -> wire.EndTxnResponse:
    call = transactions.call_of(request)
    call.end.commits, call.end.bumps_epoch = request.committed, exchange.version >= _BUMPS_EPOCH_FROM_VERSION
    try:
        # Without a bump nothing tells one transaction from the next, so the call must not linger here.
        reply = await transactions.ask(exchange, call, is_patient=call.end.bumps_epoch)
    except Refusal as refusal:
        return wire.EndTxnResponse(error_code=transactions.code_of(refusal, exchange.version >= _FENCED_FROM_VERSION))
    return wire.EndTxnResponse(producer_id=reply.producer_id, producer_epoch=reply.producer_epoch)


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.EndTxnRequest.read, end_txn)
