"""The broker interface over this process's own replicas. Local roles call it directly, and others by stream."""

from collections.abc import Callable
from typing import Final

from data_plane.offsets import find_epoch_end, list_offset
from data_plane.reading import read_partitions
from data_plane.replicas import Replicas, not_leader
from data_plane.traces import TracedAppend
from data_plane.transactions.admissions import Admissions
from data_plane.transactions.descriptions import describe_producers
from data_plane.trims import trim_partitions
from headrace_core.broker.interface import Append, Read
from headrace_core.generated.data_plane_pb2 import (
    DescribeReplicasResponse,
    EpochEnd,
    EpochQuery,
    OffsetQuery,
    OffsetResult,
    PartitionToTrim,
    ProducersQuery,
    ProducersResult,
    TrimResult,
)
from headrace_core.metadata.view import MetadataView

_METADATA_WAIT_MS: Final = 1000


class LocalBroker:
    def __init__(
        self, replicas: Replicas, view: MetadataView, describe: Callable[[], DescribeReplicasResponse]
    ) -> None:
        self.admissions: Final = Admissions(replicas, view)
        self._describe: Final = describe
        self._replicas: Final = replicas
        self._view: Final = view

    def append(self, append: Append) -> None:
        if append.traceparent and (topic := self._view.image.topics.get(append.topic_id)) is not None:
            append = TracedAppend(append, topic.name)
        leadership = self._replicas.leading(append.topic_id, append.partition, append.leader_epoch)
        if leadership is None:
            append.fail(not_leader())
        elif append.transaction is None:
            leadership.append(append)
        else:
            self.admissions.admit(leadership, append, append.transaction)

    async def read(self, reads: list[Read], max_wait_ms: int, min_bytes: int, max_bytes: int) -> None:
        await read_partitions(self._replicas, reads, max_wait_ms, min_bytes, max_bytes)

    async def list_offsets(self, queries: list[OffsetQuery]) -> list[OffsetResult]:
        return [await list_offset(self._replicas, query) for query in queries]

    async def find_epoch_ends(self, queries: list[EpochQuery]) -> list[EpochEnd]:
        return [find_epoch_end(self._replicas, query) for query in queries]

    async def describe_producers(self, queries: list[ProducersQuery]) -> list[ProducersResult]:
        return [describe_producers(self._replicas, query) for query in queries]

    async def trim(self, partitions: list[PartitionToTrim], timeout_ms: int) -> list[TrimResult]:
        return await trim_partitions(self._replicas, partitions, timeout_ms)

    async def describe_replicas(self) -> DescribeReplicasResponse:
        return self._describe()

    def may_be_behind(self, topic_id: bytes, partition: int, leader_epoch: int, metadata_offset: int) -> bool:
        """Whether a caller at `metadata_offset` names an epoch that this broker may be about to learn of."""
        return (
            self._view.image.offset < metadata_offset
            and self._replicas.serving(topic_id, partition, leader_epoch) is None
        )

    async def catch_up(self, metadata_offset: int) -> None:
        await self._view.reach(metadata_offset, _METADATA_WAIT_MS)
