"""Apache Kafka's brokers learn of a change a moment after it is answered, so these wait for what they expect."""

import pytest

from benchmarks.testbed import wait_until
from benchmarks.testbed.segments import segment_files, stored_batches
from tests.batches import Record, build_batch
from tests.wire import APPEND, BROKER, SUBTRACT, TOPIC, PartitionWire, Wire, error_of

TIERED = ("remote.", "local.retention.")
FROM_TOPIC, FROM_BROKER, FROM_CLUSTER, FROM_PROCESS, FROM_DEFAULT = 1, 2, 3, 4, 5


def given(wire, name):
    return {key: each.value for key, each in wire.configs(name).items() if each.config_source == FROM_TOPIC}


def settles_on(wire, name, expected):
    wait_until(lambda: given(wire, name) == expected, f"the settings {expected}")


def test_a_topic_has_every_setting_of_apache_kafka_but_tiered_storage(cluster, apache_kafka, new_partition, name):
    def described(server):
        entries = new_partition(server).configs(name).items()
        return {key: (each.value, each.config_type, each.read_only) for key, each in entries}

    theirs = described(apache_kafka)

    ours = described(cluster)
    del ours["diskless.enable"]
    assert ours == {key: each for key, each in theirs.items() if not key.startswith(TIERED)}
    with Wire(cluster.bootstrap) as wire:
        for key in (key for key in theirs if key.startswith(TIERED)):
            refused = wire.alter(name, {key: theirs[key][0]})
            assert (error_of(refused), f"{key!r} is for tiered" in refused.error_message) == ("INVALID_CONFIG", True)


def test_settings_are_set_deleted_appended_to_and_subtracted_from(partition, name):
    assert error_of(partition.alter(name, {"segment.ms": "1000", "retention.bytes": "5000000"})) == "NONE"
    assert error_of(partition.alter(name, {"retention.bytes": None, "flush.ms": None})) == "NONE"
    assert error_of(partition.alter(name, {"cleanup.policy": "compact"}, operation=APPEND)) == "NONE"
    settles_on(partition, name, {"segment.ms": "1000", "cleanup.policy": "delete,compact"})

    assert error_of(partition.alter(name, {"cleanup.policy": "delete"}, operation=SUBTRACT)) == "NONE"
    settles_on(partition, name, {"segment.ms": "1000", "cleanup.policy": "compact"})


def test_alter_configs_replaces_all_settings(server, new_partition, name):
    partition = new_partition(server, configs={"segment.ms": "1000"})
    resources = [{"resource_type": TOPIC, "resource_name": name, "configs": [{"name": "flush.ms", "value": "9"}]}]

    assert error_of(partition.call("alter_configs", resources=resources).responses[0]) == "NONE"

    settles_on(partition, name, {"flush.ms": "9"})


def test_a_bad_change_or_a_trial_changes_nothing(partition, name):
    good = {"segment.ms": "1000"}
    for bad in [
        {"retention.ms": "soon"},
        {"retention.ms": "-2"},
        {"retention.m": "1"},
        {"cleanup.policy": "shred"},
        {"compression.gzip.level": "0"},
        {"min.cleanable.dirty.ratio": "1.5"},
        {"min.compaction.lag.ms": "2", "max.compaction.lag.ms": "1"},
        {"leader.replication.throttled.replicas": "0-1"},
    ]:
        assert error_of(partition.alter(name, good | bad)) == "INVALID_CONFIG", bad
        assert error_of(partition.alter(name, good | bad, validate_only=True)) == "INVALID_CONFIG", bad
    assert error_of(partition.alter(name, good, operation=APPEND)) == "INVALID_CONFIG"
    assert error_of(partition.alter(name, good, validate_only=True)) == "NONE"

    partition.alter(name, {"flush.ms": "9"})
    settles_on(partition, name, {"flush.ms": "9"})


def test_a_request_that_makes_no_sense_is_refused(partition, name):
    def errors(*resources):
        return [
            error_of(each) for each in partition.call("incremental_alter_configs", resources=list(resources)).responses
        ]

    def topic(*configs, name=name, kind=TOPIC):
        return {"resource_type": kind, "resource_name": name, "configs": list(configs)}

    edit = {"name": "segment.ms", "value": "1000"}
    assert errors(topic(edit, edit)) == ["INVALID_REQUEST"]
    assert errors(topic(edit | {"value": None})) == ["INVALID_REQUEST"]
    assert errors(topic(edit, name="absent"), topic(edit)) == ["UNKNOWN_TOPIC_OR_PARTITION", "NONE"]
    assert errors(topic(name="one", kind=BROKER), topic(name="99", kind=BROKER)) == ["INVALID_REQUEST"] * 2
    for changes in ({"log.retention.ms": "soon"}, {"delete.topic.enable": "false"}):
        assert error_of(partition.alter("1", changes, BROKER)) == "INVALID_REQUEST"
    resources = [{"resource_type": TOPIC, "resource_name": each} for each in ("absent", "not legal")]
    results = partition.call("describe_configs", resources=resources).results
    assert list(map(error_of, results)) == ["UNKNOWN_TOPIC_OR_PARTITION", "INVALID_TOPIC_EXCEPTION"]


def test_a_value_comes_from_the_topic_then_the_broker_then_the_cluster(server, new_partition, name):
    partition = new_partition(server, configs={"segment.jitter.ms": "1"})
    key = "log.cleaner.delete.retention.ms"

    def layers():
        return [
            (each.name, each.value, each.source) for each in partition.configs(name)["delete.retention.ms"].synonyms
        ]

    try:
        partition.alter("", {key: "30"}, BROKER)
        partition.alter("1", {key: "20"}, BROKER)
        partition.alter(name, {"delete.retention.ms": "10"})
        wait_until(lambda: len(layers()) == 4, "every layer")

        assert layers() == [
            ("delete.retention.ms", "10", FROM_TOPIC),
            *((key, "20", FROM_BROKER), (key, "30", FROM_CLUSTER), (key, "86400000", FROM_DEFAULT)),
        ]
        assert partition.configs("", BROKER)[key].value == "30"
        own = partition.configs("1", BROKER, [key, "node.id", "log.cleaner.backoff.ms"])
        assert {key: (each.value, each.config_source, each.read_only) for key, each in own.items()} == {
            key: ("20", FROM_BROKER, False),
            "node.id": ("1", FROM_PROCESS, True),
            "log.cleaner.backoff.ms": ("300", FROM_PROCESS, False),
        }
    finally:
        partition.alter("", {key: None}, BROKER)
        partition.alter("1", {key: None}, BROKER)


def test_a_brokers_new_limit_applies_to_the_next_batch(any_cluster, new_partition):
    partition, large = new_partition(any_cluster), build_batch([bytes(900_000)])

    partition.alter("1", {"message.max.bytes": "800000"}, BROKER)
    refused = partition.produce(large)
    partition.alter("1", {"message.max.bytes": None}, BROKER)

    assert (error_of(refused), error_of(partition.produce(large))) == ("MESSAGE_TOO_LARGE", "NONE")


def test_the_cluster_secret_is_never_described(any_cluster):
    with Wire(any_cluster.bootstrap) as wire:
        secret = wire.configs("1", BROKER)["cluster.secret"]

    assert (secret.is_sensitive, secret.value, {each.value for each in secret.synonyms}) == (True, None, {None})


def test_a_compacted_topic_refuses_a_record_without_a_key(server, new_partition):
    partition = new_partition(server, configs={"cleanup.policy": "compact"})

    for codec in ("none", "lz4"):
        refused = partition.produce(build_batch([Record(b"1", b""), Record(b"2")], codec=codec))
        assert error_of(refused) == "INVALID_RECORD"
    assert partition.write(Record(None, b"")) == 0


def test_a_record_that_expands_past_its_limit_is_refused(server, new_partition):
    partition = new_partition(server, configs={"max.decompressed.message.bytes": "1000"})

    assert error_of(partition.produce(build_batch([bytes(1001)], codec="zstd"))) == "INVALID_RECORD"
    assert partition.write(bytes(900), bytes(900), codec="zstd") == 0
    assert partition.write(bytes(1001)) == 2


def test_a_batch_that_is_too_large_once_uncompressed_is_refused(server, new_partition):
    partition = new_partition(server, configs={"compression.type": "uncompressed", "max.message.bytes": "1000"})

    assert error_of(partition.produce(build_batch([bytes(2000)], codec="gzip"))) == "MESSAGE_TOO_LARGE"


@pytest.mark.parametrize(("codec", "weak", "strong"), [("gzip", 1, 9), ("lz4", 9, 17), ("zstd", -5, 19)])
def test_a_compression_level_applies(cluster, new_partition, name, codec, weak, strong):
    partition, sizes = new_partition(cluster, configs={"compression.type": codec}), [0]
    for level in (weak, strong):
        partition.alter(name, {f"compression.{codec}.level": str(level)})
        partition.write(b" ".join(b"%d" % (number**2 % 1009) for number in range(5000)))
        sizes.append(segment_files(cluster.directory, name)[0].stat().st_size - sum(sizes))

    assert sizes[2] < sizes[1]
    assert len({batch.codec for batch in stored_batches(cluster.directory, name)} - {0}) == 1


def test_preallocation_reserves_room_until_the_segment_is_closed(cluster, name):
    configs = {"preallocate": "true", "segment.bytes": str(8 << 20), "segment.ms": "1"}
    with PartitionWire.created(cluster.bootstrap, name, configs=configs) as partition:
        partition.write(b"a", timestamp_ms=0)
        partition.write(b"b", timestamp_ms=5)

    closed, last = (path.stat() for path in segment_files(cluster.directory, name))
    assert (closed.st_size, closed.st_blocks * 512 < 1 << 20) == (last.st_size, True)
    assert last.st_blocks * 512 >= 8 << 20


def test_a_growing_segment_has_a_little_room_reserved_until_it_is_closed(cluster, name):
    def spare_bytes():
        first = segment_files(cluster.directory, name)[0].stat()
        return first.st_blocks * 512 - first.st_size

    with PartitionWire.created(cluster.bootstrap, name, configs={"segment.ms": "1"}) as partition:
        for value in bytes(900_000), bytes(900_000), b"a":
            partition.write(value, timestamp_ms=0)
        assert 400_000 < spare_bytes() < 500_000
        partition.write(b"b", timestamp_ms=5)

    assert spare_bytes() < 50_000
