"""A broker in another process."""

from headrace_core.broker.interface import Append, Read
from headrace_core.broker.remote_appends import RemoteAppends
from headrace_core.broker.remote_reads import RemoteReads
from headrace_core.generated import data_plane_pb2 as calls
from headrace_core.metadata.view import MetadataView
from headrace_core.rpc.methods import FIND_EPOCH_ENDS, LIST_OFFSETS
from headrace_core.rpc.transport import Transport
from headrace_core.tasks import race

_QUERY_TIMEOUT_MS = 10_000


class RemoteBroker:
    def __init__(self, address: str, transport: Transport, view: MetadataView) -> None:
        self._address = address
        self._transport = transport
        self._view = view
        self._appends = RemoteAppends(address, transport, view)
        self._reads = RemoteReads(address, transport, view)

    async def run(self) -> None:
        """Runs until it is cancelled, and then fails every append and read in flight."""
        try:
            await race(self._appends.run(), self._reads.run())
        finally:
            self._appends.fail_all("it was fenced")
            self._reads.fail_all("it was fenced")

    def append(self, append: Append) -> None:
        self._appends.append(append)

    async def read(self, reads: list[Read], max_wait_ms: int, min_bytes: int, max_bytes: int) -> None:
        await self._reads.read(reads, max_wait_ms, min_bytes, max_bytes)

    async def list_offsets(self, queries: list[calls.OffsetQuery]) -> list[calls.OffsetResult]:
        request = calls.ListOffsetsRequest(metadata_offset=self._view.image.offset, queries=queries)
        return list((await self._transport.call(self._address, LIST_OFFSETS, request, _QUERY_TIMEOUT_MS)).results)

    async def find_epoch_ends(self, queries: list[calls.EpochQuery]) -> list[calls.EpochEnd]:
        request = calls.FindEpochEndsRequest(metadata_offset=self._view.image.offset, queries=queries)
        return list((await self._transport.call(self._address, FIND_EPOCH_ENDS, request, _QUERY_TIMEOUT_MS)).results)
