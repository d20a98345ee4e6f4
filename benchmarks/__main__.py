"""The command line of the benchmark. Markdown goes to standard output, and progress to standard error."""

import argparse
import contextlib
import itertools
import signal
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from confluent_kafka import KafkaException

from benchmarks import method, report
from benchmarks.load import Load, Server
from benchmarks.testbed import TestbedError
from benchmarks.variants import VARIANTS, Replication
from benchmarks.workloads import WORKLOADS, Workload

_ROUNDS = 5
_FIRST_FILE_BYTES = 5_000_000_000


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parse(arguments)
    scale = options.percent / 100
    workloads = [WORKLOADS[name].scaled(scale) for name in dict.fromkeys(options.workloads)]
    variants = [VARIANTS[name] for name in dict.fromkeys(options.variants)]
    try:
        if options.profile:
            server = Server("The server", options.profile, options.pids, None, Replication(options.replication_factor))
            _profile(workloads[0], server, options.rounds)
        else:
            plan = method.Plan(workloads, variants, options.rounds or _ROUNDS, int(_FIRST_FILE_BYTES * scale))
            _compare(plan, options.dir, options.percent)
    except (TestbedError, KafkaException) as failure:
        sys.exit("\n".join([str(failure), *getattr(failure, "__notes__", [])]))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _compare(plan: method.Plan, parent: Path | None, percent: int) -> None:
    comparisons = []
    try:
        with tempfile.TemporaryDirectory(prefix="headrace-benchmark-", dir=parent) as directory:
            for comparison in method.compare(plan, Path(directory)):
                comparisons.append(comparison)
    finally:
        # A run is long, so what was measured before a failure is still worth printing.
        if comparisons:
            print(report.preamble(plan.rounds))
            if percent != 100:
                print(f"Rounds had {percent}% of their usual size. Short ones may leave Kafka cold.")
            print(f"\n{report.tables(comparisons)}")


def _profile(workload: Workload, server: Server, rounds: int | None) -> None:
    with Load() as load, contextlib.closing(method.repeat(load, workload, server)) as samples:
        for number, sample in enumerate(itertools.islice(samples, rounds), start=1):
            print(f"{workload.name}, round {number}: {report.describe(workload, sample)}", flush=True)


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Measures Headrace beside Apache Kafka.")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="default: all")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS), help="default: all")
    parser.add_argument("--rounds", type=_positive, help=f"measured rounds (default: {_ROUNDS}; with --profile no end)")
    parser.add_argument("--percent", type=_positive, default=100, help="of its usual size for each round")
    parser.add_argument("--dir", type=Path, help="where the clusters keep their data (default: a temporary directory)")
    profiling = parser.add_argument_group("profiling", "Drive a running cluster with one workload, and start no other.")
    profiling.add_argument("--profile", metavar="BOOTSTRAP", help="the cluster's address")
    profiling.add_argument("--pids", nargs="+", type=_positive, default=[], help="processes whose CPU time to report")
    profiling.add_argument("--replication-factor", type=_positive, default=1, metavar="N", help="default: 1")
    options = parser.parse_args(arguments)
    if options.profile and len(options.workloads) != 1:
        parser.error("--profile drives one workload: name it with --workloads")
    if options.dir and not options.dir.is_dir():
        parser.error(f"{options.dir} is not a directory")
    return options


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text} is not a positive whole number")
    return int(text)


if __name__ == "__main__":
    # Unwinding stops the clusters, which the default action would leave running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    main()
