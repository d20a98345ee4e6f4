"""What many partitions cost three brokers that may open few files: `python -m benchmarks.scale`."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from confluent_kafka import KafkaError, Producer

from benchmarks.testbed import Headrace, TestbedError, Topics, wait_until
from benchmarks.testbed.processes import cpu_seconds

_TOPIC = "many"
_OPEN_FILES = 1024
_SETTLE_S = 5
_IDLE_S = 20


def measure(cluster: Headrace, partitions: int) -> Iterator[tuple[str, str]]:
    topics = Topics(cluster.bootstrap)
    start = time.perf_counter()
    topics.create(_TOPIC, partitions, replication_factor=3)
    yield "Created, and each one served", f"{time.perf_counter() - start:.1f} s"

    time.sleep(_SETTLE_S)
    pids = [process.pid for process in cluster.processes]
    before = [cpu_seconds([pid]) for pid in pids]
    time.sleep(_IDLE_S)
    busiest = max(cpu_seconds([pid]) - earlier for pid, earlier in zip(pids, before, strict=True))
    yield "Idle CPU of the busiest broker", f"{busiest / _IDLE_S:.1%} of a core"

    start = time.perf_counter()
    _write_to_each(cluster.bootstrap, partitions)
    yield "A first record written to each", f"{time.perf_counter() - start:.1f} s"
    yield (
        "Memory of the largest broker, then",
        f"{max(psutil.Process(pid).memory_info().rss for pid in pids) / 1e6:.0f} MB",
    )

    victim = cluster.leading_controller()
    survivors = [address for address in cluster.bootstrap.split(",") if address not in victim.setting("listeners")]
    topics = Topics(",".join(survivors))
    start = time.perf_counter()
    cluster.kill(victim.name)
    wait_until(lambda: {-1, victim.broker_id}.isdisjoint(topics.leaders(_TOPIC)), "the leaders to move")
    yield "Leaders moved after `kill -9` of the broker that leads the quorum", f"{time.perf_counter() - start:.1f} s"
    wait_until(lambda: topics.is_served(_TOPIC, partitions), "the new leaders to serve")
    if topics.end_offsets(_TOPIC, partitions) != [1] * partitions:
        raise TestbedError("A partition does not hold its one record.")


def _write_to_each(bootstrap: str, partitions: int) -> None:
    outcomes: list[KafkaError | None] = []
    producer = Producer({"bootstrap.servers": bootstrap, "enable.idempotence": True})
    for partition in range(partitions):
        producer.produce(_TOPIC, b"record", partition=partition, on_delivery=lambda error, _: outcomes.append(error))
    producer.flush()
    if failure := next(filter(None, outcomes), None):
        raise TestbedError(f"A send failed: {failure}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description="Measures a cluster of many partitions.")
    parser.add_argument("--partitions", type=int, default=10_000, help="default: 10000")
    options = parser.parse_args()
    print(f"| {options.partitions:,} partitions at factor 3 | |\n|---|---:|")
    with tempfile.TemporaryDirectory(prefix="headrace-scale-") as directory:
        cluster = Headrace(Path(directory, "data"), brokers=3, open_files=_OPEN_FILES)
        cluster.start()
        try:
            for what, figure in measure(cluster, options.partitions):
                print(f"| {what} | {figure} |", flush=True)
        finally:
            cluster.kill_all()  # A clean stop would sync every log.


if __name__ == "__main__":
    main()
