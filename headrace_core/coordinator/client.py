"""Calls to whichever coordinator owns a shard."""

import asyncio
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Final

from headrace_core.coordinator.kinds import Kind, shard_of
from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.generated.coordinator_pb2 import CoordinateRequest, CoordinateResponse, ShardCall, ShardReply
from headrace_core.metadata.image import Delta, MetadataImage, Node, PartitionKey
from headrace_core.metadata.view import MetadataView
from headrace_core.rpc.transport import Link, Transport
from headrace_core.telemetry.spans import current_traceparent

_PATIENCE_S: Final = 5.0
_RETRY_S: Final = 0.02
_DEADLINE_CHECK_S: Final = 0.5


class ShardClient:
    def __init__(self, kind: Kind, view: MetadataView, transport: Transport, tasks: asyncio.TaskGroup) -> None:
        self.kind = kind
        self._view = view
        self._transport = transport
        self._tasks = tasks
        self._loop = asyncio.get_running_loop()
        self._streams: dict[tuple[int, int], _Stream] = {}  # By node id and epoch.
        self.is_closed = False
        view.subscribe(self._follow_metadata)

    def close(self) -> None:
        self.is_closed = True
        self._view.unsubscribe(self._follow_metadata)
        for stream in self._streams.values():
            stream.task.cancel()

    def shard_of(self, tenant: str, name: str) -> PartitionKey:
        if (topic := self.kind.topic(self._view.image)) is None:
            raise Refusal(ErrorCode.COORDINATOR_NOT_AVAILABLE, f"There is no {self.kind.topic_name} yet.")
        return topic.id, shard_of(topic, tenant, name)

    def all_shards(self) -> list[PartitionKey]:
        topic = self.kind.topic(self._view.image)
        return [] if topic is None else [(topic.id, index) for index in range(len(topic.partitions))]

    async def call(self, shard: PartitionKey, body: bytes, wait_ms: int = 0, *, is_patient: bool = True) -> bytes:
        """If it `is_patient` it waits out a move of the shard. It repeats only what has surely not been done.

        `wait_ms` is how long the machine itself may hold the call. Raises the machine's `Refusal`, or
        COORDINATOR_NOT_AVAILABLE with the outcome unknown.
        """
        now = self._loop.time()
        give_up_at = now + _PATIENCE_S
        while now < give_up_at and not self.is_closed:
            if (owner := self._view.image.live_owner(shard)) is not None:
                call = ShardCall(shard=shard[1], metadata_offset=self._view.image.offset, body=body)
                if traceparent := current_traceparent():
                    call.traceparent = traceparent
                reply = await self._stream_to(owner).call(call, now + _PATIENCE_S + wait_ms / 1000)
                if not reply.error_code:
                    return reply.body
                if reply.error_code != ErrorCode.NOT_COORDINATOR:
                    raise Refusal(ErrorCode(reply.error_code), reply.error_message)
            if not is_patient:
                break
            await asyncio.sleep(_RETRY_S)
            now = self._loop.time()
        raise Refusal(ErrorCode.COORDINATOR_NOT_AVAILABLE, f"No {self.kind.role} answers.")

    def _stream_to(self, node: Node) -> "_Stream":
        stream = self._streams.get((node.id, node.epoch))
        if stream is None or stream.task.done():
            stream = self._streams[node.id, node.epoch] = _Stream(self.kind, self._transport, node, self._tasks)
        return stream

    def _follow_metadata(self, image: MetadataImage, delta: Delta) -> None:
        for node_id, epoch in list(self._streams):
            node = image.nodes.get(node_id)
            if node is None or node.epoch != epoch or node.fenced:
                self._streams.pop((node_id, epoch)).task.cancel()


class _Waiting:
    def __init__(self, answer: asyncio.Future[ShardReply], deadline: float) -> None:
        self.answer: Final = answer
        self.deadline: Final = deadline


class _Stream:
    """All calls of one turn of the loop travel as one message. It is not used again once it has broken."""

    def __init__(self, kind: Kind, transport: Transport, node: Node, tasks: asyncio.TaskGroup) -> None:
        self._loop: Final = asyncio.get_running_loop()
        self._link: Link[CoordinateRequest, CoordinateResponse] | None = None
        self._unsent: dict[int, ShardCall] = {}
        self._waiting: Final[dict[int, _Waiting]] = {}
        self._last_call_id = 0
        self._is_watching = False
        self.task: Final = tasks.create_task(self._converse(kind, transport, node.address))
        self.task.add_done_callback(self._fail_all)

    def call(self, call: ShardCall, deadline: float) -> asyncio.Future[ShardReply]:
        """A call that is cancelled before it leaves never does."""
        self._last_call_id += 1
        call.call_id = call_id = self._last_call_id
        answer: asyncio.Future[ShardReply] = self._loop.create_future()
        self._waiting[call_id] = _Waiting(answer, deadline)
        if not self._unsent:
            self._loop.call_soon(self._send)
        self._unsent[call_id] = call
        self._watch()
        return answer

    async def _converse(self, kind: Kind, transport: Transport, address: str) -> None:
        with suppress(Unavailable, Refusal), closing(await transport.open(address, kind.method)) as link:
            self._link = link
            self._send()
            while True:
                response, _ = await link.receive()
                self._settle(response.replies)

    def _send(self) -> None:
        if self._link is not None and self._unsent and not self.task.done():
            calls = [call for call_id, call in self._unsent.items() if not self._waiting[call_id].answer.done()]
            self._link.send(CoordinateRequest(calls=calls))
            self._unsent = {}

    def _settle(self, replies: Iterable[ShardReply]) -> None:
        for reply in replies:
            if (waiting := self._waiting.pop(reply.call_id, None)) is not None and not waiting.answer.done():
                waiting.answer.set_result(reply)

    def _watch(self) -> None:
        """One slow timer, where a timer for each call would be a good part of its cost."""
        if not self._is_watching and self._waiting:
            self._is_watching = True
            self._loop.call_later(_DEADLINE_CHECK_S, self._fail_overdue)

    def _fail_overdue(self) -> None:
        now = self._loop.time()
        self._fail([call_id for call_id, each in self._waiting.items() if each.deadline <= now or each.answer.done()])
        self._is_watching = False
        self._watch()

    def _fail_all(self, task: asyncio.Task[None]) -> None:
        self._fail(list(self._waiting))

    def _fail(self, call_ids: list[int]) -> None:
        for call_id in call_ids:
            was_sent = self._unsent.pop(call_id, None) is None
            code = ErrorCode.COORDINATOR_NOT_AVAILABLE if was_sent else ErrorCode.NOT_COORDINATOR
            self._settle([ShardReply(call_id=call_id, error_code=code)])
