"""Topics and clients that last for the whole run, while retention or compaction keeps the logs short."""

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from benchmarks.testbed import Topics, wait_until
from tests.faults.traffic import QUICK_TO_RETURN
from tests.history import Anomaly
from tests.soak.chore import Chore, insist

RETAINED = {"retention.ms": "90000", "segment.ms": "10000"}
_COMPACTED = {"cleanup.policy": "compact", "segment.ms": "10000", "delete.retention.ms": "20000"}
_PARTITIONS = 3
_RECORDS_A_STEP = 30
_VALUE_BYTES = 500
_KEYS = 999  # A multiple of the partitions, so that a key keeps to one.
_TOMBSTONE_EVERY = 7


class _Writes(Chore):
    """Record number N goes to the partitions in turn."""

    period_s = 0.2

    def __init__(self, bootstrap, topic, config):
        super().__init__()
        self.unit = f"records of {topic}"
        self._topic, self._topics, self._failures = topic, Topics(bootstrap), []
        self._topics.create(topic, _PARTITIONS, 3, config)
        self._config = {"bootstrap.servers": bootstrap} | QUICK_TO_RETURN
        reports = {"delivery.report.only.error": True, "on_delivery": lambda error, _: self._failures.append(error)}
        self._producer = Producer(self._config | reports | {"enable.idempotence": True, "compression.type": "lz4"})

    def step(self):
        for number in range(self.done, self.done + _RECORDS_A_STEP):
            key, value = self._record(number)
            self._producer.produce(self._topic, value, key, number % _PARTITIONS)
        self._producer.poll(0)
        assert self._failures == []
        return _RECORDS_A_STEP

    def judge(self):
        assert (self._producer.flush(60), self._failures) == (0, [])

    def _record(self, number):
        return b"%d" % (number % _KEYS), (b"%d" % number).ljust(_VALUE_BYTES)


class Retained(_Writes):
    """A consumer follows it, and must find each record at the offset that its number gives."""

    def __init__(self, bootstrap, topic, config):
        super().__init__(bootstrap, topic, RETAINED | config)
        wishes = {"group.id": "unused", "enable.auto.commit": False, "auto.offset.reset": "error", "check.crcs": True}
        self._consumer = Consumer(self._config | wishes)
        self._consumer.assign([TopicPartition(topic, index, OFFSET_BEGINNING) for index in range(_PARTITIONS)])
        self._next_offsets = [0] * _PARTITIONS

    def step(self):
        self._read()
        return super().step()

    def judge(self):
        super().judge()
        wait_until(lambda: self._read() == self.done, f"the consumer of {self._topic} to end")
        first = TopicPartition(self._topic, 0)
        wait_until(
            lambda: insist(self._consumer.get_watermark_offsets, first)[0] > 0, f"retention to shorten {self._topic}"
        )
        self._consumer.close()

    def _read(self):
        for message in self._consumer.consume(10_000, 0):
            assert message.error() is None, message.error()
            index, due = message.partition(), self._next_offsets[message.partition()]
            if (message.offset(), int(message.value())) != (due, due * _PARTITIONS + index):
                found = f"{int(message.value())} at {self._topic}/{index}@{message.offset()}"
                raise Anomaly("inconsistent offsets", f"{found}, where offset {due} was due")
            self._next_offsets[index] += 1
        return sum(self._next_offsets)


class Compacted(_Writes):
    """In the end it must have each key's last value, no deleted key, and not half of what was written."""

    def __init__(self, bootstrap, topic):
        super().__init__(bootstrap, topic, _COMPACTED)

    def judge(self):
        super().judge()
        stored = [each for own in self._topics.read_committed(self._topic, _PARTITIONS) for each in own]
        found = {each.key(): each.value() for each in stored}
        for key, value in map(self._record, range(self.done - _KEYS, self.done)):
            if found.get(key) != value:
                raise Anomaly("lost write", f"key {key} of {self._topic} has {found.get(key)}, not {value}")
        if len(stored) > self.done / 2:
            raise Anomaly("growth", f"{self._topic} still has {len(stored)} of its {self.done} records")

    def _record(self, number):
        key, value = super()._record(number)
        return key, value if number % _TOMBSTONE_EVERY else None
