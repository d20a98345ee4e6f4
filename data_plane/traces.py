"""A traced batch on its way through a broker: its append, the wait for each follower, and the reads that return it."""

from collections import deque
from typing import Final

from headrace_core.broker.interface import Append
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.telemetry import spans

MAX_TRACED_BATCHES: Final = 16
"""That a replica remembers, and that one follower is waited for with."""


class TracedAppend(Append):
    """Stands in for an append, under a span that lasts until its outcome."""

    def __init__(self, append: Append, topic_name: str) -> None:
        super().__init__(
            append.topic_id, append.partition, append.leader_epoch, append.batch, append.acks, append.timeout_ms
        )
        self._append: Final = append
        attributes = spans.of_partition(topic_name, append.partition)
        attributes["headrace.leader_epoch"] = append.leader_epoch
        self._span: Final = spans.begin(f"append {topic_name}", append.traceparent, attributes, is_request=True)
        self.transaction = append.transaction
        self.traceparent = spans.traceparent_of(self._span)

    def succeed(self, base_offset: int, append_time_ms: int, log_start_offset: int) -> None:
        self._span.set_attribute("messaging.kafka.offset", base_offset)
        self._span.end()
        self._append.succeed(base_offset, append_time_ms, log_start_offset)

    def fail(self, refusal: Refusal) -> None:
        spans.fail(self._span, refusal.code)
        self._span.end()
        self._append.fail(refusal)


class Traced:
    """A batch in a log, and a span that concerns it."""

    def __init__(self, base_offset: int, end_offset: int, traceparent: str) -> None:
        self.base_offset: Final = base_offset
        self.end_offset: Final = end_offset
        self.traceparent: Final = traceparent


class FollowerWait:
    def __init__(self, batch: Traced, follower_id: int) -> None:
        self.batch: Final = batch
        self.is_sent = False
        attributes = {"headrace.follower_id": follower_id}
        self.span: Final = spans.begin(f"await follower {follower_id}", batch.traceparent, attributes)

    def abandon(self) -> None:
        spans.fail(self.span, ErrorCode.NOT_LEADER_OR_FOLLOWER)
        self.span.end()


class RecentlyTraced:
    def __init__(self) -> None:
        self._batches: Final[deque[Traced]] = deque(maxlen=MAX_TRACED_BATCHES)
        self.end_offset = 0

    def add(self, batch: Traced) -> None:
        self._batches.append(batch)
        self.end_offset = max(self.end_offset, batch.end_offset)

    def within(self, offset: int, end_offset: int) -> list[str] | None:
        found = [
            each.traceparent for each in self._batches if each.end_offset > offset and each.base_offset < end_offset
        ]
        return found or None
