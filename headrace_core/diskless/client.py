"""The sequencers, as the broker that leads every diskless partition. It moves no records: a gateway adds that."""

import asyncio
from collections.abc import Sequence

from headrace_core.broker.interface import Append, Read
from headrace_core.coordinator.client import ShardClient
from headrace_core.errors import BrokenInvariant, ErrorCode, Refusal, Unavailable, invariant
from headrace_core.generated import data_plane_pb2 as calls
from headrace_core.generated.diskless_pb2 import MarkerToCommit, OffsetLead, SequencerCall, SequencerReply
from headrace_core.metadata.image import PartitionKey
from headrace_core.metadata.view import MetadataView

EPOCH = 0
"""The only leader epoch of a diskless partition, which never loses a record that anyone has seen."""


class Sequencers:
    """All partitions of one call must be of one tenant."""

    def __init__(self, shards: ShardClient, view: MetadataView, tasks: asyncio.TaskGroup) -> None:
        self._shards = shards
        self._view = view
        self._tasks = tasks

    def shard_of(self, topic_id: bytes) -> PartitionKey:
        """Raises `Unavailable`."""
        if (topic := self._view.image.topics.get(topic_id)) is None:
            raise Unavailable("the topic is gone")
        return self.shard_of_tenant(topic.tenant)

    def shard_of_tenant(self, tenant: str) -> PartitionKey:
        return self._shards.shard_of(tenant, "")

    async def ask(self, shard: PartitionKey, call: SequencerCall, wait_ms: int = 0) -> SequencerReply:
        """Raises `Unavailable`, with the outcome unknown."""
        try:
            return SequencerReply.FromString(await self._shards.call(shard, call.SerializeToString(), wait_ms))
        except Refusal as refusal:
            raise Unavailable(refusal.message or "the sequencer has moved") from None

    def append(self, append: Append) -> None:
        invariant(append.batch.is_control, "only a marker needs no object")
        if self._shards.is_closed:
            append.fail(Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER))
        else:
            self._tasks.create_task(self._commit_marker(append))

    async def read(self, reads: list[Read], max_wait_ms: int, min_bytes: int, max_bytes: int) -> None:
        raise BrokenInvariant("only a gateway reads a diskless topic")

    async def find_leads(self, queries: Sequence[calls.OffsetQuery]) -> list[OffsetLead]:
        call = SequencerCall(list_offsets=calls.ListOffsetsRequest(queries=queries))
        return list((await self.ask(self.shard_of(queries[0].topic_id), call)).offsets)

    async def list_offsets(self, queries: list[calls.OffsetQuery]) -> list[calls.OffsetResult]:
        """Only the earliest and the latest: a search by time has to read records."""
        return [lead.result for lead in await self.find_leads(queries)]

    async def find_epoch_ends(self, queries: list[calls.EpochQuery]) -> list[calls.EpochEnd]:
        latest = calls.Landmark.LANDMARK_LATEST
        ends = [calls.OffsetQuery(topic_id=q.topic_id, partition=q.partition, landmark=latest) for q in queries]
        return [
            calls.EpochEnd(epoch=EPOCH, end_offset=end.offset)
            if query.wanted_epoch == EPOCH and not end.error_code
            else calls.EpochEnd(error_code=end.error_code, epoch=-1, end_offset=-1)
            for query, end in zip(queries, await self.list_offsets(ends), strict=True)
        ]

    async def describe_producers(self, queries: list[calls.ProducersQuery]) -> list[calls.ProducersResult]:
        call = SequencerCall(describe_producers=calls.DescribeProducersRequest(queries=queries))
        return list((await self.ask(self.shard_of(queries[0].topic_id), call)).producers)

    async def trim(self, partitions: list[calls.PartitionToTrim], timeout_ms: int) -> list[calls.TrimResult]:
        call = SequencerCall(trim=calls.TrimRequest(partitions=partitions))
        return list((await self.ask(self.shard_of(partitions[0].topic_id), call)).trimmed)

    async def describe_replicas(self) -> calls.DescribeReplicasResponse:
        return calls.DescribeReplicasResponse()

    async def _commit_marker(self, append: Append) -> None:
        marker = MarkerToCommit(
            topic_id=append.topic_id,
            partition=append.partition,
            marker=bytes(append.batch.data.view),
            transaction=append.transaction,
        )
        try:
            (result,) = (await self.ask(self.shard_of(append.topic_id), SequencerCall(marker=marker))).appended
        except Unavailable as error:
            append.fail(Refusal(ErrorCode.REQUEST_TIMED_OUT, f"The outcome is unknown: {error}"))
        else:
            settle(append, result)


def settle(append: Append, result: calls.AppendResult) -> None:
    if result.error_code:
        append.fail(Refusal(ErrorCode(result.error_code), result.error_message))
    else:
        append.succeed(result.base_offset, result.append_time_ms, result.log_start_offset)
