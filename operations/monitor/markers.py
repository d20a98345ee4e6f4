"""Finds the commits that only transaction markers follow.

A consumer that commits the offset after its last record stays before them, and would look stalled on a quiet topic.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice

from headrace_core.broker.interface import Broker, Read
from headrace_core.buffers import Slice, join_chunks
from headrace_core.errors import Refusal, Unavailable
from headrace_core.metadata.image import MetadataImage, PartitionKey
from headrace_core.records.batch import split_batches
from operations.monitor.trends import Place

_MAX_MARKERS = 8
_READ_BYTES = 1024  # So many markers fit.
_MAX_READS = 1000
_MAX_TOTAL_BYTES = 1 << 24
_TIMEOUT_S = 1.0


class Markers:
    """It reads from a place once for each end, and only where the end stands still."""

    def __init__(self) -> None:
        self._ends: Mapping[PartitionKey, int] = {}
        self._known: dict[Place, bool] = {}

    async def find_caught_up(
        self,
        places: Iterable[Place],
        ends: Mapping[PartitionKey, int],
        image: MetadataImage,
        brokers: Mapping[int, Broker],
    ) -> set[Place]:
        quiet = {key: end for key, end in ends.items() if self._ends.get(key) == end}
        near = [
            (key, offset) for key, offset in places if offset >= 0 and 0 < quiet.get(key, 0) - offset <= _MAX_MARKERS
        ]
        self._ends, self._known = ends, {each: self._known[each] for each in near if each in self._known}
        reads = defaultdict[int, list[Read]](list)
        unknown = ((key, offset, image.partition(*key)) for key, offset in near if (key, offset) not in self._known)
        wanted = (
            (each.leader, Read(*key, each.leader_epoch, offset, _READ_BYTES))
            for key, offset, each in unknown
            if each is not None and not each.is_diskless  # Only a gateway can read one of those.
        )
        for leader, read in islice(wanted, _MAX_READS):
            reads[leader].append(read)
        await asyncio.gather(*(self._read(brokers[leader], own) for leader, own in reads.items() if leader in brokers))
        return {place for place, is_caught_up in self._known.items() if is_caught_up}

    async def _read(self, broker: Broker, reads: list[Read]) -> None:
        with suppress(Unavailable, Refusal, TimeoutError):
            async with asyncio.timeout(_TIMEOUT_S):
                await broker.read(reads, 0, 0, _MAX_TOTAL_BYTES)
            for read in reads:
                if read.high_watermark >= 0:
                    self._known[(read.topic_id, read.partition), read.offset] = _has_only_markers(read)


def _has_only_markers(read: Read) -> bool:
    batches = split_batches(Slice.copy_of(join_chunks([read.records])))
    return bool(batches) and all(each.is_control for each in batches) and batches[-1].end_offset >= read.high_watermark
