"""The caller's end of the Read stream to one broker."""

import asyncio
from contextlib import closing
from typing import Final

from headrace_core.broker.interface import Read
from headrace_core.broker.remote_appends import ANSWER_GRACE_MS
from headrace_core.buffers import Slice
from headrace_core.errors import Unavailable
from headrace_core.generated.data_plane_pb2 import ReadRequest, ReadResponse
from headrace_core.metadata.view import MetadataView
from headrace_core.rpc.methods import READ
from headrace_core.rpc.transport import Link, Transport

_Answer = tuple[ReadResponse, Slice] | Unavailable


class RemoteReads:
    def __init__(self, address: str, transport: Transport, view: MetadataView) -> None:
        self._address: Final = address
        self._transport: Final = transport
        self._view: Final = view
        self._loop: Final = asyncio.get_running_loop()
        self._link: Link[ReadRequest, ReadResponse] | None = None
        self._needed: Final = asyncio.Event()
        self._unsent: list[ReadRequest] = []
        self._answers: Final[dict[int, asyncio.Future[_Answer]]] = {}
        self._next_call_id = 0

    async def read(self, reads: list[Read], max_wait_ms: int, min_bytes: int, max_bytes: int) -> None:
        self._next_call_id += 1
        request = ReadRequest(
            call_id=self._next_call_id,
            metadata_offset=self._view.image.offset,
            max_wait_ms=max_wait_ms,
            min_bytes=min_bytes,
            max_bytes=max_bytes,
        )
        for read in reads:
            request.partitions.add(
                topic_id=read.topic_id,
                partition=read.partition,
                leader_epoch=read.leader_epoch,
                offset=read.offset,
                max_bytes=read.max_bytes,
                is_isolated=read.is_isolated,
            )
        answer = await self._call(request)
        if isinstance(answer, Unavailable):
            raise answer
        _fill_in(reads, answer[0], answer[1])

    async def run(self) -> None:
        """Connects whenever there is something to send. Runs until it is cancelled."""
        while True:
            await self._needed.wait()
            try:
                await self._converse()
            except Unavailable as error:
                self.fail_all(str(error))

    def fail_all(self, reason: str) -> None:
        self._link, self._unsent = None, []
        self._needed.clear()
        for call_id in self._answers:
            self._settle(call_id, Unavailable(reason))

    async def _call(self, request: ReadRequest) -> _Answer:
        call_id = request.call_id
        answer: asyncio.Future[_Answer] = self._loop.create_future()
        self._answers[call_id] = answer
        overdue = self._loop.call_later((max(request.max_wait_ms, 0) + ANSWER_GRACE_MS) / 1000, self._give_up)
        self._send(request)
        try:
            return await answer
        finally:
            overdue.cancel()
            del self._answers[call_id]
            if answer.cancelled():
                self._send(ReadRequest(call_id=call_id, cancel=True))

    def _send(self, request: ReadRequest) -> None:
        if self._link is None:
            self._unsent.append(request)
            self._needed.set()
        else:
            self._link.send(request)

    def _give_up(self) -> None:
        if self._link is not None:
            self._link.close()

    def _settle(self, call_id: int, outcome: _Answer) -> None:
        answer = self._answers.get(call_id)
        if answer is not None and not answer.done():
            answer.set_result(outcome)

    async def _converse(self) -> None:
        with closing(await self._transport.open(self._address, READ)) as link:
            self._link = link
            while self._unsent:
                link.send(self._unsent.pop(0))
            while True:
                answer = await link.receive()
                self._settle(answer[0].call_id, answer)


def _fill_in(reads: list[Read], response: ReadResponse, records: Slice) -> None:
    position = 0
    for read, result in zip(reads, response.results, strict=True):
        read.error_code = result.error_code
        read.high_watermark = result.high_watermark
        read.stable_offset = result.stable_offset
        read.log_start_offset = result.log_start_offset
        size = result.size
        if size > 0:
            read.records = records.view[position : position + size]
            read.traceparents = result.traceparents[:] or None
            position += size
            if read.is_isolated:
                read.aborted = result.aborted[:]
