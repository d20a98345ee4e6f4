"""One shard's partition, as its owner writes and reads it.

The owner's epoch is its producer id, so the partition refuses it once a newer owner has written, and recognizes a batch
that is sent again. A change of the partition's leader therefore costs only a retry.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from headrace_core.broker.interface import PASSING_REFUSALS, Broker, Read
from headrace_core.broker.writes import WRITE_TIMEOUT_MS, Write
from headrace_core.buffers import Slice, join_chunks
from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.metadata.image import PartitionKey
from headrace_core.metadata.view import MetadataView
from headrace_core.records.batch import MAX_SEQUENCE, UNCOMPRESSED, Batch, split_batches
from headrace_core.records.walk import Records, encode_record

FENCE = {b"\0": b""}
"""Compaction keeps the latest, and with it the producer id of the latest owner."""

_PATIENCE_S = 10
_RETRY_S = 0.02
_READ_BYTES = 1 << 20


class Journal:
    """Its methods raise a `Refusal` or `TimeoutError`, after which a journal of the next `attempt` must take over."""

    def __init__(
        self, shard: PartitionKey, epoch: int, attempt: int, view: MetadataView, brokers: Mapping[int, Broker]
    ) -> None:
        self._shard = shard
        self._producer = epoch, attempt
        self._view = view
        self._brokers = brokers
        self._sequence = 0
        self._loop = asyncio.get_running_loop()

    async def write(self, records: Mapping[bytes, bytes | None], now_ms: int, traceparent: str = "") -> int:
        """Returns the first offset, once they are committed. Only one write may be under way."""
        header = Batch.header(len(records))
        header.set_producer(*self._producer, self._sequence)
        body = b"".join([encode_record(index, key, value) for index, (key, value) in enumerate(records.items())])
        batch = header.with_records(body, UNCOMPRESSED, len(records), now_ms, now_ms, False)
        self._sequence = (self._sequence + len(records)) & MAX_SEQUENCE
        give_up_at = self._loop.time() + _PATIENCE_S  # Every broker answers an append in time, so this needs no timer.
        while self._loop.time() < give_up_at:
            partition = self._view.image.partition(*self._shard)
            if partition is not None and (broker := self._brokers.get(partition.leader)) is not None:
                write = Write(self._shard, partition.leader_epoch, batch)
                write.traceparent = traceparent
                broker.append(write)
                if not isinstance(outcome := await write.outcome, Refusal):
                    return outcome
                if outcome.code not in PASSING_REFUSALS and outcome.code != ErrorCode.REQUEST_TIMED_OUT:
                    raise outcome
            await asyncio.sleep(_RETRY_S)
        raise TimeoutError

    async def read(self, end_offset: int) -> dict[bytes, bytes]:
        """The last value of each key."""
        values: dict[bytes, bytes | None] = {}
        offset = 0
        while offset < end_offset:
            async with asyncio.timeout(_PATIENCE_S):
                batches = await self._read_from(offset)
            offset = _collect(batches, values)
            await asyncio.sleep(0)
        return {key: value for key, value in values.items() if value is not None and key not in FENCE}

    async def _read_from(self, offset: int) -> Slice:
        while True:
            broker, leader_epoch = await self._find_leader()
            read = Read(*self._shard, leader_epoch, offset, _READ_BYTES)
            with suppress(Unavailable):
                await broker.read([read], 0, 0, _READ_BYTES)
            if len(read.records) > 0:
                return Slice.copy_of(join_chunks([read.records]))
            if read.error_code in (ErrorCode.OFFSET_OUT_OF_RANGE, ErrorCode.CORRUPT_MESSAGE):
                raise Refusal(ErrorCode(read.error_code), f"its partition cannot be read at offset {offset}")
            await asyncio.sleep(_RETRY_S)

    async def _find_leader(self) -> tuple[Broker, int]:
        while True:
            partition = self._view.image.partition(*self._shard)
            if partition is not None and partition.leader in self._brokers:
                return self._brokers[partition.leader], partition.leader_epoch
            await self._view.reach(self._view.image.offset + 1, WRITE_TIMEOUT_MS)


def _collect(batches: Slice, values: dict[bytes, bytes | None]) -> int:
    """Returns the offset after them."""
    end_offset = 0
    for batch in split_batches(batches):
        if not batch.has_valid_crc():
            raise Refusal(ErrorCode.CORRUPT_MESSAGE, f"its partition is damaged at offset {batch.base_offset}")
        records = Records(batch)
        while records.advance():
            values[records.key()] = records.value()
        end_offset = batch.end_offset
    return end_offset
