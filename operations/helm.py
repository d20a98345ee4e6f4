"""The acting instance's hold on the cluster: what it may ask of nodes, and of the controller under its epoch."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress

from headrace_core.configs import Configs
from headrace_core.environment import Environment
from headrace_core.errors import Refusal, Unavailable
from headrace_core.generated.controller_pb2 import SteerRequest
from headrace_core.generated.metadata_pb2 import Caller
from headrace_core.metadata.image import INTERNAL_TENANT, MetadataImage, Node
from headrace_core.rpc.methods import STEER
from headrace_core.rpc.transport import Request, Response, Unary
from headrace_core.services import Services
from headrace_core.settings import Settings

NODE_TIMEOUT_MS = 2500
_CONTROLLER_TIMEOUT_MS = 5000

log = logging.getLogger(__name__)


class Helm:
    def __init__(self, settings: Settings, environment: Environment, services: Services, own: Node) -> None:
        self.environment = environment
        self.services = services
        self.clock = asyncio.get_running_loop().time
        self.caller = Caller(principal=f"Node:{settings.node_id}", tenant=INTERNAL_TENANT)
        self._configs = Configs(settings)
        self.own = own
        self._last_complaint = ""

    @property
    def image(self) -> MetadataImage:
        return self.services.view.image

    @property
    def settings(self) -> Settings:
        return self.settings_of(self.own.id)

    def settings_of(self, node_id: int) -> Settings:
        return self._configs.of_broker(self.image, node_id)

    async def ask(self, node: Node, method: Unary[Request, Response], request: Request) -> Response | None:
        with suppress(Unavailable, Refusal):
            return await self.services.controller.transport.call(node.address, method, request, NODE_TIMEOUT_MS)
        return None

    async def ask_all(
        self, nodes: Iterable[Node], method: Unary[Request, Response], request: Request
    ) -> dict[Node, Response]:
        """Those that answer."""
        asked = list(nodes)
        answers = await asyncio.gather(*(self.ask(node, method, request) for node in asked))
        return {node: answer for node, answer in zip(asked, answers, strict=True) if answer is not None}

    async def steer(self, request: SteerRequest) -> bool:
        request.node_epoch, request.live_from = self.own.epoch, self.own.live_from
        if not request.HasField("caller"):
            request.caller.CopyFrom(self.caller)
        return await self.decide(STEER, request) is not None

    async def decide(self, method: Unary[Request, Response], request: Request) -> Response | None:
        """Returns once `image` shows what was decided. After a failure, the next round finds what is still to do."""
        try:
            return await self.services.controller.decide(method, request, _CONTROLLER_TIMEOUT_MS, self.services.view)
        except Unavailable:
            return None
        except Refusal as refusal:
            self.complain(f"The controller has refused: {refusal.message}")
            return None

    def complain(self, sentence: str) -> None:
        """Once, since every round may meet the same obstacle."""
        if sentence != self._last_complaint:
            self._last_complaint = sentence
            log.warning("%s", sentence)
