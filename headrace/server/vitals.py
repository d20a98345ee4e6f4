"""What one process tells of itself: whether it is ready, its metrics, and who it is."""

import asyncio
import socket
from importlib import import_module

from headrace.server.node import Node
from headrace_core.net.sockets import until_called
from headrace_core.settings import Settings
from headrace_core.tasks import race
from headrace_core.telemetry import metrics


class Vitals:
    def __init__(self, node: Node, settings: Settings) -> None:
        self._node = node
        self.identity = {
            "service.name": f"headrace-{min(node.roles)}" if len(node.roles) == 1 else "headrace",
            "service.instance.id": str(settings.node_id),
        } | ({"cloud.availability_zone": settings.broker_rack} if settings.broker_rack else {})

    async def run(self, listener: socket.socket) -> None:
        """Runs until it is cancelled."""
        await race(self._node.load.run(), self._serve(listener))

    async def read(self) -> list[metrics.Reading]:
        return [
            metrics.READY(int(self._node.why_unready() is None)),
            metrics.METADATA_OFFSET(self._node.view.image.offset),
            metrics.LOOP_DELAY(self._node.load.delays),
            *await self._node.read_metrics(),
        ]

    async def _serve(self, listener: socket.socket) -> None:
        """The HTTP server adds a third to the time that a process takes to start, so it loads with its first caller."""
        await until_called(listener)
        monitoring = await asyncio.to_thread(import_module, "headrace.server.monitoring")
        await monitoring.serve(listener, self._node.why_unready, self.read)
