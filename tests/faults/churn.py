"""Real members of a group that come and go in the background, and what judges them."""

import contextlib
import threading
import time

from confluent_kafka import Consumer, KafkaException

from benchmarks.testbed import wait_until
from tests.faults.traffic import QUICK_TO_RETURN
from tests.history import Anomaly

_MEMBERS = 3
_PATIENCE_S = 60


class Churn:
    """Sessions outlast every fault, so a partition may change hands only after its owner has let go."""

    def __init__(self, cluster, topic, partitions, protocol):
        self.commits = 0
        self._config = {"bootstrap.servers": cluster.bootstrap, "group.id": protocol, "group.protocol": protocol}
        self._config |= QUICK_TO_RETURN | {"enable.auto.commit": False, "topic.metadata.refresh.interval.ms": 10_000}
        if protocol == "classic":
            self._config["heartbeat.interval.ms"] = 500
        self._topic, self._partitions = topic, partitions
        self._owners, self._committed, self._anomalies = {}, {}, []
        self._lock = threading.Lock()
        self._members = []

    def __enter__(self):
        for _ in range(_MEMBERS):
            self._add()
        return self

    def __exit__(self, failure, *details):
        try:
            if failure is None:
                self._settle()
        finally:
            while self._members:
                self._remove_oldest()
        for anomaly in self._anomalies:
            raise anomaly

    def turn(self):
        """Replaces a member. The rebalance is still under way on return, for a fault to strike."""
        self._settle()
        for anomaly in self._anomalies:  # Before the cleaner has removed the evidence.
            raise anomaly
        self._remove_oldest()
        self._add()

    def _settle(self):
        commits = self.commits
        wait_until(
            lambda: (
                (len(self._owners), len({*self._owners.values()})) == (self._partitions, _MEMBERS)
                and self.commits > commits
            ),
            "every member to have its share, and one to commit",
        )

    def _add(self):
        is_over = threading.Event()
        self._members.append((threading.Thread(target=self._take_part, args=[is_over], daemon=True), is_over))
        self._members[-1][0].start()

    def _remove_oldest(self):
        thread, is_over = self._members.pop(0)
        is_over.set()
        thread.join(_PATIENCE_S)
        if thread.is_alive():
            self._anomalies.append(Anomaly("stuck", f"a member of {self._config['group.id']} is blocked in a call"))

    def _take_part(self, is_over):
        with contextlib.closing(Consumer(self._config)) as consumer:
            consumer.subscribe([self._topic], on_assign=self._take, on_revoke=self._let_go, on_lost=self._let_go)
            while not is_over.wait(0.1):
                if consumer.consume(1000, 0):
                    self._commit(consumer)

    def _commit(self, consumer):
        with contextlib.suppress(KafkaException):  # A rebalance, or a fault.
            committed = consumer.commit(asynchronous=False)
            self._committed |= {
                each.partition: each.offset for each in committed if not each.error and each.offset >= 0
            }
            self.commits += 1

    def _take(self, consumer, partitions):
        known = dict(self._committed)
        with self._lock:
            for each in partitions:
                if self._owners.setdefault(each.partition, id(consumer)) != id(consumer):
                    self._anomalies.append(
                        Anomaly(
                            "two owners",
                            f"of partition {each.partition} in {self._config['group.id']} at {time.ctime()}",
                        )
                    )
        with contextlib.suppress(KafkaException):
            for each in consumer.committed(partitions, 1) if partitions else []:
                if not each.error and each.offset < known.get(each.partition, each.offset):
                    self._anomalies.append(Anomaly("lost commit", f"{each}, after {known[each.partition]}"))

    def _let_go(self, consumer, partitions):
        with self._lock:
            for each in partitions:
                if self._owners.get(each.partition) == id(consumer):
                    del self._owners[each.partition]
