"""The fault test: real processes and real clients under random faults, judged as the simulator's runs are."""

import contextlib
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from random import Random

from benchmarks.testbed import Headrace, Topics
from benchmarks.testbed.s3 import S3Server
from tests.conftest import DISKLESS
from tests.faults.churn import Churn
from tests.faults.pipeline import Pipeline
from tests.faults.proxies import Proxies
from tests.faults.traffic import Traffic, assert_replicas_are_identical
from tests.faults.wide import WideTraffic
from tests.faults.workers import SESSION_MS
from tests.history import History

_PARTITIONS = 6
_SETTINGS = {
    "monitor.enable": True,
    "replica.lag.time.max.ms": 2000,
    "group.consumer.heartbeat.interval.ms": 500,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": SESSION_MS,
    "diskless.store.timeout.ms": 2000,
    "diskless.cache.bytes": 100_000,
    "diskless.merge.interval.ms": 3000,
    "diskless.orphan.age.ms": 10_000,
}


@dataclass
class Result:
    history: History
    diskless_histories: list[History]
    pipelines: list[Pipeline]
    faults: Counter
    """Of the cluster, by kind."""
    faults_by_role: dict[str, Counter]
    """A fault counts for every role of its process."""


@dataclass
class Stage:
    cluster: Headrace
    proxies: Proxies
    store: S3Server | None


def run(directory, seconds, *, separate=False, diskless=False, clients=(), seed=0, report=lambda line: None):
    with staged(directory, separate, diskless) as stage:
        return play(stage, seconds, clients, Random(seed), report)


@contextlib.contextmanager
def staged(directory, separate, diskless, more_settings=None):
    """A healthy cluster behind proxies. In the end every process must be alive, and none may have crashed."""
    with contextlib.ExitStack() as servers:
        store = servers.enter_context(S3Server(directory.parent / "s3")) if diskless else None
        settings = _SETTINGS | (store.settings if store else {}) | (more_settings or {})
        cluster = servers.enter_context(Headrace(directory, 3, separate, settings, variables=S3Server.variables))
        proxies = servers.enter_context(Proxies(cluster))
        cluster.wait_until_healthy()
        yield Stage(cluster, proxies, store)
        assert {each.pid for each in cluster.processes} <= set(cluster.pids)
        assert "Traceback" not in cluster.log_text()
        cluster.stop()


def play(stage, seconds, clients, random, report, *, prefix="", spared=(), session_ms=SESSION_MS, records_per_s=500):
    """Each kind of fault comes once before any comes twice. Each of `clients` runs a transactional pipeline.

    With a store there is traffic on diskless topics too, the pipelines write to one, and the store fails as well.
    The name of every topic starts with `prefix`. The processes in `spared` are paused and cut off, and never ended.
    """
    cluster, diskless, orders = stage.cluster, stage.store is not None, f"{prefix}orders"
    topics = Topics(cluster.bootstrap)
    topics.create(orders, _PARTITIONS, 3, {"min.insync.replicas": "2", "segment.ms": "20000"})
    pipelines = [
        Pipeline(cluster.bootstrap, cluster.directory.parent, client, 3, prefix + client, session_ms, diskless)
        for client in clients
    ]
    with (
        Traffic(cluster, orders, _PARTITIONS, records_per_s) as traffic,
        Churn(cluster, orders, _PARTITIONS, "classic") as classic,
        Churn(cluster, orders, _PARTITIONS, "consumer") as consumer,
        contextlib.ExitStack() as running,
    ):
        faults, of_diskless = _Faults(cluster, stage.proxies, pipelines, random, report, spared), []
        if diskless:
            faults.add_store(stage.store, traffic)
            for name, kind in (f"{prefix}events", Traffic), (f"{prefix}wide", WideTraffic):
                topics.create(name, _PARTITIONS, config=DISKLESS)
                of_diskless.append(running.enter_context(kind(cluster, name, _PARTITIONS, records_per_s)))
        for pipeline in pipelines:
            running.enter_context(pipeline)
        for pipeline in pipelines:
            pipeline.every_worker_commits()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline or len(faults.done) < len(faults.kinds):
            classic.turn()
            consumer.turn()
            faults.strike()
            for each in traffic, *of_diskless, *pipelines:
                each.flows()
    for topic in orders, *(each.target for each in pipelines if not diskless):
        assert_replicas_are_identical(cluster, topic, but_for_demotions=True)
    return Result(traffic.history, [each.history for each in of_diskless], pipelines, faults.done, faults.by_role)


def _in_turns(random, choices):
    """Each comes once before any comes twice."""
    while True:
        yield from random.sample(choices, len(choices))


class _Faults:
    def __init__(self, cluster, proxies, pipelines, random, report, spared):
        self.done, self.by_role = Counter(), defaultdict(Counter)
        self._of_one_process = [self._kill, self._stop, self._pause, self._isolate, self._cut_one_way]
        self.kinds = [*self._of_one_process, self._kill_all]
        self._cluster, self._proxies, self._random, self._report = cluster, proxies, random, report
        self._names = [each.name for each in cluster.processes]
        self._mortals = [name for name in self._names if name not in spared]
        self._brokers = [each.name for each in cluster.processes if each.broker_id]
        self._roles = {each.name: each.roles for each in cluster.processes}
        self._turns = _in_turns(random, self.kinds)
        self._role_turns = {
            kind: _in_turns(random, sorted({role for name in self._exposed_to(kind) for role in self._roles[name]}))
            for kind in (self._kill, self._pause)
        }
        self._pipelines = pipelines
        self._worker_turns = _in_turns(
            random, [(kind, each) for kind in (self._kill_worker, self._pause_worker) for each in pipelines]
        )

    def add_store(self, store, replicated_traffic):
        self._store, self._replicated_traffic = store, replicated_traffic
        self.kinds += [self._kill_store, self._pause_store]

    def strike(self):
        """One fault, and often a second at another process while the first lasts. Often a worker is hit as well."""
        kind = next(self._turns)
        first = self._victim(kind)
        second = self._random.choice([name for name in self._names if name != first])
        with contextlib.ExitStack() as lasting:
            if self._pipelines and self._random.random() < 0.6:
                harm, pipeline = next(self._worker_turns)
                lasting.enter_context(harm(pipeline, self._random.choice(pipeline.workers)))  # It is healed last.
            self._inflict(lasting, kind, first)
            if kind != self._kill_all and self._random.random() < 0.4:
                kinds = [each for each in self._of_one_process if second in self._exposed_to(each)]
                self._inflict(lasting, self._random.choice(kinds), second)
        time.sleep(self._random.uniform(0, 2))

    def _exposed_to(self, kind):
        return self._mortals if kind in (self._kill, self._stop) else self._names

    def _victim(self, kind):
        names = self._exposed_to(kind)
        if kind in self._role_turns:
            role = next(self._role_turns[kind])
            return self._random.choice([name for name in names if role in self._roles[name]])
        return self._random.choice(self._random.choice([[name for name in self._brokers if name in names], names]))

    def _note(self, label, name, roles):
        self._report(f"{label} {name}")
        for role in roles:
            self.by_role[role][label] += 1

    def _inflict(self, lasting, kind, name):
        label = kind.__name__.strip("_")
        self.done[label] += 1
        self._note(label, name, self._roles[name] if kind in self._of_one_process else [])
        lasting.enter_context(kind(name))
        time.sleep(self._random.choice([0.2, 1.5, 5]) * self._random.uniform(0.7, 1))

    @contextlib.contextmanager
    def _kill_worker(self, pipeline, worker):
        self._note("kill", worker.name, [f"{pipeline.name} worker"])
        worker.kill()
        yield
        worker.start()

    @contextlib.contextmanager
    def _pause_worker(self, pipeline, worker):
        self._note("pause", worker.name, [f"{pipeline.name} worker"])
        worker.pause()
        yield
        if self._random.random() < 0.7:
            pipeline.flows()  # So the others have taken its partitions, and it comes back as a zombie.
        worker.resume()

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
        return self._down(self._mortals, self._cluster.kill)

    def _stop(self, name):
        return self._down([name], self._cluster.terminate)

    @contextlib.contextmanager
    def _pause(self, name):
        self._cluster.pause(name)
        yield
        self._cluster.resume(name)

    @contextlib.contextmanager
    def _kill_store(self, name):
        self._store.stop()
        self._replicated_traffic.flows()
        yield
        self._store.start()

    @contextlib.contextmanager
    def _pause_store(self, name):
        self._store.pause()
        self._replicated_traffic.flows()
        yield
        self._store.resume()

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
