"""The streams between voters, which keep the messages of another cluster out of Raft."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import closing, suppress

from headrace_core.directory import DataDirectory
from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.generated.raft_pb2 import DeliverRequest, DeliverResponse, RaftMessage
from headrace_core.rpc.methods import DELIVER
from headrace_core.rpc.transport import Link, Transport
from headrace_core.tasks import race

_RECONNECT_PAUSE_S = 0.05
_STALL_TIMEOUT_S = 2.0


class Peers:
    """A message for a peer that has no working stream is dropped. Raft sends again."""

    def __init__(self, addresses: Mapping[int, str], transport: Transport, directory: DataDirectory) -> None:
        self._addresses = addresses
        self._transport = transport
        self._directory = directory
        self._links: dict[int, Link[DeliverRequest, DeliverResponse]] = {}
        self._foreign_peers: set[int] = set()

    def send(self, peer_id: int, message: RaftMessage) -> None:
        if (link := self._links.get(peer_id)) is not None:
            link.send(DeliverRequest(cluster_id=self._directory.cluster_id, message=message))

    async def serve(self, link: Link[DeliverResponse, DeliverRequest], deliver: Callable[[RaftMessage], None]) -> None:
        while True:
            request, _ = await link.receive()
            own_cluster_id = self._directory.cluster_id
            if own_cluster_id and request.cluster_id not in ("", own_cluster_id):
                raise Refusal(ErrorCode.INCONSISTENT_CLUSTER_ID, own_cluster_id)
            deliver(request.message)

    async def run(self) -> None:
        """Runs until it is cancelled. Raises `CannotStart` if most voters belong to another cluster."""
        async with asyncio.TaskGroup() as tasks:
            for peer_id in self._addresses:
                tasks.create_task(self._stay_connected(peer_id))

    async def _stay_connected(self, peer_id: int) -> None:
        while True:
            try:
                await self._hold_link(peer_id)
            except Refusal as refusal:
                self._foreign_peers.add(peer_id)
                if 2 * len(self._foreign_peers) > len(self._addresses) + 1:
                    raise self._directory.belongs_elsewhere(refusal.message) from None
            except Unavailable:
                self._foreign_peers.discard(peer_id)
            await asyncio.sleep(_RECONNECT_PAUSE_S)

    async def _hold_link(self, peer_id: int) -> None:
        with closing(await self._transport.open(self._addresses[peer_id], DELIVER)) as link:
            self._links[peer_id] = link
            try:
                # A peer never answers, so `receive` lasts as long as the stream.
                await race(link.receive(), _until_stalled(link))
            finally:
                del self._links[peer_id]


async def _until_stalled(link: Link[DeliverRequest, DeliverResponse]) -> None:
    """Raft never waits for a send, so this is what bounds the queue to a peer that has stopped reading."""
    with suppress(TimeoutError):
        while True:
            await asyncio.sleep(_STALL_TIMEOUT_S)
            async with asyncio.timeout(_STALL_TIMEOUT_S):
                await link.drain()
