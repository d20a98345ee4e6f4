"""The example in the docs, run as a user runs it."""

import contextlib
import signal
import subprocess
import sys

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.testbed import Topics, wait_until
from examples import copier

PARTITIONS = 2


class Copying:
    def __init__(self, bootstrap, name, stack):
        self._bootstrap, self._name, self._stack = bootstrap, name, stack
        self._source, self._target = f"{name}.from", f"{name}.to"
        self._topics = Topics(bootstrap)
        self._topics.create(self._source, PARTITIONS)
        self._topics.create(self._target, PARTITIONS)

    def write(self, numbers):
        producer = Producer({"bootstrap.servers": self._bootstrap})
        for number in numbers:
            producer.produce(self._source, b"%d" % number, b"%d" % number)
        producer.flush()

    def start(self):
        options = {"bootstrap": self._bootstrap, "from": self._source, "to": self._target}
        options |= {"group": self._name, "id": self._name}
        command = [sys.executable, copier.__file__, *(f"--{key}={value}" for key, value in options.items())]
        process = self._stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        self._stack.callback(process.kill)
        return process

    def written(self):
        return sum(self._topics.end_offsets(self._target, PARTITIONS))

    def is_stable(self):
        return self._topics.is_stable(self._target, PARTITIONS)

    def wait_until_copied(self, count):
        partitions = [TopicPartition(self._source, index) for index in range(PARTITIONS)]
        with contextlib.closing(Consumer({"bootstrap.servers": self._bootstrap, "group.id": self._name})) as outsider:
            wait_until(
                lambda: sum(max(each.offset, 0) for each in outsider.committed(partitions, 30)) == count,
                "the offsets of every input",
            )
        wait_until(self.is_stable, "the last commit")

    def copies(self):
        partitions = self._topics.read_committed(self._target, PARTITIONS)
        return sorted(int(each.value()) for partition in partitions for each in partition)


@pytest.fixture
def copying(cluster, name):
    with contextlib.ExitStack() as stack:
        yield Copying(cluster.bootstrap, name, stack)


def test_a_copier_that_is_killed_in_mid_stream_and_run_again_copies_each_record_once(copying):
    first, count = copying.start(), 0

    def is_caught():
        """A transaction lasts milliseconds. So the input goes on, and the copier stands still while it is looked at."""
        nonlocal count
        first.send_signal(signal.SIGCONT)
        copying.write(range(count, count := count + copier.BATCH_RECORDS))
        first.send_signal(signal.SIGSTOP)
        return copying.written() > 2 * copier.BATCH_RECORDS and not copying.is_stable()

    wait_until(is_caught, "an open transaction")
    first.kill()
    first.wait()
    copying.write(range(count, count := count + copier.BATCH_RECORDS))

    second = copying.start()
    copying.wait_until_copied(count)
    second.send_signal(signal.SIGTERM)

    assert second.wait(30) == 0
    assert copying.copies() == list(range(count))


def test_a_copier_exits_when_another_takes_its_id(copying):
    copying.write(range(10))
    first = copying.start()
    copying.wait_until_copied(10)

    copying.start()
    copying.write(range(10, 20))

    assert first.wait(30) == 1
    assert "fenced" in first.stderr.read().lower()
    copying.wait_until_copied(20)
    assert copying.copies() == list(range(20))


def test_a_partition_that_comes_back_is_read_from_its_committed_offset_wherever_the_client_begins(cluster, name):
    config = {"bootstrap.servers": cluster.bootstrap, "group.id": name}
    Topics(cluster.bootstrap).create(name, 1)
    producer = Producer({"bootstrap.servers": cluster.bootstrap})
    with contextlib.closing(Consumer(config)) as outsider:
        copier.retry(lambda: outsider.commit(offsets=[TopicPartition(name, 0, 2)], asynchronous=False))

    def read_after_writing(count, last_offset):
        for _ in range(count):
            producer.produce(name, b"")
        producer.flush()
        offsets = []

        def has_read_all():
            offsets.extend(each.offset() for each in source.next_batch())
            return last_offset in offsets

        wait_until(has_read_all, "the last record")
        return offsets

    with contextlib.closing(copier.Source(name, config)) as source:
        assert read_after_writing(5, 4) == [2, 3, 4]

        source._start_over(source._consumer, [])
        source._consumer.seek(TopicPartition(name, 0, 0))
        assert read_after_writing(1, 5) == [2, 3, 4, 5]
