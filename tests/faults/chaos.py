"""The fault test: real processes and real clients under random faults, judged as the simulator's runs are."""

import contextlib
import itertools
import time
from collections import Counter
from random import Random

from benchmarks.testbed import Headrace, Topics
from tests.faults.churn import Churn
from tests.faults.proxies import Proxies
from tests.faults.traffic import Traffic, assert_replicas_are_identical

_PARTITIONS = 6
_SETTINGS = {
    "replica.lag.time.max.ms": 2000,
    "group.consumer.heartbeat.interval.ms": 500,
    "group.initial.rebalance.delay.ms": 0,
}


def run(directory, seconds, *, separate=False, seed=0, report=lambda line: None):
    """Each kind of fault comes once before any comes twice. Returns the history and a count of the faults."""
    with Headrace(directory, 3, separate, _SETTINGS) as cluster, Proxies(cluster) as proxies:
        cluster.wait_until_healthy()
        Topics(cluster.bootstrap).create("orders", _PARTITIONS, 3, {"min.insync.replicas": "2", "segment.ms": "20000"})
        faults = _Faults(cluster, proxies, Random(seed), report)
        with (
            Traffic(cluster, "orders", _PARTITIONS) as traffic,
            Churn(cluster, "orders", _PARTITIONS, "classic") as classic,
            Churn(cluster, "orders", _PARTITIONS, "consumer") as consumer,
        ):
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline or len(faults.done) < len(faults.kinds):
                classic.turn()
                consumer.turn()
                faults.strike()
                traffic.flows()
        assert_replicas_are_identical(cluster, "orders")
        assert {each.pid for each in cluster.processes} <= set(cluster.pids)
        assert "Traceback" not in cluster.log_text()
        cluster.stop()
    return traffic.history, faults.done


class _Faults:
    def __init__(self, cluster, proxies, random, report):
        self.done = Counter()
        self.kinds = [self._kill, self._stop, self._pause, self._isolate, self._cut_one_way, self._kill_all]
        self._cluster, self._proxies, self._random, self._report = cluster, proxies, random, report
        self._names = [each.name for each in cluster.processes]
        self._brokers = [each.name for each in cluster.processes if each.broker_id]
        self._turns = itertools.chain.from_iterable(
            random.sample(self.kinds, len(self.kinds)) for _ in itertools.count()
        )

    def strike(self):
        """One fault, and often a second at another process while the first lasts."""
        first = self._random.choice(self._random.choice([self._brokers, self._names]))
        second = self._random.choice([name for name in self._names if name != first])
        with contextlib.ExitStack() as lasting:
            kind = next(self._turns)
            self._inflict(lasting, kind, first)
            if kind != self._kill_all and self._random.random() < 0.4:
                self._inflict(lasting, self._random.choice(self.kinds[:-1]), second)
        time.sleep(self._random.uniform(0, 2))

    def _inflict(self, lasting, kind, name):
        self.done[kind.__name__.strip("_")] += 1
        self._report(f"{kind.__name__.strip('_')} {name}")
        lasting.enter_context(kind(name))
        time.sleep(self._random.choice([0.2, 1.5, 5]) * self._random.uniform(0.7, 1))

    @contextlib.contextmanager
    def _down(self, names, end):
        for name in names:
            end(name)
            self._proxies.unplug(name)
        yield
        for name in names:
            self._cluster.restart(name)
            self._proxies.plug(name)

    def _kill(self, name):
        return self._down([name], self._cluster.kill)

    def _kill_all(self, name):
        return self._down(self._names, self._cluster.kill)

    def _stop(self, name):
        return self._down([name], self._cluster.terminate)

    @contextlib.contextmanager
    def _pause(self, name):
        self._cluster.pause(name)
        yield
        self._cluster.resume(name)

    @contextlib.contextmanager
    def _cut(self, pairs):
        self._proxies.cuts = self._proxies.cuts | pairs
        yield
        self._proxies.cuts = self._proxies.cuts - pairs

    def _isolate(self, name):
        return self._cut({pair for other in self._names for pair in [(name, other), (other, name)]})

    def _cut_one_way(self, name):
        step = self._random.choice([1, -1])
        return self._cut(
            {(name, other)[::step] for other in self._random.sample(self._names, len(self._names) // 2 + 1)}
        )
