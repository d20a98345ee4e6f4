"""A broker in another process."""

import asyncio

from headrace_core.broker.interface import Append, Read
from headrace_core.broker.remote_appends import RemoteAppends
from headrace_core.broker.remote_reads import RemoteReads
from headrace_core.errors import Unavailable
from headrace_core.generated import data_plane_pb2 as calls
from headrace_core.metadata.view import MetadataView
from headrace_core.rpc.methods import DESCRIBE_PRODUCERS, DESCRIBE_REPLICAS, FIND_EPOCH_ENDS, LIST_OFFSETS, TRIM
from headrace_core.rpc.transport import Request, Response, Transport, Unary
from headrace_core.tasks import race

_QUERY_TIMEOUT_MS = 10_000
_FENCED = "it was fenced"


class RemoteBroker:
    def __init__(self, address: str, transport: Transport, view: MetadataView) -> None:
        self._address = address
        self._transport = transport
        self._view = view
        self._appends = RemoteAppends(address, transport, view)
        self._reads = RemoteReads(address, transport, view)
        self._closed = asyncio.Event()

    async def run(self) -> None:
        """Runs until it is cancelled. `close` must follow."""
        await race(self._appends.run(), self._reads.run())

    def close(self) -> None:
        """Fails every call in flight."""
        self._closed.set()
        self._appends.fail_all(_FENCED)
        self._reads.fail_all(_FENCED)

    def append(self, append: Append) -> None:
        self._appends.append(append)

    async def read(self, reads: list[Read], max_wait_ms: int, min_bytes: int, max_bytes: int) -> None:
        await self._reads.read(reads, max_wait_ms, min_bytes, max_bytes)

    async def list_offsets(self, queries: list[calls.OffsetQuery]) -> list[calls.OffsetResult]:
        request = calls.ListOffsetsRequest(metadata_offset=self._view.image.offset, queries=queries)
        return list((await self._query(LIST_OFFSETS, request)).results)

    async def find_epoch_ends(self, queries: list[calls.EpochQuery]) -> list[calls.EpochEnd]:
        request = calls.FindEpochEndsRequest(metadata_offset=self._view.image.offset, queries=queries)
        return list((await self._query(FIND_EPOCH_ENDS, request)).results)

    async def describe_producers(self, queries: list[calls.ProducersQuery]) -> list[calls.ProducersResult]:
        request = calls.DescribeProducersRequest(metadata_offset=self._view.image.offset, queries=queries)
        return list((await self._query(DESCRIBE_PRODUCERS, request)).results)

    async def trim(self, partitions: list[calls.PartitionToTrim], timeout_ms: int) -> list[calls.TrimResult]:
        offset = self._view.image.offset
        request = calls.TrimRequest(metadata_offset=offset, timeout_ms=timeout_ms, partitions=partitions)
        return list((await self._query(TRIM, request, timeout_ms)).results)

    async def describe_replicas(self) -> calls.DescribeReplicasResponse:
        request = calls.DescribeReplicasRequest(metadata_offset=self._view.image.offset)
        return await self._query(DESCRIBE_REPLICAS, request)

    async def _query(self, method: Unary[Request, Response], request: Request, wait_ms: int = 0) -> Response:
        responses: list[Response] = []

        async def call() -> None:
            responses.append(await self._transport.call(self._address, method, request, wait_ms + _QUERY_TIMEOUT_MS))

        await race(call(), self._closed.wait())
        if not responses:
            raise Unavailable(_FENCED)
        return responses[0]
