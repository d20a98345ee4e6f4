"""The spans with which a gateway begins or continues a trace."""

import time
from collections.abc import Iterable
from contextlib import AbstractContextManager

from opentelemetry.trace import INVALID_SPAN, Span

from gateway.exchange import Exchange
from gateway.tallies import api_name
from headrace_core.errors import ErrorCode
from headrace_core.records.batch import Batch
from headrace_core.telemetry import spans
from headrace_core.telemetry.spans import Subject

MAX_TEXT = 255
_MAX_LINKS = 128


def request(exchange: Exchange, subject: Subject, attributes: spans.Attributes) -> AbstractContextManager[Span]:
    """Begins a trace, if one is allowed, that covers the block."""
    if not spans.admits(subject):
        return spans.within(INVALID_SPAN)
    return spans.within(_begin(api_name(exchange.header.api_key), "", exchange, attributes))


class ProducedBatch:
    """Continues the trace that a record names. Its span lasts until the response has left."""

    def __init__(self, exchange: Exchange, topic: str, partition: int, batch: Batch, parent: str) -> None:
        attributes: spans.Attributes = {
            **spans.of_partition(topic, partition),
            "messaging.operation.name": "produce",
            "messaging.operation.type": "send",
            "messaging.batch.message_count": batch.record_count,
        }
        self._exchange = exchange
        self._span = _begin(f"produce {topic}", parent, exchange, attributes)
        self.traceparent = spans.traceparent_of(self._span)
        exchange.end_once_sent(self._span)

    def succeed(self, base_offset: int) -> None:
        if self._span.is_recording():
            self._span.set_attribute("messaging.kafka.offset", base_offset)
            self._acknowledge()

    def fail(self, code: ErrorCode) -> None:
        if self._span.is_recording():
            spans.fail(self._span, code)
            self._acknowledge()

    def _acknowledge(self) -> None:
        """The wait for the request's other batches, and for the connection's earlier responses."""
        self._exchange.end_once_sent(spans.begin("acknowledge", self.traceparent, {}))


def link_fetch(exchange: Exchange, traceparents: list[str]) -> None:
    """A fetch serves many producers, so it has a trace of its own, which links to theirs."""
    if spans.admits(Subject.FETCH):
        attributes = {"messaging.operation.name": "fetch", "messaging.operation.type": "receive"}
        exchange.end_once_sent(_begin("fetch", "", exchange, attributes, traceparents[:_MAX_LINKS]))


def _begin(name: str, parent: str, exchange: Exchange, own: spans.Attributes, links: Iterable[str] = ()) -> Span:
    attributes = {
        "messaging.system": "kafka",
        "messaging.client.id": exchange.header.client_id[:MAX_TEXT],
        "client.address": exchange.session.source_address.rpartition(":")[0],
        **own,
    }
    ago_s = time.monotonic() - exchange.opened_s
    return spans.begin(name, parent, attributes, ago_s=ago_s, is_request=True, links=links)
