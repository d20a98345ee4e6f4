"""AddOffsetsToTxn."""

from gateway import coordinators, transactions
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import add_offsets_to_txn as wire
from headrace_core.coordinator.kinds import GROUPS
from headrace_core.errors import Refusal
from headrace_core.security.acls import Operation, Resource

_FENCED_FROM_VERSION = 2


async def add_offsets_to_txn(request: wire.AddOffsetsToTxnRequest, exchange: Exchange) -> wire.AddOffsetsToTxnResponse:
    call = transactions.call_of(request)
    call.add.group_ids.append(request.group_id)
    try:
        exchange.session.require(Operation.WRITE, Resource.TRANSACTIONAL_ID, request.transactional_id)
        exchange.session.require(Operation.READ, Resource.GROUP, request.group_id)
        await coordinators.ensure_state_topic(exchange, GROUPS)  # The marker will need it.
        await transactions.ask(exchange, call)
    except Refusal as refusal:
        code = transactions.code_of(refusal, exchange.version >= _FENCED_FROM_VERSION)
        return wire.AddOffsetsToTxnResponse(error_code=code)
    return wire.AddOffsetsToTxnResponse()


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.AddOffsetsToTxnRequest.read, add_offsets_to_txn)
