"""The leader's side of the nodes' sessions. It alone fences and unfences, by what the heartbeats show."""

import asyncio
import logging
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

from headrace_core.configs import Configs
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.controller_pb2 import SessionRequest, SessionResponse
from headrace_core.generated.metadata_pb2 import Cause, Registration
from headrace_core.metadata.image import RESTORED, MetadataImage, Node
from headrace_core.rpc.transport import Link, Transport
from headrace_core.settings import Settings
from headrace_core.tasks import race
from metadata_quorum.decider import Decider, node_caller, not_controller
from metadata_quorum.log import MetadataLog
from metadata_quorum.rules.decision import Decision
from metadata_quorum.rules.nodes import decide_condition, decide_fence, decide_register

_TICK_MS = 100

log = logging.getLogger(__name__)


@dataclass
class _Pulse:
    """What this leader has seen of one incarnation."""

    streams: int = 0
    heartbeat: SessionRequest = field(default_factory=SessionRequest)
    # Counted in ticks, not read from a clock: time in which the controller itself stood still is held against nobody.
    silent_ms: int = 0


class Sessions:
    """Lasts for one term of leadership, so a new leader counts every node's silence afresh."""

    def __init__(self, metadata: MetadataLog, decider: Decider, transport: Transport, settings: Settings) -> None:
        self._metadata = metadata
        self._decider = decider
        self._transport = transport
        self._configs = Configs(settings)
        self._timeout_ms = settings.broker_session_timeout_ms
        self._controller = node_caller(settings.node_id)
        self._term = metadata.raft.leading_term
        self._pulses: defaultdict[int, _Pulse] = defaultdict(_Pulse)  # By epoch, which no two incarnations share.
        self._news = asyncio.Event()

    async def serve(self, link: Link[SessionResponse, SessionRequest]) -> None:
        request, _ = await link.receive()
        node_id, epoch = request.registration.node_id, await self._register(request)
        pulse = self._pulses[epoch]
        pulse.streams += 1
        try:
            while self._metadata.raft.leading_term == self._term:
                node = self._metadata.image.nodes.get(node_id)
                if node is None or node.epoch != epoch:
                    return  # The node opens a new stream, and its registration is then refused.
                pulse.silent_ms, pulse.heartbeat = 0, request
                if node.fenced or _has_new_condition(node, request):
                    self._news.set()
                link.send(SessionResponse(epoch=epoch))
                request, _ = await link.receive()
            raise not_controller()
        finally:
            pulse.streams -= 1
            self._news.set()

    async def watch(self) -> None:
        """Runs until it is cancelled, or until a decision is refused with NOT_CONTROLLER."""
        await race(self._count_silence(), self._judge_all())

    async def _judge_all(self) -> None:
        while True:
            await self._news.wait()
            self._news.clear()
            nodes = list(self._metadata.image.nodes.values())
            gone = await asyncio.gather(*map(self._is_gone, nodes))
            for node, is_gone in zip(nodes, gone, strict=True):
                await self._judge(node, is_gone)

    async def _count_silence(self) -> None:
        while True:
            if any(map(self._is_suspect, self._metadata.image.nodes.values())):
                self._news.set()
            await asyncio.sleep(_TICK_MS / 1000)
            for node in self._metadata.image.nodes.values():
                self._pulses[node.epoch].silent_ms += _TICK_MS

    async def _register(self, request: SessionRequest) -> int:
        image, registration = self._metadata.image, request.registration
        if request.cluster_id != image.cluster_id:
            raise Refusal(
                ErrorCode.INCONSISTENT_CLUSTER_ID,
                f"This process belongs to cluster {request.cluster_id}, but the quorum is that of {image.cluster_id}.",
            )
        held_epoch = request.epoch if request.HasField("epoch") else None
        if held_epoch is not None and image.has_voided(held_epoch):
            raise Refusal(ErrorCode.STALE_BROKER_EPOCH, RESTORED)
        if image.pending_restore is not None:
            raise not_controller()
        known = image.nodes.get(registration.node_id)
        if known is not None and held_epoch is None and _has_replaced(registration, known):
            await self._fence(known, Cause.CAUSE_NODE_STARTED, "it has started again")
        rule = partial(decide_register, configs=self._configs, registration=registration, held_epoch=held_epoch)
        caller = node_caller(registration.node_id, registration.address)
        return await self._decider.decide(rule, caller, Cause.CAUSE_NODE_STARTED)

    def _is_suspect(self, node: Node) -> bool:
        pulse = self._pulses[node.epoch]
        return not node.fenced and (pulse.streams == 0 or pulse.silent_ms > self._timeout_ms)

    async def _is_gone(self, node: Node) -> bool:
        pulse = self._pulses[node.epoch]
        return not node.fenced and pulse.streams == 0 and await self._transport.refuses_connections(node.address)

    async def _judge(self, node: Node, is_gone: bool) -> None:
        pulse = self._pulses[node.epoch]
        expired = pulse.silent_ms > self._timeout_ms
        if node.fenced:
            if pulse.heartbeat.ready and not pulse.heartbeat.stopping and pulse.streams > 0 and not expired:
                await self._unfence(node)
        elif is_gone and pulse.streams == 0:
            await self._fence(node, Cause.CAUSE_PROCESS_GONE, "its process is gone")
        elif expired:
            await self._fence(node, Cause.CAUSE_SESSION_EXPIRED, f"it was silent for {self._timeout_ms} ms")
        elif pulse.streams > 0 and _has_new_condition(node, pulse.heartbeat):
            await self._note_condition(node, pulse.heartbeat)

    async def _fence(self, node: Node, cause: Cause.ValueType, reason: str) -> None:
        rule = partial(decide_fence, configs=self._configs, node_id=node.id, epoch=node.epoch, fenced=True)
        if await self._decider.decide(rule, self._controller, cause):
            log.info("Fenced node %d: %s.", node.id, reason)

    async def _unfence(self, node: Node) -> None:
        rule = partial(decide_fence, configs=self._configs, node_id=node.id, epoch=node.epoch, fenced=False)
        registered_at = node.epoch - self._metadata.image.epoch_base
        if await self._decider.decide(rule, node_caller(node.id, node.address), Cause.CAUSE_NODE_READY, registered_at):
            log.info("Node %d is live, under epoch %d.", node.id, node.epoch)

    async def _note_condition(self, node: Node, heartbeat: SessionRequest) -> None:
        def rule(image: MetadataImage) -> Decision[bool]:
            return decide_condition(
                image, self._configs, node.id, node.epoch, heartbeat.stopping, heartbeat.disk_failed
            )

        if heartbeat.stopping:
            cause, event = Cause.CAUSE_NODE_STOPPING, "is stopping"
        elif heartbeat.disk_failed:
            cause, event = Cause.CAUSE_DISK_FAILED, "cannot write to its disk"
        else:
            cause, event = Cause.CAUSE_DISK_RECOVERED, "can write to its disk again"
        if await self._decider.decide(rule, node_caller(node.id, node.address), cause):
            log.info("Node %d %s.", node.id, event)


def _has_new_condition(node: Node, heartbeat: SessionRequest) -> bool:
    return (node.stopping, node.disk_failed) != (heartbeat.stopping, heartbeat.disk_failed)


def _has_replaced(registration: Registration, known: Node) -> bool:
    """A process that holds its predecessor's port has outlived it."""
    return registration.incarnation != known.incarnation and registration.address == known.address
