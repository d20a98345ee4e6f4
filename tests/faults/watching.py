"""What the tests of a watched cluster share."""

import contextlib
import threading
import time
from collections import Counter

from confluent_kafka import Producer

from benchmarks.testbed import wait_until
from benchmarks.testbed.operator import image_of, report_of

QUICK = {"monitor.enable": True, "monitor.interval.ms": 100, "monitor.window.ms": 2000}
QUICK |= {"offsets.topic.num.partitions": 1, "group.initial.rebalance.delay.ms": 0}
STEADY = QUICK | {"monitor.demotion.enable": False}


def await_report(cluster, holds, what, **wishes):
    reports = []

    def look():
        time.sleep(0.1)  # Each look reads the whole metadata.
        reports[:] = [report_of(cluster, **wishes)]
        return holds(reports[0])

    wait_until(look, what)
    return reports[0]


def await_image(cluster, holds, what):
    wait_until(lambda: time.sleep(0.1) or holds(image_of(cluster)), what)


def shares_of(image, name):
    """The replicas and the leaderships of each broker."""
    partitions = image.topics_by_name["default", name].partitions
    return Counter(each for one in partitions for each in one.replicas), Counter(each.leader for each in partitions)


class Writer:
    """Writes to each partition in turn, at `bytes_per_s` or else as fast as it is let."""

    def __init__(self, cluster, topic, partitions, bytes_per_s):
        self.bytes_per_s, self.failures = bytes_per_s, []
        config = {"bootstrap.servers": cluster.bootstrap, "enable.idempotence": True, "log_level": 0}
        config |= {"queue.buffering.max.kbytes": 500, "topic.metadata.refresh.interval.ms": 1000}
        self._producer, self._topic, self._partitions = Producer(config), topic, partitions
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._write)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._is_over.set()
        self._thread.join()
        assert (self._producer.flush(60), self.failures) == (0, [])

    def _write(self):
        while not self._is_over.wait(0.05):
            for index in range(self._partitions):
                value = bytes(round(self.bytes_per_s * 0.05 / self._partitions))
                with contextlib.suppress(BufferError):
                    self._producer.produce(self._topic, value, partition=index, on_delivery=self._note)
            self._producer.poll(0)

    def _note(self, error, message):
        self.failures += [error] if error else []
