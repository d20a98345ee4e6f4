"""Settles hanging transactions: those that are open in a partition, and that no coordinator is going to end.

That takes a lost marker or lost coordinator state, as after an unclean election.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from data_plane.leader.leadership import Leadership
from data_plane.replicas import Replicas
from data_plane.transactions.admissions import append_marker
from headrace_core.broker.writes import Write
from headrace_core.coordinator.client import ShardClient
from headrace_core.coordinator.transactions import is_unfinished, list_transactions, partitions_of, writer_of
from headrace_core.errors import Refusal
from headrace_core.generated.data_plane_pb2 import TransactionTag
from headrace_core.generated.transactions_pb2 import ProducerEpoch, TransactionState
from headrace_core.metadata.image import PartitionKey
from headrace_core.metadata.view import MetadataView
from headrace_core.records.markers import build_marker

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Sighting:
    """Of an open transaction. It equals a later one only if the producer has written nothing in between."""

    leadership: Leadership
    producer_id: int
    producer_epoch: int
    first_offset: int
    last_sequence: int


class Overdue:
    def __init__(self, replicas: Replicas, view: MetadataView, now_ms: Callable[[], int]) -> None:
        self._replicas = replicas
        self._view = view
        self._now_ms = now_ms

    async def run(self, coordinators: ShardClient, overdue_ms: int) -> None:
        """Runs until it is cancelled."""
        earlier: set[_Sighting] = set()
        while True:
            await asyncio.sleep(overdue_ms / 1000)
            present = [each for leadership in self._replicas.led.values() for each in _sightings(leadership)]
            by_tenant = defaultdict(list)
            for each in filter(earlier.__contains__, present):
                by_tenant[self._view.image.topics[each.leadership.replica.key[0]].tenant].append(each)
            for tenant, overdue in by_tenant.items():
                with suppress(Refusal):  # The next round asks again.
                    await self._check(tenant, overdue, coordinators)
            earlier = set(present)

    async def _check(self, tenant: str, overdue: list[_Sighting], coordinators: ShardClient) -> None:
        """A log does not say whose a producer id is, so every shard is asked."""
        if not (shards := coordinators.all_shards()):  # This process's metadata is behind.
            return
        known = await list_transactions(coordinators, shards, tenant, sorted({each.producer_id for each in overdue}))
        for each in overdue:
            producer = ProducerEpoch(id=each.producer_id, epoch=each.producer_epoch)
            commits = judge(producer, each.leadership.replica.key, list(known.values()))
            is_leading = self._replicas.led.get(each.leadership.replica.key) is each.leadership
            if commits is not None and is_leading and each in _sightings(each.leadership):
                self._settle(each, commits)

    def _settle(self, hanging: _Sighting, commits: bool) -> None:
        leadership, replica = hanging.leadership, hanging.leadership.replica
        log.warning(
            "%s the transaction that producer %d has left hanging in %s since offset %d.",
            "Committing" if commits else "Aborting",
            hanging.producer_id,
            replica.log.state.directory.name,
            hanging.first_offset,
        )
        coordinator_epoch = max(0, replica.log.state.producers.by_id[hanging.producer_id].coordinator_epoch)
        marker = build_marker(hanging.producer_id, hanging.producer_epoch, commits, coordinator_epoch, self._now_ms())
        append_marker(leadership, Write(replica.key, leadership.epoch, marker), TransactionTag())


def judge(producer: ProducerEpoch, partition: PartitionKey, known: list[TransactionState]) -> bool | None:
    """Whether a transaction that was open before the coordinators were asked is to commit. None leaves it to them."""
    for state in known:
        if producer == writer_of(state) and partition in partitions_of(state.participants):
            return None if is_unfinished(state) else state.verdict.commits
    return False


def _sightings(leadership: Leadership) -> list[_Sighting]:
    state = leadership.replica.log.state
    producers = state.producers.by_id
    return [
        _Sighting(leadership, each, producers[each].epoch, first_offset, producers[each].last_sequence)
        for each, first_offset in state.transactions.open.items()
    ]
