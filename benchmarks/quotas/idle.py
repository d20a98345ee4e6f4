"""What a thousand idle tenants add to the server's CPU time for another's records."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.load import Load, run_together
from benchmarks.quotas.tenants import Tenants
from benchmarks.quotas.traffic import Traffic
from benchmarks.samples import describe_excess
from benchmarks.testbed.processes import cpu_seconds
from benchmarks.variants import Replication
from benchmarks.workloads import WORKLOADS

_IDLE_TENANTS = 1000
_QUOTAS = {"producer_byte_rate": 1e10, "consumer_byte_rate": 1e10, "request_percentage": 100.0}
_WARM_UP_ROUNDS = 3
_ROUNDS_FOR_ONE = 6  # These are short, and what is measured is small.
_SIZE = 0.25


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
            cpu_s: list[list[float]] = [[] for _ in servers]
            for _ in range(rounds * _ROUNDS_FOR_ONE):
                before_s = [cpu_seconds(server.pids) for server in servers]
                run_together(loads, workload, servers)
                for own_s, server, began_s in zip(cpu_s, servers, before_s, strict=True):
                    own_s.append(cpu_seconds(server.pids) - began_s)
            base_s, control_s, crowded_s = cpu_s
            yield f"| {name} | {describe_excess(control_s, base_s)} | {describe_excess(crowded_s, base_s)} |"
