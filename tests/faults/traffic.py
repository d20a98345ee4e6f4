"""A real idempotent producer and a real consumer that keep going in the background while a test does damage."""

import itertools
import threading
import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from benchmarks.testbed import wait_until

QUICK_TO_RETURN = {"reconnect.backoff.max.ms": 200, "retry.backoff.max.ms": 200, "log_level": 0}


class Traffic:
    """The values are 0, 1, 2 and so on, and go to the partitions in turn."""

    def __init__(self, bootstrap, topic, partitions):
        self.acknowledged = {}
        """The partition and the offset of each value."""
        self.consumed = []
        """Value, partition and offset, in the order of arrival."""
        self.failures = []
        self._sent = 0
        self._config = {"bootstrap.servers": bootstrap} | QUICK_TO_RETURN
        self._topic, self._partitions = topic, partitions
        self._producing, self._consuming = threading.Event(), threading.Event()
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._produce, self._consume)]

    def __enter__(self):
        self._producing.set()
        self._consuming.set()
        for thread in self._threads:
            thread.start()
        self.flows()
        return self

    def __exit__(self, failure, *details):
        self._producing.clear()
        try:
            if failure is None:
                self._threads[0].join()
                wait_until(lambda: len(self.consumed) >= len(self.acknowledged), "the consumer to catch up")
        finally:
            self._consuming.clear()
            self._threads[1].join()

    def flows(self):
        """Returns once every partition has taken and delivered a record that is sent after this call."""
        mark, seen = self._sent, len(self.consumed)
        wait_until(
            lambda: len({index for value, index, _ in self.consumed[seen:] if value >= mark}) == self._partitions,
            "records to flow through every partition",
        )

    def assert_nothing_lost_or_repeated(self):
        assert self.failures == []
        assert sorted(self.consumed) == [(value, *place) for value, place in sorted(self.acknowledged.items())]
        for index in range(self._partitions):
            values = [value for value, partition, _ in self.consumed if partition == index]
            assert values == sorted(values)

    def _produce(self):
        producer = Producer(self._config | {"enable.idempotence": True, "linger.ms": 1, "message.timeout.ms": 120_000})
        for value in itertools.takewhile(lambda _: self._producing.is_set(), itertools.count()):
            producer.produce(self._topic, b"%d" % value, partition=value % self._partitions, on_delivery=self._note)
            self._sent = value + 1
            if value % 10 == 0:
                time.sleep(0.002)
                producer.poll(0)
        producer.flush()

    def _note(self, error, message):
        if error:
            self.failures.append(error)
        else:
            self.acknowledged[int(message.value())] = message.partition(), message.offset()

    def _consume(self):
        config = {"group.id": "unused", "enable.auto.commit": False, "auto.offset.reset": "error"}
        consumer = Consumer(self._config | config | {"fetch.error.backoff.ms": 50})
        consumer.assign([TopicPartition(self._topic, index, OFFSET_BEGINNING) for index in range(self._partitions)])
        while self._consuming.is_set():
            for message in consumer.consume(1000, 0.05):
                if message.error():
                    self.failures.append(message.error())
                else:
                    self.consumed.append((int(message.value()), message.partition(), message.offset()))
        consumer.close()
