import subprocess
import sys

from benchmarks.testbed import Headrace, Topics
from tests.commands import output_of, refusal_of
from tests.wire import PartitionWire, Wire


def test_a_topic_from_creation_to_deletion(cluster, name):
    def topic(*arguments, **options):
        return output_of("topic", *arguments, "--dir", cluster.directory, **options)

    topic("create", name, "--partitions", 2, "--config", "segment.ms=60000")
    topic("produce", name, "--key-separator", ":", stdin="\ufeffk:[b]one[/b]\r\nk:größe: 2\r\nk:".encode())

    assert name in topic("list").split()
    assert topic("consume", name, "--key-separator", "=") == "k=[b]one[/b]\nk=größe: 2\nk=\n"
    assert topic("consume", name, "--max-messages", 1) == "[b]one[/b]\n"
    _, *rows, _, _, setting = [line.split() for line in topic("describe", name).splitlines()]
    assert setting == ["segment.ms", "60000"]
    assert [row[:5] for row in rows] == [["0", "1", "1", "1", "0"], ["1", "1", "1", "1", "0"]]
    assert sorted(row[5] for row in rows) == ["0", "3"]
    topic("delete", name)
    assert name not in topic("list").split()


def test_alter_changes_all_that_it_is_asked_to_or_nothing(cluster, name):
    def alter(*arguments, run=output_of):
        return run("topic", "alter", name, *arguments, "--dir", cluster.directory)

    with Wire(cluster.bootstrap) as wire:
        wire.create(name, configs={"segment.ms": "60000"})

        alter("--config", "cleanup.policy=compact,delete", "--unset", "segment.ms", "--partitions", 2)
        assert "cannot be 'soon'" in alter("--config", "retention.ms=soon", "--partitions", 3, run=refusal_of)
        assert "can only be added to" in alter("--config", "retention.ms=1", "--partitions", 1, run=refusal_of)
        assert alter("--unset", "segment.m", run=refusal_of) == "There is no topic setting 'segment.m'."

        given = {key: each.value for key, each in wire.configs(name).items() if each.config_source == 1}
        assert (given, len(wire.describe(name).partitions)) == ({"cleanup.policy": "compact,delete"}, 2)


def test_trim_deletes_the_oldest_records_unless_a_partition_would_refuse(cluster, name):
    def topic(*arguments, run=output_of):
        return run("topic", *arguments, "--dir", cluster.directory)

    Topics(cluster.bootstrap).create(name, 2)
    with PartitionWire(cluster.bootstrap, name) as partition:
        partition.write(b"a", b"b", b"c")

        assert topic("trim", name, "--before", 3, run=refusal_of).endswith("partition 1 ends at offset 0.")
        assert topic("trim", name, "--before", 2, "--partition", 0) == f"{name}-0 starts at offset 2.\n"
        assert topic("consume", name) == "c\n"
        assert topic("trim", name, "--all") == f"{name}-0 starts at offset 3.\n{name}-1 starts at offset 0.\n"
        assert partition.records() == []


def test_consume_follows_new_records(cluster, name):
    where = ("--bootstrap", cluster.bootstrap)
    output_of("topic", "produce", name, *where, stdin=b"old\n")
    command = [sys.executable, "-m", "headrace", "topic", "consume", name, "--follow", *where]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as consumer:
        try:
            assert consumer.stdout.readline() == b"old\n"
            output_of("topic", "produce", name, *where, stdin=b"new\n")
            assert consumer.stdout.readline() == b"new\n"
        finally:
            consumer.terminate()


def test_each_failure_is_one_sentence(cluster, name, tmp_path):
    def failure(*arguments, **options):
        return refusal_of("topic", *arguments, "--dir", cluster.directory, **options)

    assert failure("consume", name) == f"There is no topic '{name}'."
    assert "the nearest is 'segment.ms'" in failure("create", name, "--config", "segment.m=1")
    assert failure("produce", name, stdin="text".encode("utf-16")) == "The input is not UTF-8 text. Records written: 0."
    assert failure("produce", name, "--key-separator", ":", stdin=b"a:b\nc\n").endswith("key. Records written: 1.")
    assert failure("create", "\udcff").startswith("Cannot create")
    assert "describes no cluster" in refusal_of("topic", "list", "--dir", tmp_path)


def test_only_a_line_feed_ends_a_record(cluster, name):
    output_of("topic", "produce", name, "--dir", cluster.directory, stdin=b"10%\r100%\r\ndone\n")

    assert output_of("topic", "consume", name, "--dir", cluster.directory) == "10%\r100%\ndone\n"


def test_consume_names_the_partitions_that_it_cannot_read(tmp_path):
    with Headrace(tmp_path / "data", brokers=2) as cluster:
        output_of("topic", "create", "orders", "--partitions", 2, "--dir", cluster.directory)
        cluster.kill("node-2")

        sentence = refusal_of("topic", "consume", "orders", "--dir", cluster.directory)

    assert sentence == "Cannot read all of orders: no leader answers for partition 1."
