"""A real idempotent producer and real consumers that keep going in the background while a test does damage."""

import glob
import itertools
import threading
import time
from collections import defaultdict
from functools import partial

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from benchmarks.testbed import Topics, wait_until
from tests.history import History, Outcome, check_replicas

QUICK_TO_RETURN = {"reconnect.backoff.max.ms": 200, "retry.backoff.max.ms": 200, "log_level": 0}
_RACKS = {"from-leaders": "", "from-zone-b": "zone-b"}


class Traffic:
    """The values are 0, 1, 2 and so on, and go to the partitions in turn, ten at a time."""

    def __init__(self, cluster, topic, partitions, records_per_s=500):
        self._pause_s = 10 / records_per_s
        self.history = History()
        self.failures = []
        self._cluster = cluster
        self._config = {"bootstrap.servers": cluster.bootstrap} | QUICK_TO_RETURN
        self._topic, self._partitions = topic, range(partitions)
        self._producing, self._consuming = threading.Event(), threading.Event()
        self._threads = [threading.Thread(target=self._produce, daemon=True)]
        for name in _RACKS:
            self._threads.append(threading.Thread(target=self._consume, args=(name,), daemon=True))
            for index in self._partitions:
                self.history.reads[name, index] = []

    def __enter__(self):
        self._producing.set()
        self._consuming.set()
        for thread in self._threads:
            thread.start()
        self.flows()
        return self

    def __exit__(self, failure, *details):
        """Judges the run, which must have healed all that it did."""
        self._producing.clear()
        try:
            if failure is None:
                self._threads[0].join()
                self._judge()
        finally:
            self._consuming.clear()
            for thread in self._threads[1:]:
                thread.join()

    def flows(self):
        """Returns once every consumer has from every partition a record that is sent after this call."""
        mark, reads = len(self.history.sends), list(self.history.reads.values())
        wait_until(lambda: all(each and each[-1][1] >= mark for each in reads), "records to flow everywhere")

    def _judge(self):
        topics, count = Topics(self._cluster.bootstrap), len(self._partitions)
        ends = topics.await_end_offsets(self._topic, count)
        for index in self._partitions:
            self.history.reads["judge", index] = []
        self._threads.append(threading.Thread(target=self._consume, args=("judge",), daemon=True))
        self._threads[-1].start()
        reads = self.history.reads
        wait_until(lambda: all(len(each) >= ends[index] for (_, index), each in reads.items()), "every consumer to end")
        self.history.check({index: reads["judge", index] for index in self._partitions})
        assert self.failures == []
        assert self.history.count(Outcome.OK) == len(self.history.sends)

    def _produce(self):
        producer = Producer(self._config | {"enable.idempotence": True, "linger.ms": 1, "message.timeout.ms": 120_000})
        for value in itertools.takewhile(lambda _: self._producing.is_set(), itertools.count()):
            index = value % len(self._partitions)
            on_delivery = partial(self._note, self.history.begin_send("producer", index, value))
            producer.produce(self._topic, b"%d" % value, partition=index, on_delivery=on_delivery)
            if value % 10 == 0:
                time.sleep(self._pause_s)
                producer.poll(0)
        producer.flush()

    def _note(self, send, error, message):
        if error:
            self.failures.append(error)
        else:
            send.succeed(message.offset())

    def _consume(self, name):
        config = {"group.id": "unused", "enable.auto.commit": False, "auto.offset.reset": "error", "check.crcs": True}
        rack = {"client.rack": _RACKS[name]} if _RACKS.get(name) else {}
        consumer = Consumer(self._config | config | rack | {"fetch.error.backoff.ms": 50})
        consumer.assign([TopicPartition(self._topic, index, OFFSET_BEGINNING) for index in self._partitions])
        while self._consuming.is_set():
            for message in consumer.consume(1000, 0.05):
                if message.error():
                    self.failures.append(message.error())
                else:
                    self.history.reads[name, message.partition()].append((message.offset(), int(message.value())))
        consumer.close()


def stored_copies(cluster, topic):
    """By partition and then by process, the bytes of its segments."""
    copies = defaultdict(lambda: defaultdict(bytes))
    # Path.glob fails if another topic's directory vanishes under it.
    for found in sorted(glob.glob(f"*/logs/default/*/{topic}-*/*.log", root_dir=cluster.directory)):  # noqa: PTH207
        segment = cluster.directory / found
        copies[segment.parent.name][segment.relative_to(cluster.directory).parts[0]] += segment.read_bytes()
    return copies


def assert_replicas_are_identical(cluster, topic, factor=3, but_for_demotions=False):
    cluster.wait_until_healthy(but_for_demotions)
    copies = stored_copies(cluster, topic)
    assert {len(by_process) for by_process in copies.values()} == {factor}
    check_replicas(copies)
