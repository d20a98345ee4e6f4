"""A quiet tenant's latency beside a neighbour that floods the cluster, with quotas and without."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.load import Load, Server
from benchmarks.quotas.tenants import Tenants
from benchmarks.quotas.traffic import VALUE_BYTES, Kind, Offer, Traffic
from benchmarks.samples import percentile
from benchmarks.testbed import TestbedError
from benchmarks.testbed.metrics import total
from benchmarks.variants import THREE_COPIES
from benchmarks.workloads import PARTITIONS, Pattern, Unit, Workload

_TOPIC = "orders"
_QUOTA = 2e6
_REQUEST_PERCENTAGE = 2.0
_START_S = 2  # The neighbour's clients start on the same cores.
_QUIET = Workload("quiet", Pattern.ACKNOWLEDGED, Unit.LATENCY_MS, 1000, VALUE_BYTES, {"linger.ms": "0"}, 1, 200)
_FLOODS = {
    "Ten times its quota": Offer(Kind.WRITES, bytes_per_s=10 * _QUOTA),
    "`acks=1` writes": Offer(Kind.WRITES, 4, 10 * _QUOTA, {"acks": "1", "enable.idempotence": "false"}),
    "Tiny requests": Offer(Kind.REQUESTS, clients=48),
    "Connections": Offer(Kind.LOGINS, clients=48),
}


def measure(directory: Path, rounds: int) -> Iterator[str]:
    """Each flood's rounds alternate with rounds of the quiet tenant alone. A p99 is of all its rounds together."""
    with Tenants(directory / "cluster", THREE_COPIES) as cluster, Load() as load, Traffic() as traffic:
        quiet, free = cluster.add(["quiet", "free"])
        (limited,) = cluster.add(["limited"], producer_byte_rate=_QUOTA, request_percentage=_REQUEST_PERCENTAGE)
        for tenant in free, limited:
            tenant.topics.create(_TOPIC, PARTITIONS, THREE_COPIES.factor, THREE_COPIES.topic_config)

        def beside(neighbour: Server, flood: Offer) -> tuple[list[float], float]:
            with load.prepared_topic(_QUIET, quiet) as topic, traffic.offering(flood, [neighbour], _TOPIC):
                time.sleep(_START_S)
                with traffic.counting() as rates:
                    latencies_ms = load.measure(_QUIET, quiet, topic).latencies_ms
            return list(latencies_ms), rates[neighbour.user]

        yield "| The neighbour | p99 alone | Beside it | Ratio | It got, a second | Without quotas: p99 | It got |"
        yield "|---|---:|---:|---:|---:|---:|---:|"
        for name, flood in _FLOODS.items():
            beside(limited, flood)  # Warms both JVMs.
            alone_ms, beside_ms, rate = list[float](), list[float](), 0.0
            for _ in range(rounds):
                alone_ms += load.run_round(_QUIET, quiet).latencies_ms
                latencies_ms, got = beside(limited, flood)
                beside_ms, rate = beside_ms + latencies_ms, rate + got / rounds
            if (left := total(cluster, "headrace_isr_changes_total", change="left")) != 0:
                raise TestbedError(f"{left} replicas have left an ISR.")
            free_ms, free_rate = beside(free, flood)
            alone, near, exposed = (percentile(each, 99) for each in (alone_ms, beside_ms, free_ms))
            yield (
                f"| {name} | {alone:.1f} ms | {near:.1f} ms | {near / alone:.2f} | {rate:,.0f} "
                f"| {exposed:.1f} ms | {free_rate:,.0f} |"
            )
