"""Runs a node as a process of the operating system: with its lock, its ports, its transports and its signals."""

import asyncio
import logging
import secrets
import signal
from collections.abc import Callable, Set
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from typing import Any

import uvloop

from headrace.server import runtime
from headrace.server.node import Node
from headrace.server.vitals import Vitals
from headrace.sources import ask_for_zone, read_certificates, read_secret, read_text, validate
from headrace_core.directory import locked
from headrace_core.diskless.settings import OBJECTS_FOLDER
from headrace_core.environment import Environment
from headrace_core.errors import CannotStart
from headrace_core.net.addresses import split_address
from headrace_core.net.inbox import Buffers
from headrace_core.net.sockets import listen
from headrace_core.roles import ROLES_WITH_A_DIRECTORY, Role
from headrace_core.rpc.direct import DirectTransport
from headrace_core.rpc.grpc_client import GrpcTransport
from headrace_core.rpc.grpc_server import serving_grpc
from headrace_core.rpc.lane import Lane, lane_address
from headrace_core.rpc.router import Router
from headrace_core.rpc.secret import ClusterSecret
from headrace_core.rpc.transport import Routes
from headrace_core.settings import Settings
from headrace_core.tasks import race
from headrace_core.telemetry.otlp import exporting

_STRAGGLER_WAIT_S = 1

log = logging.getLogger(__name__)


def run_process(roles: Set[Role], settings: Settings, on_ready: Callable[[], None]) -> None:
    """Returns after SIGINT or SIGTERM. Raises `CannotStart`; any other exception is a bug or a failed disk."""
    _check_membership(roles, settings)
    settings = _completed(roles, settings)
    secret = _cluster_secret(roles, settings)
    runtime.prepare(settings)
    with ExitStack() as resources:
        if roles & ROLES_WITH_A_DIRECTORY:
            resources.enter_context(locked(settings.directory))
        try:
            uvloop.run(_Process(roles, settings, secret, resources).run(on_ready))
        except* CannotStart as failures:
            raise _first_leaf(failures) from None


class _Process:
    def __init__(self, roles: Set[Role], settings: Settings, secret: ClusterSecret, resources: ExitStack) -> None:
        self._roles = roles
        self._settings = settings
        self._secret = secret
        self._ports = []
        if Role.GATEWAY in roles:
            from gateway.admission import bind_ports

            self._ports = bind_ports(settings, resources)
        self._lane_port = resources.enter_context(listen(*lane_address(settings.internal_listener)))
        self._monitoring_port = resources.enter_context(listen(*split_address(settings.monitoring_address)))
        console = settings.console_listener if Role.OPERATIONS in roles else ""
        self._console_port = resources.enter_context(listen(*split_address(console))) if console else None
        self._routes = Routes()
        self._buffers = Buffers()
        self._lane = Lane(secret, self._buffers)

    async def run(self, on_ready: Callable[[], None]) -> None:
        stop = _stop_on_signal_or_bug()
        async with asyncio.TaskGroup() as calls, AsyncExitStack() as serving:
            node = Node(self._roles, self._settings, Environment(), self._transport(calls, serving), self._routes)
            settings, vitals = self._settings, Vitals(node, self._settings)
            for context in (
                exporting(vitals.identity, settings.tracing_max_traces_per_second, vitals.read),
                serving_grpc(settings.internal_listener, self._routes, self._secret, lambda: not node.why_unready()),
            ):
                await serving.enter_async_context(context)
            await race(
                node.run(self._ports, self._buffers, self._console_port),
                self._lane.serve(self._lane_port, self._routes),
                vitals.run(self._monitoring_port),
                runtime.return_spare_memory(self._buffers.pool),
                self._attend(node, on_ready, stop),
            )
        await node.close()  # Not after a bug: the logs are then left for recovery to check.
        # gRPC's tasks for the last calls outlive its server, and print a traceback if the loop has to cancel them.
        if stragglers := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(stragglers, timeout=_STRAGGLER_WAIT_S)
        log.info("Stopped.")

    def _transport(self, calls: asyncio.TaskGroup, serving: AsyncExitStack) -> Router:
        remote = GrpcTransport(self._secret, calls)
        serving.push_async_callback(remote.close)
        direct = DirectTransport(self._routes, calls)
        serving.callback(direct.close)
        lane = self._lane if self._settings.record_transport == "lane" else None
        return Router(self._settings.address, direct, remote, lane)

    async def _attend(self, node: Node, on_ready: Callable[[], None], stop: asyncio.Future[None]) -> None:
        await race(node.ready.wait(), asyncio.wait([stop]))
        if not stop.done():
            runtime.settle()
            on_ready()
        await stop
        await node.hand_over()


def _stop_on_signal_or_bug() -> asyncio.Future[None]:
    """The loop's own handler would log an exception from a callback and carry on."""
    loop = asyncio.get_running_loop()
    stop: asyncio.Future[None] = loop.create_future()

    def on_signal() -> None:
        if not stop.done():
            stop.set_result(None)

    def on_error(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        # A failure that nobody waited for, such as that of a thread whose caller was cancelled, names its future.
        if stop.done() or "exception" not in context or "future" in context:
            loop.default_exception_handler(context)
        else:
            stop.set_exception(context["exception"])

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, on_signal)
    loop.set_exception_handler(on_error)
    return stop


def _check_membership(roles: Set[Role], settings: Settings) -> None:
    is_voter = settings.node_id in settings.voters
    if Role.CONTROLLER in roles and not is_voter:
        raise CannotStart(f"A controller must be in 'controller.quorum.voters', and node {settings.node_id} is not.")
    if Role.CONTROLLER not in roles and not settings.controller_quorum_voters:
        raise CannotStart("A process without the role 'controller' needs 'controller.quorum.voters'.")
    if Role.CONTROLLER not in roles and is_voter:
        raise CannotStart(f"Node {settings.node_id} is a voter, so give this process another 'node.id'.")


def _is_whole_cluster(roles: Set[Role], settings: Settings) -> bool:
    return roles >= {*ROLES_WITH_A_DIRECTORY, Role.GATEWAY} and len(settings.voters) == 1


def _completed(roles: Set[Role], settings: Settings) -> Settings:
    found = {}
    if settings.broker_rack_command:
        found = {"broker.rack": ask_for_zone(settings.broker_rack_command), "broker.rack.command": ""}
    if not settings.diskless_store_url and _is_whole_cluster(roles, settings):
        found["diskless.store.url"] = str(settings.directory / OBJECTS_FOLDER)
    return validate(settings.model_dump(by_alias=True, exclude_unset=True) | found) if found else settings


def _cluster_secret(roles: Set[Role], settings: Settings) -> ClusterSecret:
    secret = read_secret(settings)
    if not secret and not settings.cluster_secret_file and _is_whole_cluster(roles, settings):
        secret = secrets.token_hex()  # A whole cluster in one process admits nobody.
    if not secret:
        raise CannotStart("The processes of a cluster share a secret: set 'cluster.secret' or 'cluster.secret.file'.")
    has_readers = Role.CONTROLLER in roles and settings.metadata_reader_secret_file
    reader_secret = read_text(Path(settings.metadata_reader_secret_file)).strip() if has_readers else ""
    return ClusterSecret(secret, reader_secret, read_certificates(settings))


def _first_leaf(failure: BaseException) -> BaseException:
    return _first_leaf(failure.exceptions[0]) if isinstance(failure, BaseExceptionGroup) else failure
