"""What exporting costs, to a live collector and to a dead one: `python -m benchmarks.telemetry`."""

import argparse
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import psutil

from benchmarks.load import Load, Server, run_together
from benchmarks.samples import describe_excess
from benchmarks.testbed import Headrace, TestbedError
from benchmarks.testbed.collector import Collector
from benchmarks.testbed.metrics import scrape
from benchmarks.testbed.processes import cpu_seconds
from benchmarks.variants import THREE_COPIES, Replication
from benchmarks.workloads import WORKLOADS, Workload
from headrace.local.ports import HOST, pick_ports

_OFF, _CONTROL, _LIVE, _DEAD = "off", "off too", "live collector", "dead collector"
_TRACED = {"interceptor.classes": "Traced"}
_WARM_UP_ROUNDS = 3
_SCRAPE_EVERY_ROUNDS = 5


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.telemetry", description="Measures the cost of telemetry.")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=["default", "chatty", "latency"])
    parser.add_argument("--rounds", type=int, default=20, help="default: 20")
    parser.add_argument("--percent", type=int, default=50, help="of its usual size for each round (default: 50)")
    parser.add_argument("--replicated", action="store_true", help="three brokers at factor 3, not one")
    parser.add_argument("--traced", action="store_true", help="give every record a sampled traceparent header")
    options = parser.parse_args()
    replication = THREE_COPIES if options.replicated else Replication()
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="headrace-telemetry-")))
        collector = stack.enter_context(Collector())
        nowhere = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{HOST}:{pick_ports(1)}"}
        clusters = {
            name: stack.enter_context(Headrace(root / name, replication.factor, variables=variables))
            for name, variables in ((_OFF, {}), (_CONTROL, {}), (_LIVE, collector.variables()), (_DEAD, nowhere))
        }
        loads = [stack.enter_context(Load()) for _ in clusters]
        print("| Added CPU | Control | Live collector | Dead collector | Memory, off | Memory, dead collector |")
        print("|---|---:|---:|---:|---:|---:|")
        for name in options.workloads:
            workload = WORKLOADS[name].scaled(options.percent / 100)
            if options.traced:
                workload = replace(workload, producer_config={**workload.producer_config, **_TRACED})
            _compare(loads, workload, clusters, replication, options.rounds)
        if not any(
            each.span.name.startswith("produce" if options.traced else "CreateTopics") for each in collector.spans
        ):
            raise TestbedError("The collector has not got the spans that it should.")


def _compare(
    loads: list[Load], workload: Workload, clusters: dict[str, Headrace], replication: Replication, rounds: int
) -> None:
    servers = [Server(name, each.bootstrap, each.pids, each.directory, replication) for name, each in clusters.items()]
    for _ in range(_WARM_UP_ROUNDS):
        run_together(loads, workload, servers)
    scrape(clusters[_LIVE])  # The first one loads the HTTP server.
    megabytes = {name: _megabytes_of(clusters[name]) for name in (_OFF, _DEAD)}
    cpu_s: dict[str, list[float]] = {name: [] for name in clusters}
    for number in range(rounds):
        before_s = [cpu_seconds(server.pids) for server in servers]
        run_together(loads, workload, servers)
        if number % _SCRAPE_EVERY_ROUNDS == 0:
            scrape(clusters[_LIVE])
        for server, began_s in zip(servers, before_s, strict=True):
            cpu_s[server.name].append(cpu_seconds(server.pids) - began_s)
    cells = [describe_excess(cpu_s[name], cpu_s[_OFF]) for name in (_CONTROL, _LIVE, _DEAD)]
    cells += [f"{before:.0f} to {_megabytes_of(clusters[name]):.0f} MB" for name, before in megabytes.items()]
    print(f"| {workload.name} | {' | '.join(cells)} |", flush=True)


def _megabytes_of(cluster: Headrace) -> float:
    return sum(psutil.Process(each.pid).memory_info().rss for each in cluster.processes) / 1e6


if __name__ == "__main__":
    main()
