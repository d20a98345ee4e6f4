"""Passes a client's request on to the controller. Everything here raises a `Refusal` if none answers."""

from collections.abc import Sequence
from typing import Protocol

from gateway import traces
from gateway.exchange import Exchange
from gateway.lookup import Lookup
from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.generated.controller_pb2 import LatestOffsetRequest, Outcome
from headrace_core.rpc.methods import DESCRIBE_QUORUM, LATEST_OFFSET
from headrace_core.rpc.transport import Request, Response, Unary
from headrace_core.security.acls import Operation
from headrace_core.telemetry.spans import Subject

DEFAULT_TIMEOUT_MS = 30_000  # For clients that send none.


class Result(Protocol):
    """Of one item, in any of Kafka's responses."""

    error_code: int
    error_message: str | None


async def ask(exchange: Exchange, method: Unary[Request, Response], request: Request, timeout_ms: int) -> Response:
    """Returns once this gateway's image shows what was decided."""
    if method.path in (LATEST_OFFSET.path, DESCRIBE_QUORUM.path):  # They change nothing.
        return await _ask(exchange, method, request, timeout_ms)
    with traces.request(exchange, Subject.ADMIN, {}):
        return await _ask(exchange, method, request, timeout_ms)


async def _ask(exchange: Exchange, method: Unary[Request, Response], request: Request, timeout_ms: int) -> Response:
    cluster, timeout_ms = exchange.session.cluster, timeout_ms if timeout_ms > 0 else DEFAULT_TIMEOUT_MS
    try:
        return await cluster.controller.decide(method, request, timeout_ms, cluster.view)
    except Unavailable as error:
        raise Refusal(ErrorCode.REQUEST_TIMED_OUT, f"The outcome is unknown: {error}.") from None


async def catch_up(exchange: Exchange, timeout_ms: int) -> None:
    """Unlike `Lookup.settle_doubt`, it waits out an election."""
    await ask(exchange, LATEST_OFFSET, LatestOffsetRequest(), timeout_ms)


async def fresh_lookup(exchange: Exchange, operation: Operation | None, timeout_ms: int) -> Lookup:
    await catch_up(exchange, timeout_ms)
    return Lookup(exchange.session, operation)


def report(results: Sequence[Result], outcomes: Sequence[Outcome]) -> None:
    for result, outcome in zip(results, outcomes, strict=True):
        result.error_code, result.error_message = outcome.error_code, outcome.error_message or None


def report_unknown_topic(result: Result) -> None:
    result.error_code, result.error_message = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "There is no such topic."


def report_refusal(results: Sequence[Result], refusal: Refusal) -> None:
    """For the results that have no error of their own."""
    for result in results:
        if not result.error_code:
            result.error_code, result.error_message = refusal.code, refusal.message
