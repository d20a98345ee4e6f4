"""Logs that are cold, read by many, or long."""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

import psutil
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.diskless.clients import consuming
from benchmarks.load import Load, Server
from benchmarks.samples import Spread
from benchmarks.steadiness.bystander import Bystander
from benchmarks.testbed import Headrace
from benchmarks.testbed.processes import run
from benchmarks.testbed.segments import segment_files
from benchmarks.workloads import PARTITIONS, WORKLOADS

_BULK = WORKLOADS["bulk"]
_BACKLOG_ROUNDS = 3
_ROUNDS = 3
_CONSUMERS = 10
_THROTTLE_BYTES_PER_S = 10_000_000


def measure_cold_reads(load: Load, directory: Path) -> Iterator[str]:
    """A consumer of another cluster is the control: it takes the cores and the disk, but asks nothing of this one."""
    with Headrace(directory / "data", 2) as cluster, Headrace(directory / "control") as control:
        server, _ = _with_backlog(load, cluster), _with_backlog(load, control)
        bystander, (leader,) = Bystander(load, server), server.topics.leaders("backlog")
        usual = Spread.of([bystander.p99_ms(1) for _ in range(_ROUNDS)]).median
        for label, source, reading in (
            ("consumer of another cluster", control, _consumer(control)),
            ("consumer", cluster, _consumer(cluster)),
            ("throttled follower", cluster, _follower(cluster, leader, "--throttle", str(_THROTTLE_BYTES_PER_S))),
            ("follower", cluster, _follower(cluster, leader)),
        ):
            _evict(source)
            before = _bytes_from_disk(source)
            with reading:
                beside = Spread.of([bystander.p99_ms(1) for _ in range(_ROUNDS)])
            read_mb = (_bytes_from_disk(source) - before) / 1e6
            yield (
                f"Beside a {label} that had {read_mb:,.0f} MB read from disk: p99 {beside.median:.2f} ms "
                f"({beside.low:.2f} to {beside.high:.2f}), against {usual:.2f} ms alone."
            )


def measure_tail_reads(load: Load, directory: Path) -> Iterator[str]:
    workload = _BULK.scaled(0.1)
    with Headrace(directory / "data") as cluster:
        server = Server("Headrace", cluster.bootstrap, cluster.pids)
        server.topics.create("live", PARTITIONS)
        before = _bytes_from_disk(cluster)
        with consuming(cluster, "live", PARTITIONS, workload.records, "zone-a", _CONSUMERS):
            load.measure(workload, server, "live")
        yield f"{_CONSUMERS} consumers of 100 MB each: {_bytes_from_disk(cluster) - before} bytes read from disk."


def measure_long_log(load: Load, directory: Path) -> Iterator[str]:
    """Rounds on the long log alternate with rounds on a new one, since the machine's own speed drifts."""
    with Headrace(directory / "data") as cluster:
        server = Server("Headrace", cluster.bootstrap, cluster.pids, cluster.directory)
        server.topics.create("long", PARTITIONS)
        for earlier in range(10):
            load.measure(_BULK, server, "long", earlier)
        pairs = [(load.measure(_BULK, server, "long", 10 + n), load.run_round(_BULK, server)) for n in range(5)]
    ratio = Spread.of([long.records_per_s / new.records_per_s for long, new in pairs])
    yield f"Bulk after 10 GB: {ratio.median:.2f} of its rate on a new log ({ratio.low:.2f} to {ratio.high:.2f})."


def _with_backlog(load: Load, cluster: Headrace) -> Server:
    server = Server("Headrace", cluster.bootstrap, cluster.pids)
    server.topics.create("backlog")
    for _ in range(_BACKLOG_ROUNDS):
        load.fill(_BULK, server, "backlog", _BULK.records)
    os.sync()
    return server


@contextlib.contextmanager
def _consumer(cluster: Headrace) -> Iterator[None]:
    is_over = threading.Event()

    def consume() -> None:
        config = {"bootstrap.servers": cluster.bootstrap, "group.id": "-", "enable.auto.commit": False}
        with contextlib.closing(Consumer({**config, "fetch.queue.backoff.ms": 10})) as consumer:
            consumer.assign([TopicPartition("backlog", 0, OFFSET_BEGINNING)])
            while not is_over.wait(0.01):
                consumer.consume(1000, 0.1)

    (thread := threading.Thread(target=consume)).start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


@contextlib.contextmanager
def _follower(cluster: Headrace, leader: int, *options: str) -> Iterator[None]:
    command = [*cluster.processes[0].command[:3], "cluster", "reassign", "backlog", "--dir", str(cluster.directory)]
    run([*command, "--replicas", f"{leader},{3 - leader}", "--no-wait", *options])
    yield
    run([*command, "--replicas", str(leader)])


def _evict(cluster: Headrace) -> None:
    for path in segment_files(cluster.directory, "backlog"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _bytes_from_disk(cluster: Headrace) -> int:
    return sum(psutil.Process(each).io_counters().read_bytes for each in cluster.pids)
