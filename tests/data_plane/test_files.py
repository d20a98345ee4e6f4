"""The files of a real broker."""

import re

from benchmarks.testbed import Headrace, Topics, kafka_tool
from tests.batches import TIMESTAMP_MS
from tests.wire import PartitionWire


def test_segments_roll_and_kafkas_tool_reads_them_and_their_indexes(tmp_path):
    with Headrace(tmp_path / "data") as cluster:
        Topics(cluster.bootstrap).create("orders", config={"segment.bytes": "1048576", "segment.ms": "60000"})
        with PartitionWire(cluster.bootstrap, "orders") as partition:
            for number in range(12):
                partition.write(b"%d " % number + b"x" * 100_000, timestamp_ms=TIMESTAMP_MS + number)
            partition.write(b"later", codec="zstd", timestamp_ms=TIMESTAMP_MS + 100_000)
    (directory,) = cluster.directory.glob("**/orders-0")
    segments = sorted(directory.glob("*.log"))
    assert [segment.name for segment in segments] == [f"{offset:020d}.log" for offset in (0, 10, 12)]

    dump = kafka_tool("DumpLogSegments", "--print-data-log", "--files", ",".join(map(str, segments)))
    indexes = kafka_tool("DumpLogSegments", "--files", ",".join(map(str, directory.glob("*00000.*index"))))

    assert dump.count("isvalid: true") == 13
    assert re.findall(r"payload: (\w+)", dump) == [*map(str, range(12)), "later"]
    assert "offset: 9 position: " in indexes
    assert f"timestamp: {TIMESTAMP_MS + 9} offset: 9" in indexes

    for index in directory.glob("*index"):
        index.unlink()
    with cluster, PartitionWire(cluster.bootstrap, "orders") as partition:
        assert partition.list_offset(TIMESTAMP_MS + 7).offset == 7
        assert len(partition.values()) == 13


def test_topics_that_sync_acknowledge_and_serve_their_records(any_cluster, name):
    for setting, value in {"flush.messages": "1", "flush.ms": "1"}.items():
        Topics(any_cluster.bootstrap).create(f"{name}-{setting}", config={setting: value})
        with PartitionWire(any_cluster.bootstrap, f"{name}-{setting}") as partition:
            assert [partition.write(b"a"), partition.write(b"b")] == [0, 1]
            assert partition.values() == [b"a", b"b"]
