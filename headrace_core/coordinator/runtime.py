"""Hosts the shards of one kind that the controller has given this process."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial

from headrace_core.broker.interface import Broker
from headrace_core.coordinator.journal import Journal
from headrace_core.coordinator.kinds import Kind
from headrace_core.coordinator.machine import Call, Load, Machine
from headrace_core.coordinator.shard import Shard, refuse
from headrace_core.environment import Environment
from headrace_core.errors import ErrorCode
from headrace_core.generated.coordinator_pb2 import CoordinateRequest, CoordinateResponse, ShardReply
from headrace_core.metadata.image import Delta, MetadataImage, Topic
from headrace_core.metadata.view import MetadataView
from headrace_core.rpc.transport import Link, Routes
from headrace_core.tasks import in_task_group
from headrace_core.telemetry import spans


class Runtime:
    def __init__(self, kind: Kind, view: MetadataView, environment: Environment) -> None:
        self._kind = kind
        self._view = view
        self._environment = environment
        self._shards: dict[int, tuple[Shard, asyncio.Task[None]]] = {}

    def add_routes(self, routes: Routes) -> None:
        routes.add_streaming(self._kind.method, self._serve)

    def machines(self) -> list[Machine]:
        """Those that are loaded."""
        return [shard.machine for shard, _ in self._shards.values() if shard.machine is not None]

    async def run(self, load: Load, node_id: int, node_epoch: int, brokers: Mapping[int, Broker]) -> None:
        """Runs until it is cancelled."""
        await in_task_group(partial(self._own_shards, load, (node_id, node_epoch), brokers))

    async def _own_shards(
        self, load: Load, incarnation: tuple[int, int], brokers: Mapping[int, Broker], tasks: asyncio.TaskGroup
    ) -> None:
        def start(topic: Topic, index: int, epoch: int) -> None:
            journal = partial(Journal, (topic.id, index), epoch, view=self._view, brokers=brokers)
            shard = Shard(topic, index, epoch, load, journal, self._view, self._environment, tasks)
            task = tasks.create_task(shard.run())
            task.add_done_callback(partial(_close, shard))  # A task that is cancelled before it starts runs no code.
            self._shards[index] = shard, task

        follow = partial(self._follow_metadata, incarnation, start)
        self._view.subscribe(follow)
        try:
            await asyncio.Event().wait()
        finally:
            self._view.unsubscribe(follow)

    def _follow_metadata(
        self, incarnation: tuple[int, int], start: Callable[[Topic, int, int], None], image: MetadataImage, delta: Delta
    ) -> None:
        if (topic := self._kind.topic(image)) is None:
            return
        owned = {
            index: owner.epoch
            for (topic_id, index), owner in image.shard_owners.items()
            if topic_id == topic.id and (owner.node_id, owner.node_epoch) == incarnation
        }
        for index, (shard, task) in list(self._shards.items()):
            if owned.get(index) == shard.epoch:
                shard.note_metadata(delta)
            else:
                del self._shards[index]
                task.cancel()
        for index in sorted(owned.keys() - self._shards.keys()):
            start(topic, index, owned[index])

    async def _serve(self, link: Link[CoordinateResponse, CoordinateRequest]) -> None:
        replies = _Replies(link)
        while True:
            await link.drain()
            request, _ = await link.receive()
            for each in request.calls:
                call = Call(each.call_id, each.metadata_offset, each.body, replies.add)
                if traceparent := each.traceparent:
                    _trace(call, f"{self._kind.role} call", traceparent, each.shard)
                if each.shard in self._shards:
                    self._shards[each.shard][0].submit(call)
                else:
                    refuse(call, ErrorCode.NOT_COORDINATOR)


class _Replies:
    """All of one turn of the loop leave as one message."""

    def __init__(self, link: Link[CoordinateResponse, CoordinateRequest]) -> None:
        self._link = link
        self._loop = asyncio.get_running_loop()
        self._waiting: list[ShardReply] = []

    def add(self, reply: ShardReply) -> None:
        if not self._waiting:
            self._loop.call_soon(self._send)
        self._waiting.append(reply)

    def _send(self) -> None:
        self._link.send(CoordinateResponse(replies=self._waiting))
        self._waiting = []


def _trace(call: Call, name: str, parent: str, shard: int) -> None:
    """The span lasts until the reply leaves."""
    span, send = spans.begin(name, parent, {"headrace.shard": shard}, is_request=True), call.send

    def end_and_send(reply: ShardReply) -> None:
        if reply.error_code:
            spans.fail(span, ErrorCode(reply.error_code))
        span.end()
        send(reply)

    call.traceparent, call.send = spans.traceparent_of(span), end_and_send


def _close(shard: Shard, task: asyncio.Task[None]) -> None:
    shard.close()
