"""Latency and throughput, each beside the store's own."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from benchmarks.diskless.clients import DISKLESS, VALUE_BYTES, cluster_on, produce
from benchmarks.load import Load, Server
from benchmarks.quotas.traffic import Kind, Offer, Traffic
from benchmarks.samples import Spread, percentile
from benchmarks.testbed import Topics
from benchmarks.testbed.metrics import store_calls, total
from benchmarks.testbed.processes import cpu_seconds
from benchmarks.testbed.s3 import S3Server
from benchmarks.workloads import PARTITIONS, WORKLOADS, Pattern

_FLUSH_INTERVAL_S = 0.25
_FULL_OBJECT_BYTES = 8 << 20
_RECORDS_PER_S = 200
_LATENCY_S = 30
_ROUND_S = 8
_ROUNDS = 5
_BULK = Offer(Kind.WRITES, 6, 1e9, {"batch.size": "1000000", "linger.ms": "10", "buffer.memory": "32000000"})


def measure_latency(directory: Path, store: S3Server) -> Iterator[str]:
    records = _RECORDS_PER_S * _LATENCY_S
    yield "| Milliseconds | p50 | p99 |\n|---|---:|---:|"
    yield _row("The store's PUT of one such object", _time_puts(store))
    with cluster_on(store, directory) as cluster, Load() as load:
        server = Server("Headrace", cluster.bootstrap, cluster.pids)
        server.topics.create("librdkafka", PARTITIONS, config=DISKLESS)
        latencies_ms = produce(cluster, "librdkafka", PARTITIONS, records, _RECORDS_PER_S, {"linger.ms": 0})
        yield _row("librdkafka, `linger.ms=0`", latencies_ms)
        paced = replace(
            WORKLOADS["latency"], pattern=Pattern.ACKNOWLEDGED, records=records, records_per_s=_RECORDS_PER_S
        )
        for linger_ms in "0", "100":
            server.topics.create(topic := f"java-{linger_ms}", PARTITIONS, config=DISKLESS)
            sample = load.measure(replace(paced, producer_config={"linger.ms": linger_ms}), server, topic)
            yield _row(f"Java, idempotent, `linger.ms={linger_ms}`", list(sample.latencies_ms))


def measure_throughput(directory: Path, store: S3Server) -> Iterator[str]:
    own = {at_once: put_rate(store, at_once) for at_once in (1, 2, 4, 8)}
    yield "The store alone, by PUTs at once: " + ", ".join(f"{n}: {rate / 1e6:.0f} MB/s" for n, rate in own.items())
    alone, through, cpu_shares = [], [], []
    with cluster_on(store, directory) as cluster, Traffic() as traffic:
        server = Server("Headrace", cluster.bootstrap, cluster.pids)
        Topics(cluster.bootstrap).create("bulk", PARTITIONS, config=DISKLESS)
        for _ in range(1 + _ROUNDS):
            alone.append(put_rate(store, max(own, key=own.__getitem__)))
            with traffic.offering(_BULK, [server], "bulk"):
                time.sleep(2)
                before_s = cpu_seconds(cluster.pids)
                through.append(traffic.rates_over(_ROUND_S)[server.user] * VALUE_BYTES)
                cpu_shares.append((cpu_seconds(cluster.pids) - before_s) / _ROUND_S)
        uploaded = total(cluster, "headrace_store_transferred_bytes_total", operation="put") or 0
        object_bytes = uploaded / store_calls(cluster, "put")
    ratio = Spread.of_ratios(through[1:], alone[1:])  # The first round warms the JVM.
    yield (
        f"{Spread.of(through[1:]).median / 1e6:.0f} MB/s beside the store's {Spread.of(alone[1:]).median / 1e6:.0f}: "
        f"{ratio.median:.0%} ({ratio.low:.0%} to {ratio.high:.0%}), in objects of {object_bytes / 1e6:.1f} MB, "
        f"for {Spread.of(cpu_shares[1:]).median:.0%} of a core."
    )


def put_rate(store: S3Server, at_once: int) -> float:
    """Bytes a second, in full objects."""
    content, began_s = os.urandom(_FULL_OBJECT_BYTES), time.perf_counter()

    def keep_putting(number: int) -> int:
        count = 0
        while time.perf_counter() < began_s + _ROUND_S:
            store.client.put(f"own/{began_s}-{number}-{count}", content, use_multipart=False)
            count += 1
        return count

    with ThreadPoolExecutor(at_once) as pool:
        return sum(pool.map(keep_putting, range(at_once))) * len(content) / (time.perf_counter() - began_s)


def _time_puts(store: S3Server) -> list[float]:
    content, durations_ms = os.urandom(round(_RECORDS_PER_S * VALUE_BYTES * _FLUSH_INTERVAL_S)), []
    for number in range(round(_LATENCY_S / _FLUSH_INTERVAL_S)):
        time.sleep(_FLUSH_INTERVAL_S)
        began_s = time.perf_counter()
        store.client.put(f"own/small-{number}", content, use_multipart=False)
        durations_ms.append((time.perf_counter() - began_s) * 1000)
    return durations_ms


def _row(label: str, values_ms: list[float]) -> str:
    return f"| {label} | {percentile(values_ms, 50):.1f} | {percentile(values_ms, 99):.1f} |"
