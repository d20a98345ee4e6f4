"""A process's side of its session with the controller: it registers, and then sends heartbeats."""

import asyncio
import logging
from contextlib import closing, suppress

from headrace_core.controller_client import PAUSE_BETWEEN_ROUNDS_S, ControllerClient
from headrace_core.errors import CannotStart, ErrorCode, Refusal, Unavailable
from headrace_core.generated.controller_pb2 import SessionRequest, SessionResponse
from headrace_core.generated.metadata_pb2 import Registration
from headrace_core.metadata.view import MetadataView
from headrace_core.rpc.methods import SESSION
from headrace_core.rpc.transport import Link
from headrace_core.settings import Settings

_MIN_ANSWER_TIMEOUT_S = 1.0

log = logging.getLogger(__name__)


class Membership:
    def __init__(
        self, registration: Registration, settings: Settings, controller: ControllerClient, view: MetadataView
    ) -> None:
        self._registration = registration
        self._controller = controller
        self._view = view
        self._interval_s = settings.broker_heartbeat_interval_ms / 1000
        # An earlier holder of the node id may need one whole session to be fenced.
        self._patience_s = 2 * settings.broker_session_timeout_ms / 1000
        self._duplicate_since: float | None = None
        self._epoch: int | None = None
        self._registered = asyncio.Event()
        self._ready = False
        self._beat_now = asyncio.Event()

    async def until_registered(self) -> None:
        """Returns once the image holds this incarnation, and so everything that was decided before it."""
        await self._registered.wait()
        await self._view.until(lambda image: self._epoch is not None and image.offset >= self._epoch)

    async def become_live(self) -> None:
        """Tells the controller that the process can serve, and returns once it has been unfenced."""
        self._ready = True
        self._beat_now.set()
        await self._view.until(lambda image: not image.nodes[self._registration.node_id].fenced)

    async def run(self) -> None:
        """Runs until it is cancelled. Raises `CannotStart` if the controller will not have this process."""
        while True:
            for address in self._controller.voters:
                try:
                    await self._keep_session(address)
                except (Unavailable, TimeoutError):
                    self._controller.avoid(address)
                except Refusal as refusal:
                    self._consider(refusal)
            await asyncio.sleep(PAUSE_BETWEEN_ROUNDS_S)

    async def _keep_session(self, address: str) -> None:
        with closing(await self._controller.transport.open(address, SESSION)) as link:
            hello = SessionRequest(
                cluster_id=self._view.image.cluster_id,
                registration=self._registration,
                epoch=self._epoch,
                ready=self._ready,
            )
            self._epoch = await self._exchange(link, hello)
            self._registered.set()
            self._controller.prefer(address)
            log.debug("In session with the controller at %s, under epoch %d.", address, self._epoch)
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._interval_s):
                        await self._beat_now.wait()
                self._beat_now.clear()
                await self._exchange(link, SessionRequest(ready=self._ready))

    async def _exchange(self, link: Link[SessionRequest, SessionResponse], request: SessionRequest) -> int:
        link.send(request)
        async with asyncio.timeout(max(2 * self._interval_s, _MIN_ANSWER_TIMEOUT_S)):
            response, _ = await link.receive()
        return response.epoch

    def _consider(self, refusal: Refusal) -> None:
        if refusal.code == ErrorCode.NOT_CONTROLLER:
            return
        if refusal.code == ErrorCode.DUPLICATE_BROKER_REGISTRATION:
            now = asyncio.get_running_loop().time()
            if self._duplicate_since is None:
                self._duplicate_since = now
            if now - self._duplicate_since < self._patience_s:
                return
        raise CannotStart(refusal.message)
