"""Unmodified clients and tools on logs that the server has rewritten."""

import contextlib
import json
import threading

import confluent_kafka
import pytest

from benchmarks.testbed import Topics, kafka_tool, wait_until
from benchmarks.testbed.segments import segment_files, stored_batches
from tests.batches import CODECS, TIMESTAMP_MS, Record
from tests.interop.clients import CODECS as CODEC_NAMES
from tests.wire import BROKER, PartitionWire, Wire

EAGER = {"cleanup.policy": "compact", "max.compaction.lag.ms": "1"}


def seen(records):
    return [(each.key, each.value, each.timestamp_ms) for each in records]


@pytest.fixture(scope="module")
def rewritten(cluster):
    """A topic with every kind of batch that the server writes, and the records that are left in it."""
    with PartitionWire.created(cluster.bootstrap, "rewritten") as partition:
        header, left = {"producer_id": partition.producer_id(), "producer_epoch": 0}, []
        for number, codec in enumerate(CODECS):
            partition.write(Record(b"old", b"churn"), **header, base_sequence=number)
            partition.write(Record(b"old", b"churn"))
            kept = [Record(b"value " * 50, codec.encode(), (), 5), Record(None, b"no " + codec.encode())]
            partition.write(Record(b"old", b"churn"), *kept, codec=codec)
            left += [(kept[0].key, kept[0].value, 5), (kept[1].key, None, TIMESTAMP_MS)]
        for codec in ("uncompressed", *CODEC_NAMES[1:]):
            partition.alter("rewritten", {"compression.type": codec})
            left.append((b"into " + codec.encode(), bytes(range(256)) * 400, TIMESTAMP_MS))
            partition.write(Record(left[-1][1], left[-1][0]), codec="xerial" if codec == "gzip" else "gzip")
        left.append((b"churn", b"new", TIMESTAMP_MS))
        partition.write(Record(b"new", b"churn"))
        partition.alter("rewritten", EAGER)
        wait_until(lambda: len(partition.records()) == len(left), "the cleaner")
    return left


def test_a_client_reads_cleaned_and_recompressed_batches(cluster, client, rewritten):
    assert seen(client.consume(cluster.bootstrap, "rewritten", len(rewritten))) == rewritten


def test_they_keep_their_codecs_and_kafkas_tool_reads_them(cluster, rewritten):
    codecs = [batch.codec for batch in stored_batches(cluster.directory, "rewritten") if batch.record_count]
    dump = kafka_tool(
        "DumpLogSegments", "--deep-iteration", "--files", segment_files(cluster.directory, "rewritten")[0]
    )

    assert codecs == [*(codec for codec, _ in CODECS.values()), 0, 1, 2, 3, 4, 4]
    assert (dump.count("| offset:"), dump.count("isvalid: false")) == (len(rewritten), 0)
    assert dump.count("deleteHorizonMs: OptionalLong[") == len(CODECS)


def read_to_the_end(bootstrap, topic, on_record):
    """Returns the offset at which librdkafka finds the end. It checks every CRC, and fails on any error."""
    config = {"bootstrap.servers": bootstrap, "group.id": "unused", "enable.auto.commit": False, "check.crcs": True}
    config |= {"enable.partition.eof": True, "auto.offset.reset": "earliest", "fetch.wait.max.ms": 10}
    config |= {"max.partition.fetch.bytes": 20_000, "fetch.error.backoff.ms": 0, "log_level": 0}
    with contextlib.closing(confluent_kafka.Consumer(config)) as consumer:
        consumer.assign([confluent_kafka.TopicPartition(topic, 0, confluent_kafka.OFFSET_BEGINNING)])
        while not (message := consumer.poll(30)).error():
            on_record(message)
        assert message.error().code() == confluent_kafka.KafkaError._PARTITION_EOF
        return message.offset()


def test_a_consumer_reaches_the_end_of_a_topic_whose_last_records_are_gone(any_cluster, name):
    with PartitionWire.created(any_cluster.bootstrap, name, configs=EAGER | {"delete.retention.ms": "0"}) as partition:
        partition.write(Record(b"1", b"kept"), Record(b"1", b"deleted"))
        partition.write(Record(None, b"deleted"))
        wait_until(lambda: len(partition.records()) == 1, "the tombstone to go")
    messages = []

    assert read_to_the_end(any_cluster.bootstrap, name, messages.append) == 3
    assert [each.key() for each in messages] == [b"kept"]


def test_a_consumer_gets_whole_batches_in_order_during_retention_and_cleaning(any_cluster, name):
    configs = {"cleanup.policy": "compact,delete", "segment.bytes": str(1 << 20), "retention.bytes": "3000000"}
    configs |= {"min.cleanable.dirty.ratio": "0", "file.delete.delay.ms": "0"}
    is_over, offsets, gaps = threading.Event(), [], set()

    def record_at(offset):
        return Record(b"%09d" % offset * 500, b"%d" % (offset if offset % 2 else 0))

    def write(partition):
        offset = 0
        while not is_over.wait(0.01):
            offset = partition.write(*map(record_at, range(offset, offset + 5))) + 5

    def check(message):
        assert Record(message.value(), message.key()) == record_at(message.offset())
        assert not offsets or message.offset() > offsets[-1]
        gaps.add(message.offset() - offsets[-1] if offsets else 0)
        offsets.append(message.offset())

    def has_seen_both():
        offsets.clear()
        read_to_the_end(any_cluster.bootstrap, name, check)
        return offsets and offsets[0] > 500 and 2 in gaps

    with PartitionWire.created(any_cluster.bootstrap, name, factor=-1, configs=configs) as partition:
        writer = threading.Thread(target=write, args=[partition])
        writer.start()
        try:
            wait_until(has_seen_both, "a read that meets both deleted and cleaned segments")
        finally:
            is_over.set()
            writer.join()


def test_kafkas_tools_change_settings_and_throttle_a_move(shared_clusters, name, tmp_path):
    cluster, plan = shared_clusters("separate"), tmp_path / "plan.json"
    Topics(cluster.bootstrap).create(name)
    plan.write_text(json.dumps({"version": 1, "partitions": [{"topic": name, "partition": 0, "replicas": [1, 2, 3]}]}))

    def tool(class_name, *arguments):
        return kafka_tool(class_name, "--bootstrap-server", cluster.bootstrap, *arguments)

    tool("ConfigCommand", "--topic", name, "--alter", "--add-config", "cleanup.policy=[compact,delete]")
    move = ("reassign.ReassignPartitionsCommand", "--reassignment-json-file", plan)
    tool(*move, "--execute", "--throttle", "1000000")
    assert "follower.replication.throttled.replicas=0:" in tool("TopicCommand", "--describe", "--topic", name)
    assert "is completed" in tool(*move, "--verify")

    with Wire(cluster.bootstrap) as wire:
        assert {key for key, each in wire.configs(name).items() if each.config_source == 1} == {"cleanup.policy"}
        assert wire.configs("1", BROKER)["leader.replication.throttled.rate"].config_source == 5
