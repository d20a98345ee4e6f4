"""Applies a workload to a server, one round at a time."""

import contextlib
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from confluent_kafka import KafkaException

from benchmarks import librdkafka
from benchmarks.samples import Sample
from benchmarks.testbed import JavaProgram, TestbedError, Topics, wait_until
from benchmarks.testbed.processes import cpu_seconds
from benchmarks.variants import Replication
from benchmarks.workloads import PARTITIONS, PROBE, Pattern, Workload

_JVM_OPTIONS = ("-Xms1G", "-Xmx1G", "-XX:+UseG1GC")
_PROBE_AFTER_DAMAGE_S = 1

Outage = contextlib.AbstractContextManager[None]


@dataclass(frozen=True)
class Server:
    """A running cluster of either kind."""

    name: str
    bootstrap: str
    pids: Sequence[int]  # The processes whose CPU time counts.
    directory: Path | None = None  # Where it keeps its logs, if that is known.
    replication: Replication = field(default_factory=Replication)
    user: str = ""  # Whom the Java clients log in as, if anybody.
    authority: Path | None = None  # With its certificate, clients use TLS.

    @cached_property
    def topics(self) -> Topics:
        return Topics(self.bootstrap, self.user, self.authority)


class Load:
    """The clients. One JVM serves every round and both servers, so that it is equally warm for each."""

    def __init__(self) -> None:
        self._java = start_java("Load")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._java.close()

    def run_round(self, workload: Workload, server: Server) -> Sample:
        with self.prepared_topic(workload, server) as topic:
            return self.measure(workload, server, topic)

    @contextlib.contextmanager
    def prepared_topic(self, workload: Workload, server: Server) -> Iterator[str]:
        """A new topic, which holds the backlog if the workload reads one, and is deleted afterwards."""
        topic = f"{workload.name}-{uuid.uuid4().hex[:8]}"
        try:
            server.topics.create(topic, workload.partitions, server.replication.factor, server.replication.topic_config)
            if workload.pattern is Pattern.BACKLOG:
                self._drive_java(Pattern.STREAM, workload, server, topic)
            yield topic
        except BaseException:
            with contextlib.suppress(KafkaException):  # The first failure is the one to report.
                server.topics.delete(topic)
            raise
        server.topics.delete(topic)
        # Servers delete in the background, and freeing a gigabyte would slow the other server's round.
        if directory := server.directory:
            wait_until(lambda: not _has_partitions(directory, topic), f"{server.name} to delete the files of {topic}")

    def measure(self, workload: Workload, server: Server, topic: str, earlier_rounds: int = 0) -> Sample:
        """Fails unless every send was acknowledged and the topic holds each record once."""
        if workload.pattern is Pattern.TRANSACTIONAL:
            return self._measure_transactions(workload, server, topic)
        cpu_before_s = cpu_seconds(server.pids)
        if workload.pattern is Pattern.LIBRDKAFKA:
            elapsed_s, latencies_ms = librdkafka.produce(workload, server.topics.config, topic), list[float]()
        else:
            elapsed_s, latencies_ms = self._drive_java(workload.pattern, workload, server, topic)
        server_cpu_s = cpu_seconds(server.pids) - cpu_before_s
        expected = workload.records * (earlier_rounds + 1)
        if (stored := sum(server.topics.end_offsets(topic, workload.partitions))) != expected:
            raise TestbedError(f"{server.name} holds {stored} records in {topic}, not {expected}.")
        return Sample(workload.records, elapsed_s, server_cpu_s, latencies_ms)

    def longest_wait_s(self, server: Server, damage: Callable[[], object]) -> float:
        """For an acknowledgement, while writing to every partition. Fails if a send does."""
        topic = f"probe-{uuid.uuid4().hex[:8]}"
        server.topics.create(topic, PARTITIONS, server.replication.factor, server.replication.topic_config)
        self._call("begin_probe", PROBE, server, topic)
        damage()
        time.sleep(_PROBE_AFTER_DAMAGE_S)
        return float(self._java.call("end_probe")["longest_wait_ns"]) / 1e9

    def longest_commit_wait_s(self, server: Server, group: str, outages: Iterable[Outage]) -> float:
        """Between two offset commits of the group's one member. Each outage lasts until a commit has succeeded in it.

        Fails if a commit fails or is lost, or if the generation changes.
        """
        server.topics.create(group, PARTITIONS, server.replication.factor, server.replication.topic_config)
        self._call("begin_commit_probe", PROBE, server, group)
        for outage in outages:
            with outage:
                self._java.call("await_commit")
        self._java.call("await_commit")
        return float(self._java.call("end_commit_probe")["longest_wait_ns"]) / 1e9

    def fill(self, workload: Workload, server: Server, topic: str, keys: int) -> None:
        """Writes every key once, and then keys at random."""
        self._call("fill", workload, server, topic, keys=keys)

    def _measure_transactions(self, workload: Workload, server: Server, topic: str) -> Sample:
        def await_markers() -> None:
            wait_until(lambda: server.topics.is_stable(topic, PARTITIONS), f"{server.name} to end every transaction")

        try:
            self._call("connect_transactors", workload, server, topic, size=workload.records_per_transaction)
            await_markers()
            cpu_before_s = cpu_seconds(server.pids)
            elapsed_s, _ = self._drive_java(workload.pattern, workload, server, topic)
            server_cpu_s = cpu_seconds(server.pids) - cpu_before_s
        except TestbedError:
            with contextlib.suppress(TestbedError, OSError):  # The first failure is the one to report.
                self._java.call("close_transactors")
            raise
        self._java.call("close_transactors")
        await_markers()
        expected = workload.records + workload.producers * workload.records_per_transaction  # Connecting commits too.
        if (stored := sum(map(len, server.topics.read_committed(topic, PARTITIONS)))) != expected:
            raise TestbedError(f"{server.name} holds {stored} committed records in {topic}, not {expected}.")
        return Sample(workload.records, elapsed_s, server_cpu_s)

    def _drive_java(
        self, pattern: Pattern, workload: Workload, server: Server, topic: str
    ) -> tuple[float, list[float]]:
        reply = self._call(pattern.name.lower(), workload, server, topic)
        if retries := reply.get("retries"):
            raise TestbedError(f"{retries:.0f} records had to be sent to {server.name} again.")
        return reply["elapsed_ns"] / 1e9, [latency_ns / 1e6 for latency_ns in reply.get("latencies_ns", ())]

    def _call(self, method: str, workload: Workload, server: Server, topic: str, **more: object) -> Mapping[str, Any]:
        return self._java.call(method, **describe_round(workload, server, topic), **more)


def run_together(loads: Sequence[Load], workload: Workload, servers: Sequence[Server]) -> None:
    """A round on each server at the same time, since a machine's speed varies by more than a few percent."""
    with ThreadPoolExecutor(len(servers)) as pool:
        list(pool.map(lambda load, server: load.run_round(workload, server), loads, servers))


def start_java(main_class: str, log_level: str = "WARN") -> JavaProgram:
    source = Path(__file__).with_name("java") / f"{main_class}.java"
    return JavaProgram(source, (*_JVM_OPTIONS, f"-Dlog4j2.level={log_level}"))


def describe_round(workload: Workload, server: Server, topic: str) -> dict[str, object]:
    """As Round.java reads it."""
    return {
        "bootstrap": server.bootstrap,
        "user": server.user,
        "authority": str(server.authority or ""),
        "topic": topic,
        "partitions": workload.partitions,
        "records": workload.records,
        "value_bytes": workload.value_bytes,
        "has_text": workload.has_text,
        "producer_config": dict(workload.producer_config),
        "producers": workload.producers,
        "records_per_s": workload.records_per_s,
    }


def _has_partitions(directory: Path, topic: str) -> bool:
    try:
        return any(directory.rglob(f"{topic}-*"))
    except FileNotFoundError:  # A directory vanished under the search, so the deletion is still going on.
        return True
