import asyncio
from contextlib import closing
from types import SimpleNamespace

from confluent_kafka import Consumer

from gateway.diskless.reader import Reader
from headrace_core.broker.interface import Read
from headrace_core.generated.data_plane_pb2 import ReadResult
from headrace_core.generated.diskless_pb2 import Extent, Location, SequencerReply
from tests.batches import build_batch
from tests.conftest import DISKLESS
from tests.diskless.observations import errors, objects, send
from tests.security.secured import Secured
from tests.wire import PartitionWire, error_of, values_of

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


def test_a_group_goes_on_from_its_committed_offset(cluster, name):
    def take_one():
        config = {"bootstrap.servers": cluster.bootstrap, "group.id": name, "auto.offset.reset": "earliest"}
        with closing(Consumer(config)) as consumer:
            consumer.subscribe([name])
            return consumer.poll(30).value()

    with PartitionWire.created(cluster.bootstrap, name, configs=DISKLESS) as partition:
        partition.write(b"first", b"second")

    assert [take_one(), take_one()] == [b"first", b"second"]


def test_tenants_that_share_an_object_each_read_only_their_own(tmp_path):
    settings = {"diskless.sequencer.num.partitions": 1, "diskless.flush.interval.ms": 60_000}
    settings["diskless.flush.bytes"] = 1500  # Only together do they fill an object.
    with (
        Secured(tmp_path, settings) as cluster,
        cluster.connect() as one,
        cluster.connect(tenant=cluster.new_tenant()) as other,
    ):
        values = {one: b"1" * 1000, other: b"2" * 1000}
        for wire, value in values.items():
            wire.create("orders", configs=DISKLESS)
            send(wire, [(("orders", 0), build_batch([value]))])
        assert (errors(one), errors(other), len(objects(cluster))) == (["NONE"], ["NONE"], 1)

        def fetch(wire, owner):
            wanted = [{"partition": 0, "fetch_offset": 0, "partition_max_bytes": 1 << 20}]
            topics = [{"topic_id": owner.describe("orders").topic_id, "partitions": wanted}]
            return wire.call("fetch", 13, replica_id=-1, topics=topics).responses[0].partitions[0]

        assert [values_of(fetch(wire, wire)) for wire in values] == [[each] for each in values.values()]
        assert error_of(fetch(other, one)) == "UNKNOWN_TOPIC_ID"
