"""Turns samples into Markdown."""

import os
import platform
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import psutil

from benchmarks.samples import Sample, Spread, percentile
from benchmarks.testbed.java import KAFKA_VERSION, java_path
from benchmarks.testbed.processes import run
from benchmarks.variants import Variant
from benchmarks.workloads import Unit, Workload

_TIMES = "\N{MULTIPLICATION SIGN}"
_COLUMNS = ("Workload", "Apache Kafka", "Headrace", "Ratio", "Kafka's CPU", "Headrace's CPU", "CPU ratio")


@dataclass(frozen=True)
class Comparison:
    """The measured rounds of one workload. Samples at the same index ran one after the other."""

    variant: Variant
    workload: Workload
    kafka: Sequence[Sample]
    headrace: Sequence[Sample]


@dataclass(frozen=True)
class _Measure:
    label: str
    unit: str
    read: Callable[[Sample], float]

    def show(self, value: float) -> str:
        return f"{_three_digits(value)}{self.unit}"


def preamble(rounds: int) -> str:
    """Says where the figures were measured and how to read them."""
    java = run([java_path(), "--version"]).split()[1]
    return (
        f"Apache Kafka {KAFKA_VERSION} on Java {java}, and Headrace on Python {platform.python_version()}. "
        f"Clients and servers share {os.cpu_count()} cores ({platform.machine()}) "
        f"and {psutil.virtual_memory().total / 2**30:.0f} GiB.\n"
        f"Figures are medians of {rounds} round{'' if rounds == 1 else 's'}. "
        "A ratio is Headrace's figure over Kafka's in the same round, with its range.\n"
        "CPU is the time of all server processes for one record, or in txn1 and txn16 for one transaction."
    )


def tables(comparisons: Sequence[Comparison]) -> str:
    """One table for each variant."""
    sections = []
    for variant in {comparison.variant.name: comparison.variant for comparison in comparisons}.values():
        rows = [row for comparison in comparisons if comparison.variant == variant for row in _rows(comparison)]
        lines = [f"`headrace {variant.command}`, replication factor {variant.replication.factor}:", ""]
        lines += [f"| {' | '.join(row)} |" for row in (_COLUMNS, ["---"] + ["---:"] * (len(_COLUMNS) - 1), *rows)]
        sections.append("\n".join(lines))
    return "\n\n".join(sections)


def describe(workload: Workload, sample: Sample) -> str:
    """One round in a line."""
    measures = [*_speeds(workload), _cpu(workload)] if sample.server_cpu_s else _speeds(workload)
    return ", ".join(f"{measure.label} {measure.show(measure.read(sample))}".strip() for measure in measures)


def _cpu(workload: Workload) -> _Measure:
    if workload.unit is Unit.TRANSACTIONS_PER_S:
        return _Measure("CPU", " ms", lambda sample: sample.cpu_us_per_record * workload.records_per_transaction / 1000)
    return _Measure("CPU", " µs", lambda sample: sample.cpu_us_per_record)


def _speeds(workload: Workload) -> list[_Measure]:
    match workload.unit:
        case Unit.MEGABYTES_PER_S:
            return [_Measure("", " MB/s", lambda sample: sample.records_per_s * workload.value_bytes / 1e6)]
        case Unit.RECORDS_PER_S:
            return [_Measure("", "/s", lambda sample: sample.records_per_s)]
        case Unit.TRANSACTIONS_PER_S:
            return [_Measure("", " txn/s", lambda sample: sample.records_per_s / workload.records_per_transaction)]
        case Unit.LATENCY_MS:
            return [
                _Measure("p50", " ms", lambda sample: percentile(sample.latencies_ms, 50)),
                _Measure("p99", " ms", lambda sample: percentile(sample.latencies_ms, 99)),
            ]


def _rows(comparison: Comparison) -> Iterator[list[str]]:
    for index, speed in enumerate(_speeds(comparison.workload)):
        cpu = _cells(comparison, _cpu(comparison.workload)) if index == 0 else ["", "", ""]
        yield [f"{comparison.workload.name} {speed.label}".strip(), *_cells(comparison, speed), *cpu]


def _cells(comparison: Comparison, measure: _Measure) -> list[str]:
    kafka, headrace = list(map(measure.read, comparison.kafka)), list(map(measure.read, comparison.headrace))
    ratio = Spread.of_ratios(headrace, kafka)
    return [
        measure.show(statistics.median(kafka)),
        measure.show(statistics.median(headrace)),
        f"{ratio.median:.2f}{_TIMES} ({ratio.low:.2f} to {ratio.high:.2f})",
    ]


def _three_digits(value: float) -> str:
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:#.3g}"
