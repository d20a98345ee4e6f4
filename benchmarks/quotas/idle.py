"""What a thousand idle tenants add to the server's CPU time for another's records."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import repeat
from pathlib import Path

from benchmarks.load import Load, Server, run_together
from benchmarks.quotas.tenants import Tenants
from benchmarks.quotas.traffic import Traffic
from benchmarks.samples import Sample, describe_excess
from benchmarks.variants import Replication
from benchmarks.workloads import WORKLOADS, Workload

_IDLE_TENANTS = 1000
_QUOTAS = {"producer_byte_rate": 1e10, "consumer_byte_rate": 1e10, "request_percentage": 100.0}
_WARM_UP_ROUNDS = 3
_ROUNDS_FOR_ONE = 6  # These are short, and what is measured is small.
_SIZE = 0.25
_AFTER_CREATION_S = 5  # A broker then saves its copy of all metadata, which is a cost of the topic and not of a record.


def measure(directory: Path, rounds: int) -> Iterator[str]:
    """Three clusters work at once: one with no other tenant, a control that is the same, and the crowded one."""
    with ExitStack() as stack:
        clusters = [stack.enter_context(Tenants(directory / name, Replication())) for name in "abc"]
        servers = [cluster.add(["busy"], **_QUOTAS)[0] for cluster in clusters]
        loads = [stack.enter_context(Load()) for _ in clusters]
        traffic = stack.enter_context(Traffic())
        for tenant in clusters[-1].add([f"idle{number}" for number in range(_IDLE_TENANTS)], **_QUOTAS):
            traffic.settle(tenant, "orders")
        yield f"| Added CPU | Control | {_IDLE_TENANTS:,} idle tenants |"
        yield "|---|---:|---:|"
        for name in "default", "chatty":
            workload = WORKLOADS[name].scaled(_SIZE)
            for _ in range(_WARM_UP_ROUNDS):
                run_together(loads, workload, servers)
            samples = [each for _ in range(rounds) for each in _rounds_on_one_topic(loads, workload, servers)]
            base_s, control_s, crowded_s = ([each.server_cpu_s for each in own] for own in zip(*samples, strict=True))
            yield f"| {name} | {describe_excess(control_s, base_s)} | {describe_excess(crowded_s, base_s)} |"


def _rounds_on_one_topic(loads: Sequence[Load], workload: Workload, servers: Sequence[Server]) -> list[list[Sample]]:
    with ExitStack() as stack, ThreadPoolExecutor(len(servers)) as pool:
        topics = [
            stack.enter_context(load.prepared_topic(workload, server))
            for load, server in zip(loads, servers, strict=True)
        ]
        time.sleep(_AFTER_CREATION_S)
        return [
            list(pool.map(Load.measure, loads, repeat(workload), servers, topics, repeat(earlier)))
            for earlier in range(_ROUNDS_FOR_ONE)
        ]
