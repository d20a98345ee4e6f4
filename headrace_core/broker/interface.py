"""What a broker offers, in the same process or another. `proto/headrace/v1/data_plane.proto` has the semantics.

Appends and reads are plain objects, because building a protobuf message costs more than the rest of a small append.
"""

from abc import abstractmethod
from typing import Final, Protocol

from mypy_extensions import mypyc_attr

from headrace_core.buffers import Chunk
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.data_plane_pb2 import (
    DescribeReplicasResponse,
    EpochEnd,
    EpochQuery,
    OffsetQuery,
    OffsetResult,
    PartitionToTrim,
    ProducersQuery,
    ProducersResult,
    TransactionTag,
    TrimResult,
)
from headrace_core.records.batch import Batch

ALL_REPLICAS: Final = -1
"""As `acks`."""
PASSING_REFUSALS: Final = frozenset(
    {ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.NOT_ENOUGH_REPLICAS, ErrorCode.KAFKA_STORAGE_ERROR}
)
"""After these a producer sends its batch again, so the batches that it had sent behind it must not be stored."""


def refused_with_its_request() -> Refusal:
    """For a batch of a diskless topic that is itself in order."""
    return Refusal(ErrorCode.NOT_ENOUGH_REPLICAS, "Another diskless batch of the request was refused.")


@mypyc_attr(allow_interpreted_subclasses=True)
class Append:
    """A validated batch on its way to a partition.

    The broker calls `succeed` or `fail` once, perhaps before `Broker.append` returns. A future would cost a turn of the
    loop. Neither may call the broker.
    """

    def __init__(
        self, topic_id: bytes, partition: int, leader_epoch: int, batch: Batch, acks: int, timeout_ms: int
    ) -> None:
        self.topic_id: Final = topic_id
        self.partition: Final = partition
        self.leader_epoch: Final = leader_epoch
        self.batch = batch
        self.acks: Final = acks
        self.timeout_ms: Final = timeout_ms
        self.transaction: TransactionTag | None = None
        self.traceparent = ""

    @abstractmethod
    def succeed(self, base_offset: int, append_time_ms: int, log_start_offset: int) -> None: ...

    @abstractmethod
    def fail(self, refusal: Refusal) -> None:
        """REQUEST_TIMED_OUT says that the outcome is unknown. Any other code says that nothing was stored."""


class Read:
    """One partition's share of a read. The broker fills in the outcome."""

    def __init__(self, topic_id: bytes, partition: int, leader_epoch: int, offset: int, max_bytes: int) -> None:
        self.topic_id: Final = topic_id
        self.partition: Final = partition
        self.leader_epoch: Final = leader_epoch
        self.offset: Final = offset
        self.max_bytes: Final = max_bytes
        self.is_isolated = False
        self.error_code = 0
        self.high_watermark = -1
        self.stable_offset = -1
        self.aborted: list[int] | None = None
        self.log_start_offset = -1
        self.records: Chunk = b""
        self.traceparents: list[str] | None = None


class Broker(Protocol):
    def append(self, append: Append) -> None:
        """Appends reach a partition in the order of these calls, except that a transactional batch may wait."""

    async def read(self, reads: list[Read], max_wait_ms: int, min_bytes: int, max_bytes: int) -> None:
        """Waits for `min_bytes` or an error. The first batch is returned whatever its size. Raises `Unavailable`."""

    async def list_offsets(self, queries: list[OffsetQuery]) -> list[OffsetResult]:
        """Raises `Unavailable`."""

    async def find_epoch_ends(self, queries: list[EpochQuery]) -> list[EpochEnd]:
        """Raises `Unavailable`."""

    async def describe_producers(self, queries: list[ProducersQuery]) -> list[ProducersResult]:
        """Raises `Unavailable`."""

    async def trim(self, partitions: list[PartitionToTrim], timeout_ms: int) -> list[TrimResult]:
        """Raises `Unavailable`."""

    async def describe_replicas(self) -> DescribeReplicasResponse:
        """Raises `Unavailable`."""
