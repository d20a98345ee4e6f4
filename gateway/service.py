"""The gateway of one process: its listeners and its clients' connections."""

import asyncio
import socket
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from gateway.admission import AUTHENTICATION_TIMEOUT_S, Admission, Port
from gateway.agent_view import REPORTS_PER_LEASE
from gateway.cluster import Cluster
from gateway.connection import ClientConnection
from gateway.console.routes import add_console_routes
from gateway.probes import probe
from gateway.quotas.doorman import Doorman
from gateway.quotas.tuner import Tuner
from gateway.security.authenticator import Authenticator
from gateway.session import Session
from gateway.stalls import close_stalled
from headrace_core.diskless.store import ObjectStore
from headrace_core.environment import Environment
from headrace_core.generated.gateway_pb2 import CountTrafficRequest, CountTrafficResponse
from headrace_core.metadata.image import Delta, MetadataImage
from headrace_core.net.inbox import Buffers
from headrace_core.net.sockets import until_called
from headrace_core.rpc.methods import COUNT_TRAFFIC, PROBE, READ_OBJECT
from headrace_core.rpc.transport import Routes
from headrace_core.services import Services
from headrace_core.settings import Settings
from headrace_core.telemetry import metrics

if TYPE_CHECKING:
    from gateway.http.server import HttpServer

_DRAIN_TIMEOUT_S = 3
_DRAIN_CHECK_S = 0.02
# A request that meets a closed socket resets the connection, and the acknowledgements that are still on their way go
# with it. And a client that knows no other gateway needs time to ask this one.
_CALM_S = 1
_IDLE_CHECKS = 4
_MAX_IDLE_CHECK_INTERVAL_S = 10**9


class Gateway:
    def __init__(
        self,
        settings: Settings,
        environment: Environment,
        services: Services,
        buffers: Buffers,
        authenticator: Authenticator,
        store: ObjectStore,
    ) -> None:
        self._settings = settings
        self._authenticator = authenticator
        self._cluster = Cluster(settings, environment, services, store)
        self._doorman = Doorman(self._cluster)
        self._tuner = Tuner(self._cluster)
        self._buffers = buffers
        self._connections: dict[ClientConnection, asyncio.TimerHandle | None] = {}
        """Each with its deadline to authenticate by."""
        self._http: HttpServer | None = None
        services.view.subscribe(self._follow)

    def add_routes(self, routes: Routes) -> None:
        routes.add_streaming(READ_OBJECT, self._cluster.diskless.cache.serve)
        routes.add_unary(PROBE, partial(probe, self._cluster))
        routes.add_unary(COUNT_TRAFFIC, self._count_traffic)
        add_console_routes(routes, self._cluster, self._authenticator)

    async def run(self, ports: Sequence[Port]) -> None:
        """Runs until it is cancelled. The image must hold this process's registration."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._cluster.freshness.run())
            tasks.create_task(self._tuner.run())
            tasks.create_task(self._cluster.diskless.run())
            tasks.create_task(self._report_clients())
            tasks.create_task(
                close_stalled(self._connections, self._cluster.request_budget, self._cluster.response_budget)
            )
            admission = Admission(self._cluster, self._authenticator, self._doorman, tasks, partial(self._serve, tasks))
            accepting = [
                tasks.create_task(self._serve_http(port) if port.is_http else admission.accept(port)) for port in ports
            ]
            try:
                await self._close_idle_connections()
            finally:
                # A group that is shutting down takes no new task, so all that could start one stops first.
                for task in [*accepting, *admission.greetings]:
                    task.cancel()
                for connection in list(self._connections):
                    connection.close()

    async def drain(self) -> None:
        """Once it has left the list: sends its clients away, and closes each connection that has gone quiet."""
        self._cluster.is_draining = True
        calm_checks: Counter[ClientConnection] = Counter()
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_TIMEOUT_S):
                while owed := [c for c in self._connections if c.session.is_agent or c.has_writes_in_flight()]:
                    self._cluster.diskless.writer.flush()
                    calm_checks = Counter({each: calm_checks[each] + 1 for each in owed if self._is_calm(each)})
                    for connection, checks in calm_checks.items():
                        if checks * _DRAIN_CHECK_S >= _CALM_S and connection.is_quiet():
                            connection.close()
                    await asyncio.sleep(_DRAIN_CHECK_S)
                while self._http is not None and self._http.requests_in_flight:
                    self._cluster.diskless.writer.flush()
                    await asyncio.sleep(_DRAIN_CHECK_S)

    def _is_calm(self, connection: ClientConnection) -> bool:
        """Behind a balancer, a client retries on the same connection for as long as that is open."""
        if connection.session.listener_name in self._cluster.balanced_listeners:
            return not connection.has_writes_in_flight()
        return connection.was_idle()

    def read_metrics(self) -> list[metrics.Reading]:
        return [
            metrics.CONNECTIONS(len(self._connections)),
            *self._cluster.tallies.read(self._cluster.view.image),
            *self._cluster.ledger.read(),
            *self._doorman.read_metrics(),
            *self._tuner.read_metrics(),
        ]

    async def _count_traffic(self, request: CountTrafficRequest) -> CountTrafficResponse:
        return CountTrafficResponse(
            topics=self._cluster.tallies.count(),
            tenants=self._cluster.ledger.count(),
            connections=len(self._connections),
            full_node_ids=self._tuner.full_node_ids,
        )

    async def _serve_http(self, port: Port) -> None:
        await until_called(port.socket)
        module = await asyncio.to_thread(import_module, "gateway.http.server")
        self._http = server = module.HttpServer(self._cluster, self._authenticator, self._doorman)
        await server.run(port.socket)

    def _serve(self, tasks: asyncio.TaskGroup, peer: socket.socket, session: Session) -> None:
        connection = ClientConnection(peer, session, self._buffers, tasks, self._forget)
        self._connections[connection] = (
            asyncio.get_running_loop().call_later(AUTHENTICATION_TIMEOUT_S, _close_if_stranger, connection)
            if session.identity is None
            else None
        )

    def _forget(self, connection: ClientConnection) -> None:
        connection.session.throttle.close()
        self._doorman.leave(connection.session.listener_name, connection.session.host)
        if (deadline := self._connections.pop(connection)) is not None:
            deadline.cancel()  # It holds on to the connection, and nothing bounds how many have closed.

    def _follow(self, image: MetadataImage, delta: Delta) -> None:
        for connection in list(self._connections) if delta.tenants else []:
            if connection.session.tenant in delta.tenants and not connection.session.reconsider():
                connection.close("its password or its tenant is gone")
        for name in delta.tenants:
            if image.tenants[name].is_deleted:
                self._cluster.ledger.forget(name)

    async def _report_clients(self) -> None:
        while self._cluster.agent_listeners:
            await asyncio.sleep(self._settings.agent_lease_ms / 1000 / REPORTS_PER_LEASE)
            working = [each.session for each in self._connections if each.session.is_agent and each.session.has_worked]
            for session in working:
                session.has_worked = False
            if working:
                await self._cluster.leases.report({session.client_digest() for session in working})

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


def _close_if_stranger(connection: ClientConnection) -> None:
    if connection.session.identity is None:
        connection.close("it has not authenticated in time")
