"""A consume-transform-produce pipeline that keeps going in the background while a test does damage."""

import contextlib
import threading
from collections import Counter

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition

from benchmarks.testbed import TestbedError, Topics, wait_until
from tests.conftest import DISKLESS
from tests.faults.exactly_once import Output, anomalies
from tests.faults.traffic import QUICK_TO_RETURN
from tests.faults.workers import SESSION_MS, Worker
from tests.history import Anomaly

_WORKERS = 3
_PARTITIONS = 6
_FEED_INTERVAL_S = 0.1
_PATIENCE_S = 90


class Pipeline:
    """Three workers of one client in one group. The cluster must allow sessions as short as `session_ms`."""

    def __init__(self, bootstrap, directory, client, replicas=3, name=None, session_ms=SESSION_MS, is_diskless=False):
        self._target_config = DISKLESS if is_diskless else {}
        self.name = name or client
        self.source, self.target = f"{self.name}.input", f"{self.name}.output"
        shared = directory, bootstrap, self.source, self.target, self.name, session_ms
        self.workers = [Worker(client, f"{self.name}-worker-{number}", *shared) for number in range(1, _WORKERS + 1)]
        self.inputs = 0
        self._topics, self._replicas = Topics(bootstrap), replicas
        self._config = {"bootstrap.servers": bootstrap} | QUICK_TO_RETURN
        self._live, self._failures = [[] for _ in range(_PARTITIONS)], []
        self._is_fed, self._is_over = threading.Event(), threading.Event()
        self._feeder = threading.Thread(target=self._feed, daemon=True)
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self):
        """Returns before the workers work, so that several pipelines can start at once."""
        config = {"min.insync.replicas": str(min(self._replicas, 2)), "segment.ms": "20000"}
        self._topics.create(self.source, _PARTITIONS, self._replicas, config)
        self._topics.create(self.target, _PARTITIONS, self._replicas, config | self._target_config)
        for each in *self.workers, self._feeder, self._watcher:
            each.start()
        return self

    def __exit__(self, failure, *details):
        """Judges the run, which must have healed all that it did."""
        try:
            if failure is None:
                self.every_worker_commits()
                self._judge()
        finally:
            self._is_fed.set()
            self._is_over.set()
            for worker in self.workers:
                worker.kill()
            self._watcher.join()

    def flows(self):
        """Returns once the output of every partition has an input that is sent after this call."""
        mark = self.inputs
        self._await(lambda: all(each and each[-1].input >= mark for each in self._live), "records to flow everywhere")

    def every_worker_commits(self):
        before = {each: len(each.noted("committed")) for each in self.workers}
        self._await(
            lambda: all(len(each.noted("committed")) > count for each, count in before.items()),
            "every worker to commit",
        )

    def noted(self, event):
        return [subject for worker in self.workers for subject in worker.noted(event)]

    def summary(self):
        aborted = set(self.noted("aborted"))
        return (
            f"{self.name}: {self.inputs} inputs, {len(self.noted('committed'))} transactions committed and "
            f"{len(aborted)} aborted, {len(aborted & set(self.noted('doomed')))} of them on purpose. "
            f"Errors that the workers met: {dict(Counter(self.noted('error')))}."
        )

    def _await(self, condition, what):
        def holds():
            for worker in self.workers:
                worker.assert_has_not_crashed()
            assert self._failures == []
            with contextlib.suppress(KafkaException):  # A leader or a coordinator is still moving.
                return condition()

        try:
            wait_until(holds, what, _PATIENCE_S)
        except TestbedError as failure:
            raise Anomaly("stuck", f"{failure} {self.summary()}") from None

    def _judge(self):
        self._is_fed.set()
        self._feeder.join()
        ends = [len(range(index, self.inputs, _PARTITIONS)) for index in range(_PARTITIONS)]
        for topic in self.source, self.target:  # That also has the admin client look up the leaders again.
            self._await(lambda topic=topic: self._topics.is_served(topic, _PARTITIONS), f"{topic} to be served")
        self._await(lambda: self._topics.end_offsets(self.source, _PARTITIONS) == ends, f"the input to end at {ends}")
        partitions = [TopicPartition(self.source, index) for index in range(_PARTITIONS)]
        with contextlib.closing(self._consumer(self.name)) as outsider:
            self._await(
                lambda: [each.offset for each in outsider.committed(partitions, 5)] == ends,
                f"the group's offsets to reach {ends}",
            )
        self._await(
            lambda: self._topics.is_stable(self.target, _PARTITIONS),
            "the last stable offset to reach the high watermark",
        )
        final = [list(map(Output.of, each)) for each in self._topics.read_committed(self.target, _PARTITIONS)]
        with contextlib.suppress(Anomaly):  # The comparison says more.
            self._await(
                lambda: all(len(seen) >= len(stored) for seen, stored in zip(self._live, final, strict=True)),
                "the live consumer to end",
            )
        committed, aborted = set(self.noted("committed")), {*self.noted("doomed"), *self.noted("aborted")}
        for anomaly in anomalies(self.inputs, final, self._live, committed, aborted):
            raise anomaly

    def _feed(self):
        reports = {"delivery.report.only.error": True, "on_delivery": lambda error, _: self._failures.append(error)}
        producer = Producer(self._config | reports | {"enable.idempotence": True, "message.timeout.ms": 120_000})
        while not self._is_fed.wait(_FEED_INTERVAL_S):
            for index in range(_PARTITIONS):
                producer.produce(self.source, b"%d" % (self.inputs + index), partition=index)
            self.inputs += _PARTITIONS
            producer.poll(0)
        while producer.flush(0.05) and not self._is_over.is_set():
            pass

    def _consumer(self, group):
        config = {"group.id": group, "isolation.level": "read_committed", "enable.auto.commit": False}
        return Consumer(self._config | config | {"auto.offset.reset": "error", "fetch.error.backoff.ms": 50})

    def _watch(self):
        with contextlib.closing(self._consumer("unused")) as consumer:
            consumer.assign([TopicPartition(self.target, index, OFFSET_BEGINNING) for index in range(_PARTITIONS)])
            while not self._is_over.is_set():
                for message in consumer.consume(1000, 0.05):
                    if message.error():
                        self._failures.append(message.error())
                    else:
                        self._live[message.partition()].append(Output.of(message))
