"""MirrorMaker 2, set up as docs/migration.md says, moves an application from Apache Kafka."""

import re
from pathlib import Path

import pytest

from benchmarks.testbed import ApacheKafka, Topics
from benchmarks.testbed.java import CONNECT, java_command
from tests.ecosystem.servers import JVM_OPTIONS, Background
from tests.interop.clients import ConfluentKafka, Record
from tests.interop.group_members import Confluent
from tests.interop.samples import records_for
from tests.members import GroupWire
from tests.transactions import ABORT, COMMIT
from tests.wire import PartitionWire, Wire

pytestmark = pytest.mark.interop

GUIDE = Path(__file__).parents[2] / "docs" / "migration.md"
PARTITIONS = 3
ORDERS_CONFIG = {"retention.ms": "86400000", "max.message.bytes": "2000000"}
# Headrace has no tiered storage, and refuses its settings.
TIERED_CONFIG = {"remote.storage.enable": "false", "local.retention.ms": "3600000"}


def mirror_maker_command(source, target, directory):
    (config,) = re.findall(r"```properties\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    for alias, cluster in (("kafka", source), ("headrace", target)):
        config, count = re.subn(rf"(?m)^({alias}\.bootstrap\.servers = ).*", rf"\g<1>{cluster.bootstrap}", config)
        assert count == 1
    (directory / "mm2.properties").write_text(config + "headrace.plugin.discovery = service_load\n")  # Starts sooner.
    arguments = (directory / "mm2.properties", "--clusters", "headrace")
    return java_command("org.apache.kafka.connect.mirror.MirrorMaker", *arguments, options=JVM_OPTIONS, jars=CONNECT)


def contents(cluster, topic, partitions):
    return [
        [(each.key(), each.value(), each.headers(), each.timestamp()) for each in partition]
        for partition in Topics(cluster.bootstrap).read_committed(topic, partitions)
    ]


def write_orders(cluster, numbers):
    for index in range(PARTITIONS):
        records = [Record(b"%d" % index, b"order %d-%d" % (index, number)) for number in numbers]
        ConfluentKafka().produce(cluster.bootstrap, "orders", records, "lz4", index)


def read_all_orders(programs, cluster):
    """In the group `orders`, from its offsets to the ends."""
    ends = Topics(cluster.bootstrap).end_offsets("orders", PARTITIONS)
    member = Confluent(cluster.bootstrap, "orders")
    try:
        with GroupWire(cluster.bootstrap, "orders") as group:
            programs.wait_until(lambda: sum(group.offsets().values()) == sum(ends), "the group to read all")
    finally:
        member.stop()
    return member.values


@pytest.fixture
def kafka(tmp_path):
    settings = {"group.initial.rebalance.delay.ms": 0, "offsets.topic.num.partitions": 1}
    with ApacheKafka(tmp_path / "kafka", settings=settings | {"transaction.state.log.num.partitions": 1}) as cluster:
        yield cluster


def test_records_topic_settings_and_group_offsets_arrive(kafka, server, tmp_path):
    old, new, client = Topics(kafka.bootstrap), Topics(server.bootstrap), ConfluentKafka()
    shapes = {"orders": PARTITIONS, "profiles": 1, "payments": 1}
    old.create("orders", PARTITIONS, config=ORDERS_CONFIG | TIERED_CONFIG)
    old.create("profiles", config={"cleanup.policy": "compact"})
    old.create("payments")
    write_orders(kafka, range(100))
    for index in range(PARTITIONS):  # So the same record has different offsets on the two sides.
        with PartitionWire(kafka.bootstrap, "orders", index) as partition:
            assert partition.trim(30).low_watermark == 30
    client.produce(kafka.bootstrap, "profiles", [each for each in records_for(client) if each.key is not None], "zstd")
    client.transact(kafka.bootstrap, "payments", [([b"a", b"b"], COMMIT), ([b"c"], ABORT), ([b"d"], COMMIT)])

    with Background(tmp_path) as programs, Wire(server.bootstrap) as wire:

        def catch_up():
            for topic, partitions in shapes.items():
                expected = contents(kafka, topic, partitions)
                programs.wait_until(lambda: new.is_served(topic, partitions), f"the topic {topic}")  # noqa: B023
                programs.wait_until(lambda: _count(contents(server, topic, partitions)) >= _count(expected), topic)  # noqa: B023
                assert contents(server, topic, partitions) == expected

        read_all_orders(programs, kafka)
        programs.start(mirror_maker_command(kafka, server, tmp_path))
        catch_up()
        assert {key: wire.configs("orders")[key].value for key in ORDERS_CONFIG} == ORDERS_CONFIG
        assert wire.configs("profiles")["cleanup.policy"].value == "compact"
        assert [len(each.replica_nodes) for each in wire.describe("orders").partitions] == [3] * PARTITIONS

        old.configure("orders", {"retention.ms": "172800000"})
        write_orders(kafka, range(100, 150))
        read_all_orders(programs, kafka)
        catch_up()
        programs.wait_until(lambda: wire.configs("orders")["retention.ms"].value == "172800000", "the new setting")
        ends = {("orders", index): end for index, end in enumerate(new.end_offsets("orders", PARTITIONS))}
        with GroupWire(server.bootstrap, "orders") as group:
            programs.wait_until(lambda: group.offsets() == ends, "the group's offsets")

        write_orders(kafka, range(150, 160))
        catch_up()
        resumed = read_all_orders(programs, server)

        assert sorted(resumed) == [f"order {index}-{n}" for index in range(PARTITIONS) for n in range(150, 160)]
        assert " ERROR " not in programs.log_text()

    with Wire(kafka.bootstrap) as wire:
        assert {each.name for each in wire.call("metadata", topics=None).topics if not each.is_internal} == set(shapes)


def _count(partitions):
    return sum(map(len, partitions))
