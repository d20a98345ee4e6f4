"""The broker's end of one caller's Append stream."""

import asyncio
from typing import Final

from data_plane.broker import LocalBroker
from headrace_core.broker.interface import PASSING_REFUSALS, Append
from headrace_core.buffers import Slice
from headrace_core.errors import Refusal
from headrace_core.generated.data_plane_pb2 import AppendRequest, AppendResponse, BatchToAppend
from headrace_core.metadata.image import PartitionKey
from headrace_core.records.batch import Batch
from headrace_core.rpc.transport import Link


class AppendStream:
    """All results of one turn of the loop leave as one message."""

    def __init__(self, link: Link[AppendResponse, AppendRequest], broker: LocalBroker) -> None:
        self._link: Final = link
        self._broker: Final = broker
        self._loop: Final = asyncio.get_running_loop()
        self._response: AppendResponse | None = None
        self._responses_sent = 0
        # Each partition's latest passing refusal, and the number of the response that carries it.
        self._refused: dict[PartitionKey, tuple[Refusal, int]] = {}

    async def serve(self) -> None:
        while True:
            request, records = await self._link.receive()
            appends = self._unpack(request, records)
            if self._is_behind(appends, request.metadata_offset):
                await self._broker.catch_up(request.metadata_offset)
            self._append_all(appends, request.responses_seen)
            self._flush()
            await self._link.drain()

    def next_response(self) -> AppendResponse:
        if self._response is None:
            self._response = AppendResponse()
            self._loop.call_soon(self._flush)
        return self._response

    def note_refusal(self, append: Append, refusal: Refusal) -> None:
        if refusal.code in PASSING_REFUSALS:
            self._refused[append.topic_id, append.partition] = refusal, self._responses_sent + 1

    def _unpack(self, request: AppendRequest, records: Slice) -> list["_StreamedAppend"]:
        appends = []
        position = 0
        for described in request.batches:
            size = described.size
            appends.append(_StreamedAppend(self, described, Batch(records.part(position, size))))
            position += size
        return appends

    def _is_behind(self, appends: list["_StreamedAppend"], metadata_offset: int) -> bool:
        for append in appends:
            if self._broker.may_be_behind(append.topic_id, append.partition, append.leader_epoch, metadata_offset):
                return True
        return False

    def _append_all(self, appends: list["_StreamedAppend"], responses_seen: int) -> None:
        if self._refused:
            self._refused = {key: refused for key, refused in self._refused.items() if refused[1] > responses_seen}
        for append in appends:
            refused = self._refused.get((append.topic_id, append.partition)) if self._refused else None
            if refused is None:
                self._broker.append(append)
            else:
                append.report(refused[0])

    def _flush(self) -> None:
        if self._response is not None:
            self._link.send(self._response)
            self._response = None
            self._responses_sent += 1


class _StreamedAppend(Append):
    def __init__(self, stream: AppendStream, described: BatchToAppend, batch: Batch) -> None:
        super().__init__(
            described.topic_id, described.partition, described.leader_epoch, batch, described.acks, described.timeout_ms
        )
        if batch.is_transactional:
            self.transaction = described.transaction
        self.traceparent = described.traceparent
        self._stream: Final = stream
        self._call_id: Final = described.call_id

    def succeed(self, base_offset: int, append_time_ms: int, log_start_offset: int) -> None:
        self._stream.next_response().results.add(
            call_id=self._call_id,
            base_offset=base_offset,
            append_time_ms=append_time_ms,
            log_start_offset=log_start_offset,
        )

    def fail(self, refusal: Refusal) -> None:
        self._stream.note_refusal(self, refusal)
        self.report(refusal)

    def report(self, refusal: Refusal) -> None:
        results = self._stream.next_response().results
        results.add(call_id=self._call_id, error_code=refusal.code, error_message=refusal.message)
