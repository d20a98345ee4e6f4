"""Paces what a broker sends to replicas that are catching up, so that they leave room for clients."""

from dataclasses import dataclass
from functools import lru_cache

from data_plane.leader.leadership import Leadership
from headrace_core.configs import Configs
from headrace_core.dotted import INT64_MAX
from headrace_core.metadata.view import MetadataView

_DELIVERIES_PER_S = 10


@dataclass(frozen=True)
class Booking:
    """A turn to send about `size` bytes."""

    rate: int
    size: int
    starts_at: float


class Throttle:
    """All partitions that move at one rate share it, and take turns."""

    def __init__(self, configs: Configs, view: MetadataView) -> None:
        self._configs = configs
        self._view = view
        self._free_at: dict[int, float] = {}
        self._count_senders = lru_cache(maxsize=16)(self._count_senders_at)

    def rate_for(self, leadership: Leadership, follower_id: int) -> int:
        """Bytes a second for a follower that is not in sync, or 0 for no limit."""
        image, partition = self._view.image, leadership.isr.partition
        config, index = leadership.replica.log.config, leadership.replica.key[1]
        leader_rate = self._configs.of_broker(image, partition.leader).leader_replication_throttled_rate
        follower_rate = self._configs.of_broker(image, follower_id).follower_replication_throttled_rate
        rates = [INT64_MAX]
        if follower_id in partition.adding:
            rates.append(partition.throttle_bytes_per_s or leader_rate)
        if config.throttled_leaders.has(index, partition.leader):
            rates.append(leader_rate)
        if follower_rate < INT64_MAX and config.throttled_followers.has(index, follower_id):
            rates.append(max(1, follower_rate // self._count_senders(follower_id, image.offset)))
        return 0 if min(rates) == INT64_MAX else min(rates)

    def book(self, rate: int, wanted_bytes: int, now: float) -> Booking:
        size = max(1, min(wanted_bytes, rate // _DELIVERIES_PER_S))
        booking = Booking(rate, size, max(now, self._free_at.get(rate, now)))
        self._free_at[rate] = booking.starts_at + size / rate
        return booking

    def settle(self, booking: Booking, sent_bytes: int) -> None:
        """Only whole batches are sent, so the booking was an estimate."""
        self._free_at[booking.rate] += (sent_bytes - booking.size) / booking.rate

    def _count_senders_at(self, follower_id: int, metadata_offset: int) -> int:
        """The leaders among which a follower's rate is divided. The offset only keys the cache."""
        image = self._view.image
        leaders = {
            partition.leader
            for topic, index, partition in image.all_partitions()
            if follower_id in partition.replicas
            and follower_id not in partition.isr
            and self._configs.of_topic(image, topic.overrides).throttled_followers.has(index, follower_id)
        }
        return max(1, len(leaders))
