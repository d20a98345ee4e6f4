"""What one process tells of itself: whether it is ready, its metrics, and who it is."""

import asyncio
import socket
from importlib import import_module

from headrace.node import Node
from headrace_core.net.sockets import until_called
from headrace_core.settings import Settings
from headrace_core.tasks import race
from headrace_core.telemetry import metrics
from headrace_core.telemetry.distribution import Distribution

_PULSE_S = 0.25


class Vitals:
    def __init__(self, node: Node, settings: Settings) -> None:
        self._node = node
        self._loop_delay = Distribution()
        self.identity = {
            "service.name": f"headrace-{min(node.roles)}" if len(node.roles) == 1 else "headrace",
            "service.instance.id": str(settings.node_id),
        } | ({"cloud.availability_zone": settings.broker_rack} if settings.broker_rack else {})

    async def run(self, listener: socket.socket) -> None:
        """Runs until it is cancelled."""
        await race(self._time_the_loop(), self._serve(listener))

    async def read(self) -> list[metrics.Reading]:
        return [
            metrics.READY(int(self._node.why_unready() is None)),
            metrics.METADATA_OFFSET(self._node.view.image.offset),
            metrics.LOOP_DELAY(self._loop_delay),
            *await self._node.read_metrics(),
        ]

    async def _time_the_loop(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            due = loop.time() + _PULSE_S
            await asyncio.sleep(_PULSE_S)
            self._loop_delay.add(max(0.0, loop.time() - due))

    async def _serve(self, listener: socket.socket) -> None:
        """The HTTP server adds a third to the time that a process takes to start, so it loads with its first caller."""
        await until_called(listener)
        monitoring = await asyncio.to_thread(import_module, "headrace.monitoring")
        await monitoring.serve(listener, self._node.why_unready, self.read)
