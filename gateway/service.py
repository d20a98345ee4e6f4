"""The gateway of one process: its listeners and its clients' connections."""

import asyncio
import logging
import socket
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from gateway.cluster import Cluster
from gateway.connection import ClientConnection
from gateway.exchange import Session
from headrace_core.disk import open_file_limit
from headrace_core.environment import Environment
from headrace_core.net.inbox import Buffers
from headrace_core.net.sockets import accept_forever, listen
from headrace_core.services import Services
from headrace_core.settings import Settings
from headrace_core.telemetry import metrics

_IDLE_CHECKS = 4
_MAX_IDLE_CHECK_INTERVAL_S = 10**9

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Port:
    listener_name: str
    slot: int
    socket: socket.socket


def bind_ports(settings: Settings, resources: ExitStack) -> list[Port]:
    """Takes every port of every listener, so that a clash stops the start and not a later broker's arrival."""
    return [
        Port(listener.name, slot, resources.enter_context(listen(listener.host, port)))
        for listener in settings.bound_listeners
        for slot, port in enumerate(listener.ports)
    ]


class Gateway:
    def __init__(self, settings: Settings, environment: Environment, services: Services, buffers: Buffers) -> None:
        self._settings = settings
        self._cluster = Cluster(settings, environment, services)
        self._buffers = buffers
        self._connections: dict[ClientConnection, None] = {}  # A set that keeps its order.
        self._max_connections = open_file_limit() // 2  # The logs and the journal must always get a descriptor.

    async def run(self, ports: Sequence[Port]) -> None:
        """Runs until it is cancelled. The image must hold this process's registration."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._cluster.freshness.run())
            accepting = [
                tasks.create_task(accept_forever(port.socket, partial(self._admit, tasks, port))) for port in ports
            ]
            try:
                await self._close_idle_connections()
            finally:
                # A group that is shutting down takes no new task, so all that could start one stops first.
                for task in accepting:
                    task.cancel()
                for connection in list(self._connections):
                    connection.close()

    def read_metrics(self) -> list[metrics.Reading]:
        return [metrics.CONNECTIONS(len(self._connections)), *self._cluster.tallies.read(self._cluster.view.image)]

    def _admit(self, tasks: asyncio.TaskGroup, port: Port, peer: socket.socket, source: str) -> None:
        if len(self._connections) >= self._max_connections:
            log.warning("Turned %s away: `ulimit -n` leaves room for %d connections.", source, self._max_connections)
            peer.close()
            return
        session = Session(self._cluster, port.listener_name, port.slot, source)
        self._connections[ClientConnection(peer, session, self._buffers, tasks, self._connections.pop)] = None

    async def _close_idle_connections(self) -> None:
        """Looks a few times in each `connections.max.idle.ms`, which spares every request a reading of the clock."""
        idle_checks: Counter[ClientConnection] = Counter()
        while True:
            interval_s = self._settings.connections_max_idle_ms / 1000 / _IDLE_CHECKS
            await asyncio.sleep(min(interval_s, _MAX_IDLE_CHECK_INTERVAL_S))
            idle_checks = Counter({each: idle_checks[each] + 1 for each in self._connections if each.was_idle()})
            for connection, checks in idle_checks.items():
                if checks >= _IDLE_CHECKS:
                    connection.close()
