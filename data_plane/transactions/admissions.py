"""Holds a transaction's first batch in each partition until the coordinator has vouched for it (KIP-890)."""

import asyncio
from collections import deque
from functools import partial

from data_plane.leader.leadership import Leadership
from data_plane.replicas import Replicas, not_leader
from data_plane.transactions import rules
from headrace_core.broker.interface import Append
from headrace_core.coordinator.client import ShardClient
from headrace_core.coordinator.transactions import for_producer, vouch_for
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.data_plane_pb2 import TransactionTag
from headrace_core.generated.transactions_pb2 import TransactionReply
from headrace_core.metadata.view import MetadataView
from headrace_core.tasks import in_task_group, whenever

_MAX_HOLD_S = 4  # Less than a gateway waits for any append.
_MAX_HELD = 10_000  # Of one producer.


_Producer = tuple[str, int]
"""A tenant and a producer id, since a client can put another tenant's id in its batches."""


class _Held:
    def __init__(self, append: Append, tag: TransactionTag) -> None:
        self.append = append
        self.tag = tag
        self.deadline = asyncio.get_running_loop().time() + _MAX_HOLD_S
        self.claim = tag.transactional_id, append.batch.producer_epoch, tag.is_version_2
        """Batches of one producer that have the same can share a check."""


class Admissions:
    """A producer's batches stay in order. The callers bound how many are unanswered."""

    def __init__(self, replicas: Replicas, view: MetadataView) -> None:
        self._replicas = replicas
        self._view = view
        self._held: dict[_Producer, deque[_Held]] = {}  # Each has a task, or is about to get one.
        self._unattended: list[_Producer] = []
        self._has_unattended = asyncio.Event()

    def admit(self, leadership: Leadership, append: Append, tag: TransactionTag) -> None:
        batch = append.batch
        if batch.is_control:
            append_marker(leadership, append, tag)
            return
        producer = self._view.image.topics[append.topic_id].tenant, batch.producer_id
        if producer not in self._held and not rules.needs_check(leadership.replica.log.state, batch):
            leadership.append(append)
        elif len(self._held.get(producer, ())) >= _MAX_HELD:
            append.fail(for_producer(Refusal(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)))
        else:
            if producer not in self._held:
                self._held[producer] = deque()
                self._unattended.append(producer)
                self._has_unattended.set()
            self._held[producer].append(_Held(append, tag))

    async def run(self, coordinators: ShardClient) -> None:
        """Runs until it is cancelled."""
        await in_task_group(lambda tasks: whenever(self._has_unattended, partial(self._assign, coordinators, tasks)))

    async def _assign(self, coordinators: ShardClient, tasks: asyncio.TaskGroup) -> None:
        for producer in self._unattended:
            tasks.create_task(self._attend(producer, coordinators))
        self._unattended = []

    async def _attend(self, producer: _Producer, coordinators: ShardClient) -> None:
        held = self._held[producer]
        while held:
            together = [held.popleft()]
            _move_alike(held, together)
            try:
                voucher = await self._check(producer[0], together, coordinators)
            except Refusal as refusal:
                _move_alike(held, together)  # Those that came meanwhile must not overtake the first.
                for each in together:
                    each.append.fail(refusal)
            else:
                for each in together:
                    self._release(each, voucher)
        del self._held[producer]

    async def _check(self, tenant: str, together: list[_Held], coordinators: ShardClient) -> TransactionReply:
        """The reply is empty if none of them needs it any more."""
        appends = [each.append for each in together if self._needs_check(each.append)]
        if not appends:
            return TransactionReply()
        partitions = [(each.append.topic_id, each.append.partition) for each in together]
        return await vouch_for(
            coordinators, tenant, appends[0].batch, together[0].tag, partitions, together[0].deadline
        )

    def _leading(self, append: Append) -> Leadership | None:
        return self._replicas.leading(append.topic_id, append.partition, append.leader_epoch)

    def _needs_check(self, append: Append) -> bool:
        leadership = self._leading(append)
        return leadership is not None and rules.needs_check(leadership.replica.log.state, append.batch)

    def _release(self, held: _Held, voucher: TransactionReply) -> None:
        append, leadership = held.append, self._leading(held.append)
        try:
            if leadership is None:
                raise not_leader()
            if rules.needs_check(leadership.replica.log.state, append.batch):
                rules.check_first_batch(leadership.replica.log.state, append.batch, held.tag, voucher.number)
        except Refusal as refusal:
            # A deposed leader lacks the markers that its successor took, and must not have the producer abort for that.
            append.fail(not_leader() if self._view.image.offset < voucher.metadata_offset else refusal)
        else:
            leadership.append(append)


def _move_alike(held: deque[_Held], together: list[_Held]) -> None:
    while held and held[0].claim == together[0].claim:
        together.append(held.popleft())


def append_marker(leadership: Leadership, append: Append, tag: TransactionTag) -> None:
    log = leadership.replica.log.state
    try:
        rules.check_marker(log, append.batch, tag)
    except Refusal as refusal:
        append.fail(refusal)
        return
    end_offset = log.end_offset
    leadership.append(append)
    if log.end_offset > end_offset:
        producer = log.producers.by_id[append.batch.producer_id]
        producer.ended_number = max(producer.ended_number, tag.number)
