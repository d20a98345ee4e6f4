"""Passes a producer's request on to its transaction coordinator."""

from typing import Protocol

from gateway import coordinators
from gateway.exchange import Exchange
from headrace_core.coordinator import transactions
from headrace_core.coordinator.kinds import TRANSACTIONS
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.groups_pb2 import Plain
from headrace_core.generated.transactions_pb2 import TransactionCall, TransactionReply
from headrace_core.security.acls import Operation, Resource


class FromProducer(Protocol):
    transactional_id: str
    producer_id: int
    producer_epoch: int


def call_of(request: FromProducer) -> TransactionCall:
    return TransactionCall(
        transactional_id=request.transactional_id,
        producer_id=request.producer_id,
        producer_epoch=request.producer_epoch,
    )


async def ask(
    exchange: Exchange, call: TransactionCall, *, is_patient: bool = True, needs: Operation = Operation.WRITE
) -> TransactionReply:
    """Raises a `Refusal`, also if no coordinator answers."""
    exchange.session.require(needs, Resource.TRANSACTIONAL_ID, call.transactional_id)
    if not call.transactional_id:
        raise Refusal(ErrorCode.INVALID_REQUEST, "A transactional id cannot be empty.")
    await coordinators.ensure_state_topic(exchange, TRANSACTIONS)
    call.tenant = exchange.session.tenant
    return await transactions.ask(exchange.session.cluster.transactions, call, is_patient=is_patient)


async def peek(exchange: Exchange, transactional_id: str, *, is_patient: bool) -> TransactionReply:
    """For a request that does not say which state it is meant for. That is the latest for as long as its client waits.

    The coordinator refuses a call that names an earlier one, so a copy that is delayed on its way there does no harm.
    """
    reply = await ask(exchange, TransactionCall(transactional_id=transactional_id, peek=Plain()), is_patient=is_patient)
    if exchange.session.has_left:
        raise Refusal(ErrorCode.COORDINATOR_NOT_AVAILABLE)
    return reply


def code_of(refusal: Refusal, knows_fenced: bool) -> ErrorCode:
    """For a client that may be from before PRODUCER_FENCED."""
    is_too_new = refusal.code == ErrorCode.PRODUCER_FENCED and not knows_fenced
    return ErrorCode.INVALID_PRODUCER_EPOCH if is_too_new else refusal.code
