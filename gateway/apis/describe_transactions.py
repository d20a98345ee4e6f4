"""DescribeTransactions."""

from collections import defaultdict

from gateway import transactions
from gateway.exchange import Api, Exchange
from gateway.lookup import Lookup
from gateway.protocol.generated import describe_transactions as wire
from headrace_core.coordinator.transactions import is_unfinished, partitions_of, state_name
from headrace_core.errors import Refusal
from headrace_core.generated.groups_pb2 import Plain
from headrace_core.generated.transactions_pb2 import TransactionCall
from headrace_core.security.acls import Operation


async def describe_transactions(
    request: wire.DescribeTransactionsRequest, exchange: Exchange
) -> wire.DescribeTransactionsResponse:
    states = [await _describe(each, exchange) for each in dict.fromkeys(request.transactional_ids)]
    return wire.DescribeTransactionsResponse(transaction_states=states)


async def _describe(name: str, exchange: Exchange) -> wire.TransactionState:
    try:
        call = TransactionCall(transactional_id=name, describe=Plain())
        reply = await transactions.ask(exchange, call, needs=Operation.DESCRIBE)
    except Refusal as refusal:
        return wire.TransactionState(transactional_id=name, error_code=refusal.code)
    state, lookup, indexes = reply.transactions[name], Lookup(exchange.session, Operation.DESCRIBE), defaultdict(list)
    for topic_id, index in partitions_of(state.participants) if is_unfinished(state) else []:
        if (topic := lookup.topic("", topic_id)) is not None:
            indexes[topic.name].append(index)
    return wire.TransactionState(
        transactional_id=name,
        transaction_state=state_name(state),
        transaction_timeout_ms=state.timeout_ms,
        transaction_start_time_ms=state.started_ms,
        producer_id=state.producer.id,
        producer_epoch=state.producer.epoch,
        topics=[wire.TopicData(topic=topic_name, partitions=sorted(each)) for topic_name, each in indexes.items()],
    )


API: Api = Api(
    wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.DescribeTransactionsRequest.read, describe_transactions
)
