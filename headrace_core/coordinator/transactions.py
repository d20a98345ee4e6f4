"""What every caller of the transaction coordinator needs."""

import asyncio
from collections.abc import Iterable

from headrace_core.coordinator.client import ShardClient
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.data_plane_pb2 import TransactionTag
from headrace_core.generated.groups_pb2 import TopicShare
from headrace_core.generated.transactions_pb2 import (
    Participants,
    Phase,
    ProducerEpoch,
    TransactionCall,
    TransactionFilter,
    TransactionReply,
    TransactionState,
)
from headrace_core.metadata.image import PartitionKey
from headrace_core.records.batch import Batch

STATE_NAMES = ("Empty", "Ongoing", "PrepareAbort", "PrepareCommit", "CompleteAbort", "CompleteCommit")

_LASTING = (ErrorCode.INVALID_PRODUCER_ID_MAPPING, ErrorCode.TRANSACTION_ABORTABLE)


async def ask(coordinators: ShardClient, call: TransactionCall, *, is_patient: bool = True) -> TransactionReply:
    shard = coordinators.shard_of(call.tenant, call.transactional_id)
    return TransactionReply.FromString(await coordinators.call(shard, call.SerializeToString(), is_patient=is_patient))


async def vouch_for(
    coordinators: ShardClient,
    tenant: str,
    batch: Batch,
    tag: TransactionTag,
    partitions: Iterable[PartitionKey],
    deadline: float,
) -> TransactionReply:
    """Raises a `Refusal` unless the partitions are part of the batch's transaction (KIP-890)."""
    call = TransactionCall(
        tenant=tenant,
        transactional_id=tag.transactional_id,
        producer_id=batch.producer_id,
        producer_epoch=batch.producer_epoch,
    )
    (call.add if tag.is_version_2 else call.verify).CopyFrom(participants_of(dict.fromkeys(partitions)))
    try:
        async with asyncio.timeout_at(deadline):
            return await ask(coordinators, call)
    except TimeoutError:
        raise for_producer(Refusal(ErrorCode.COORDINATOR_NOT_AVAILABLE)) from None
    except Refusal as refusal:
        raise for_producer(refusal) from None


def for_producer(refusal: Refusal) -> Refusal:
    """Every client sends a batch again after NOT_ENOUGH_REPLICAS, and not every one after a coordinator's errors."""
    if refusal.code == ErrorCode.PRODUCER_FENCED:
        return Refusal(ErrorCode.INVALID_PRODUCER_EPOCH, refusal.message)
    if refusal.code in _LASTING:
        return refusal
    return Refusal(ErrorCode.NOT_ENOUGH_REPLICAS, f"The transaction cannot be checked just now: {refusal}")


async def list_transactions(
    coordinators: ShardClient, shards: Iterable[PartitionKey], tenant: str, producer_ids: Iterable[int] = ()
) -> dict[str, TransactionState]:
    """By transactional id."""
    body = TransactionCall(tenant=tenant, list=TransactionFilter(producer_ids=producer_ids)).SerializeToString()
    found: dict[str, TransactionState] = {}
    for shard in shards:
        found.update(TransactionReply.FromString(await coordinators.call(shard, body)).transactions)
    return found


def participants_of(partitions: Iterable[PartitionKey], group_ids: Iterable[str] = ()) -> Participants:
    indexes: dict[bytes, list[int]] = {}
    for topic_id, index in partitions:
        indexes.setdefault(topic_id, []).append(index)
    topics = [TopicShare(topic_id=topic_id, partitions=each) for topic_id, each in indexes.items()]
    return Participants(topics=topics, group_ids=group_ids)


def partitions_of(participants: Participants) -> list[PartitionKey]:
    return [(each.topic_id, index) for each in participants.topics for index in each.partitions]


def is_unfinished(state: TransactionState) -> bool:
    return state.phase in (Phase.PHASE_ONGOING, Phase.PHASE_PREPARED)


def writer_of(state: TransactionState) -> ProducerEpoch:
    """As the batches of the latest transaction have it."""
    return state.verdict.producer if state.HasField("verdict") else state.producer


def state_name(state: TransactionState) -> str:
    """Kafka's."""
    outcome = "Commit" if state.verdict.commits else "Abort"
    return {
        Phase.PHASE_EMPTY: "Empty",
        Phase.PHASE_ONGOING: "Ongoing",
        Phase.PHASE_PREPARED: f"Prepare{outcome}",
        Phase.PHASE_COMPLETE: f"Complete{outcome}",
    }[state.phase]
