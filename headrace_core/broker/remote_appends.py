"""The caller's end of the Append stream to one broker."""

import asyncio
from contextlib import closing
from typing import Final

from headrace_core.broker.interface import Append
from headrace_core.buffers import Chunk, Slice
from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.generated.data_plane_pb2 import AppendRequest, AppendResponse
from headrace_core.metadata.view import MetadataView
from headrace_core.rpc.methods import APPEND
from headrace_core.rpc.transport import Link, Transport
from headrace_core.tasks import race

ANSWER_GRACE_MS: Final = 5000
"""How long after a call's own timeout a silent broker is given up."""
_DEADLINE_CHECK_S: Final = 1.0
_MAX_MESSAGE_BYTES: Final = 8 * 1024 * 1024


class RemoteAppends:
    """All appends of one turn of the loop travel as one message. The callers bound how many are unanswered."""

    def __init__(self, address: str, transport: Transport, view: MetadataView) -> None:
        self._address: Final = address
        self._transport: Final = transport
        self._view: Final = view
        self._loop: Final = asyncio.get_running_loop()
        self._link: Link[AppendRequest, AppendResponse] | None = None
        self._needed: Final = asyncio.Event()
        self._unsent: list[Append] = []
        self._sent: dict[int, Append] = {}
        self._deadlines: Final[dict[int, float]] = {}
        self._next_call_id = 0
        self._responses_seen = 0

    def append(self, append: Append) -> None:
        self._unsent.append(append)
        if self._link is None:
            self._needed.set()
        elif len(self._unsent) == 1:
            self._loop.call_soon(self._send)

    async def run(self) -> None:
        """Connects whenever there is something to send. Runs until it is cancelled."""
        while True:
            await self._needed.wait()
            try:
                await self._converse()
            except Unavailable as error:
                self.fail_all(str(error))

    def fail_all(self, reason: str) -> None:
        sent, unsent = self._sent, self._unsent
        self._link, self._sent, self._unsent, self._responses_seen = None, {}, [], 0
        self._deadlines.clear()
        self._needed.clear()
        for append in sent.values():
            append.fail(Refusal(ErrorCode.REQUEST_TIMED_OUT, f"The broker did not answer: {reason}."))
        for append in unsent:
            append.fail(Refusal(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"The broker cannot be reached: {reason}."))

    async def _converse(self) -> None:
        with closing(await self._transport.open(self._address, APPEND)) as link:
            self._link = link
            self._send()
            await race(link.receive_unhandled(self._settle), self._watch_deadlines())

    def _send(self) -> None:
        link = self._link
        if link is None:
            return
        appends, self._unsent = self._unsent, []
        first = size = 0
        for index, append in enumerate(appends):
            size += len(append.batch.data) + (0 if append.transaction is None else append.transaction.ByteSize())
            if size >= _MAX_MESSAGE_BYTES or index == len(appends) - 1:
                self._send_message(link, appends[first : index + 1])
                first, size = index + 1, 0

    def _send_message(self, link: Link[AppendRequest, AppendResponse], appends: list[Append]) -> None:
        request = AppendRequest(metadata_offset=self._view.image.offset, responses_seen=self._responses_seen)
        records: list[Chunk] = []
        now = self._loop.time()
        for append in appends:
            self._next_call_id += 1
            self._sent[self._next_call_id] = append
            self._deadlines[self._next_call_id] = now + (max(append.timeout_ms, 0) + ANSWER_GRACE_MS) / 1000
            described = request.batches.add(
                call_id=self._next_call_id,
                topic_id=append.topic_id,
                partition=append.partition,
                leader_epoch=append.leader_epoch,
                size=len(append.batch.data),
                acks=append.acks,
                timeout_ms=append.timeout_ms,
                transaction=append.transaction,
            )
            if append.traceparent:
                described.traceparent = append.traceparent
            records.append(append.batch.data.view)
        link.send(request, records)

    def _settle(self, response: AppendResponse, records: Slice) -> bool:
        self._send()  # What was handed over before this response must not be sent as having seen it.
        self._responses_seen += 1
        for result in response.results:
            append = self._sent.pop(result.call_id)
            del self._deadlines[result.call_id]
            if result.error_code:
                append.fail(Refusal(ErrorCode(result.error_code), result.error_message))
            else:
                append.succeed(result.base_offset, result.append_time_ms, result.log_start_offset)
        return True

    async def _watch_deadlines(self) -> None:
        """One slow timer, where a timer for each append would cost more than the append."""
        while True:
            await asyncio.sleep(_DEADLINE_CHECK_S)
            if self._deadlines and min(self._deadlines.values()) <= self._loop.time():
                raise Unavailable("an append is overdue")
