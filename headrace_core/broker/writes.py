"""Appends that Headrace makes itself, and awaits."""

import asyncio
from typing import Final

from headrace_core.broker.interface import ALL_REPLICAS, Append
from headrace_core.errors import Refusal
from headrace_core.generated.data_plane_pb2 import TransactionTag
from headrace_core.metadata.image import PartitionKey
from headrace_core.records.batch import Batch

WRITE_TIMEOUT_MS: Final = 5000


class Write(Append):
    def __init__(self, key: PartitionKey, leader_epoch: int, batch: Batch, tag: TransactionTag | None = None) -> None:
        super().__init__(key[0], key[1], leader_epoch, batch, ALL_REPLICAS, WRITE_TIMEOUT_MS)
        self.transaction = tag
        self.outcome: asyncio.Future[int | Refusal] = asyncio.get_running_loop().create_future()
        """The batch's offset, once it is committed."""

    def succeed(self, base_offset: int, append_time_ms: int, log_start_offset: int) -> None:
        if not self.outcome.done():
            self.outcome.set_result(base_offset)

    def fail(self, refusal: Refusal) -> None:
        if not self.outcome.done():
            self.outcome.set_result(refusal)
