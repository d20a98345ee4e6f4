"""A process's side of its session with the controller: it registers, sends heartbeats, and announces its stop."""

import asyncio
import logging
from contextlib import closing

from headrace_core.controller_client import PAUSE_BETWEEN_ROUNDS_S, ControllerClient
from headrace_core.errors import CannotStart, ErrorCode, Refusal, Unavailable
from headrace_core.generated.controller_pb2 import SessionRequest, SessionResponse
from headrace_core.generated.metadata_pb2 import Registration
from headrace_core.metadata.image import RESTORED, Delta, MetadataImage, Node
from headrace_core.metadata.view import MetadataView
from headrace_core.rpc.methods import SESSION
from headrace_core.rpc.transport import Link
from headrace_core.settings import Settings
from headrace_core.tasks import race, wait_at_most

_MIN_ANSWER_TIMEOUT_S = 1.0
_HAND_OVER_TIMEOUT_S = 5
_QUORUM_CHECK_S = 0.1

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
        self._heartbeat = SessionRequest()
        self._beat_now = asyncio.Event()

    async def until_registered(self) -> int:
        """Returns the epoch once the image holds this incarnation, and so everything that was decided before it."""
        await self._view.until(lambda image: self._own_node(image) is not None)
        return self._view.image.nodes[self._registration.node_id].epoch

    async def become_live(self) -> None:
        """Tells the controller that the process can serve, and returns once it has been unfenced."""
        self._heartbeat.ready = True
        self._beat_now.set()
        await self._view.until(lambda image: (node := self._own_node(image)) is not None and not node.fenced)

    def report_disk(self, has_failed: bool) -> None:
        self._heartbeat.disk_failed = has_failed
        self._beat_now.set()

    async def hand_over(self) -> None:
        """Announces a stop, and returns once others have taken over what they can, or there is no hope of that."""
        self._heartbeat.stopping = True
        self._beat_now.set()
        try:
            async with asyncio.timeout(_HAND_OVER_TIMEOUT_S):
                await race(self._view.until(self._is_relieved), self._until_quorum_is_lost())
        except TimeoutError:
            log.warning("Stopping without a hand-over: no controller answered within %d s.", _HAND_OVER_TIMEOUT_S)

    async def run(self, clean_stop_epoch: int | None) -> None:
        """Runs until it is cancelled. Raises `CannotStart` if the controller will not have this process."""
        self._registration.MergeFrom(Registration(clean_stop_epoch=clean_stop_epoch))
        self._view.subscribe(self._stop_if_restored)  # Before any role does, so that none acts on such an image.
        while True:
            for address in self._controller.voters:
                try:
                    await self._keep_session(address)
                except (Unavailable, TimeoutError):
                    self._controller.avoid(address)
                except Refusal as refusal:
                    self._consider(refusal)
            await asyncio.sleep(PAUSE_BETWEEN_ROUNDS_S)

    def _own_node(self, image: MetadataImage) -> Node | None:
        node = image.nodes.get(self._registration.node_id)
        return node if node is not None and node.incarnation == self._registration.incarnation else None

    def _stop_if_restored(self, image: MetadataImage, delta: Delta) -> None:
        if (node := self._own_node(image)) is not None and image.has_voided(node.epoch):
            raise CannotStart(RESTORED)

    def _is_relieved(self, image: MetadataImage) -> bool:
        node = self._own_node(image)
        return node is None or node.fenced or node.stopping

    async def _until_quorum_is_lost(self) -> None:
        while True:
            await asyncio.sleep(_QUORUM_CHECK_S)
            if await self._controller.has_lost_quorum():
                return

    async def _keep_session(self, address: str) -> None:
        with closing(await self._controller.transport.open(address, SESSION)) as link:
            cluster_id = self._view.image.cluster_id
            hello = SessionRequest(cluster_id=cluster_id, registration=self._registration, epoch=self._epoch)
            self._epoch = await self._exchange(link, hello)
            self._controller.prefer(address)
            log.debug("In session with the controller at %s, under epoch %d.", address, self._epoch)
            while True:
                await wait_at_most(self._beat_now, self._interval_s)
                await self._exchange(link, SessionRequest())

    async def _exchange(self, link: Link[SessionRequest, SessionResponse], request: SessionRequest) -> int:
        request.MergeFrom(self._heartbeat)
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
