"""What tenants get through two gateways: alone under a quota, and together when the brokers are full."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.load import Server
from benchmarks.quotas.tenants import Tenants
from benchmarks.quotas.traffic import VALUE_BYTES, Kind, Offer, Traffic
from benchmarks.samples import Spread
from benchmarks.variants import THREE_COPIES
from benchmarks.workloads import PARTITIONS

_TOPIC = "orders"
_QUOTA = 4e6
_FETCH_QUOTA = 3e6  # Less than was written, so that consumers never reach the end.
_WRITE_CAPACITY = 6_000_000  # Three brokers at factor 3 take as much from tenants as each one writes.
_SETTLING_S = 5
_ROUND_S = 5


def measure(directory: Path, rounds: int) -> Iterator[str]:
    settings = {"quota.broker.write.bytes.per.second": _WRITE_CAPACITY}
    with (
        Tenants(directory / "cluster", THREE_COPIES, separate=True, settings=settings) as cluster,
        Traffic() as traffic,
    ):
        alone = cluster.add(["alone"], producer_byte_rate=_QUOTA, consumer_byte_rate=_FETCH_QUOTA)
        weights = 1, 2, 3
        rivals = [cluster.add([f"rival{each}"], producer_byte_rate=each * _QUOTA)[0] for each in weights]
        for tenant in *alone, *rivals:
            tenant.topics.create(_TOPIC, PARTITIONS, THREE_COPIES.factor, THREE_COPIES.topic_config)
        writes, dues = (
            Offer(Kind.WRITES, bytes_per_s=3 * _QUOTA),
            [_WRITE_CAPACITY * each / sum(weights) for each in weights],
        )
        yield "| Through two gateways | Due | Got | Off by |"
        yield "|---|---:|---:|---:|"
        yield from _rows("writes", traffic, writes, alone, [_QUOTA], rounds)
        yield from _rows("reads", traffic, Offer(Kind.READS), alone, [_FETCH_QUOTA], rounds)
        yield from _rows("writes", traffic, writes, rivals, dues, rounds)


def _rows(
    verb: str, traffic: Traffic, offer: Offer, tenants: Sequence[Server], dues: Sequence[float], rounds: int
) -> Iterator[str]:
    at_gateways = [replace(each, bootstrap=address) for each in tenants for address in each.bootstrap.split(",")]
    with traffic.offering(offer, at_gateways, _TOPIC):
        time.sleep(_SETTLING_S)
        measured = [traffic.rates_over(_ROUND_S) for _ in range(rounds)]
    for tenant, due in zip(tenants, dues, strict=True):
        rates = [each[tenant.user] * VALUE_BYTES for each in measured]
        mean, errors = sum(rates) / rounds, Spread.of([each / due - 1 for each in rates])
        off_by = f"{mean / due - 1:+.1%} ({errors.low:+.0%} to {errors.high:+.0%})"
        yield f"| {tenant.name} {verb} | {due / 1e6:.2f} MB/s | {mean / 1e6:.2f} MB/s | {off_by} |"
