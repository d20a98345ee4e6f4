"""ListTransactions."""

from gateway import coordinators
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import list_transactions as wire
from headrace_core.coordinator import transactions
from headrace_core.errors import Refusal
from headrace_core.patterns import matcher
from headrace_core.security.acls import Operation, Resource

_KAFKAS_OTHER_STATES = ("Dead", "PrepareEpochFence")


async def list_transactions(request: wire.ListTransactionsRequest, exchange: Exchange) -> wire.ListTransactionsResponse:
    cluster, producer_ids = exchange.session.cluster, set(request.producer_id_filters)
    try:
        matches = matcher(request.transactional_id_pattern or "(?s).*")
        shards = await coordinators.own_shards(exchange, cluster.transactions)
        found = await transactions.list_transactions(cluster.transactions, shards, exchange.session.tenant)
    except Refusal as refusal:
        return wire.ListTransactionsResponse(error_code=refusal.code)
    states, now_ms = dict.fromkeys(request.state_filters), cluster.now_ms()
    listed = [
        wire.TransactionState(transactional_id=name, producer_id=state.producer.id, transaction_state=state_name)
        for name, state in sorted(found.items())
        if ((state_name := transactions.state_name(state)) in states or not states)
        and (state.producer.id in producer_ids or not producer_ids)
        and (request.duration_filter < 0 or now_ms - state.started_ms > request.duration_filter)
        and matches(name)
        and exchange.session.may(Operation.DESCRIBE, Resource.TRANSACTIONAL_ID, name)
    ]
    unknown = [each for each in states if each not in transactions.STATE_NAMES + _KAFKAS_OTHER_STATES]
    return wire.ListTransactionsResponse(unknown_state_filters=unknown, transaction_states=listed)


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.ListTransactionsRequest.read, list_transactions)
