"""One long-lived producer and one long-lived group member of the same client, on a topic of their own."""

from functools import partial

from benchmarks.testbed import wait_until
from tests.interop import group_members, producers
from tests.interop.clients import CLIENTS
from tests.members import GroupWire
from tests.wire import PartitionWire

BATCH = 3
AT_HAND = list(CLIENTS)
FETCHED = ["old-librdkafka", "franz-go", "sarama", "kafkajs"]
"""Those that `python -m tests.ecosystem` installs."""

_IN_THIS_PROCESS = {"confluent-kafka": "Confluent", "kafka-python": "KafkaPython", "aiokafka": "AioKafka"}
_IN_THIS_PROCESS |= {"kcat": "Kcat"}


def _class_in(module, clients, kind):
    if kind in _IN_THIS_PROCESS:
        return getattr(module, _IN_THIS_PROCESS[kind])
    return partial(module.Driven, clients(kind).driver)


def open_producer(clients, kind, bootstrap, topic, **config):
    return _class_in(producers, clients, kind)(bootstrap, topic, **config)


def stored_in(fleet, topic):
    with PartitionWire(fleet.bootstrap, topic) as partition:
        return [value.decode() for value in partition.values()]


class Flow:
    def __init__(self, fleet, bootstrap, topic, clients, kind):
        self.topic, self.kind, self.sent, self._fleet = topic, kind, [], fleet
        self.errors = self.read = None
        self._producer = open_producer(clients, kind, bootstrap, topic)
        member = group_members.PatientKafkaPython if kind == "kafka-python" else _class_in(group_members, clients, kind)
        self._member = member(bootstrap, topic)

    def send(self):
        values = [f"{self.topic}/{len(self.sent) + n:05}" for n in range(BATCH)]
        self.sent += values
        self._producer.send(values)
        return values

    def await_reading(self):
        wait_until(lambda: self.sent[-1] in self._member.state()[1], f"{self.sent[-1]} to be read")

    def await_commit(self):
        with GroupWire(self._fleet.bootstrap, self.topic) as group:
            wait_until(lambda: sum(group.offsets().values()) >= len(self.sent), f"the commit of {self.topic}")

    def close(self):
        try:
            self.errors = self._producer.finish()
        finally:
            self.read = self._member.stop()[1]
