"""Makes the leader's decisions one at a time, each on an image that holds all earlier ones."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from opentelemetry.trace import INVALID_SPAN, Span

from headrace_core.enum_names import in_words
from headrace_core.environment import Environment
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.metadata_pb2 import Caller, Cause, Envelope, MetadataRecord
from headrace_core.metadata.image import MetadataImage
from headrace_core.telemetry import spans
from metadata_quorum.log import MetadataLog
from metadata_quorum.metrics import PartitionChanges
from metadata_quorum.raft import NotLeader
from metadata_quorum.rules.decision import Decision, Reply

_MAX_WAITING = 256

_logger = logging.getLogger(__name__)


def not_controller() -> Refusal:
    return Refusal(ErrorCode.NOT_CONTROLLER, "This controller does not lead the quorum.")


def node_caller(node_id: int, address: str = "") -> Caller:
    return Caller(principal=f"Node:{node_id}", source_address=address)


@dataclass(frozen=True)
class _Question:
    rule: Callable[[MetadataImage], Decision[Any]]
    envelope: Envelope
    term: int
    answer: asyncio.Future[Any]
    traceparent: str
    asked_s: float


class Decider:
    """Its own task commits, so a caller that is cancelled cannot leave a decision half made."""

    def __init__(self, log: MetadataLog, environment: Environment) -> None:
        self.changes = PartitionChanges()
        self._log = log
        self._now_ms = environment.now_ms
        self._questions: asyncio.Queue[_Question] = asyncio.Queue(_MAX_WAITING)

    async def decide(
        self,
        rule: Callable[[MetadataImage], Decision[Reply]],
        caller: Caller,
        cause: Cause.ValueType,
        trigger_offset: int | None = None,
        reason: str = "",
    ) -> Reply:
        """Raises the rule's `Refusal`, or NOT_CONTROLLER, after which the decision may still take effect."""
        term = self._log.raft.leading_term
        if term is None:
            raise not_controller()
        answer: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        envelope = Envelope(caller=caller, cause=cause, trigger_offset=trigger_offset, reason=reason)
        await self._questions.put(
            _Question(rule, envelope, term, answer, spans.current_traceparent(), time.monotonic())
        )
        return await answer

    async def run(self) -> None:
        """Runs until it is cancelled."""
        while True:
            question = await self._questions.get()
            if question.answer.cancelled():
                continue
            try:
                reply = await self._settle(question)
            except Refusal as refusal:
                if not question.answer.cancelled():
                    question.answer.set_exception(refusal)
            else:
                if not question.answer.cancelled():
                    question.answer.set_result(reply)

    async def _settle(self, question: _Question) -> Any:
        if question.term != self._log.raft.leading_term:
            raise not_controller()
        # Placing thousands of partitions takes long enough to cost the leadership. An image is safe in a thread.
        decision = await asyncio.get_running_loop().run_in_executor(None, question.rule, self._log.image)
        if decision.records:
            with spans.within(_begin_span(question)) as span:
                await self._commit(question, decision.records, span)
        return decision.reply

    async def _commit(self, question: _Question, records: list[MetadataRecord], span: Span) -> None:
        envelope, before = question.envelope, self._log.image
        envelope.time_ms = self._now_ms()
        if traceparent := spans.traceparent_of(span):
            envelope.caller.trace_id = span.get_span_context().trace_id.to_bytes(16)
        with spans.within(spans.begin_child("raft commit", traceparent, {"headrace.raft.term": question.term})):
            try:
                await self._log.commit(question.term, envelope, records)
            except NotLeader:
                raise not_controller() from None
        span.set_attribute("headrace.metadata.offset", self._log.image.offset)
        span.set_attribute("headrace.leaders_elected", self.changes.count(before, records, envelope.cause))
        if changed := sum(record.HasField("partition_changed") for record in records):
            _logger.info(
                "Changed partitions (%d): %s, from %s.",
                changed,
                in_words(Cause, envelope.cause),
                envelope.caller.principal,
            )


def _begin_span(question: _Question) -> Span:
    """Whether a client's request is traced is for its gateway to say."""
    principal = question.envelope.caller.principal
    if principal.startswith("User:") and not question.traceparent:
        return INVALID_SPAN
    name, ago_s = f"decide: {in_words(Cause, question.envelope.cause)}", time.monotonic() - question.asked_s
    return spans.begin(name, question.traceparent, {"headrace.principal": principal}, ago_s=ago_s)
