"""What sticking to a partition does to batches and to the server."""

import contextlib
import statistics
from collections.abc import Iterator
from pathlib import Path

from benchmarks.pipeline.events import declare, send_steadily
from benchmarks.samples import Spread
from benchmarks.testbed import Headrace, TestbedError, wait_until
from benchmarks.testbed.processes import cpu_seconds
from benchmarks.testbed.segments import stored_batches
from headrace.events import EventProducer
from headrace_core.pipeline.tiers import Tier

_PARTITIONS = 60
_PRODUCERS = 4
_EVENTS_PER_S = 2000
_EVENTS = 5 * _EVENTS_PER_S
_ROUNDS = 5
_STICKS_MS = 0, 100


def measure(directory: Path) -> Iterator[str]:
    rounds: dict[int, list[tuple[float, float]]] = {each: [] for each in _STICKS_MS}
    with Headrace(directory / "data", 3) as cluster:
        for turn in range(_ROUNDS):
            for stick_ms, own in rounds.items():
                own.append(_round(cluster, directory, f"stick-{stick_ms}-{turn}", stick_ms))
    yield "| `stick_ms` | Events in a batch | Server CPU for each event |\n|---:|---:|---:|"
    for stick_ms, own in rounds.items():
        size, cpu_s = (Spread.of(each).median for each in zip(*own, strict=True))
        yield f"| {stick_ms} | {size:.1f} | {cpu_s * 1e6:.0f} µs |"


def _round(cluster: Headrace, directory: Path, topic: str, stick_ms: int) -> tuple[float, float]:
    store = declare(cluster, directory, topic, Tier.BEST_EFFORT, _PARTITIONS)
    with contextlib.ExitStack() as running:
        producers = [running.enter_context(EventProducer(store, stick_ms=stick_ms)) for _ in range(_PRODUCERS)]
        wait_until(lambda: all(each.cluster_of(topic) for each in producers), "the producers to find the topic")
        before_s = cpu_seconds(cluster.pids)
        send_steadily(producers, topic, _EVENTS, _EVENTS_PER_S)
        if not all(each.flush() for each in producers):
            raise TestbedError("Some events have no outcome.")
        cpu_s = cpu_seconds(cluster.pids) - before_s
    sizes = [each.record_count for n in range(_PARTITIONS) for each in stored_batches(cluster.directory, topic, n)]
    return statistics.mean(sizes), cpu_s / _EVENTS
