"""The time that one new broker takes to start, and the memory in which it idles: `python -m benchmarks.footprint`."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import psutil
from confluent_kafka.admin import AdminClient

from benchmarks.samples import Spread
from benchmarks.testbed import ApacheKafka, Headrace

_ROUNDS = 5
_IDLE_S = 10


def main() -> None:
    kafka, headrace = [], []
    for _ in range(_ROUNDS):
        with tempfile.TemporaryDirectory(prefix="headrace-footprint-") as root:
            with ApacheKafka(Path(root, "apache-kafka")) as peer:
                kafka.append((peer.start_up_s, _idle_megabytes(peer.pids)))
            launched_s = time.monotonic()
            with Headrace(Path(root, "headrace")) as cluster:
                AdminClient({"bootstrap.servers": cluster.bootstrap}).list_topics(timeout=10)
                headrace.append((time.monotonic() - launched_s, _idle_megabytes(cluster.pids)))
    print("| | Apache Kafka | Headrace | Ratio |\n|---|---:|---:|---:|")
    for column, (label, unit) in enumerate([("Start-up", "s"), ("Idle memory", "MB")]):
        theirs, ours = [each[column] for each in kafka], [each[column] for each in headrace]
        ratio = Spread.of_ratios(ours, theirs)
        medians = " | ".join(f"{Spread.of(each).median:.3g} {unit}" for each in (theirs, ours))
        print(f"| {label} | {medians} | {ratio.median:.2f} ({ratio.low:.2f} to {ratio.high:.2f}) |")


def _idle_megabytes(pids: Sequence[int]) -> float:
    """Resident, of these processes and all that they have started."""
    time.sleep(_IDLE_S)
    roots = [psutil.Process(each) for each in pids]
    processes = {*roots, *(child for each in roots for child in each.children(recursive=True))}
    return sum(each.memory_info().rss for each in processes) / 1e6


if __name__ == "__main__":
    main()
