"""The leader's end of a follower's Replicate stream."""

import asyncio
from typing import Final

from data_plane.leader.cursors import Cursor
from data_plane.leader.isr import UNKNOWN
from data_plane.leader.sender import Sender
from data_plane.leader.throttle import Throttle
from data_plane.log import PartitionLog
from data_plane.log.origin import origin_of
from data_plane.replicas import Replicas
from headrace_core.buffers import Slice
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.data_plane_pb2 import (
    EpochEnd,
    Rejection,
    ReplicateRequest,
    ReplicateResponse,
    Subscription,
)
from headrace_core.metadata.view import MetadataView
from headrace_core.rpc.transport import Link
from headrace_core.tasks import race

KEEPALIVE_S: Final = 1.0
_METADATA_WAIT_MS: Final = 1000


class Feeds:
    """A follower has one at a time, so what a broken stream still delivers cannot undo what its successor said."""

    def __init__(self, replicas: Replicas, view: MetadataView, throttle: Throttle) -> None:
        self._replicas: Final = replicas
        self._view: Final = view
        self._throttle: Final = throttle
        self._by_follower: Final[dict[int, _Feed]] = {}

    async def serve(self, link: Link[ReplicateResponse, ReplicateRequest]) -> None:
        hello, _ = await link.receive()
        node = self._view.image.nodes.get(hello.broker_id)
        if node is not None and hello.broker_epoch < node.epoch:
            raise Refusal(ErrorCode.STALE_BROKER_EPOCH, f"Another process has taken over as node {node.id}.")
        if hello.broker_id in self._by_follower:
            self._by_follower[hello.broker_id].close()
        sender = Sender(link, self._throttle)
        feed = self._by_follower[hello.broker_id] = _Feed(link, hello, self._replicas, self._view, sender)
        try:
            await race(feed.listen(hello), sender.send_cold_batches(), _keep_alive(link))
        finally:
            feed.close()


class _Feed:
    def __init__(
        self,
        link: Link[ReplicateResponse, ReplicateRequest],
        hello: ReplicateRequest,
        replicas: Replicas,
        view: MetadataView,
        sender: Sender,
    ) -> None:
        self._link: Final = link
        self._broker_id: Final[int] = hello.broker_id
        self._broker_epoch: Final[int] = hello.broker_epoch
        self._replicas: Final = replicas
        self._view: Final = view
        self._sender: Final = sender
        self._cursors: Final[dict[int, Cursor]] = {}
        self._is_closed = False

    async def listen(self, request: ReplicateRequest) -> None:
        while True:
            if request.metadata_offset > self._view.image.offset and self._names_unknown_leadership(request):
                await self._view.reach(request.metadata_offset, _METADATA_WAIT_MS)
            if self._is_closed:
                return
            self._sender.grant(request.credit_bytes)
            self._change_subscriptions(request)
            self._note_progress(request.progress[:])
            request, _ = await self._link.receive_unhandled(self._handle_progress)

    def close(self) -> None:
        self._is_closed = True
        for handle in list(self._cursors):
            self._unsubscribe(handle)
        self._link.close()

    def _handle_progress(self, request: ReplicateRequest, records: Slice) -> bool:
        """Only a request that changes subscriptions has a metadata offset, and may have to wait for it."""
        if request.metadata_offset > 0 or self._is_closed:
            return False
        self._sender.grant(request.credit_bytes)
        self._note_progress(request.progress[:])
        return True

    def _names_unknown_leadership(self, request: ReplicateRequest) -> bool:
        for each in request.subscriptions:
            leadership = self._replicas.leading(each.topic_id, each.partition, each.leader_epoch)
            if leadership is None or leadership.isr.follower(self._broker_id) is None:
                return True
        return False

    def _change_subscriptions(self, request: ReplicateRequest) -> None:
        for handle in request.ended_handles:
            self._unsubscribe(handle)
        if rejections := [each for wanted in request.subscriptions if (each := self._subscribe(wanted)) is not None]:
            self._link.send(ReplicateResponse(rejections=rejections))
        for bounds in request.bounds:
            cursor = self._cursors.get(bounds.handle)
            if cursor is not None and cursor.is_open:
                cursor.leadership.note_bounds(cursor.follower, bounds.start_offset, bounds.clean_offset)

    def _subscribe(self, wanted: Subscription) -> Rejection | None:
        leadership = self._replicas.leading(wanted.topic_id, wanted.partition, wanted.leader_epoch)
        follower = None if leadership is None else leadership.isr.follower(self._broker_id)
        if leadership is None or follower is None:
            return Rejection(handle=wanted.handle)
        if wanted.end_offset < leadership.replica.log.start_offset:
            state = leadership.replica.log.state
            return Rejection(handle=wanted.handle, origin=origin_of(state, state.start_offset, 0))
        divergence = find_divergence(leadership.replica.log, wanted.last_epoch, wanted.end_offset)
        if divergence is not None:
            return Rejection(handle=wanted.handle, divergence=divergence)
        follower.broker_epoch, follower.stored_offset = self._broker_epoch, UNKNOWN
        cursor = Cursor(wanted.handle, leadership, follower, wanted.end_offset, self._sender.agenda)
        self._cursors[wanted.handle] = cursor
        leadership.subscribers.append(cursor)
        leadership.note_bounds(follower, 0, 0)  # It may have lost what it last reported.
        leadership.watch()
        cursor.note_batches()
        cursor.note_commit()
        return None

    def _unsubscribe(self, handle: int) -> None:
        cursor = self._cursors.pop(handle, None)
        if cursor is not None and cursor.is_open:
            cursor.end()
            cursor.leadership.subscribers.remove(cursor)

    def _note_progress(self, pairs: list[int]) -> None:
        for index in range(0, len(pairs), 2):
            cursor = self._cursors.get(pairs[index])
            if cursor is not None and cursor.is_open:
                cursor.note_progress(pairs[index + 1])


def find_divergence(log: PartitionLog, last_epoch: int, end_offset: int) -> EpochEnd | None:
    """None if a log that ends so is a prefix of this one. Two batches of one epoch and offset are the same batch."""
    if last_epoch < 0 and end_offset == log.start_offset:  # It holds nothing.
        return None
    epoch, epoch_end_offset = log.end_of_epoch(last_epoch)
    is_prefix = epoch == last_epoch and end_offset <= epoch_end_offset
    return None if is_prefix else EpochEnd(epoch=epoch, end_offset=epoch_end_offset)


async def _keep_alive(link: Link[ReplicateResponse, ReplicateRequest]) -> None:
    while True:
        await asyncio.sleep(KEEPALIVE_S)
        link.send(ReplicateResponse())
        await link.drain()
