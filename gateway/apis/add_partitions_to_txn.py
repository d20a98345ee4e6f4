"""AddPartitionsToTxn: all are added, or none."""

from gateway import coordinators, transactions
from gateway.exchange import Api, Exchange
from gateway.protocol.generated import add_partitions_to_txn as wire
from headrace_core.coordinator.transactions import participants_of
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.transactions_pb2 import TransactionCall
from headrace_core.metadata.image import PartitionKey
from headrace_core.security.acls import Operation, Resource

_FENCED_FROM_VERSION = 2


async def add_partitions_to_txn(
    request: wire.AddPartitionsToTxnRequest, exchange: Exchange
) -> wire.AddPartitionsToTxnResponse:
    asked = [(topic.name, index) for topic in request.v3_and_below_topics for index in topic.partitions]
    unknown: dict[tuple[str, int], ErrorCode] = {}
    try:
        exchange.session.require(Operation.WRITE, Resource.TRANSACTIONAL_ID, request.v3_and_below_transactional_id)
        lookup = await coordinators.look_up(exchange, Operation.WRITE, ((name, b"", index) for name, index in asked))
        partitions: list[PartitionKey] = []
        for name, index in asked:
            if (topic := lookup.topic(name)) is not None and 0 <= index < len(topic.partitions):
                partitions.append((topic.id, index))
            else:
                unknown[name, index] = lookup.absence
        if unknown:
            raise Refusal(ErrorCode.OPERATION_NOT_ATTEMPTED)
        call = TransactionCall(
            transactional_id=request.v3_and_below_transactional_id,
            producer_id=request.v3_and_below_producer_id,
            producer_epoch=request.v3_and_below_producer_epoch,
            add=participants_of(partitions),
        )
        await transactions.ask(exchange, call)
        code = ErrorCode.NONE
    except Refusal as refusal:
        code = transactions.code_of(refusal, exchange.version >= _FENCED_FROM_VERSION)
    response = wire.AddPartitionsToTxnResponse()
    for each in request.v3_and_below_topics:
        results = [
            wire.AddPartitionsToTxnPartitionResult(
                partition_index=index, partition_error_code=unknown.get((each.name, index), code)
            )
            for index in each.partitions
        ]
        response.results_by_topic_v3_and_below.append(
            wire.AddPartitionsToTxnTopicResult(name=each.name, results_by_partition=results)
        )
    return response


# Later versions are only for Kafka's brokers.
API: Api = Api(wire.API_KEY, range(4), wire.FLEXIBLE_FROM, wire.AddPartitionsToTxnRequest.read, add_partitions_to_txn)
