"""A process's own copy of the metadata, kept current by tailing the log."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from itertools import cycle

from headrace_core.errors import CannotStart, ErrorCode, Refusal, Unavailable
from headrace_core.generated.controller_pb2 import TailRequest
from headrace_core.generated.metadata_pb2 import Snapshot
from headrace_core.metadata.entries import apply_entry
from headrace_core.metadata.image import Delta, MetadataImage, compare
from headrace_core.metadata.snapshots import restore
from headrace_core.metadata.versions import SUPPORTED, encode_range
from headrace_core.rpc.methods import TAIL
from headrace_core.rpc.secret import WrongSecret
from headrace_core.rpc.transport import Transport

TAIL_KEEPALIVE_S = 0.5
_TAIL_SILENCE_S = 3 * TAIL_KEEPALIVE_S
_PAUSE_BETWEEN_VOTERS_S = 0.03

Subscriber = Callable[[MetadataImage, Delta], None]


class MetadataView:
    """All roles of a process share one, so they never disagree. While the quorum is down it keeps its last image."""

    def __init__(self, versions: range = SUPPORTED) -> None:
        self.image = MetadataImage()
        self._versions = versions
        self._subscribers: list[Subscriber] = []
        self._changed = asyncio.Event()

    def subscribe(self, subscriber: Subscriber) -> None:
        """Calls it now with all that exists, and then with each change, before anything else can see that change."""
        self._subscribers.append(subscriber)
        subscriber(self.image, compare(MetadataImage(), self.image))

    def unsubscribe(self, subscriber: Subscriber) -> None:
        self._subscribers.remove(subscriber)

    def publish(self, image: MetadataImage, delta: Delta) -> None:
        self.image = image
        for subscriber in self._subscribers:
            subscriber(image, delta)
        self._changed.set()

    async def until(self, holds: Callable[[MetadataImage], bool]) -> None:
        while not holds(self.image):
            self._changed.clear()
            await self._changed.wait()

    async def reach(self, offset: int, timeout_ms: int) -> bool:
        """Waits for the entry at `offset`, and returns whether it came in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_ms / 1000):
                await self.until(lambda image: image.offset >= offset)
        return self.image.offset >= offset

    async def follow(self, transport: Transport, voters: Sequence[str]) -> None:
        """Tails one voter after another, each for as long as it stays in touch. Runs until it is cancelled.

        Raises `CannotStart` if most of the voters turn this process away, or if it cannot read on from its image.
        """
        strangers: set[str] = set()
        for address in cycle(voters):
            strangers.discard(address)
            try:
                await self._tail(transport, address)
            except WrongSecret:
                strangers.add(address)
                if 2 * len(strangers) > len(voters):
                    raise CannotStart(f"The controller at {address} has another cluster secret.") from None
            except Refusal as refusal:  # If it is another cluster's, `Membership` says so.
                if refusal.code == ErrorCode.STALE_BROKER_EPOCH:
                    raise CannotStart(refusal.message) from None
            except (Unavailable, TimeoutError):
                pass
            await asyncio.sleep(_PAUSE_BETWEEN_VOTERS_S)

    async def _tail(self, transport: Transport, address: str) -> None:
        with closing(await transport.open(address, TAIL)) as link:
            link.send(self._request())
            snapshot = Snapshot()
            while True:
                async with asyncio.timeout(_TAIL_SILENCE_S):
                    response, _ = await link.receive()
                snapshot.MergeFrom(response.snapshot_part)
                if response.snapshot_complete:
                    image, snapshot = restore(snapshot), Snapshot()
                    self.publish(image, compare(self.image, image))
                for entry in response.entries:
                    self.publish(*apply_entry(self.image, entry, self._versions))

    def _request(self) -> TailRequest:
        image = self.image
        return TailRequest(
            cluster_id=image.cluster_id,
            next_offset=image.offset + 1,
            versions=encode_range(self._versions),
            previous_hash=image.entry_hash,
        )
