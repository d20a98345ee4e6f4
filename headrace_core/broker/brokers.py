"""The live brokers, each behind the same interface."""

import asyncio
from collections.abc import Mapping

from headrace_core.broker.interface import Broker
from headrace_core.broker.remote import RemoteBroker
from headrace_core.metadata.image import Delta, MetadataImage, Node
from headrace_core.metadata.view import MetadataView
from headrace_core.rpc.transport import Transport


class Brokers:
    """`by_id` always has every broker that leads a partition in the current image."""

    def __init__(
        self, view: MetadataView, transport: Transport, local: Mapping[int, Broker], tasks: asyncio.TaskGroup
    ) -> None:
        self.by_id: dict[int, Broker] = dict(local)
        self._view = view
        self._transport = transport
        self._local = local
        self._tasks = tasks
        self._running: dict[int, tuple[int, asyncio.Task[None]]] = {}  # With the broker's epoch.
        view.subscribe(self._follow)

    def close(self) -> None:
        self._view.unsubscribe(self._follow)

    def _follow(self, image: MetadataImage, delta: Delta) -> None:
        for node_id in sorted(set(delta.nodes) - set(self._local)):
            node = image.nodes.get(node_id)
            live = node if node is not None and node.is_broker and not node.fenced else None
            if node_id in self._running and (live is None or live.epoch != self._running[node_id][0]):
                self._running.pop(node_id)[1].cancel()
                del self.by_id[node_id]
            if live is not None and node_id not in self._running:
                self._connect(live)

    def _connect(self, node: Node) -> None:
        broker = self.by_id[node.id] = RemoteBroker(node.address, self._transport, self._view)
        task = self._tasks.create_task(broker.run())
        task.add_done_callback(lambda _: broker.close())  # A task that is cancelled before it starts runs no code.
        self._running[node.id] = node.epoch, task
