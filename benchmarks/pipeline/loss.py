"""What a best-effort topic loses while one broker is slow and another is killed."""

import json
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.pipeline.events import declare, send_steadily
from benchmarks.testbed import Headrace, Topics
from benchmarks.workloads import PARTITIONS
from headrace.events import EventProducer
from headrace_core.pipeline.tiers import Tier

_EVENTS_PER_S = 2000
_STANDS_S, _RUNS_S = 0.3, 0.1


def measure(duration_s: float, directory: Path) -> Iterator[str]:
    count = round(duration_s * _EVENTS_PER_S)
    with Headrace(directory / "data", 3) as cluster:
        store = declare(cluster, directory, "events", Tier.BEST_EFFORT, PARTITIONS)
        with EventProducer(store) as producer, ThreadPoolExecutor() as pool:
            is_over = threading.Event()
            faults = pool.submit(_disturb, cluster, duration_s, is_over)
            try:
                longest_s = send_steadily([producer], "events", count, _EVENTS_PER_S)
            finally:
                is_over.set()
            faults.result()
            producer.flush(60)
        stored = [each for own in Topics(cluster.bootstrap).read_committed("events", PARTITIONS) for each in own]
    distinct = len({json.loads(each.value() or b"")["number"] for each in stored})
    yield f"{producer.counts()}. The slowest send took {longest_s * 1000:.1f} ms."
    yield f"{count - distinct:,} lost ({1 - distinct / count:.4%}), and {len(stored) - distinct:,} stored twice."


def _disturb(cluster: Headrace, duration_s: float, is_over: threading.Event) -> None:
    """One is slow from a tenth of the time on. Another dies at half time, and stays dead."""
    slow, doomed, _ = (each.name for each in cluster.processes)
    kill_at_s = time.monotonic() + duration_s / 2
    is_over.wait(duration_s / 10)
    while not is_over.wait(_RUNS_S):
        cluster.pause(slow)
        time.sleep(_STANDS_S / 2)
        if time.monotonic() >= kill_at_s and cluster.is_alive(doomed):
            cluster.kill(doomed)
        time.sleep(_STANDS_S / 2)
        cluster.resume(slow)
