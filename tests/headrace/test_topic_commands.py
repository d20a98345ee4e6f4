import subprocess
import sys

from benchmarks.testbed import Headrace
from tests.commands import output_of, refusal_of


def test_a_topic_from_creation_to_deletion(cluster, name):
    def topic(*arguments, **options):
        return output_of("topic", *arguments, "--dir", cluster.directory, **options)

    topic("create", name, "--partitions", 2, "--config", "segment.ms=60000")
    topic("produce", name, "--key-separator", ":", stdin="\ufeffk:[b]one[/b]\r\nk:größe: 2\r\nk:".encode())

    assert name in topic("list").split()
    assert topic("consume", name, "--key-separator", "=") == "k=[b]one[/b]\nk=größe: 2\nk=\n"
    assert topic("consume", name, "--max-messages", 1) == "[b]one[/b]\n"
    _, *rows = [line.split() for line in topic("describe", name).splitlines()]
    assert [row[:5] for row in rows] == [["0", "1", "1", "1", "0"], ["1", "1", "1", "1", "0"]]
    assert sorted(row[5] for row in rows) == ["0", "3"]
    topic("delete", name)
    assert name not in topic("list").split()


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
