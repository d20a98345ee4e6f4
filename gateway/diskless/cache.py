"""A zone's cache of objects. Each object has one gateway in the zone that downloads it, and the others ask that one."""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise

from gateway.rendezvous import choose
from headrace_core.diskless.objects import download
from headrace_core.diskless.store import ObjectStore, StoreFailed
from headrace_core.errors import Unavailable
from headrace_core.generated.diskless_pb2 import ReadObjectRequest, ReadObjectResponse
from headrace_core.metadata.image import Delta, MetadataImage, Node
from headrace_core.roles import Role
from headrace_core.rpc.methods import READ_OBJECT
from headrace_core.rpc.transport import Link
from headrace_core.services import Services
from headrace_core.settings import Settings
from headrace_core.tasks import race

_DOWNLOADS_AT_ONCE = 8
_MAX_IDLE_LINKS = 16  # To each peer.
_OVERHEAD_BYTES = 512  # Of keeping one object.

Range = tuple[int, int]
"""A position and a size."""


class Cache:
    """Objects never change, so nothing in it is ever stale."""

    def __init__(
        self, settings: Settings, services: Services, store: ObjectStore, start: Callable[..., asyncio.Future[None]]
    ) -> None:
        self._settings = settings
        self._view = services.view
        self._transport = services.controller.transport
        self._store = store
        self._start = start
        self._kept: OrderedDict[str, memoryview] = OrderedDict()  # The least recently used first.
        self._kept_bytes = 0
        self._downloads: dict[str, asyncio.Future[memoryview | StoreFailed]] = {}
        self._download_slots = asyncio.Semaphore(_DOWNLOADS_AT_ONCE)
        self._zone: list[Node] = []
        self._idle_links = defaultdict[Node, list[Link[ReadObjectRequest, ReadObjectResponse]]](list)
        services.view.subscribe(self._follow)

    def keep(self, path: str, content: memoryview) -> None:
        if path not in self._kept:
            self._kept[path] = content
            self._kept_bytes += len(content) + _OVERHEAD_BYTES
        while self._kept_bytes > self._settings.diskless_cache_bytes:
            self._kept_bytes -= len(self._kept.popitem(last=False)[1]) + _OVERHEAD_BYTES

    async def read(self, path: str, ranges: Sequence[Range]) -> list[memoryview]:
        """Raises `StoreFailed`. A download goes on if its reader is cancelled."""
        keeper = None if path in self._kept else choose(self._zone, path)
        if keeper is not None and keeper.id != self._settings.node_id:
            with suppress(Unavailable, TimeoutError):
                return await self._ask(keeper, path, ranges)
        return await self._read_here(path, ranges)

    async def serve(self, link: Link[ReadObjectResponse, ReadObjectRequest]) -> None:
        while True:
            request, _ = await link.receive()
            ranges = list(zip(request.ranges[::2], request.ranges[1::2], strict=True))
            try:
                link.send(ReadObjectResponse(), list(await self._read_here(request.path, ranges)))
            except StoreFailed as failure:
                link.send(ReadObjectResponse(failure=str(failure)))

    def close(self) -> None:
        self._zone = []
        self._close_links_out_of_zone()

    async def _read_here(self, path: str, ranges: Sequence[Range]) -> list[memoryview]:
        if path in self._kept:
            self._kept.move_to_end(path)
        elif path not in self._downloads:
            self._downloads[path] = asyncio.get_running_loop().create_future()
            self._start(self._download(path))
        content = self._kept[path] if path in self._kept else await asyncio.shield(self._downloads[path])
        if isinstance(content, StoreFailed):
            raise StoreFailed(str(content))
        if any(position + size > len(content) for position, size in ranges):
            raise StoreFailed(f"{path} is cut short")
        return [content[position : position + size] for position, size in ranges]

    async def _download(self, path: str) -> None:
        try:
            async with self._download_slots:
                content = await download(self._store, path)
        except StoreFailed as failure:
            self._downloads.pop(path).set_result(failure)
        else:
            self.keep(path, content)
            self._downloads.pop(path).set_result(content)

    async def _ask(self, keeper: Node, path: str, ranges: Sequence[Range]) -> list[memoryview]:
        answers: list[tuple[ReadObjectResponse, memoryview]] = []

        async def converse() -> None:
            idle = self._idle_links.get(keeper)
            link = idle.pop() if idle else await self._transport.open(keeper.address, READ_OBJECT)
            try:
                link.send(ReadObjectRequest(path=path, ranges=[number for each in ranges for number in each]))
                response, records = await link.receive()
                answers.append((response, records.view))
            finally:
                if answers and keeper in self._zone and len(self._idle_links[keeper]) < _MAX_IDLE_LINKS:
                    self._idle_links[keeper].append(link)
                else:
                    link.close()

        async with asyncio.timeout(2 * self._settings.diskless_store_timeout_ms / 1000):
            await race(converse(), self._view.until(lambda _: keeper not in self._zone))
        if not answers:
            raise Unavailable("it has left")
        response, records = answers[0]
        if response.failure:
            raise StoreFailed(response.failure)
        return [records[start:stop] for start, stop in pairwise(accumulate((size for _, size in ranges), initial=0))]

    def _follow(self, image: MetadataImage, delta: Delta) -> None:
        if delta.nodes:
            self._zone = [each for each in image.serving(Role.GATEWAY) if each.rack == self._settings.broker_rack]
            self._close_links_out_of_zone()

    def _close_links_out_of_zone(self) -> None:
        for node in [each for each in self._idle_links if each not in self._zone]:
            for link in self._idle_links.pop(node):
                link.close()
