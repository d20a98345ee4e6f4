"""The broker's end of one caller's Read stream."""

import asyncio
from contextlib import suppress
from typing import Final

from data_plane.broker import LocalBroker
from headrace_core.broker.interface import Read
from headrace_core.buffers import Chunk
from headrace_core.errors import Unavailable
from headrace_core.generated.data_plane_pb2 import PartitionToRead, ReadRequest, ReadResponse
from headrace_core.rpc.transport import Link
from headrace_core.tasks import in_task_group


class ReadStream:
    """Each read is a task of its own, so one that is parked delays no other."""

    def __init__(self, link: Link[ReadResponse, ReadRequest], broker: LocalBroker) -> None:
        self._link: Final = link
        self._broker: Final = broker
        self._reading: Final[dict[int, asyncio.Task[None]]] = {}

    async def serve(self) -> None:
        await in_task_group(self._serve)

    async def _serve(self, tasks: asyncio.TaskGroup) -> None:
        with suppress(Unavailable):
            while True:
                await self._link.drain()
                request, _ = await self._link.receive()
                if not request.cancel:
                    self._reading[request.call_id] = tasks.create_task(self._read(request))
                elif request.call_id in self._reading:
                    self._reading.pop(request.call_id).cancel()
        for task in self._reading.values():
            task.cancel()

    async def _read(self, request: ReadRequest) -> None:
        reads = [_read_of(wanted) for wanted in request.partitions]
        if self._is_behind(reads, request.metadata_offset):
            await self._broker.catch_up(request.metadata_offset)
        await self._broker.read(reads, request.max_wait_ms, request.min_bytes, request.max_bytes)
        del self._reading[request.call_id]
        self._answer(request.call_id, reads)

    def _is_behind(self, reads: list[Read], metadata_offset: int) -> bool:
        for read in reads:
            if self._broker.may_be_behind(read.topic_id, read.partition, read.leader_epoch, metadata_offset):
                return True
        return False

    def _answer(self, call_id: int, reads: list[Read]) -> None:
        response = ReadResponse(call_id=call_id)
        records: list[Chunk] = []
        for read in reads:
            response.results.add(
                error_code=read.error_code,
                high_watermark=read.high_watermark,
                log_start_offset=read.log_start_offset,
                size=len(read.records),
                stable_offset=read.stable_offset,
                aborted=read.aborted,
                traceparents=read.traceparents,
            )
            records.append(read.records)
        self._link.send(response, records)


def _read_of(wanted: PartitionToRead) -> Read:
    read = Read(wanted.topic_id, wanted.partition, wanted.leader_epoch, wanted.offset, wanted.max_bytes)
    read.is_isolated = wanted.is_isolated
    return read
