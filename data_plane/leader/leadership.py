"""This broker's leadership of one partition, for one epoch."""

import asyncio
from abc import abstractmethod
from typing import Final

from data_plane.disk_health import DiskHealth
from data_plane.leader.isr import Follower, InSyncReplicas
from data_plane.leader.unanswered import Unanswered
from data_plane.replica import Replica, wake
from data_plane.traces import Traced
from headrace_core.broker.interface import ALL_REPLICAS, Append
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.metadata.image import Partition
from headrace_core.metadata.view import MetadataView
from headrace_core.records.batch import Batch


class Subscriber:
    """A follower's subscription, as the leadership sees it. None of these may call it back."""

    @abstractmethod
    def note_appended(self, batch: Batch) -> None:
        """It may keep the batch until the end of the loop's turn."""

    @abstractmethod
    def note_traced(self, batch: Traced) -> None: ...

    @abstractmethod
    def note_commit(self) -> None: ...

    @abstractmethod
    def note_bounds(self) -> None: ...

    @abstractmethod
    def end(self) -> None: ...


class Shared:
    """What all leaderships of a broker have in common. `Oversight` moves the clock and works through the lists."""

    def __init__(self, view: MetadataView, disk: DiskHealth) -> None:
        self.view: Final = view
        self.disk: Final = disk
        self.next_tick_ms = 0
        # Sets that keep their order. An idle partition is in neither.
        self.restless: Final[dict[Leadership, None]] = {}
        self.proposing: Final[dict[Leadership, None]] = {}
        self.has_proposals: Final = asyncio.Event()


class Leadership:
    def __init__(self, replica: Replica, partition: Partition, shared: Shared) -> None:
        self.replica: Final = replica
        self.epoch: Final = partition.leader_epoch
        self.isr: Final = InSyncReplicas(partition, replica.log.end_offset, replica.log.start_offset)
        self.subscribers: Final[list[Subscriber]] = []
        self.parked_trims: Final[list[asyncio.Future[None]]] = []
        """Woken, and taken off, when the lasting start may have moved or the epoch ends."""
        self._shared: Final = shared
        self._uncommitted: Final = Unanswered()
        self._unsynced: Final = Unanswered()  # Those that wait for this replica alone.
        self._is_restless = False
        replica.log.begin_epoch(self.epoch)
        replica.on_synced = self._on_synced
        replica.log.pruner.on_saved = self._share_bounds
        self.update(partition)

    @property
    def knows_high_watermark(self) -> bool:
        """Until then, an earlier leader may have told clients of a higher one (KIP-207)."""
        return self.replica.high_watermark >= self.isr.epoch_start_offset

    def update(self, partition: Partition) -> None:
        self.isr.update(partition)
        self._shared.proposing.pop(self, None)
        self._note_proposal()
        self._advance()
        self._share_bounds()
        self.watch()

    def end(self) -> None:
        self.replica.on_synced = self.replica.log.pruner.on_saved = None
        self._wake_trims()
        self._shared.restless.pop(self, None)
        self._shared.proposing.pop(self, None)
        for subscriber in self.subscribers:
            subscriber.end()
        self._abandon("The leader changed")

    def append(self, append: Append) -> None:
        replica = self.replica
        waits_for_all, end_offset = append.acks == ALL_REPLICAS, replica.log.end_offset
        try:
            self._check_writable(waits_for_all)
            appended = replica.log.append(append.batch, self.epoch)
        except Refusal as refusal:
            append.fail(refusal)
            return
        replica.note_write()
        if append.traceparent:
            self._note_traced(Traced(appended.base_offset, appended.end_offset, append.traceparent))
        if appended.end_offset > end_offset:  # Or else it is a repeat, whose bytes are not the log's.
            for subscriber in self.subscribers:
                subscriber.note_appended(append.batch)
        self._advance()
        if appended.end_offset <= (replica.high_watermark if waits_for_all else replica.stored_offset):
            append.succeed(appended.base_offset, appended.append_time_ms, replica.log.start_offset)
            if not self.isr.followers:
                return
        else:
            unanswered = self._uncommitted if waits_for_all else self._unsynced
            unanswered.add(append, appended, self._shared.next_tick_ms + append.timeout_ms)
        self.watch()

    def note_progress(self, follower: Follower, stored_offset: int) -> None:
        follower.stored_offset = stored_offset
        self._advance()
        if not follower.is_in_sync:
            self._consider_joining()

    def note_bounds(self, follower: Follower, start_offset: int, clean_offset: int) -> None:
        follower.start_offset, follower.clean_offset = start_offset, clean_offset
        self._share_bounds()

    def trim(self, start_offset: int) -> None:
        self.replica.log.pruner.trim(start_offset)
        self._share_bounds()

    def promise_start(self, start_offset: int) -> bool:
        """Whether every later leader will start there or beyond. If so, that holds from now on."""
        if self.isr.lasting_start(self.replica.log.pruner.saved_start_offset) < start_offset:
            return False
        self.isr.promised_start_offset = max(self.isr.promised_start_offset, start_offset)
        return True

    def watch(self) -> None:
        """Has `tick` called until the partition is at rest."""
        if not self._is_restless:
            self._is_restless = True
            self._shared.restless[self] = None

    def tick(self, elapsed_ms: int, max_lag_ms: int) -> None:
        end_offset = self.replica.log.end_offset
        self.isr.tick(elapsed_ms, end_offset, max_lag_ms, self._shared.view.image)
        self._consider_joining()
        self._advance()
        self._share_bounds()
        self._uncommitted.expire(self._shared.next_tick_ms)
        self._unsynced.expire(self._shared.next_tick_ms)
        if self._uncommitted.is_empty and self._unsynced.is_empty and self.isr.is_at_rest(end_offset):
            self._is_restless = False
            del self._shared.restless[self]

    def _check_writable(self, waits_for_all: bool) -> None:
        if self._shared.disk.has_failed:
            raise Refusal(ErrorCode.KAFKA_STORAGE_ERROR, "The broker cannot write to its disk.")
        if waits_for_all and not self.isr.suffices:
            partition = self.isr.partition
            message = f"Of the {partition.min_isr} replicas that must be in sync, only {list(partition.isr)} are."
            raise Refusal(ErrorCode.NOT_ENOUGH_REPLICAS, message)

    def _note_traced(self, batch: Traced) -> None:
        self.replica.note_traced(batch)
        for subscriber in self.subscribers:
            subscriber.note_traced(batch)

    def _advance(self) -> None:
        replica = self.replica
        if replica.commit(self.isr.committable(replica.stored_offset)):
            for subscriber in self.subscribers:
                subscriber.note_commit()
            self._uncommitted.succeed_up_to(replica.high_watermark, replica.log.start_offset)

    def _share_bounds(self) -> None:
        replica = self.replica
        for follower in self.isr.followers:  # An earlier leader may have told only some replicas of a new start.
            if replica.log.start_offset < follower.start_offset <= replica.high_watermark:
                replica.log.pruner.trim(follower.start_offset)
        replica.settled_offset = self.isr.settled(replica.log.clean_offset)
        for subscriber in self.subscribers:
            subscriber.note_bounds()
        self._wake_trims()

    def _wake_trims(self) -> None:
        while self.parked_trims:
            wake(self.parked_trims.pop())

    def _consider_joining(self) -> None:
        self.isr.propose_joining(self.replica.high_watermark, self._shared.view.image)
        self._note_proposal()

    def _note_proposal(self) -> None:
        if self.isr.is_proposing and self not in self._shared.proposing:
            self._shared.proposing[self] = None
            self._shared.has_proposals.set()

    def _on_synced(self, has_succeeded: bool) -> None:
        if has_succeeded:
            self._advance()
            self._unsynced.succeed_up_to(self.replica.stored_offset, self.replica.log.start_offset)
        else:
            self._abandon("The log could not be synced")

    def _abandon(self, event: str) -> None:
        self._uncommitted.abandon(event)
        self._unsynced.abandon(event)
