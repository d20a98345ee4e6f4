"""What has become of the events that were sent."""

import threading
from collections import Counter
from dataclasses import dataclass

from opentelemetry.metrics import MeterProvider, get_meter


@dataclass(frozen=True)
class Counts:
    """`sent` is the sum of the others."""

    sent: int
    acknowledged: int
    dropped: int
    """Surely not stored."""
    unknown: int
    """Unanswered when their cluster was given up, or at the close."""
    pending: int


class Ledger:
    def __init__(self, meter_provider: MeterProvider | None) -> None:
        self._lock = threading.Lock()
        self._counts = Counter[str]()
        meter = get_meter("headrace.events", meter_provider=meter_provider)
        self._dropped = meter.create_counter("headrace.events.dropped", description="Events that are not stored.")
        self._unknown = meter.create_counter("headrace.events.unknown", description="Events that may not be stored.")

    def note(self, outcome: str) -> None:
        with self._lock:
            self._counts[outcome] += 1

    def note_dropped(self, topic: str, reason: str) -> None:
        self.note("dropped")
        self._dropped.add(1, {"topic": topic, "reason": reason})

    def note_unknown(self, topic: str) -> None:
        self.note("unknown")
        self._unknown.add(1, {"topic": topic})

    def counts(self) -> Counts:
        with self._lock:
            sent, *settled = (self._counts[each] for each in ("sent", "acknowledged", "dropped", "unknown"))
        acknowledged, dropped, unknown = settled
        return Counts(sent, acknowledged, dropped, unknown, pending=sent - sum(settled))
