"""The follower's end of the Replicate stream to one leader."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from typing import Final

from opentelemetry.trace import Span

from data_plane.disk_health import DiskHealth
from data_plane.log import Damage
from data_plane.replica import Replica
from data_plane.traces import Traced
from headrace_core.buffers import Slice
from headrace_core.errors import Refusal, Unavailable
from headrace_core.generated.data_plane_pb2 import Bounds, Rejection, ReplicateRequest, ReplicateResponse, TracedBatch
from headrace_core.generated.log_pb2 import LogOrigin
from headrace_core.metadata.image import PartitionKey
from headrace_core.metadata.view import MetadataView
from headrace_core.rpc.methods import REPLICATE
from headrace_core.rpc.transport import Link, Transport
from headrace_core.tasks import race
from headrace_core.telemetry import spans

_WINDOW_BYTES: Final = 8 * 1024 * 1024
_RECONNECT_PAUSE_S: Final = 0.1
_TICK_S: Final = 0.25
_MAX_SILENT_TICKS: Final = 20
_NO_HANDLE: Final = 0

log = logging.getLogger(__name__)


class Following:
    """What all of a broker's upstreams have in common."""

    def __init__(
        self,
        broker_id: int,
        broker_epoch: int,
        transport: Transport,
        view: MetadataView,
        disk: DiskHealth,
        truncate: Callable[[PartitionKey, int], None],
        begin_anew: Callable[[PartitionKey, LogOrigin], None],
    ) -> None:
        self.broker_id: Final = broker_id
        self.broker_epoch: Final = broker_epoch
        self.transport: Final = transport
        self.view: Final = view
        self.disk: Final = disk
        # Both drop the replica at once, and follow with a new one afterwards.
        self.truncate: Final = truncate
        self.begin_anew: Final = begin_anew


class _Subscription:
    def __init__(self, replica: Replica, leader_epoch: int) -> None:
        self.replica: Final = replica
        self.leader_epoch: Final = leader_epoch
        self.handle: int = _NO_HANDLE


class Upstream:
    def __init__(self, leader_id: int, following: Following) -> None:
        self._leader_id: Final = leader_id
        self._following: Final = following
        self._loop: Final = asyncio.get_running_loop()
        self._link: Link[ReplicateRequest, ReplicateResponse] | None = None
        self._wanted: Final[dict[PartitionKey, _Subscription]] = {}
        # Each wanted subscription is either made, or waits for the next message or the next tick.
        self._by_handle: Final[dict[int, _Subscription]] = {}
        self._new: Final[dict[PartitionKey, _Subscription]] = {}
        self._resting: Final[dict[PartitionKey, _Subscription]] = {}
        self._with_new_bounds: list[_Subscription] = []
        self._last_handle = 0
        self._ended_handles: list[int] = []
        self._is_change_due = False
        self._silent_ticks = 0

    @property
    def is_needed(self) -> bool:
        return bool(self._wanted)

    def follow(self, replica: Replica, leader_epoch: int) -> None:
        subscription = self._wanted[replica.key] = self._new[replica.key] = _Subscription(replica, leader_epoch)
        replica.on_synced = partial(self._on_synced, subscription)
        replica.log.pruner.on_saved = partial(self._on_saved, subscription)
        self._change_soon()

    def drop(self, key: PartitionKey) -> None:
        """Nothing more is stored or reported for the partition, even if it is on its way."""
        subscription = self._wanted.pop(key)
        subscription.replica.on_synced = subscription.replica.log.pruner.on_saved = None
        self._new.pop(key, None)
        self._resting.pop(key, None)
        self._end(subscription)

    async def run(self) -> None:
        """Runs until it is cancelled."""
        while True:
            try:
                await self._converse()
            except (Unavailable, Refusal) as error:
                log.debug("The stream from broker %d has ended: %s.", self._leader_id, error)
            await asyncio.sleep(_RECONNECT_PAUSE_S)

    async def _converse(self) -> None:
        following = self._following
        link = await following.transport.open(following.view.image.nodes[self._leader_id].address, REPLICATE)
        with closing(link):
            self._link, self._ended_handles, self._silent_ticks = link, [], 0
            self._by_handle.clear()
            self._resting.clear()
            self._new.update(self._wanted)
            for subscription in self._wanted.values():
                subscription.handle = _NO_HANDLE
            link.send(
                ReplicateRequest(
                    broker_id=following.broker_id, broker_epoch=following.broker_epoch, credit_bytes=_WINDOW_BYTES
                )
            )
            self._send_changes()
            try:
                await race(link.receive_unhandled(self._handle), self._keep_time())
            finally:
                self._link = None

    def _handle(self, response: ReplicateResponse, records: Slice) -> bool:
        self._silent_ticks = 0
        deliveries = response.deliveries[:]
        if len(deliveries) == 0:
            for rejection in response.rejections:
                self._note_rejection(rejection)
            for bounds in response.bounds:
                self._note_bounds(bounds)
            return True
        copying = self._begin_spans(response.traced) if len(response.traced) > 0 else None
        progress = self._store(deliveries, records)
        while copying:
            copying.pop().end()
        if len(records) > 0 and self._link is not None:
            self._link.send(ReplicateRequest(credit_bytes=len(records), progress=progress))
        return True

    async def _keep_time(self) -> None:
        while self._silent_ticks < _MAX_SILENT_TICKS:
            await asyncio.sleep(_TICK_S)
            self._silent_ticks += 1
            if self._resting and not self._following.disk.has_failed:
                self._new.update(self._resting)
                self._resting.clear()
                self._send_changes()

    def _begin_spans(self, batches: Iterable[TracedBatch]) -> list[Span]:
        begun = []
        for batch in batches:
            if batch.traceparent and (subscription := self._by_handle.get(batch.handle)) is not None:
                attributes = {"messaging.kafka.offset": batch.base_offset}
                begun.append(spans.begin("store copy", batch.traceparent, attributes, is_request=True))
                subscription.replica.note_traced(Traced(batch.base_offset, batch.end_offset, batch.traceparent))
        return begun

    def _store(self, deliveries: list[int], records: Slice) -> list[int]:
        """Returns the progress to report."""
        progress: list[int] = []
        position = 0
        for index in range(0, len(deliveries), 4):
            handle, size = deliveries[index], deliveries[index + 2]
            subscription = self._by_handle.get(handle)
            position += size
            if subscription is None:
                continue
            replica = subscription.replica
            if size > 0:
                if not self._append(subscription, records.part(position - size, size), deliveries[index + 3]):
                    continue
                progress += [handle, replica.stored_offset]
            replica.commit(deliveries[index + 1])
        return progress

    def _append(self, subscription: _Subscription, batches: Slice, epoch: int) -> bool:
        replica = subscription.replica
        try:
            replica.log.append_copies(batches, epoch)
            return True
        except Damage as damage:
            partition = f"{replica.key[0].hex()}-{replica.key[1]}"
            log.error("Refused what broker %d sent for partition %s: %s.", self._leader_id, partition, damage)
        except Refusal:
            pass  # The log has reported it.
        finally:
            replica.note_write()
        self._rest(subscription)
        return False

    def _note_rejection(self, rejection: Rejection) -> None:
        subscription = self._by_handle.get(rejection.handle)
        if subscription is None:
            return
        if rejection.HasField("origin"):
            self._following.begin_anew(subscription.replica.key, rejection.origin)
            return
        if not rejection.HasField("divergence"):
            self._rest(subscription)
            return
        # If this log lacks the leader's epoch, the next subscription names an earlier one (KIP-279).
        _, own_end_offset = subscription.replica.log.end_of_epoch(rejection.divergence.epoch)
        self._following.truncate(subscription.replica.key, max(0, min(own_end_offset, rejection.divergence.end_offset)))

    def _note_bounds(self, bounds: Bounds) -> None:
        subscription = self._by_handle.get(bounds.handle)
        if subscription is None:
            return
        replica = subscription.replica
        if bounds.start_offset > replica.log.end_offset:
            self._rest(subscription)  # The next subscription learns where to begin anew.
            return
        replica.commit(bounds.start_offset)
        replica.log.pruner.trim(bounds.start_offset)
        replica.leader_clean_offset, replica.settled_offset = bounds.clean_offset, bounds.settled_offset

    def _on_saved(self, subscription: _Subscription) -> None:
        if subscription.handle != _NO_HANDLE and self._link is not None:
            self._with_new_bounds.append(subscription)
            self._change_soon()

    def _on_synced(self, subscription: _Subscription, has_succeeded: bool) -> None:
        if has_succeeded and self._link is not None and subscription.handle != _NO_HANDLE:
            self._link.send(ReplicateRequest(progress=[subscription.handle, subscription.replica.stored_offset]))

    def _rest(self, subscription: _Subscription) -> None:
        self._end(subscription)
        self._resting[subscription.replica.key] = subscription

    def _end(self, subscription: _Subscription) -> None:
        if subscription.handle != _NO_HANDLE:
            del self._by_handle[subscription.handle]
            self._ended_handles.append(subscription.handle)
            subscription.handle = _NO_HANDLE
            self._change_soon()

    def _change_soon(self) -> None:
        if not self._is_change_due:
            self._is_change_due = True
            self._loop.call_soon(self._send_changes)

    def _send_changes(self) -> None:
        self._is_change_due = False
        if self._link is None or not (self._new or self._ended_handles or self._with_new_bounds):
            return
        request = ReplicateRequest(metadata_offset=self._following.view.image.offset, ended_handles=self._ended_handles)
        for (topic_id, partition), subscription in self._new.items():
            self._last_handle += 1
            subscription.handle = self._last_handle
            self._by_handle[subscription.handle] = subscription
            replica = subscription.replica
            request.subscriptions.add(
                handle=subscription.handle,
                topic_id=topic_id,
                partition=partition,
                leader_epoch=subscription.leader_epoch,
                end_offset=replica.log.end_offset,
                last_epoch=replica.log.last_epoch,
            )
            request.progress.extend([subscription.handle, replica.stored_offset])
        for subscription in [*self._new.values(), *self._with_new_bounds]:
            start, clean = subscription.replica.log.pruner.saved_start_offset, subscription.replica.log.clean_offset
            if subscription.handle != _NO_HANDLE and (start > 0 or clean > 0):
                request.bounds.add(handle=subscription.handle, start_offset=start, clean_offset=clean)
        self._new.clear()
        self._ended_handles, self._with_new_bounds = [], []
        self._link.send(request)
