"""Deletes the segments that have outlived `retention.ms` or `retention.bytes`."""

import asyncio
from collections.abc import Callable, Iterable, Sequence

from data_plane.leader.leadership import Shared
from data_plane.log.segment import Segment
from data_plane.log.store import LOGS_PER_TURN
from data_plane.replica import Replica
from data_plane.replicas import Replicas
from headrace_core.tasks import in_turns, wait_at_most
from headrace_core.topic_config import TopicConfig


def retained_from(segments: Sequence[Segment], config: TopicConfig, high_watermark: int, now_ms: int) -> int:
    """The offset before which whole, committed segments may go. It may be the end of the log."""
    excess_bytes = sum(each.size for each in segments) - config.retention_bytes if config.retention_bytes >= 0 else 0
    start_offset = 0
    for segment in segments if config.deletes else []:
        is_old = config.retention_ms >= 0 and (
            now_ms - segment.newest_ms > config.retention_ms or not segment.has_records
        )
        if segment.end_offset > high_watermark or not (is_old or segment.size <= excess_bytes):
            break
        start_offset, excess_bytes = segment.end_offset, excess_bytes - segment.size
    return start_offset


class Retention:
    """A leader decides for all replicas. A broker whose disk has failed hears from no leader, and decides by itself."""

    def __init__(self, replicas: Replicas, shared: Shared, now_ms: Callable[[], int], interval_ms: int) -> None:
        self._replicas = replicas
        self._shared = shared
        self._now_ms = now_ms
        self._interval_s = interval_ms / 1000
        self._reconfigured: set[bytes] = set()
        self._has_news = asyncio.Event()

    def note_new_settings(self, topic_ids: Iterable[bytes]) -> None:
        self._reconfigured.update(topic_ids)
        self._has_news.set()

    async def run(self) -> None:
        """Runs until it is cancelled."""
        loop = asyncio.get_running_loop()
        due_at = loop.time() + self._interval_s
        while True:
            await wait_at_most(self._has_news, due_at - loop.time())
            keys = list(self._replicas.by_key)
            if loop.time() >= due_at:
                due_at = loop.time() + self._interval_s
            else:
                keys = [key for key in keys if key[0] in self._reconfigured]
            self._reconfigured = set()
            async for key in in_turns(keys, LOGS_PER_TURN):
                if (replica := self._replicas.by_key.get(key)) is not None:
                    self._apply(replica)

    def _apply(self, replica: Replica) -> None:
        log = replica.log
        start_offset = retained_from(log.state.segments, log.config, replica.high_watermark, self._now_ms())
        if start_offset <= log.start_offset:
            return
        if (leadership := self._replicas.led.get(replica.key)) is not None:
            leadership.trim(start_offset)
        elif self._shared.disk.has_failed:
            log.pruner.trim(start_offset)
