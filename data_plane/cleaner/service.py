"""Cleans a broker's compacted logs, the dirtiest first, one at a time."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from data_plane.cleaner.draft import segment_of
from data_plane.cleaner.plans import Need, awaits_checkpoint, find_need, plan_pass, should_roll
from data_plane.cleaner.worker import Worker
from data_plane.log import LogStore, PartitionLog
from data_plane.log.store import LOGS_PER_TURN
from data_plane.replica import Replica
from data_plane.replicas import Replicas
from headrace_core.children import Child
from headrace_core.environment import Environment
from headrace_core.errors import Refusal
from headrace_core.generated.cleaner_pb2 import CleanerProgress, CleanerStep, CleaningPass
from headrace_core.generated.data_plane_pb2 import CleanerCounts
from headrace_core.metadata.image import PartitionKey
from headrace_core.settings import Settings
from headrace_core.tasks import finish_in_thread, in_turns, wait_at_most

_MAX_STEP_BYTES = 16 << 20
_STEPS_PER_S = 10  # When it is throttled.
_MIN_REST_S = 0.01
_CHILD_IDLE_S = 60
_COMMIT_WAIT_S = 3  # An ordinary checkpoint gives up sooner, and behind a distant follower it always would.
_ROUNDS_BETWEEN_ATTEMPTS = 4

_logger = logging.getLogger(__name__)


class _Uncleanable(Exception):
    pass


class Cleaner:
    def __init__(
        self, replicas: Replicas, store: LogStore, environment: Environment, settings: Callable[[], Settings]
    ) -> None:
        self.counts = CleanerCounts()
        self.uncleanable: dict[PartitionKey, int] = {}
        """With the rounds that have yet to pass before the next attempt."""
        self._replicas = replicas
        self._store = store
        self._environment = environment
        self._settings = settings
        self._child: Child | None = None
        self._child_used_at = 0.0
        self._has_new_settings = asyncio.Event()
        self._has_new_rate = asyncio.Event()

    def note_new_settings(self) -> None:
        self._has_new_settings.set()
        self._has_new_rate.set()

    async def run(self) -> None:
        """Runs until it is cancelled."""
        loop = asyncio.get_running_loop()
        try:
            while True:
                began_at, is_behind = loop.time(), False
                for replica in await self._survey():
                    if self._is_current(replica) and (need := find_need(replica, self._environment.now_ms())):
                        is_behind |= await self._attempt(need)
                if loop.time() - self._child_used_at > _CHILD_IDLE_S:
                    await self._end_child()
                rest_s = 0 if is_behind else began_at + self._settings().log_cleaner_backoff_ms / 1000 - loop.time()
                await wait_at_most(self._has_new_settings, max(rest_s, _MIN_REST_S))
        finally:
            await self._end_child()

    async def _survey(self) -> list[Replica]:
        """The replicas that need cleaning: the most overdue first, and then the dirtiest."""
        compacted = {key: replica for key, replica in self._replicas.by_key.items() if replica.log.config.compacts}
        self.uncleanable = {key: max(0, rounds - 1) for key, rounds in self.uncleanable.items() if key in compacted}
        needs = []
        async for key, replica in in_turns(compacted.items(), LOGS_PER_TURN):
            if self.uncleanable.get(key) or not self._is_current(replica):
                continue
            if should_roll(replica, self._environment.now_ms()):
                with suppress(Refusal):  # The log has reported it.
                    replica.log.roll()
            if awaits_checkpoint(replica):
                await replica.log.checkpoint(_COMMIT_WAIT_S)
            if need := find_need(replica, self._environment.now_ms()):
                needs.append(need)
            else:
                self.uncleanable.pop(key, None)
        return [need.replica for need in sorted(needs, key=lambda need: (-need.delay_ms, -need.dirty_ratio))]

    def _is_current(self, replica: Replica) -> bool:
        return self._replicas.by_key.get(replica.key) is replica and replica.log.config.compacts

    async def _attempt(self, need: Need) -> bool:
        """Returns whether the offset map was too small for all that is dirty."""
        log, settings, loop = need.replica.log, self._settings(), asyncio.get_running_loop()
        plan, draft, began_at = plan_pass(need), self._store.new_draft_path(), loop.time()
        plan.draft_path = str(draft)
        plan.map_bytes = settings.log_cleaner_dedupe_buffer_size
        plan.map_load_factor = settings.log_cleaner_io_buffer_load_factor
        clean_offset = None
        try:
            clean_offset = await self._see_through(need.replica, plan)
        except (_Uncleanable, OSError) as error:
            if need.replica.key not in self.uncleanable:
                _logger.error("Cannot clean %s: %s.", log.state.directory, error)
            self.uncleanable[need.replica.key] = _ROUNDS_BETWEEN_ATTEMPTS
            await self._end_child()
        with suppress(OSError):
            await finish_in_thread(partial(self._environment.disk.remove, draft))
        if clean_offset is not None:
            log.pruner.note_clean(clean_offset)
            self.uncleanable.pop(need.replica.key, None)
            self._count(need, clean_offset, loop.time() - began_at)
        await log.checkpoint(_COMMIT_WAIT_S)
        return clean_offset is not None and clean_offset < need.segments[-1].end_offset

    async def _see_through(self, replica: Replica, plan: CleaningPass) -> int | None:
        """Returns the new clean offset, or None if the log has changed under the pass."""
        log, loop = replica.log, asyncio.get_running_loop()
        begin: CleaningPass | None = plan
        while True:
            began_at, first_offset = loop.time(), log.state.first_offset
            progress = await self._take_step(begin, first_offset)
            begin = None
            if not self._is_current(replica):
                return None
            if progress.HasField("failure"):
                if log.state.first_offset == first_offset:  # Or else a segment was deleted during the step.
                    raise _failure_of(log, progress)
                return None
            if progress.HasField("cleaned"):
                await log.pruner.swap(segment_of(progress.cleaned, log.state.directory), Path(plan.draft_path))
            await self._throttle(progress.io_bytes, began_at)
            if progress.HasField("clean_offset"):
                return progress.clean_offset

    async def _take_step(self, begin: CleaningPass | None, first_offset: int) -> CleanerProgress:
        loop = asyncio.get_running_loop()
        step_bytes = int(min(_MAX_STEP_BYTES, self._settings().log_cleaner_io_max_bytes_per_second / _STEPS_PER_S))
        now_ms = self._environment.now_ms()
        step = CleanerStep(begin=begin, now_ms=now_ms, first_offset=first_offset, max_io_bytes=step_bytes)
        self._child = self._child or self._environment.start_child(Worker)
        reply = await loop.run_in_executor(None, self._child.call, step.SerializeToString())
        self._child_used_at = loop.time()
        return CleanerProgress.FromString(reply)

    async def _throttle(self, io_bytes: int, began_at: float) -> None:
        loop = asyncio.get_running_loop()
        while (until := began_at + io_bytes / self._settings().log_cleaner_io_max_bytes_per_second) > loop.time():
            await wait_at_most(self._has_new_rate, until - loop.time())

    async def _end_child(self) -> None:
        if (child := self._child) is not None:
            self._child = None
            await finish_in_thread(child.end)

    def _count(self, need: Need, clean_offset: int, elapsed_s: float) -> None:
        counts, size = self.counts, sum(each.size for each in need.segments if each.base_offset < clean_offset)
        counts.passes += 1
        counts.cleaned_bytes += size
        counts.max_clean_time_ms = max(counts.max_clean_time_ms, round(elapsed_s * 1000))
        counts.max_compaction_delay_ms = max(counts.max_compaction_delay_ms, need.delay_ms)
        name = need.replica.log.state.directory.name
        _logger.info("Cleaned %s up to offset %d: %.1f MB in %.2f s.", name, clean_offset, size / 1e6, elapsed_s)


def _failure_of(log: PartitionLog, progress: CleanerProgress) -> _Uncleanable:
    if progress.failure.HasField("damaged_offset"):
        log.note_damage(progress.failure.damaged_offset)
    return _Uncleanable(progress.failure.reason)
