"""One broker in place of many: for the agent view, and for a request that names a diskless topic."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Protocol, TypeVar

from gateway.cluster import Cluster
from headrace_core.broker.interface import Append, Broker, Read
from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.generated import data_plane_pb2 as calls
from headrace_core.metadata.image import NO_LEADER, SEQUENCER
from headrace_core.tasks import race

_AWAY = ErrorCode.NOT_LEADER_OR_FOLLOWER
_GRACE_S = 0.05
_WATCH_MS = 500


class _OfPartition(Protocol):
    @property
    def topic_id(self) -> bytes: ...

    @property
    def partition(self) -> int: ...


_Query = TypeVar("_Query", bound=_OfPartition)
_Result = TypeVar("_Result")


class Router:
    """It never raises `Unavailable`: a broker that is away fails only its own partitions."""

    def __init__(self, cluster: Cluster, port_broker_id: int | None) -> None:
        """Replicated partitions go to the port's broker, or without one to their leaders."""
        self._cluster = cluster
        self._port_broker_id = port_broker_id

    def append(self, append: Append) -> None:
        if (broker := self._cluster.brokers.get(self._server_of(append))) is None:
            append.fail(Refusal(_AWAY))
        else:
            broker.append(append)

    async def read(self, reads: list[Read], max_wait_ms: int, min_bytes: int, max_bytes: int) -> None:
        sources = _grouped(reads, self._source_of)
        if len(sources) == 1:
            await self._read(*sources.popitem(), max_wait_ms, min_bytes, max_bytes)
            return
        clock, share = asyncio.get_running_loop().time, max(1, max_bytes // len(sources))
        deadline = clock() + max_wait_ms / 1000
        await self._look(sources, share)
        if (left_ms := round((deadline - clock()) * 1000)) > 0 and not _suffice(reads, min_bytes):
            lacking = min_bytes - _size(reads)
            waits = [self._read(n, own, left_ms, min(lacking + _size(own), share), share) for n, own in sources.items()]
            await race(*waits)
        _keep_within(reads, max_bytes)

    async def list_offsets(self, queries: list[calls.OffsetQuery]) -> list[calls.OffsetResult]:
        def ask(broker: Broker, share: list[calls.OffsetQuery]) -> Awaitable[list[calls.OffsetResult]]:
            is_sequencer = broker is self._cluster.brokers[SEQUENCER]
            return (self._cluster.diskless.reader if is_sequencer else broker).list_offsets(share)

        away = calls.OffsetResult(error_code=_AWAY, offset=-1, timestamp_ms=-1, leader_epoch=-1)
        return await self._ask_each(queries, ask, away)

    async def find_epoch_ends(self, queries: list[calls.EpochQuery]) -> list[calls.EpochEnd]:
        away = calls.EpochEnd(error_code=_AWAY, epoch=-1, end_offset=-1)
        return await self._ask_each(queries, lambda broker, share: broker.find_epoch_ends(share), away)

    async def describe_producers(self, queries: list[calls.ProducersQuery]) -> list[calls.ProducersResult]:
        away = calls.ProducersResult(error_code=_AWAY)
        return await self._ask_each(queries, lambda broker, share: broker.describe_producers(share), away)

    async def trim(self, partitions: list[calls.PartitionToTrim], timeout_ms: int) -> list[calls.TrimResult]:
        away = calls.TrimResult(error_code=_AWAY, start_offset=-1)
        return await self._ask_each(partitions, lambda broker, share: broker.trim(share, timeout_ms), away)

    async def describe_replicas(self) -> calls.DescribeReplicasResponse:
        return calls.DescribeReplicasResponse()

    def _server_of(self, asked: _OfPartition) -> int:
        partition = self._cluster.view.image.partition(asked.topic_id, asked.partition)
        if partition is None:
            return NO_LEADER
        return partition.leader if partition.is_diskless or self._port_broker_id is None else self._port_broker_id

    def _source_of(self, read: _OfPartition) -> int:
        """Records pass through this gateway, so its zone is the one that counts."""
        image, server, zone = self._cluster.view.image, self._server_of(read), self._cluster.settings.broker_rack
        partition = image.partition(read.topic_id, read.partition)
        if self._port_broker_id is not None or partition is None or server < 0 or not zone:
            return server
        return next((each for each in (server, *partition.isr) if image.nodes[each].rack == zone), server)

    async def _look(self, sources: dict[int, list[Read]], max_bytes: int) -> None:
        """Reads what is there now. Once one source has something, a slow one is left for the next fetch."""
        unheard, all_heard = set(sources), asyncio.Event()

        async def until_news(source: int, own: list[Read]) -> None:
            await self._read(source, own, 0, 0, max_bytes)
            unheard.remove(source)
            if not unheard:
                all_heard.set()
            await asyncio.sleep(_GRACE_S)
            while not _suffice(own, 1):
                await self._read(source, own, _WATCH_MS, 1, max_bytes)

        await race(all_heard.wait(), *(until_news(n, own) for n, own in sources.items()))

    async def _read(self, source: int, reads: list[Read], max_wait_ms: int, min_bytes: int, max_bytes: int) -> None:
        reader = self._cluster.diskless.reader if source == SEQUENCER else self._cluster.brokers.get(source)
        try:
            if reader is None:
                raise Unavailable("it is fenced")
            await reader.read(reads, max_wait_ms, min_bytes, max_bytes)
        except Unavailable:
            for read in reads:
                read.error_code = _AWAY
        doubtful = [each for each in reads if each.error_code == ErrorCode.OFFSET_NOT_AVAILABLE]
        for leader, own in _grouped(doubtful, self._server_of).items():
            if leader != source:  # Only a leader can call an offset out of range.
                for read in own:
                    read.error_code = ErrorCode.NONE
                await self._read(leader, own, 0, 0, max_bytes)
        for read in reads:
            if read.error_code:
                read.records = b""

    async def _ask_each(
        self,
        queries: Sequence[_Query],
        ask: Callable[[Broker, list[_Query]], Awaitable[list[_Result]]],
        away: _Result,
    ) -> list[_Result]:
        results = [away] * len(queries)

        async def ask_one(broker: Broker, indexes: list[int]) -> None:
            try:
                found = await ask(broker, [queries[index] for index in indexes])
            except Unavailable:
                return
            for index, result in zip(indexes, found, strict=True):
                results[index] = result

        async with asyncio.TaskGroup() as tasks:
            for server, indexes in _grouped(range(len(queries)), lambda n: self._server_of(queries[n])).items():
                if server in self._cluster.brokers:
                    tasks.create_task(ask_one(self._cluster.brokers[server], indexes))
        return results


def _grouped(items: Iterable[_Result], server_of: Callable[[_Result], int]) -> dict[int, list[_Result]]:
    groups = defaultdict(list)
    for each in items:
        groups[server_of(each)].append(each)
    return groups


def _size(reads: list[Read]) -> int:
    return sum(len(each.records) for each in reads)


def _suffice(reads: list[Read], min_bytes: int) -> bool:
    return _size(reads) >= min_bytes or any(each.error_code for each in reads)


def _keep_within(reads: list[Read], max_bytes: int) -> None:
    """Each source has returned its first batch whatever its size, and only one may."""
    kept_bytes = 0
    for read in reads:
        if kept_bytes > 0 and len(read.records) > min(read.max_bytes, max_bytes - kept_bytes):
            read.records, read.aborted = b"", None
        kept_bytes += len(read.records)
