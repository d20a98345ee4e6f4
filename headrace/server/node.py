"""The roles of one process, wired together and started in order. It knows no signal and opens no socket.

A large service is imported only by a process that has its role, which spares the others time and memory.
"""

import asyncio
import logging
import socket
from collections.abc import Sequence, Set
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from group_coordinator.groups import Groups
from group_coordinator.metrics import read_groups
from headrace_core.configs import Configs
from headrace_core.controller_client import ControllerClient
from headrace_core.coordinator.kinds import GROUPS, KINDS, SEQUENCERS, TRANSACTIONS, Kind
from headrace_core.coordinator.machine import Load
from headrace_core.coordinator.runtime import Runtime
from headrace_core.directory import DataDirectory
from headrace_core.diskless.store import NoStore
from headrace_core.environment import Environment
from headrace_core.generated.metadata_pb2 import Registration
from headrace_core.load import LoopLoad
from headrace_core.membership import Membership
from headrace_core.metadata.snapshots import advertised
from headrace_core.metadata.versions import encode_range
from headrace_core.metadata.view import MetadataView
from headrace_core.net.inbox import Buffers
from headrace_core.roles import ROLES_WITH_A_DIRECTORY, Role
from headrace_core.rpc.methods import MEASURE_LOAD
from headrace_core.rpc.transport import Routes, Transport
from headrace_core.services import Services
from headrace_core.settings import Settings
from headrace_core.tasks import race
from headrace_core.telemetry.metrics import Reading
from txn_coordinator.couriers import Courier
from txn_coordinator.metrics import read_transactions
from txn_coordinator.transactions import Transactions

if TYPE_CHECKING:
    from data_plane.service import DataPlane
    from gateway.admission import Port
    from gateway.security.authenticator import Authenticator
    from gateway.service import Gateway
    from metadata_quorum.service import Controller
    from operations.service import Operations

_QUIET_WAIT_S = 5

log = logging.getLogger(__name__)


class Node:
    def __init__(
        self, roles: Set[Role], settings: Settings, environment: Environment, transport: Transport, routes: Routes
    ) -> None:
        self.ready = asyncio.Event()
        self.view = MetadataView(settings.cluster_versions)
        self.roles = roles
        self._settings = settings
        self._environment = environment
        self._voters = sorted(settings.voters.values(), key=lambda address: address != settings.address)
        self._controller_client = ControllerClient(transport, self._voters)
        self._membership = Membership(self._registration(), settings, self._controller_client, self.view)
        self._store = environment.open_store(settings) if roles & {Role.GATEWAY, Role.DATA_PLANE} else NoStore()
        self._routes = routes
        self._directory: DataDirectory | None = None
        self.controller: Controller | None = None
        self.data_plane: DataPlane | None = None
        self._authenticator: Authenticator | None = None
        self._gateway: Gateway | None = None
        self._operations: Operations | None = None
        self._services: Services | None = None
        self._is_stopping = False
        self.load = LoopLoad()
        routes.add_unary(MEASURE_LOAD, self.load.measure)
        self._coordinators = {kind: Runtime(kind, self.view, environment) for kind in KINDS if kind.role in roles}
        self._create_roles(transport)
        for role in (self._operations, *self._coordinators.values(), self.controller, self.data_plane):
            if role is not None:
                role.add_routes(routes)

    async def run(self, ports: "Sequence[Port]", buffers: Buffers, console_port: socket.socket | None = None) -> None:
        """Runs until it is cancelled. `close` must follow."""
        async with asyncio.TaskGroup() as tasks:
            if self.controller is not None:
                tasks.create_task(self.controller.run())
            tasks.create_task(self.view.follow(self._controller_client.transport, self._voters))
            await self._join_cluster()
            local = {} if self.data_plane is None else {self._settings.node_id: self.data_plane.broker}
            with closing(
                Services(self._settings.node_id, self.view, self._controller_client, local, tasks)
            ) as services:
                self._services = services
                if self.roles != {Role.CONTROLLER}:
                    await self._start_serving(services, tasks, ports, buffers)
                if self._operations is not None and console_port is not None:
                    tasks.create_task(self._operations.serve_console(console_port, services))
                self.ready.set()
                await asyncio.Event().wait()

    async def hand_over(self) -> None:
        """Returns once others have taken over what they can. `run` must still be running."""
        self._is_stopping = True
        if self.ready.is_set() and self.roles != {Role.CONTROLLER}:
            await self._membership.hand_over()
            if self._gateway is not None:
                await self._gateway.drain()

    async def close(self) -> None:
        if self.data_plane is not None:
            await self.data_plane.close()

    def why_unready(self) -> str | None:
        """Records flow while the quorum is down, so only a process that is nothing but a controller depends on it."""
        if self._is_stopping:
            return "The process is stopping."
        if not self.ready.is_set():
            return "The process is starting, or waits for the quorum."
        if self.controller is not None and self.roles == {Role.CONTROLLER}:
            return None if self.controller.has_leader else "The quorum has no leader."
        node = self.view.image.nodes.get(self._settings.node_id)
        if node is None or node.fenced:
            return "The controller has fenced this process."
        return "The broker cannot write to its disk." if node.disk_failed else None

    async def read_metrics(self) -> list[Reading]:
        roles = self.controller, self.data_plane, self._gateway, self._store, self._operations
        readings = [reading for role in roles if role is not None for reading in role.read_metrics()]
        if TRANSACTIONS in self._coordinators:
            readings += read_transactions(self._coordinators[TRANSACTIONS].machines(), self._environment.now_ms())
        if GROUPS in self._coordinators and self._services is not None:
            readings += await read_groups(self._coordinators[GROUPS].machines(), self._services)
        return readings

    def _create_roles(self, transport: Transport) -> None:
        settings, environment = self._settings, self._environment
        if Role.GATEWAY in self.roles:
            from gateway.security.authenticator import Authenticator

            self._authenticator = Authenticator(settings)
        if Role.OPERATIONS in self.roles:
            from operations.service import Operations

            self._operations = Operations(settings, environment)
        if not self.roles & ROLES_WITH_A_DIRECTORY:
            return
        directory = self._directory = DataDirectory(environment.disk, settings.directory, settings.node_id)
        if Role.CONTROLLER in self.roles:
            from metadata_quorum.service import Controller

            self.controller = Controller(settings, environment, transport, directory)
        if Role.DATA_PLANE in self.roles:
            from data_plane.service import DataPlane

            self.data_plane = DataPlane(settings, environment, self.view, directory, self._membership.report_disk)

    async def _join_cluster(self) -> None:
        reminder = asyncio.get_running_loop().call_later(
            _QUIET_WAIT_S, log.warning, "Still waiting for the quorum at %s.", ", ".join(self._voters)
        )
        try:
            await self.view.until(lambda image: bool(image.cluster_id))
            if self._directory is not None:
                self._directory.claim(self.view.image.cluster_id)
            if self.controller is not None:
                await self.controller.until_in_quorum()
        finally:
            reminder.cancel()

    async def _start_serving(
        self, services: Services, tasks: asyncio.TaskGroup, ports: "Sequence[Port]", buffers: Buffers
    ) -> None:
        data_plane = self.data_plane
        clean_stop_epoch = None if data_plane is None else await data_plane.recover()
        tasks.create_task(self._membership.run(clean_stop_epoch))
        if data_plane is not None:
            await race(self._membership.until_registered(), data_plane.report_to_restore(services.controller))
        epoch = await self._membership.until_registered()
        if data_plane is not None:
            tasks.create_task(data_plane.run(epoch, services))
        for kind, coordinator in self._coordinators.items():
            load = self._machine_of(kind, services)
            tasks.create_task(coordinator.run(load, self._settings.node_id, epoch, services.brokers))
        await self._membership.become_live()
        if self.roles & {Role.GATEWAY, Role.TXN_COORDINATOR}:
            tasks.create_task(services.producer_ids.run())
        if self._authenticator is not None:
            from gateway.service import Gateway

            self._gateway = Gateway(
                self._settings, self._environment, services, buffers, self._authenticator, self._store
            )
            self._gateway.add_routes(self._routes)
            tasks.create_task(self._gateway.run(ports))
        if self._operations is not None:
            tasks.create_task(self._operations.run(epoch, services))

    def _machine_of(self, kind: Kind, services: Services) -> Load:
        if kind is GROUPS:
            return partial(Groups, self._settings)
        if kind is SEQUENCERS:
            from data_plane.sequencer.machine import Sequencer

            return partial(Sequencer, Configs(self._settings), self._store)
        courier = Courier(services, self._environment.now_ms)
        return partial(Transactions, self._settings, courier.deliver, services.producer_ids.take_now)

    def _registration(self) -> Registration:
        settings = self._settings
        return Registration(
            node_id=settings.node_id,
            incarnation=self._environment.random.randbytes(16),
            roles=sorted(self.roles),
            address=settings.address,
            rack=settings.broker_rack,
            listeners=map(advertised, settings.client_listeners if Role.GATEWAY in self.roles else []),
            versions=encode_range(settings.cluster_versions),
        )
