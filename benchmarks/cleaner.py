"""How fast the cleaner is, how much memory it takes, and what it costs producers: `python -m benchmarks.cleaner`."""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from benchmarks.load import Load, Server
from benchmarks.samples import Spread, percentile
from benchmarks.testbed import Headrace, TestbedError, wait_until
from benchmarks.testbed.segments import segment_files, stored_batches
from benchmarks.workloads import WORKLOADS, Pattern

_TOPIC = "table"
_WARM_UP_ROUNDS = 8
_USUAL_ROUNDS = 5
_TIMEOUT_S = 1800
_PRODUCER = replace(WORKLOADS["latency"], pattern=Pattern.ACKNOWLEDGED)
_CLEAN_ALL_NOW = {"cleanup.policy": "compact", "max.compaction.lag.ms": "1"}


@dataclass(frozen=True)
class Table:
    records: int
    keys: int
    value_bytes: int


_TABLES = Table(4_000_000, 1_000_000, 1000), Table(12_000_000, 10_000_000, 10)


def measure(load: Load, cluster: Headrace, table: Table) -> Iterator[tuple[str, str]]:
    server = Server("Headrace", cluster.bootstrap, cluster.pids, cluster.directory)
    server.topics.create(_TOPIC)
    load.fill(
        replace(WORKLOADS["bulk"], records=table.records, value_bytes=table.value_bytes), server, _TOPIC, table.keys
    )
    size = sum(path.stat().st_size for path in segment_files(cluster.directory, _TOPIC))
    os.sync()  # Or writing the log back would count against the usual latency.

    def produce_p99_ms() -> float:
        return percentile(load.run_round(_PRODUCER, server).latencies_ms, 99)

    before = Spread.of([produce_p99_ms() for _ in range(_WARM_UP_ROUNDS + _USUAL_ROUNDS)][_WARM_UP_ROUNDS:])
    with ThreadPoolExecutor() as threads:
        cleaning, rounds = threads.submit(_clean, cluster, server, table), [produce_p99_ms()]
        while not cleaning.done():
            latest = produce_p99_ms()
            rounds += [] if cleaning.done() else [latest]
    meanwhile, after = Spread.of(rounds), Spread.of([produce_p99_ms() for _ in range(_USUAL_ROUNDS)])
    elapsed_s, memory = cleaning.result()
    if (left := sum(batch.record_count for batch in stored_batches(cluster.directory, _TOPIC))) != table.keys:
        raise TestbedError(f"Cleaning left {left} records of {table.keys} keys.")

    yield "Log", f"{size / 1e6:,.0f} MB"
    yield "Passes", str(cluster.log_text().count(f"Cleaned {_TOPIC}-0"))
    yield "Time", f"{elapsed_s:.1f} s"
    yield "Rate", f"{size / 1e6 / elapsed_s:.0f} MB/s; {table.records / elapsed_s:,.0f} records/s"
    yield "Peak memory of the cleaner's process", f"{memory / 1e6:.0f} MB"
    for when, p99 in (("before", before), (f"while cleaning, {len(rounds)} rounds", meanwhile), ("after", after)):
        yield f"Produce p99, {when}", f"{p99.median:.2f} ms ({p99.low:.2f} to {p99.high:.2f})"
    yield "Ratio to the lower of before and after", f"{meanwhile.median / min(before.median, after.median):.2f}"


def _clean(cluster: Headrace, server: Server, table: Table) -> tuple[float, int]:
    """Returns how long it took, and the most memory that the cleaner's process had."""
    broker, memory = psutil.Process(cluster.processes[0].pid), [0]

    children: list[psutil.Process] = []

    def is_clean() -> bool:
        time.sleep(0.2)
        children.extend([] if children else broker.children())  # The search takes milliseconds, which p99 would show.
        memory.extend(child.memory_info().rss for child in children)
        return f"Cleaned {_TOPIC}-0 up to offset {table.records}:" in cluster.log_text()

    start = time.perf_counter()
    server.topics.configure(_TOPIC, _CLEAN_ALL_NOW)
    wait_until(is_clean, "the cleaner to finish", timeout_s=_TIMEOUT_S)
    return time.perf_counter() - start, max(memory)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cleaner", description="Measures log compaction.")
    parser.add_argument("--percent", type=int, default=100, help="of each table's usual size")
    options = parser.parse_args()
    with Load() as load:
        for usual in _TABLES:
            table = Table(
                usual.records * options.percent // 100, usual.keys * options.percent // 100, usual.value_bytes
            )
            print(f"\n| {table.records:,} records of {table.value_bytes:,} B, {table.keys:,} keys | |\n|---|---:|")
            with (
                tempfile.TemporaryDirectory(prefix="headrace-cleaner-") as root,
                Headrace(Path(root, "data")) as cluster,
            ):
                for what, figure in measure(load, cluster, table):
                    print(f"| {what} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
