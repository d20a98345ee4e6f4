"""The benchmark's workloads in turn, each as a short round on a topic that is made for it and then deleted."""

import itertools

from confluent_kafka import KafkaError

from benchmarks.load import Server, describe_round, start_java
from benchmarks.testbed import wait_until
from benchmarks.workloads import PARTITIONS, WORKLOADS, Pattern
from tests.history import Anomaly
from tests.soak.chore import Chore, insist

_SCALES = {"bulk": 0.02, "default": 0.01, "chatty": 0.02, "backlog": 0.02, "latency": 0.2, "txn1": 0.2, "txn16": 0.05}


class Shapes(Chore):
    """The Java clients fail a round if a send fails, or a read skips or repeats."""

    period_s, unit = 5, "rounds of the benchmark"

    def __init__(self, bootstrap):
        super().__init__()
        self._server = Server("Headrace", bootstrap, [])
        self._workloads = itertools.cycle(WORKLOADS[name].scaled(scale) for name, scale in _SCALES.items())
        self._java = start_java("Load", "ERROR")

    def step(self):
        workload, topics = next(self._workloads), self._server.topics
        topic = f"{workload.name}-{self.done}"
        insist(topics.create, topic, PARTITIONS, 3, done_if=KafkaError.TOPIC_ALREADY_EXISTS)
        request, expected = describe_round(workload, self._server, topic), workload.records
        if workload.pattern is Pattern.TRANSACTIONAL:
            self._java.call("connect_transactors", **request, size=workload.records_per_transaction)
            self._java.call("transactional")
            self._java.call("close_transactors")
            expected += workload.producers * workload.records_per_transaction  # Connecting commits too.
            wait_until(lambda: self._ask(topics.is_stable, topic), f"every transaction of {topic} to end")
            stored = sum(map(len, insist(topics.read_committed, topic, PARTITIONS)))
        else:
            if workload.pattern is Pattern.BACKLOG:
                self._java.call("stream", **request)
            self._java.call(workload.pattern.name.lower(), **request)
            stored = sum(self._ask(topics.await_end_offsets, topic))
        if stored != expected:
            kind = "lost write" if stored < expected else "duplicate"
            raise Anomaly(kind, f"{topic} holds {stored} records, not {expected}")
        insist(topics.delete, topic, done_if=KafkaError.UNKNOWN_TOPIC_OR_PART)
        return 1

    def close(self):
        self._java.close()

    def _ask(self, question, topic):
        def attempt():
            self._server.topics.leaders(topic)  # The admin client keeps to those that it knows, whatever they answer.
            return question(topic, PARTITIONS)

        return insist(attempt)
