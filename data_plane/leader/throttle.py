"""Paces what a broker sends to replicas that are being added, so that a reassignment leaves room for clients."""

from dataclasses import dataclass

from headrace_core.dotted import INT64_MAX
from headrace_core.metadata.image import Partition

_DELIVERIES_PER_S = 10


@dataclass(frozen=True)
class Booking:
    """A turn to send about `size` bytes."""

    rate: int
    size: int
    starts_at: float


class Throttle:
    """All partitions that move at one rate share it, and take turns."""

    def __init__(self, default_bytes_per_s: int) -> None:
        self._default_rate = 0 if default_bytes_per_s == INT64_MAX else default_bytes_per_s
        self._free_at: dict[int, float] = {}

    def rate_for(self, partition: Partition, follower_id: int) -> int:
        """Bytes a second, or 0 for no limit. A follower that commits wait for is never slowed."""
        is_throttled = follower_id in partition.adding and follower_id not in partition.isr
        return (partition.throttle_bytes_per_s or self._default_rate) if is_throttled else 0

    def book(self, rate: int, wanted_bytes: int, now: float) -> Booking:
        size = max(1, min(wanted_bytes, rate // _DELIVERIES_PER_S))
        booking = Booking(rate, size, max(now, self._free_at.get(rate, now)))
        self._free_at[rate] = booking.starts_at + size / rate
        return booking

    def settle(self, booking: Booking, sent_bytes: int) -> None:
        """Only whole batches are sent, so the booking was an estimate."""
        self._free_at[booking.rate] += (sent_bytes - booking.size) / booking.rate
