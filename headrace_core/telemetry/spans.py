"""Spans. As with logging, a process sets them up once, and without that they cost next to nothing.

Between processes, and on the record path, a span is named by its W3C `traceparent`. An empty one means no trace.
"""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from enum import IntEnum, auto

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, Link, Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from headrace_core.errors import ErrorCode, Refusal

Attributes = Mapping[str, str | int]
"""Never a record's key, value or headers, and never the value of a setting."""

_PROPAGATOR = TraceContextTextMapPropagator()
_NO_SPAN = nullcontext(INVALID_SPAN)
_tracer = trace.get_tracer("headrace")
_current = ContextVar("traceparent", default="")  # OpenTelemetry's own context is too slow for every call.


class Subject(IntEnum):
    """What clients can make a process trace. Each has an allowance of its own, so that none crowds out another."""

    PRODUCE = auto()
    FETCH = auto()
    TRANSACTION = auto()
    REBALANCE = auto()
    ADMIN = auto()


class Allowance:
    """So many a second, and at most one second's worth at once."""

    def __init__(self, per_second: float) -> None:
        self._interval_s = 1 / per_second
        self._next_s = float("-inf")

    def take(self, now_s: float) -> bool:
        if now_s < self._next_s:
            return False
        self._next_s = max(self._next_s + self._interval_s, now_s + min(self._interval_s, 2 * self._interval_s - 1))
        return True


_allowances: dict[Subject, Allowance] = {}


def allow(per_second: float) -> None:
    _allowances.update({subject: Allowance(per_second) for subject in Subject} if per_second > 0 else {})


def admits(subject: Subject) -> bool:
    """Whether one more trace may begin or be continued."""
    return bool(_allowances) and _allowances[subject].take(time.monotonic())


def begin(
    name: str,
    parent: str,
    attributes: Attributes,
    *,
    ago_s: float = 0,
    is_request: bool = False,
    links: Iterable[str] = (),
) -> Span:
    """Without a parent it begins a trace, if the sampler agrees."""
    return _tracer.start_span(
        name,
        _context_of(parent),
        SpanKind.SERVER if is_request else SpanKind.INTERNAL,
        attributes,
        [Link(trace.get_current_span(_context_of(each)).get_span_context()) for each in links],
        time.time_ns() - int(ago_s * 1e9),
    )


def fail(span: Span, code: ErrorCode) -> None:
    """A refusal's message may quote a client's input, so only its code is kept."""
    span.set_attribute("error.type", code.name)
    span.set_status(StatusCode.ERROR)


def within(span: Span) -> AbstractContextManager[Span]:
    """Calls to other services, and log lines, belong to the span for as long as the block. Then it ends."""
    return _NO_SPAN if span is INVALID_SPAN else _as_current(span)


def begin_child(name: str, parent: str, attributes: Attributes) -> Span:
    """Nothing is recorded without a parent."""
    return begin(name, parent, attributes) if parent else INVALID_SPAN


def traceparent_of(span: Span) -> str:
    if span is INVALID_SPAN or not (context := span.get_span_context()).trace_flags.sampled:
        return ""
    return f"00-{context.trace_id:032x}-{context.span_id:016x}-{context.trace_flags:02x}"


def current_traceparent() -> str:
    return _current.get()


def is_valid(traceparent: str) -> bool:
    return trace.get_current_span(_context_of(traceparent)).get_span_context().is_valid


def of_partition(topic: str, partition: int) -> dict[str, str | int]:
    return {
        "messaging.system": "kafka",
        "messaging.destination.name": topic,
        "messaging.destination.partition.id": str(partition),
    }


@contextmanager
def _as_current(span: Span) -> Iterator[Span]:
    token = _current.set(traceparent_of(span))
    try:
        yield span
    except Refusal as refusal:
        fail(span, refusal.code)
        raise
    finally:
        _current.reset(token)
        span.end()


def _context_of(traceparent: str) -> Context:
    return _PROPAGATOR.extract({"traceparent": traceparent})
