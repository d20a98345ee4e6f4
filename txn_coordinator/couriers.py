"""Writes a decided transaction's markers, and tries until every one is committed."""

import asyncio
from collections.abc import Callable

from headrace_core.broker.writes import Write
from headrace_core.coordinator.transactions import partitions_of
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.data_plane_pb2 import TransactionTag
from headrace_core.generated.groups_pb2 import GroupCall, OffsetsMarker, TransactionRef
from headrace_core.generated.transactions_pb2 import TransactionState
from headrace_core.metadata.image import PartitionKey
from headrace_core.records.markers import build_marker
from headrace_core.services import Services
from headrace_core.telemetry.spans import current_traceparent

_FIRST_RETRY_S = 0.02
_LONGEST_RETRY_S = 0.5


class Courier:
    def __init__(self, services: Services, now_ms: Callable[[], int]) -> None:
        self._services = services
        self._now_ms = now_ms

    async def deliver(self, tenant: str, state: TransactionState, coordinator_epoch: int) -> None:
        partitions, group_ids = partitions_of(state.participants), list(state.participants.group_ids)
        pause_s = _FIRST_RETRY_S
        while True:
            image = self._services.view.image
            writes = {key: self._send(key, state, coordinator_epoch) for key in partitions if image.partition(*key)}
            group_ids = [each for each in group_ids if not await self._mark_group(tenant, each, state)]
            partitions = [key for key, write in writes.items() if write is None or not _is_done(await write.outcome)]
            if not partitions and not group_ids:
                return
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_RETRY_S)

    def _send(self, key: PartitionKey, state: TransactionState, coordinator_epoch: int) -> Write | None:
        """None if the partition has no leader."""
        partition = self._services.view.image.partition(*key)
        if partition is None or (broker := self._services.brokers.get(partition.leader)) is None:
            return None
        verdict = state.verdict
        epoch = verdict.producer.epoch + verdict.bumps_epoch
        marker = build_marker(verdict.producer.id, epoch, verdict.commits, coordinator_epoch, self._now_ms())
        tag = TransactionTag(is_version_2=verdict.bumps_epoch, number=state.number)
        write = Write(key, partition.leader_epoch, marker, tag)
        write.traceparent = current_traceparent()
        broker.append(write)
        return write

    async def _mark_group(self, tenant: str, group_id: str, state: TransactionState) -> bool:
        transaction = TransactionRef(producer_id=state.verdict.producer.id, number=state.number)
        marker = OffsetsMarker(transaction=transaction, commits=state.verdict.commits)
        call, groups = GroupCall(tenant=tenant, group_id=group_id, marker=marker), self._services.groups
        try:
            await groups.call(groups.shard_of(tenant, group_id), call.SerializeToString(), is_patient=False)
        except Refusal:
            return False
        return True


def _is_done(outcome: int | Refusal) -> bool:
    """A partition that has seen a later transaction needs nothing more. Any other refusal must not lose the marker."""
    return not isinstance(outcome, Refusal) or outcome.code == ErrorCode.INVALID_PRODUCER_EPOCH
