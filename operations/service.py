"""The role `operations`. Every instance serves the console, and the one that the metadata names keeps watch."""

import asyncio
import logging
import socket
from functools import partial
from importlib import import_module

from headrace_core.environment import Environment
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.operations_pb2 import BalanceRequest, BalanceResponse, ReportRequest, ReportResponse
from headrace_core.metadata.image import MetadataImage, Node
from headrace_core.net.sockets import until_called
from headrace_core.rpc.methods import BALANCE, REPORT
from headrace_core.rpc.transport import Routes
from headrace_core.security.certificates import Certificates
from headrace_core.services import Services
from headrace_core.settings import Settings
from headrace_core.tasks import race
from headrace_core.telemetry.metrics import Reading
from operations.helm import Helm
from operations.watch import Watch

log = logging.getLogger(__name__)


class Operations:
    def __init__(self, settings: Settings, environment: Environment) -> None:
        """Raises `CannotStart`."""
        self._settings = settings
        self._environment = environment
        self._watch: Watch | None = None
        has_tls = settings.console_listener and settings.listener_beside_http.has_tls
        self._certificates = Certificates(*settings.certificate_files) if has_tls else None

    def add_routes(self, routes: Routes) -> None:
        routes.add_unary(REPORT, self._report)
        routes.add_unary(BALANCE, self._balance)

    def read_metrics(self) -> list[Reading]:
        return [] if self._watch is None else list(self._watch.read_metrics())

    async def run(self, epoch: int, services: Services) -> None:
        """Runs until it is cancelled, if there is anything to do."""
        is_acting = partial(_is_acting, epoch)
        while self._settings.monitor_enable:
            await services.view.until(is_acting)
            log.info("Watching the cluster.")
            own = services.view.image.nodes[self._settings.node_id]
            self._watch = Watch(Helm(self._settings, self._environment, services, own))
            await race(self._watch.run(), services.view.until(partial(_has_ended, own)))
            self._watch = None

    async def serve_console(self, port: socket.socket, services: Services) -> None:
        """Runs until it is cancelled. Its libraries take time and memory, so they come with its first caller."""
        await until_called(port)
        module = await asyncio.to_thread(import_module, "operations.console.server")
        await module.serve(port, self._settings, self._environment, services, self._certificates)

    async def _report(self, request: ReportRequest) -> ReportResponse:
        return self._require_watch().report(request)

    async def _balance(self, request: BalanceRequest) -> BalanceResponse:
        return await self._require_watch().balancer.balance(request)

    def _require_watch(self) -> Watch:
        if not self._settings.monitor_enable:
            raise Refusal(ErrorCode.POLICY_VIOLATION, "The monitor is off: 'monitor.enable' is false.")
        if self._watch is None:
            raise Refusal(ErrorCode.NOT_COORDINATOR, "The monitor is moving to another process, so try again.")
        return self._watch


def _is_acting(epoch: int, image: MetadataImage) -> bool:
    return (acting := image.acting_operator()) is not None and acting.epoch == epoch


def _has_ended(own: Node, image: MetadataImage) -> bool:
    return not _is_acting(own.epoch, image) or image.nodes[own.id].live_from != own.live_from
