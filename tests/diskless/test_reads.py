import asyncio
from types import SimpleNamespace

from gateway.diskless.reader import Reader
from headrace_core.broker.interface import Read
from headrace_core.generated.data_plane_pb2 import ReadResult
from headrace_core.generated.diskless_pb2 import Extent, Location, SequencerReply
from tests.batches import build_batch

BATCH = build_batch([b"x"])
COUNT = 15_000


def test_a_read_of_very_many_small_batches_leaves_some_for_the_next():
    extent = Extent(end_offset=COUNT, size=COUNT * len(BATCH))
    reads = [Read(b"topic", index, 0, 1000, 1 << 20) for index in range(3)]

    async def locate(shard, call, wait_ms):
        return SequencerReply(locations=[Location(result=ReadResult(high_watermark=COUNT), extents=[extent])] * 3)

    async def get(path, ranges):
        return [memoryview(BATCH * COUNT)] * len(ranges)

    async def read():
        sequencers = SimpleNamespace(shard_of=lambda topic_id: (b"state", 0), ask=locate)
        await Reader(sequencers, SimpleNamespace(read=get)).read(reads, 0, 1, 50 << 20)

    asyncio.run(read())

    assert [(each.error_code, len(each.records) // len(BATCH)) for each in reads] == [(0, 14_000), (0, 4000), (0, 0)]
