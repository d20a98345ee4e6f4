"""The live brokers, each behind the same interface."""

import asyncio
from collections.abc import Mapping

from headrace_core.broker.interface import Broker
from headrace_core.broker.remote import RemoteBroker
from headrace_core.metadata.image import Delta, MetadataImage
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
        self._running: dict[int, asyncio.Task[None]] = {}
        view.subscribe(self._follow)

    def close(self) -> None:
        self._view.unsubscribe(self._follow)

    def _follow(self, image: MetadataImage, delta: Delta) -> None:
        """A node changes only when it registers, is fenced or is unfenced, and each of these ends its old calls."""
        for node_id in sorted(set(delta.nodes) - set(self._local)):
            if node_id in self._running:
                self._running.pop(node_id).cancel()
                del self.by_id[node_id]
            node = image.nodes[node_id]
            if node.is_broker and not node.fenced:
                broker = self.by_id[node_id] = RemoteBroker(node.address, self._transport, self._view)
                self._running[node_id] = self._tasks.create_task(broker.run())
